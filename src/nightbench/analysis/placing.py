"""Where exactly the one cut between two levels lies."""

import numpy as np

from nightbench.analysis.evidence import REACH, Ints, density_of
from nightbench.analysis.log_scale import Floats

SHORTEST_LEVEL = 3  # one or two points are outliers, however far out
FLOOR = 0.04  # of the likeliest point's density: any may be an outlier, so none counts for more than about 3 nats


def place_by_costs(totals: Floats, start: int, end: int) -> tuple[int, float]:
    """The cut and the belief in it, from running costs with a row for each level."""
    inner = totals[:, start + SHORTEST_LEVEL : end - SHORTEST_LEVEL + 1]
    cut, belief = _likely((inner - totals[:, start, None]).min(axis=0) + (totals[:, end, None] - inner).min(axis=0))
    return start + cut, belief


def place_by_residuals(before: Ints, after: Ints, shift: int) -> int:
    """A second look: the two levels' own residuals tell the law of the noise better than a running median's do."""
    density = density_of(np.concatenate([before, after]))
    places = np.concatenate([before, after + shift]) + REACH
    at_old, at_new = density.take(places, mode="clip"), density.take(places - shift, mode="clip")
    at_old[: len(before)] -= 1  # no point votes for itself
    at_new[len(before) :] -= 1
    floor = FLOOR * density.max()
    costs = np.log((at_new + floor) / (at_old + floor)).cumsum()
    return _likely(costs[SHORTEST_LEVEL - 1 : -SHORTEST_LEVEL])[0]


def _likely(costs: Floats) -> tuple[int, float]:
    """The median of a cut's posterior, which misses by less than its peak does, and the belief in that very place."""
    odds = np.exp(costs[costs.argmin()] - costs)
    sums = odds.cumsum()
    at = int(sums.searchsorted(sums.item(-1) / 2))
    return SHORTEST_LEVEL + at, odds.item(at) / sums.item(-1)
