"""`nightbench changes` on a store of 10,000 series and 120 nights, beside pandas reading the same files."""

import argparse
import tempfile

from stores import PEER, fill, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--nights", type=int, default=120)
    parser.add_argument("--store", help="an empty folder to keep it in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        fill(folder := arguments.store or scratch, arguments.series, arguments.nights)
        changes = "-m", "nightbench", "changes", "--json", "--store", folder
        measure("changes", *changes)
        measure("changes --run latest", *changes, "--run", "latest")
        measure("peer, which only reads", "-c", PEER, folder)


if __name__ == "__main__":
    main()
