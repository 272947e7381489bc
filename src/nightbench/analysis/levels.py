"""Where a series moves from one level to another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LEAST_CHANGE = 0.01
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Step:
    """The first index of a new level, and the levels on either side in the values' unit."""

    index: int
    old: float
    new: float


def find_changes(values: Sequence[float], least: float = LEAST_CHANGE) -> list[int]:
    """The first index of each new level."""
    return [step.index for step in find_steps([values], least)[0]]


def find_steps(series: Sequence[Sequence[float]], least: float = LEAST_CHANGE) -> list[list[Step]]:
    """Each series' steps, oldest first."""
    found = []
    for values in series:
        raw = np.asarray(values, float)
        at = np.flatnonzero(np.isfinite(raw))
        raw = raw[at]
        edges = [0, *_cuts(raw, least), len(raw)]
        levels = [float(np.median(raw[a:b])) for a, b in zip(edges, edges[1:], strict=False) if b > a]
        found.append([Step(int(at[cut]), levels[i], levels[i + 1]) for i, cut in enumerate(edges[1:-1])])
    return found


def _cuts(raw: Floats, least: float) -> list[int]:
    n = len(raw)
    if n < 8:
        return []
    ranks = (raw[:, None] > raw).sum(1) - (raw[:, None] < raw).sum(1)
    k = np.arange(3, n - 2)
    z = np.abs(np.cumsum(ranks)[k - 1]) / np.sqrt(k * (n - k) / n) / (ranks.std() + 1e-9)
    cut = int(k[z.argmax()])
    old, new = np.median(raw[:cut]), np.median(raw[cut:])
    noise = np.median(np.abs(np.diff(raw)))
    if abs(new - old) <= least * abs(old) or (z.max() < 4 and (z.max() < 2.7 or abs(new - old) < 5 * noise)):
        return []
    return [*_cuts(raw[:cut], least), cut, *(cut + at for at in _cuts(raw[cut:], least))]
