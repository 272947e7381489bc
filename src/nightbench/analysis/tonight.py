"""Whether tonight's point has left its series' level, and whether re-runs bear that out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

import numpy as np

from nightbench.analysis.levels import LEAST_CHANGE, find_steps

LEAST_HISTORY = 5
MOST_RERUNS = 4


@dataclass(frozen=True)
class Night:
    history: Sequence[float]
    value: float
    cuts: Sequence[int] = ()
    extends: bool = True


@dataclass(frozen=True)
class Exam:
    value: float
    level: float | None
    noise: float
    smallest: float
    direction: int
    since: int
    stands: bool = False  # the history shows the step without re-runs


@dataclass(frozen=True)
class Decision:
    kind: Literal["moved", "steady", "unsure"]
    new: float


def examine(nights: Sequence[Night], least: float = LEAST_CHANGE) -> list[Exam]:
    return [_examine(night, least) for night in nights]


def _examine(night: Night, least: float) -> Exam:
    history, value = list(night.history), night.value
    if len(history) < LEAST_HISTORY:
        return Exam(value, None, 0, math.inf, 0, len(history))
    steps = find_steps([[*history, value] if night.extends else history], least)[0]
    start = max([0, *night.cuts, *(step.index for step in steps)])
    level = median(history[start:])
    noise = float(np.median(np.abs(np.diff(history)))) / (abs(median(history)) or 1)
    bar = max(3 * noise, 0.025, least)
    if night.extends and steps and steps[-1].index >= max([len(history) - 30, *(cut + 4 for cut in night.cuts)]):
        step = steps[-1]
        return Exam(value, step.old, noise, bar + noise, 1 if step.new > step.old else -1, step.index, True)
    direction = 0 if abs(value - level) <= bar * abs(level) else 1 if value > level else -1
    return Exam(value, level, noise, bar + noise, direction, len(history))


def _away(exam: Exam, reruns: Sequence[float]) -> list[bool]:
    level = exam.level or 0
    return [exam.direction * (value - level) > exam.smallest / 2 * abs(level) for value in reruns]


def reruns_wanted(exam: Exam, reruns: Sequence[float]) -> int:
    if not exam.direction or not all(_away(exam, reruns)):
        return 0
    return max(0, MOST_RERUNS - len(reruns)) if reruns else 1


def decide(exam: Exam, reruns: Sequence[float]) -> Decision:
    away, new = _away(exam, reruns), median([exam.value, *reruns])
    if not exam.direction or (away and not any(away)):
        return Decision("steady", median(reruns or [exam.value]))
    return Decision("moved" if exam.stands or sum(away) >= MOST_RERUNS else "unsure", new)


def is_back(old: float, slow: float, noise: float, values: Sequence[float], least: float = LEAST_CHANGE) -> bool:
    return bool(values) and all((value - old) * (slow - old) < (slow - old) ** 2 / 3 for value in values)
