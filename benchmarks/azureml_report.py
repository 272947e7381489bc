"""`report azureml` beside the script that it replaces, as whole commands against a mock on loopback.

Exits with 1 if the two CSVs differ, or if ours is less than 6 times as fast.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from services import azureml_v1, loopback_only  # noqa: E402

ORIGINAL = ROOT.parent / "shared/originals/get_benchmark_results.py"
RUNS, LATENCY_S, LEAST_SPEED_UP, REPEATS = 200, 0.05, 6, 3

# Both commands start this way, with the real SDK signed in to the mock.
LAUNCHER = """
import runpy, sys
from services import azureml_v1, loopback_only

with loopback_only(), azureml_v1.signed_in(sys.argv.pop(1)):
    {start}
"""
OURS = LAUNCHER.format(start="runpy.run_module('nightbench', run_name='__main__')")
THEIRS = LAUNCHER.format(
    start="""import functools, types
    from azureml.core import Workspace

    # It imports its site's settings, and termcolor for two messages that it does not reach here.
    names = {"workspace_name": azureml_v1.WORKSPACE, "experiment_name": azureml_v1.EXPERIMENT}
    sys.modules["sharedconfig"] = types.SimpleNamespace(**names)
    sys.modules["termcolor"] = types.SimpleNamespace(cprint=print)
    # It gives only the workspace's name, which the SDK no longer finds by itself.
    scope = {"subscription_id": azureml_v1.SUBSCRIPTION, "resource_group": azureml_v1.GROUP}
    Workspace.get = functools.partial(Workspace.get, **scope)
    runpy.run_path(sys.argv.pop(1), run_name="__main__")"""
)


def experiment() -> list[azureml_v1.Run]:
    chance, runs = random.Random(0), []
    for at in range(RUNS):
        nodes, kind = chance.choice([1, 2, 4, 8, 16]), chance.choice(["nfs", "blob", "local disk", "lustre, 4 OSS"])
        step_s = chance.uniform(0.24, 0.26) * (1 + nodes * len(kind) / 400)
        tags = {"note": 'a "second" try'} if at % 7 == 3 else {}
        runs.append(azureml_v1.training_run(f"run-{at}", nodes, kind, chance.choice([200, 1000, 2000]), step_s, **tags))
    return runs


def seconds_of(azure: azureml_v1.Azure, home: Path, code: str, *arguments: str | Path) -> float:
    environment = {"HOME": str(home), "PYTHONPATH": str(ROOT / "tests"), "MPLBACKEND": "agg"}
    azure.requests.clear()
    began = time.perf_counter()
    command = [sys.executable, "-c", code, azure.address, *arguments]
    done = subprocess.run(command, cwd=home, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began


def show(name: str, times: list[float], requests: int) -> float:
    spread = f"  ({min(times):.1f} to {max(times):.1f} s)" if times[1:] else ""
    print(f"{name:28}{statistics.median(times):6.1f} s {requests:6,} requests{spread}")
    return statistics.median(times)


def main() -> int:
    if not ORIGINAL.is_file():
        print("skipped: the original, ../shared/originals/get_benchmark_results.py, is not here")
        return 0
    azure = azureml_v1.Azure(experiment(), LATENCY_S)
    with tempfile.TemporaryDirectory() as folder, loopback_only(), azureml_v1.serving(azure):
        home = Path(folder)

        def ours(cache: str) -> float:
            flags = [*azureml_v1.FLAGS, "--cache-dir", cache]
            return seconds_of(azure, home, OURS, "report", "azureml", "ours.csv", *flags)

        ours("warm")  # untimed: matplotlib and the SDK fill their own caches, which serve both commands
        theirs = show("the original", [seconds_of(azure, home, THEIRS, ORIGINAL, "theirs.csv")], len(azure.requests))
        cold = show("ours, no log cached", [ours(f"cold-{at}") for at in range(REPEATS)], len(azure.requests))
        is_same = (home / "ours.csv").read_bytes() == (home / "theirs.csv").read_bytes()
        show("ours, every log cached", [ours("warm") for _ in range(REPEATS)], len(azure.requests))
    print(
        f"{theirs / cold:.1f}x as fast (target: {LEAST_SPEED_UP}x); the CSVs {'are the same' if is_same else 'DIFFER'}"
    )
    return 0 if is_same and theirs / cold >= LEAST_SPEED_UP else 1


if __name__ == "__main__":
    sys.exit(main())
