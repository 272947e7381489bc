"""`report tagged` beside the script that it replaces, as whole commands, in turns.

Exits with 1 if the two reports differ in a cell other than `run_uuid`, or if ours misses a target.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

ORIGINAL = Path(__file__).resolve().parents[2] / "shared/originals/build_report.py"
COMMANDS = {"theirs": [str(ORIGINAL)], "ours": ["-m", "nightbench", "report", "tagged"]}
FLAGS = "--param_cols B,M,K,N --benchmark gemm --compiler triton --tflops_col Triton-TFlops --hbm_col Triton-GB/s"
# Rows, distinct shapes among them, executions of each command, and the least speed-up.
TRIALS = ((30, 30, 9, 1), (1_000_000, 1_000, 3, 4), (1_000_000, 1_000_000, 3, 4))


def write_source(path: Path, rows: int, shapes: int) -> None:
    """In Intel's layout, with two providers."""
    chance, (repeat, shape) = np.random.default_rng(0), np.divmod(np.arange(rows), shapes)
    numbers = {"B": 1 + shape % 4, "M": 16 * (1 + shape), "K": 256 << shape % 5, "N": 256 << shape % 7}
    for name in (f"{metric}{end}" for metric in ("GB/s", "TFlops") for end in ("", "-min", "-max")):
        numbers |= {f"{provider}-{name}": chance.uniform(1, 900, rows) for provider in ("Triton", "OneDNN")}
    numbers |= {f"{provider}-CV": chance.uniform(0.001, 0.05, rows) for provider in ("Triton", "OneDNN")}
    columns = {name: pa.array(each.astype(float)).cast(pa.decimal128(18, 6)) for name, each in numbers.items()}
    columns["datetime"] = pa.array(np.datetime64("2026-03-14T02:00:00.123456") + repeat * np.timedelta64(61, "s"))
    columns["run_counter"] = pa.array(repeat + 1)
    arrow_csv.write_csv(pa.table(columns), path)


def seconds_of(name: str, folder: Path) -> tuple[float, float]:
    """By the clock, and of the processor."""
    command = [sys.executable, *COMMANDS[name], "source.csv", f"{name}.csv", *FLAGS.split()]
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=os.environ | {"GPU_DEVICE": "Max 1550"}, capture_output=True)
    wall_s, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return wall_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def without_ids(path: Path) -> pa.Array:
    return pc.replace_substring_regex(pa.array([path.read_bytes()]), ",[0-9a-f]{32},", ",,")


def trial(folder: Path, rows: int, shapes: int, executions: int, least: int) -> bool:
    write_source(folder / "source.csv", rows, shapes)
    turns = [[seconds_of(name, folder) for name in COMMANDS] for _ in range(executions)]
    (their_wall, their_cpu), (our_wall, our_cpu) = (
        map(statistics.median, zip(*times, strict=True)) for times in zip(*turns, strict=True)
    )
    is_same = without_ids(folder / "ours.csv") == without_ids(folder / "theirs.csv")
    print(
        f"{rows:9,} rows, {shapes:9,} shapes: the original {their_wall:5.2f} s ({their_cpu:5.2f} s of CPU), "
        f"ours {our_wall:5.2f} s ({our_cpu:5.2f} s); {their_wall / our_wall:.1f}x as fast ({their_cpu / our_cpu:.1f}x; "
        f"target: {least}x); the reports {'are the same' if is_same else 'DIFFER'}"
    )
    return is_same and their_wall / our_wall >= least


def main() -> int:
    if not ORIGINAL.is_file():
        print("skipped: the original, ../shared/originals/build_report.py, is not here")
        return 0
    with tempfile.TemporaryDirectory() as folder:
        passed = [trial(Path(folder), *each) for each in TRIALS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
