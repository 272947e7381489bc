"""Run a detector over series. As a script, it serves the peers from their own environment: Otava pins numpy."""

import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version

import numpy as np

Detector = Callable[[list[float]], list[int]]


def otava() -> Detector:
    from otava.analysis import compute_change_points  # type: ignore[import-not-found]

    return lambda values: [int(change.index) for change in compute_change_points(values)[0]]


def asv() -> Detector:
    from asv.step_detect import detect_steps  # type: ignore[import-not-found]

    return lambda values: [step[0] for step in detect_steps(values)[1:]]


def ruptures() -> Detector:
    from ruptures import KernelCPD  # type: ignore[import-not-found]

    # PELT in C: the same search as `Pelt(model="rbf", jump=1)`, and far quicker.
    def detect(values: list[float]) -> list[int]:
        ends = KernelCPD(kernel="rbf").fit_predict(np.array(values), pen=math.log(len(values)))
        return [int(end) for end in ends[:-1]]

    return detect


PEERS = {"apache-otava": otava, "asv": asv, "ruptures": ruptures}
FIRST_NIGHT = 5


def cuts(detect: Detector, series: Sequence[list[float]]) -> list[list[int]]:
    return [detect(values) for values in series]


def replay(detect: Detector, series: Sequence[list[float]]) -> float:
    """The share of series in which any night's history shows a change."""
    alarms = sum(any(detect(values[:end]) for end in range(FIRST_NIGHT, len(values) + 1)) for values in series)
    return alarms / len(series)


def seconds(detect: Detector, series: Sequence[list[float]]) -> list[float]:
    """CPU time and wall time for one series."""
    detect(series[0])
    cpu, wall = time.process_time(), time.perf_counter()
    cuts(detect, series)
    return [(time.process_time() - cpu) / len(series), (time.perf_counter() - wall) / len(series)]


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(json.dumps({name: version(name) for name in PEERS}))
    else:
        job = {job.__name__: job for job in (cuts, replay, seconds)}[sys.argv[2]]
        print(json.dumps(job(PEERS[sys.argv[1]](), json.load(sys.stdin))))
