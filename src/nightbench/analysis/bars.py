"""How far from its level a night must be, given how the series has scattered so far. All is in logarithms."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from nightbench.analysis.log_scale import Floats, median, noise_of

# In deviations of the noise from night to night. Re-runs share their night's conditions, so however many agree, their
# median must stand out as a single night would have to.
_SUSPECT = 2.25
_MEDIAN = 2.75
_EACH = 1.0

_DOUBT = 3  # points; noise from so few is taken as twice what it seems
_USUAL_SHARE = 0.8  # what one night in five passes is no news, whatever the noise
_MODE_POINTS, _MODE_SHARE = 3, 0.1  # so many past nights in one place are a second mode
_MODE_WIDTH = 0.15  # of its distance from the level, and at least the noise
_MEDIAN_DEVIATION = NormalDist().inv_cdf(0.75)


@dataclass(frozen=True)
class Bars:
    """Distances from the level, in one direction."""

    noise: float = 0
    suspect: float = 0  # for tonight's point
    each: float = 0  # for every re-run
    most: float = 0  # for all values but one
    median: float = 0
    strays: tuple[float, ...] = ()  # the past points that were beyond `each`
    mode_points: float = _MODE_POINTS

    def is_known(self, distance: float) -> bool:
        """Whether the series has often been there, and has come back by itself."""
        return sum(abs(each - distance) <= self._width(distance) for each in self.strays) >= self.mode_points

    def _width(self, distance: float) -> float:
        return max(self.noise, _MODE_WIDTH * distance)

    def are_passed(self, distances: Floats) -> bool:
        ordered, middle = np.sort(distances), median(distances)
        return bool(ordered[0] > self.each and ordered[1] > self.most and middle > self.median) and not self.is_known(
            middle
        )

    def smallest(self) -> float:
        """The distance from which on a step passes about four times in five."""
        modes = [each + self._width(each) for each in self.strays if self.is_known(each)]
        return max(self.most, self.median, *modes) + self.noise


def noise_around(residuals: Floats) -> float:
    """The deviation of a night from its level."""
    if len(residuals) < 2:
        return 0
    # A second mode swells the jumps between neighbours, and wander swells the distances from the level.
    seen = min(noise_of(residuals), median(np.abs(residuals)) / _MEDIAN_DEVIATION)
    return seen * (1 + _DOUBT / len(residuals))


def bars_of(residuals: Floats, noise: float, least: float) -> Bars:
    """The bars above the level; negate the residuals for those below."""
    usual = float(np.sort(residuals)[int(_USUAL_SHARE * (len(residuals) - 1))])
    most, each = max(usual, 0) + noise, max(_EACH * noise, least / 2)
    return Bars(
        noise=noise,
        suspect=max(_SUSPECT * noise, least),
        each=each,
        most=most,
        median=max(_MEDIAN * noise, least),
        strays=tuple(residuals[residuals > max(_SUSPECT * noise, least)].tolist()),
        mode_points=max(_MODE_POINTS, _MODE_SHARE * len(residuals)),
    )
