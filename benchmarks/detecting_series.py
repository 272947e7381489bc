"""Series whose steps are known: the labelled set, and fresh ones that a seed makes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

STRETCH = 60  # runs
MARGIN = 5  # runs left off each end of a stable stretch, where a median of ten is blind to a real step
SIZES, SHARE_UP, SHORTEST = (0.02, 0.05, 0.1, 0.2), 0.75, 10
NOISES = (0.005, 0.01, 0.02, 0.04)


@dataclass(frozen=True)
class Known:
    values: np.ndarray
    steps: list[int]


def read_series(path: Path) -> dict[str, np.ndarray]:
    return {name: rows["value"].to_numpy(float) for name, rows in pd.read_csv(path).groupby("series", sort=False)}


def labelled(history: Path) -> list[Known]:
    labels = pd.read_csv(history / "injected/labels.csv").dropna()
    return [
        Known(values, sorted(labels["index"][labels["series"] == name].astype(int)))
        for name, values in read_series(history / "injected/series.csv.gz").items()
    ]


def windows(history: Path, length: int, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Parts of the history as it is, with its own steps and drift."""
    whole = [values for values in read_series(history / "gpu_history.csv.gz").values() if len(values) >= length]
    chosen = [whole[at] for at in rng.integers(len(whole), size=count)]
    return [values[rng.integers(len(values) - length + 1) :][:length] for values in chosen]


def deviation(logs: np.ndarray) -> float:
    return 1.4826 * float(np.median(np.abs(logs - np.median(logs))))


def other_stretches(history: Path) -> Iterator[np.ndarray]:
    """Stable stretches that share no point with the labelled set. No detector has a say in which are stable."""
    whole = read_series(history / "gpu_history.csv.gz")
    for name, values in read_series(history / "injected/series.csv.gz").items():
        source, first = name[:-1].rsplit("@", 1)  # as in cuda/kernel/rand@15a
        whole[source] = whole[source].copy()
        whole[source][int(first) : int(first) + len(values)] = np.nan
    for values in whole.values():
        start = 0
        while (end := start + STRETCH + 2 * MARGIN) <= len(values):
            stretch = values[start:end]
            if is_stable := np.isfinite(stretch).all() and _is_stable(np.log(stretch)):
                yield stretch[MARGIN:-MARGIN]
            start += STRETCH if is_stable else 1


def _is_stable(logs: np.ndarray) -> bool:
    """Whether the medians of all ten runs in a row lie within 1%, or within two deviations of the noise."""
    medians = np.median(np.lib.stride_tricks.sliding_window_view(logs, SHORTEST), axis=1)
    return bool(np.ptp(medians) <= max(0.01, 2 * deviation(np.diff(logs)) / np.sqrt(2)))


# Each gives logarithms, in deviations of its core.
LAWS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "Normal": lambda rng, count: rng.normal(size=count),
    "Heavy-tailed": lambda rng, count: rng.standard_t(2, count),
    "Two-level": lambda rng, count: rng.normal(size=count) + 8 * (rng.random(count) < rng.uniform(0.1, 0.5)),
}


def made_up(law: str, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    return [np.exp(NOISES[at % len(NOISES)] * LAWS[law](rng, rng.choice([60, 90, 120]))) for at in range(count)]


def with_steps(stretches: Sequence[np.ndarray], rng: np.random.Generator) -> list[Known]:
    """Each stretch with no step, one and two, and with up to two outliers, as in the labelled set."""
    return [_inject(stretch, count, rng) for stretch in stretches for count in range(3)]


def _inject(stretch: np.ndarray, count: int, rng: np.random.Generator) -> Known:
    values, places = stretch.copy(), np.arange(SHORTEST, len(stretch) - SHORTEST // 2)
    while (np.diff(steps := np.sort(rng.choice(places, count))) < SHORTEST).any():
        pass
    for step in steps:
        values[step:] *= 1 + rng.choice(SIZES) * (1 if rng.random() < SHARE_UP else -1)
    outliers = rng.choice(len(values), rng.integers(3), replace=False)
    values[outliers] *= rng.uniform(1.1, 1.5, len(outliers))
    return Known(values, steps.tolist())
