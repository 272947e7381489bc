"""Nights of step-free series, played through the confirm rule with re-runs drawn from their other points."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from nightbench.analysis.tonight import LEAST_HISTORY, Night, decide, examine, reruns_wanted

SETTLED = 20  # nights of history from which on the headline figures count


@dataclass
class Tally:
    """Counts of nights, by the length of their history."""

    nights: Counter = field(default_factory=Counter)
    caught: Counter = field(default_factory=Counter)
    false: Counter = field(default_factory=Counter)
    false_from_history: Counter = field(default_factory=Counter)
    suspects: Counter = field(default_factory=Counter)
    reruns: Counter = field(default_factory=Counter)

    def rate(self, name: str, lengths: range) -> float:
        return sum(getattr(self, name)[at] for at in lengths) / sum(self.nights[at] for at in lengths)


def settle(exam, pool) -> tuple[str, int]:
    reruns = []
    while wanted := reruns_wanted(exam, reruns):
        reruns += pool[len(reruns) : len(reruns) + wanted].tolist()
    return decide(exam, reruns).kind, len(reruns)


def pool_of(values, night: int, rng, shared: float):
    """Four re-runs, each of which repeats tonight's value with the chance `shared`."""
    others = rng.choice(np.delete(values, night), 4, replace=False)
    return np.where(rng.random(4) < shared, values[night], others)


def deviation(logs) -> float:
    return 1.4826 * np.median(np.abs(logs - np.median(logs)))


def step_of(noise: float) -> float:
    return 1 + max(0.05, 5 * noise)


def play(series, seed: int, shared: float = 0) -> Tally:
    """Each night is judged as it was, and again with a step that begins then. Higher is worse."""
    rng, tally = np.random.default_rng(seed), Tally()
    for values, noise in series:
        cuts, step = [], step_of(noise)
        for night in range(LEAST_HISTORY, len(values)):
            history, pool = values[:night], pool_of(values, night, rng, shared)
            quiet, stepped = examine([Night(history, values[night] * each, cuts) for each in (1, step)])
            kind, count = settle(quiet, pool)
            is_false = kind == "moved" and quiet.direction > 0
            tally.nights[night] += 1
            tally.caught[night] += stepped.direction > 0 and settle(stepped, pool * step)[0] == "moved"
            tally.false[night] += is_false
            tally.false_from_history[night] += is_false and quiet.shown is not None
            tally.suspects[night] += count > 0
            tally.reruns[night] += count
            if kind == "moved":
                cuts.append(quiet.since)
    return tally


def play_plain(series, seed: int, shared: float = 0) -> Tally:
    """The rule to beat: 2.5 robust deviations and 2.5%, in tonight's point and all of four re-runs."""
    rng, tally = np.random.default_rng(seed), Tally()
    for values, noise in series:
        logs, step = np.log(values), step_of(noise)
        for night in range(LEAST_HISTORY, len(values)):
            bar = np.exp(np.median(logs[:night]) + max(2.5 * deviation(logs[:night]), 0.025))
            lowest = min(values[night], *pool_of(values, night, rng, shared))
            tally.nights[night] += 1
            tally.caught[night] += lowest * step > bar
            tally.false[night] += lowest > bar
            tally.suspects[night] += values[night] > bar
            tally.reruns[night] += 4 * (values[night] > bar)
    return tally
