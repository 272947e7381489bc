"""Whole commands on a store of 1,000 nights and 10,000 series, and on a tenth of that, beside DuckDB on the batches.

python benchmarks/scale.py [--nights 100 1000] [--keep FOLDER]
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from server import Server
from stores import fill, measure, night_of

ONE_SERIES = "--where", "benchmark=kernel3", "--where", "params.M=333", "--where", "provider=triton"
PEER = """
import sys, duckdb
sql = "FROM read_parquet(?) WHERE benchmark = 'kernel3' AND params = ? AND provider = 'triton' ORDER BY time"
print(*duckdb.execute(sql, [sys.argv[1] + "/measurements/*", '{"M": 333}']).to_arrow_table().to_pylist(), sep="\\n")
"""


def commands(folder: Path, store: str, series: int) -> None:
    def ours(title: str, *arguments: str) -> None:
        measure(title, "-m", "nightbench", *arguments, "--store", store)

    for _ in range(3):
        ours("One series' history", "query", "--json", *ONE_SERIES)
        measure("  peer: DuckDB on the batches", "-c", PEER, store)
    (path := folder / "night.jsonl").write_text("\n".join(map(json.dumps, night_of(series, 0))))
    ours("Storing a night", "ingest", str(path), "--tag", "nightly")
    ours("Judging it", "changes", "--json", "--run", "latest")
    ours("changes", "changes", "--json")
    ours("compare, a tag and a run", "compare", "nightly", "n0")
    ours(
        "An average over all rows, by --sql", "query", "--sql", "SELECT metric, avg(value) FROM measurements GROUP BY 1"
    )
    ours("dashboard", "dashboard")
    path.write_text("\n".join(map(json.dumps, night_of(series, 1))))
    suite = {"name": "suite", "device": "cpu", "benchmarks": {"all": {"command": ["cat", str(path)]}}}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    ours("The same night by `run`, with its charts and no dashboard", "run", str(folder / "suite.yaml"), "--json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--nights", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--keep", type=Path, help="a folder for the stores; those that it has are used again")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = scratch
        server = Server(Path(scratch))
        try:
            for nights in arguments.nights:
                print(f"\n{nights:,} nights of {arguments.series:,} series")
                if not (store := Path(arguments.keep or scratch, str(nights))).exists():
                    fill(str(store), arguments.series, nights)
                commands(Path(scratch), str(store), arguments.series)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
