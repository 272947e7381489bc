"""Cut a short series of logarithms into constant levels: propose cuts freely, then keep those with enough evidence."""

import math

import numpy as np

from nightbench.analysis.log_scale import Floats, median, noise_of

SHORTEST_LEVEL = 3  # one or two points are outliers, however far out

# The law of the noise: a narrow Cauchy core, the series' own residuals smoothed, and a floor. Widths are in deviations.
_BINS = 5  # to a deviation
_REACH = 24 * _BINS  # all that is further out is equally far
_CORE = 1 / (1 + (np.arange(-_REACH, _REACH + 1) / _BINS / 0.5) ** 2)
_SMOOTHING = np.exp(-0.5 * (np.arange(-_BINS, _BINS + 1) / _BINS / 0.35) ** 2)
_OWN_SHARE = 0.75
_FLOOR = 0.04  # any point may be an outlier, so none counts for more than about 3 nats
_AROUND = 4  # a residual is from the median of this many points on each side, and the point itself

# In nats.
_PROPOSAL = 5.0
_EVIDENCE = 10.0
_BURST = 9  # real noise comes in bursts: a level this short needs twice the evidence
_CLEAR_GAP = 4  # deviations
_CLEAR_CHANCE = 1e-4


def cuts_of(logs: Floats, least: float) -> list[int]:
    """The first index of each new level that is at least `least` from the one before."""
    if len(logs) < 2 * SHORTEST_LEVEL or logs.max() - logs.min() < least:
        return []
    # Constant and coarsely rounded values have no jumps to measure.
    noise = max(noise_of(logs), least / 20, 1e-9)
    totals = _running_costs(logs, noise)
    edges = _propose(totals)
    while len(edges) > 2:
        merits = []
        for at in range(1, len(edges) - 1):
            start, end = edges[at - 1], edges[at + 1]
            cut, gain = _place(totals[start : end + 1])
            edges[at] = cut = start + cut
            merits.append(_merit(logs[start:cut], logs[cut:end], gain, noise, least))
        if min(merits) >= 1:
            break
        del edges[1 + merits.index(min(merits))]
    return edges[1:-1]


def _running_costs(logs: Floats, noise: float) -> Floats:
    """Row i, column j: minus the log-likelihood of the first i points at the j-th possible level.

    The law comes from the series itself, so a visit to its second mode costs little and is not taken for a step.
    """
    bins = np.rint((logs - median(logs)) * (_BINS / noise)).astype(np.int64)
    mirrored = np.concatenate([bins[_AROUND:0:-1], bins, bins[-2 : -2 - _AROUND : -1]])
    nearby = np.sort(mirrored[np.arange(len(bins))[:, None] + np.arange(2 * _AROUND + 1)])[:, _AROUND]
    counts = np.bincount((bins - nearby).clip(-_REACH, _REACH) + _REACH, minlength=len(_CORE))
    own = np.convolve(counts, _SMOOTHING, "same")
    costs = -np.log(_OWN_SHARE * own / own.max() + (1 - _OWN_SHARE) * _CORE + _FLOOR)
    levels = np.unique(bins)
    totals = np.zeros((len(bins) + 1, len(levels)))
    costs.take(bins[:, None] - (levels - _REACH), mode="clip").cumsum(axis=0, out=totals[1:])
    return totals


def _propose(totals: Floats) -> list[int]:
    """The edges of the cheapest split into levels, with both ends. Each pass allows one more cut."""
    best = totals.min(axis=1)
    best[:SHORTEST_LEVEL] = np.inf
    uncut = best.copy()
    while True:
        opened = np.minimum.accumulate(best[:-SHORTEST_LEVEL, None] - totals[:-SHORTEST_LEVEL])
        split = (opened + totals[SHORTEST_LEVEL:]).min(axis=1) + _PROPOSAL
        if not (split < best[SHORTEST_LEVEL:]).any():
            break
        np.minimum(split, best[SHORTEST_LEVEL:], out=best[SHORTEST_LEVEL:])
    edges = [len(best) - 1]
    while best[end := edges[-1]] < uncut[end]:
        starts = slice(end - SHORTEST_LEVEL + 1)
        edges.append(int((best[starts] + (totals[end] - totals[starts]).min(axis=1)).argmin()))
    return [0, *reversed(edges)]


def _place(totals: Floats) -> tuple[int, float]:
    """Where one cut most likely is (its posterior median), and the log-likelihood that a cut gains."""
    inner = totals[SHORTEST_LEVEL:-SHORTEST_LEVEL]
    costs = (inner - totals[0]).min(axis=1) + (totals[-1] - inner).min(axis=1)
    lowest = costs.min()
    belief = np.exp(lowest - costs).cumsum()
    return SHORTEST_LEVEL + int(belief.searchsorted(belief[-1] / 2)), float((totals[-1] - totals[0]).min() - lowest)


def _merit(before: Floats, after: Floats, gain: float, noise: float, least: float) -> float:
    """The evidence for a cut, as a share of what it needs."""
    short, long = sorted((after, before), key=len)
    level = median(long)
    size = median(short) - level
    if not size or abs(size) < least:
        return 0
    merit = (gain + _rank_score(short, long) ** 2 / 2) / (_EVIDENCE * (1 + (_BURST / len(short)) ** 2))
    if merit < 1 and abs(size) > _CLEAR_GAP * noise and _is_clear((short - level) / size, (long - level) / size):
        return 1
    return merit


def _rank_score(some: Floats, others: Floats) -> float:
    """Mann and Whitney's z: a second opinion, which needs no law of the noise."""
    ordered, pairs = np.sort(others), len(some) * len(others)
    lead = (ordered.searchsorted(some, "left") + ordered.searchsorted(some, "right")).sum() - pairs
    return float(lead) / math.sqrt(pairs * (len(some) + len(others) + 1) / 3)


def _is_clear(short: Floats, long: Floats) -> bool:
    """Whether a short level, at 1, stays where its neighbour, at 0, strays too seldom for that to be luck."""
    strays = (np.count_nonzero(np.abs(long) > 0.5) + 0.5) / (len(long) + 1)
    return bool(short.min() > 0.5 and strays ** len(short) < _CLEAR_CHANCE)
