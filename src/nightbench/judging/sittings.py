"""One night that was imported as several runs, a file for each benchmark or provider."""

from datetime import timedelta
from itertools import pairwise

import numpy as np

from nightbench.store.history import History

SAME_NIGHT = timedelta(hours=12)


def sittings(history: History) -> dict[str, str]:
    """Each run's id -> that of the first run of its night. No series is in two runs of one night."""
    runs, firsts = history.runs, {run.id: run.id for run in history.runs}
    may_join = [False, *(one.is_imported and other.is_imported for one, other in pairwise(runs))]
    if not any(may_join):
        return firsts
    earlier = np.full(len(runs), -1)  # the last run before each that has one of its series
    for track in history.tracks.values():
        earlier[track.places[1:]] = np.maximum(earlier[track.places[1:]], track.places[:-1])
    start = 0
    for at, run in enumerate(runs):
        if not may_join[at] or earlier[at] >= start or run.time - runs[start].time >= SAME_NIGHT:
            start = at
        firsts[run.id] = runs[start].id
    return firsts
