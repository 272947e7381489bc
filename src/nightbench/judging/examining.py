"""A run's rows beside its baseline's history: which series are suspect."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nightbench.analysis.levels import LEAST_CHANGE
from nightbench.analysis.tonight import Exam, Night, examine
from nightbench.schemas.measurement import Row
from nightbench.schemas.verdicts import Alert, Series, Shift
from nightbench.store.alerts import load_alerts
from nightbench.store.aliases import load_aliases
from nightbench.store.files import Store
from nightbench.store.history import History, Run, Track, in_unit, point_of, read_history

_MOST_POINTS = 120  # older ones say nothing more about tonight's noise
RERUN = "rerun"  # the key in a confirming row's environment that numbers its re-run


@dataclass(frozen=True)
class Candidate:
    """One series of the run."""

    series: Series
    rows: list[Row]
    track: Track  # what it is held against, in its own unit
    exam: Exam
    open: list[tuple[str, Shift]]  # its regressions that stand, with their alerts' ids


@dataclass(frozen=True)
class Trial:
    run: Run
    extends: bool  # whether the run is one of the baseline's own
    least: float
    history: History
    candidates: list[Candidate]
    alerts: list[Alert]  # the baseline's, from before this run
    confirming: dict[Series, list[Row]] = field(default_factory=lambda: defaultdict(list))

    def add_reruns(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self.confirming[Series.of(row)].append(row)

    def reruns_of(self, candidate: Candidate) -> list[float]:
        by_number = defaultdict(list)
        for row in self.confirming.get(candidate.series, ()):
            by_number[row["environment"].get(RERUN, row["repeat"])].append(row)
        points = (point_of(rows, candidate.track.unit) for rows in by_number.values())
        return [point for point in points if point is not None]


def open_trial(store: Store, run: Run, rows: Sequence[Row], tag: str, baseline: str, least: float | None) -> Trial:
    return trial_against(store, read_history(store, baseline, before=run), run, rows, tag, least)


def trial_against(
    store: Store, history: History, run: Run, rows: Sequence[Row], tag: str, least: float | None
) -> Trial:
    """`history` ends before the run."""
    baseline, least = history.tag, LEAST_CHANGE if least is None else least
    places = {each.id: at for at, each in enumerate(history.runs)}
    # What a retracted or a later run raised does not count.
    alerts = [alert for alert in load_alerts(store, baseline) if alert.run_id in places]
    shifts, own = defaultdict(list), defaultdict(list)
    for alert in alerts:
        for shift in alert.shifts:
            if shift.first_run in places:
                is_later = shift.state == "recovered" and shift.closed_by not in places
                shifts[shift.series].append((alert, shift.model_copy(update={"state": "open"}) if is_later else shift))
    for row in rows:
        if row["role"] == "primary":
            own[Series.of(row)].append(row)
    aliases, nights, drafts = load_aliases(store), [], []
    history = _as_named(history, {series: aliases.of(series) for series in own}) if aliases else history
    for series, its in own.items():
        track = _comparable(history.tracks.get(series), its[0])
        if track.better and (value := point_of(its, track.unit)) is not None:
            told = shifts.get(aliases.of(series), ())
            known = [(alert, each) for alert, shift in told if (each := _in(shift, track.unit))]
            track, cuts = _as_known(track, [shift for _, shift in known], history.runs, places)
            nights.append(Night(track.values.tolist(), value, cuts, tag == baseline))
            standing = [(alert.id, s) for alert, s in known if alert.verdict == "regression" and s.state == "open"]
            drafts.append((series, its, track, standing))
    exams = zip(drafts, examine(nights, least), strict=True)
    candidates = [Candidate(series, its, track, exam, standing) for (series, its, track, standing), exam in exams]
    trial = Trial(run, tag == baseline, least, history, candidates, alerts)
    trial.add_reruns([row for row in rows if row["role"] == "confirm"])
    return trial


def _as_named(history: History, aliases: dict[Series, Series]) -> History:
    """A rule may rename the run's own series too. Its plan and its re-runs know them by the names that they have."""
    taken = set(aliases.values())
    others = {series: track for series, track in history.tracks.items() if series not in taken}
    own = {series: history.tracks[alias] for series, alias in aliases.items() if alias in history.tracks}
    return replace(history, tracks=others | own)


def _comparable(track: Track | None, row: Row) -> Track:
    better = row["better"] or (track.better if track else None)
    if track is None or (scale := in_unit(1, track.unit, row["unit"])) is None:
        return Track(row["unit"], better, np.empty(0, np.int64), np.empty(0), len(track.values) if track else 0)
    return Track(row["unit"], better, track.places, track.values * scale)


def _in(shift: Shift, unit: str | None) -> Shift | None:
    if (scale := in_unit(1, shift.unit, unit)) is None:
        return None
    return shift.model_copy(update={"unit": unit, "old": shift.old * scale, "new": shift.new * scale})


def _as_known(
    track: Track, shifts: Sequence[Shift], runs: Sequence[Run], places: dict[str, int]
) -> tuple[Track, list[int]]:
    """Without the slow spells that ended, and with the indexes at which a level is known to begin."""
    kept, values, starts = np.ones(len(track.values), bool), track.values.copy(), []
    for shift in shifts:
        if shift.state == "recovered" and shift.closed_at:
            kept &= (track.places < places[shift.first_run]) | [runs[at].time >= shift.closed_at for at in track.places]
        else:
            # That point was picked for standing out, so its re-runs know the level better.
            values[track.places == places[shift.first_run]] = shift.new
            starts.append(places[shift.first_run])
    track = replace(track, places=track.places[kept][-_MOST_POINTS:], values=values[kept][-_MOST_POINTS:])
    cuts = {int(cut) for cut in np.searchsorted(track.places, starts)}
    return track, sorted(cuts - {0, len(track.values)})
