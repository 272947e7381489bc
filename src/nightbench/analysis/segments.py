"""Cut a short series of logarithms into constant levels: propose cuts freely, then keep those that earn it."""

from functools import cache

import numpy as np

from nightbench.analysis.evidence import BINS, REACH, Ints, density_of, is_clear, merit_of
from nightbench.analysis.log_scale import Floats, median, noise_of

SHORTEST_LEVEL = 3  # one or two points are outliers, however far out

# The law of the noise: the series' own residuals, a narrow Cauchy core, and a floor.
_AROUND = 4  # a residual is from the median of its point and this many on each side
_OWN_SHARE = 0.75
_CORE = 1 / (1 + (2 * np.arange(-REACH, REACH + 1) / BINS) ** 2)
_FLOOR = 0.04  # any point may be an outlier, so none counts for more than about 3 nats
_PROPOSAL = 5.0  # nats that a cut must gain to be looked at: more than one outlier's worth


def cuts_of(logs: Floats, least: float) -> list[int]:
    """The first index of each new level that is at least `least` from the one before."""
    if len(logs) < 2 * SHORTEST_LEVEL or logs.max() - logs.min() < least:
        return []
    # Constant and coarsely rounded values have no jumps to measure.
    noise = max(noise_of(logs), least / 20, 1e-9)
    scaled = (logs - median(logs)) / noise
    bins = np.rint(scaled * BINS).astype(np.int64)
    levels = _candidates(bins)
    totals = _running_costs(bins, levels)

    @cache
    def best_cut(start: int, end: int) -> tuple[int, float]:
        cut, old, new = _place(bins[start:end], levels, totals[:, start : end + 1])
        cut += start
        before, after = scaled[start:cut], scaled[cut:end]
        size = abs(median(after) - median(before))
        if not size or size * noise < least:
            return cut, 0
        merit = merit_of(bins[start:cut] - old, bins[cut:end] - new, new - old)
        return cut, 1 if merit < 1 and is_clear(before, after, opening=not start) else merit

    edges = _propose(totals)
    while len(edges) > 2:
        merits = []
        for at in range(1, len(edges) - 1):
            edges[at], merit = best_cut(edges[at - 1], edges[at + 1])
            merits.append(merit)
        if min(merits) >= 1:
            break
        del edges[1 + merits.index(min(merits))]
    return edges[1:-1]


def _candidates(bins: Ints) -> Ints:
    """The levels worth trying: the medians of three points in a row, since a lone outlier is no level."""
    low, high = np.minimum(bins[:-2], bins[2:]), np.maximum(bins[:-2], bins[2:])
    return np.array(sorted(set(np.minimum(np.maximum(bins[1:-1], low), high).tolist())))


def _running_costs(bins: Ints, levels: Ints) -> Floats:
    """Row i, column j: minus the log-likelihood of the first j points at level i.

    The law comes from the series itself, so a visit to its second mode costs little and is not taken for a step.
    """
    mirrored = np.concatenate([bins[_AROUND:0:-1], bins, bins[-2 : -2 - _AROUND : -1]])
    nearby = np.sort(mirrored[np.arange(len(bins))[:, None] + np.arange(2 * _AROUND + 1)])[:, _AROUND]
    own = density_of(bins - nearby)
    costs = -np.log(_OWN_SHARE * own / own.max() + (1 - _OWN_SHARE) * _CORE + _FLOOR)
    totals = np.zeros((len(levels), len(bins) + 1))
    costs.take(bins - (levels - REACH)[:, None], mode="clip").cumsum(axis=1, out=totals[:, 1:])
    return totals


def _propose(totals: Floats) -> list[int]:
    """The edges of the cheapest split into levels, with both ends. Each pass allows one more cut."""
    best = totals.min(axis=0)
    best[:SHORTEST_LEVEL] = np.inf
    uncut = best.copy()
    while True:
        opened = np.minimum.accumulate(best[:-SHORTEST_LEVEL] - totals[:, :-SHORTEST_LEVEL], axis=1)
        split = (opened + totals[:, SHORTEST_LEVEL:]).min(axis=0) + _PROPOSAL
        if not (split < best[SHORTEST_LEVEL:]).any():
            break
        np.minimum(split, best[SHORTEST_LEVEL:], out=best[SHORTEST_LEVEL:])
    edges = [len(best) - 1]
    while best[end := edges[-1]] < uncut[end]:
        starts = slice(end - SHORTEST_LEVEL + 1)
        edges.append(int((best[starts] + (totals[:, end, None] - totals[:, starts]).min(axis=0)).argmin()))
    return [0, *reversed(edges)]


def _place(bins: Ints, levels: Ints, totals: Floats) -> tuple[int, int, int]:
    """Where one cut lies, and the levels on either side."""
    heads, tails = totals - totals[:, :1], totals[:, -1:] - totals
    cut = _likely((heads.min(axis=0) + tails.min(axis=0))[SHORTEST_LEVEL:-SHORTEST_LEVEL])
    old, new = levels.item(heads[:, cut].argmin()), levels.item(tails[:, cut].argmin())
    # These levels' own residuals tell the law better than a running median's, so look again.
    density = density_of(np.concatenate([bins[:cut] - old, bins[cut:] - new]))
    at_old, at_new = density.take(bins + (REACH - old), mode="clip"), density.take(bins + (REACH - new), mode="clip")
    at_old[:cut] -= 1  # no point votes for itself
    at_new[cut:] -= 1
    floor = _FLOOR * density.max()
    costs = np.log((at_new + floor) / (at_old + floor)).cumsum()
    return _likely(costs[SHORTEST_LEVEL - 1 : -SHORTEST_LEVEL]), old, new


def _likely(costs: Floats) -> int:
    """The median of a cut's posterior, which misses by less than its peak does."""
    belief = np.exp(costs.min() - costs).cumsum()
    return SHORTEST_LEVEL + int(belief.searchsorted(belief[-1] / 2))
