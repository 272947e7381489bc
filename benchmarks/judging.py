"""`nightbench changes` on a store of 10,000 series and 120 nights, beside pandas reading the same files."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta

import numpy as np

from nightbench.schemas.measurement import SERIES
from nightbench.store.batches import new_batch
from nightbench.store.files import Store

PEER = f"""
import sys, pandas
columns = {[*SERIES, "run_id"]}
pandas.read_parquet(sys.argv[1] + "/measurements", columns=[*columns, "value"]).groupby(columns).value.median()
"""
USUAL = {"tag": "nightly", "suite": "suite", "role": "primary", "variant": "", "benchmark": "gemm", "source": ""}
USUAL |= {"provider": "triton", "metric": "time", "unit": "ms", "better": "lower", "device": "H100", "repeat": 0}
USUAL |= {"method": "events-cold", "samples": [], "flags": []}


def fill(folder: str, series: int, nights: int) -> None:
    """With 1% of noise. One series in ten gets 10% slower, on a night of its own."""
    random, store = np.random.default_rng(0), Store(folder)
    steps = np.where(np.arange(series) % 10 == 0, random.integers(10, nights - 10, series), nights)
    for night in range(nights):
        values = random.normal(1, 0.01, series) * np.where(night >= steps, 1.1, 1)
        run = USUAL | {"run_id": f"n{night}", "time": datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=night)}
        run["environment"] = {"commit": f"c{night}", "triton": "3.5.0", "host": "gpu-1"}
        rows = [run | {"params": json.dumps({"M": at}), "value": value} for at, value in enumerate(values.tolist())]
        batch, content = new_batch(rows, "all", {})
        store.write({batch.name: content})


def measure(title: str, *arguments: str) -> None:
    began = time.monotonic()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        lines = sum(1 for _ in process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    spent = f"{time.monotonic() - began:.1f} s, {usage.ru_maxrss / 1000:.0f} MB"
    print(f"{title}: {spent}, {lines:,} lines, exit status {os.waitstatus_to_exitcode(status)}")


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
