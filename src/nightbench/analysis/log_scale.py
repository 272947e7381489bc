"""A series on a scale where equal ratios are equal distances, so that a time and its rate tell the same story."""

import math
from statistics import NormalDist
from typing import SupportsFloat

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TINY = 1e-300
_USUAL_JUMP = math.sqrt(2) * NormalDist().inv_cdf(0.75)  # the median distance between two normal points, in deviations


def as_floats(values: object) -> Floats:
    """One series of numbers, with NaN where a value is missing."""
    try:
        array = np.asarray(values.tolist() if isinstance(values, np.ma.MaskedArray) else values)
    except ValueError:
        raise ValueError("expected one flat series of numbers, but the values are nested") from None
    if array.ndim == 0:
        raise TypeError(f"expected a list or an array of numbers, not {type(values).__name__}")
    if array.ndim > 1:
        raise ValueError(f"expected one flat series of numbers, not an array of shape {array.shape}")
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, copy=False)
    if array.dtype.kind != "O" and array.size:
        kind = "text" if array.dtype.kind in "SUT" else array.dtype
        raise TypeError(f"expected numbers, not {kind}: convert the values first")
    return np.array([_number(value, at) for at, value in enumerate(array)], np.float64)


def _number(value: object, at: int) -> float:
    if value is None or type(value).__name__ == "NAType":  # by name, since pandas imports slowly
        return math.nan
    if isinstance(value, str | bytes) or not isinstance(value, SupportsFloat):
        raise TypeError(f"expected numbers, but index {at} holds {value!r}: convert the values first")
    return float(value)


def bend_of(values: Floats) -> float:
    """The size below which the scale for these finite values turns linear, since zero has no logarithm."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return TINY
    if values.min() < 0 < values.max():  # ratios mean nothing among values that scatter around zero
        return max(median(sizes), TINY)
    # A zero is one more level, well below the others.
    return max(float(sizes.min()) / (10 if len(sizes) < len(values) else 1e9), TINY)


def logs_of(values: Floats, bend: float) -> Floats:
    """asinh(values / bend), written so that nothing overflows: logarithms, but for a constant, well above the bend."""
    halves = np.abs(values) / 2
    return np.copysign(np.log(halves + np.hypot(halves, bend / 2)) - math.log(bend / 2), values)


def median(values: Floats) -> float:
    """numpy's own takes ten times as long on short arrays."""
    ordered = values.copy()
    ordered.sort()
    return ordered.item((len(values) - 1) // 2) / 2 + ordered.item(len(values) // 2) / 2


def level_of(values: Floats) -> float:
    """The median, taken in logarithms but given in the values' unit."""
    ordered = np.sort(values)
    low, high = float(ordered[(len(values) - 1) // 2]), float(ordered[len(values) // 2])
    if low == high:
        return low
    if low > 0 or high < 0:
        return math.copysign(math.sqrt(abs(low)) * math.sqrt(abs(high)), low)
    return low / 2 + high / 2


def noise_of(logs: Floats) -> float:
    """The deviation of one point, from the jumps to its near neighbours, which steps and outliers hardly touch."""
    jumps = np.concatenate([logs[lag:] - logs[:-lag] for lag in (1, 2, 3)])
    return median(np.abs(jumps)) / _USUAL_JUMP
