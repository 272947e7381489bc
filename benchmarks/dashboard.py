"""`nightbench dashboard` on 10,000 series of 365 nights, and its pages in Chromium, beside pandas reading the store."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from stores import PEER, fill, measure


def open_pages(site: Path) -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        addresses = {name: f"{name}.html" for name in ("index", "series", "libraries", "compare")}
        for name in [*addresses, "history"]:
            page = browser.new_page()  # with an empty cache
            began = time.monotonic()
            page.goto(f"{site.as_uri()}/{addresses[name]}")
            page.locator("main:not([aria-busy=true]) h1").wait_for()
            page.screenshot()
            print(f"{name}: drawn in {time.monotonic() - began:.2f} s")
            if name == "series":
                addresses["history"] = page.locator("td a").first.get_attribute("href")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--store", help="an empty folder to keep it in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        fill(folder := arguments.store or scratch, arguments.series, arguments.nights)
        measure("dashboard", "-m", "nightbench", "dashboard", "--store", folder)
        measure("peer, which only reads", "-c", PEER, folder)
        site = Path(folder, "dashboard").absolute()
        print(f"The site has {sum(each.stat().st_size for each in site.rglob('*')) / 1e6:.0f} MB")
        open_pages(site)


if __name__ == "__main__":
    main()
