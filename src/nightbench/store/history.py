"""A tag's history: one point for each series and run."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nightbench.schemas import units
from nightbench.schemas.measurement import SERIES, Row, to_rows
from nightbench.schemas.verdicts import Series
from nightbench.store.files import Store
from nightbench.store.query import ask

_SERIES = ", ".join(SERIES)
_OWN = "FROM measurements WHERE tag = $tag AND role = 'primary'"
_RUNS = f"SELECT run_id, min(time) AS time, min(suite) AS suite {_OWN} GROUP BY ALL ORDER BY time, run_id"
# One pass, since grouping by the series' seven texts is most of the cost.
_VALUES = f"""
    SELECT {_SERIES}, unit, better, list(place) AS places, list(value) AS "values"
    FROM (SELECT {_SERIES}, run_id, value, unit, better {_OWN}) JOIN runs USING (run_id)
    GROUP BY ALL ORDER BY max(place), unit, better
"""


@dataclass(frozen=True)
class Run:
    id: str
    time: datetime
    suite: str


@dataclass(frozen=True)
class Track:
    """One series' points, oldest first."""

    unit: str | None
    better: str | None
    places: NDArray[np.int64]  # in `History.runs`
    values: NDArray[np.float64]
    left_out: int = 0  # runs in a unit that does not convert


@dataclass(frozen=True)
class History:
    tag: str
    runs: list[Run]  # oldest first
    tracks: dict[Series, Track]

    def until(self, place: int) -> "History":
        """Without that run and the later ones."""
        cut = {series: (track, int(track.places.searchsorted(place))) for series, track in self.tracks.items()}
        tracks = {
            series: replace(track, places=track.places[:end], values=track.values[:end])
            for series, (track, end) in cut.items()
            if end
        }
        return History(self.tag, self.runs[:place], tracks)


def read_runs(store: Store, tag: str) -> list[Run]:
    """Oldest first."""
    return ask(store, lambda database: _runs(database, tag))


def read_history(store: Store, tag: str, before: Run | None = None, among: Collection[str] | None = None) -> History:
    """`among` has the ids of the tag's runs, where they are known: the other files are then left unread."""

    def read(database: duckdb.DuckDBPyConnection) -> History:
        runs = [run for run in _runs(database, tag) if not before or (run.id != before.id and run.time <= before.time)]
        if not runs:
            return History(tag, [], {})
        database.register("runs", pa.table({"run_id": [run.id for run in runs], "place": range(len(runs))}))
        return History(tag, runs, _tracks(database.sql(_VALUES, params={"tag": tag}).to_arrow_table()))

    return ask(store, read) if among is None else ask(store, read, run_id=among)


def read_run_ids(store: Store) -> dict[str, list[str]]:
    """By tag. The tag with the newest run is first."""
    sql = """SELECT tag, list(DISTINCT run_id) FROM measurements WHERE role = 'primary'
        GROUP BY tag ORDER BY max(time) DESC, tag"""
    return ask(store, lambda database: dict(database.execute(sql).fetchall()))


def read_tags(store: Store) -> list[str]:
    sql = "SELECT DISTINCT tag FROM measurements WHERE role = 'primary' ORDER BY tag"
    return ask(store, lambda database: [tag for (tag,) in database.execute(sql).fetchall()])


def read_contexts(store: Store, points: Iterable[tuple[Series, str]]) -> dict[tuple[Series, str], list[Row]]:
    """The time, flags and environment of these series' primary rows in these runs."""
    if not (wanted := [series._asdict() | {"run_id": run_id} for series, run_id in set(points)]):
        return {}
    sql = f"""SELECT {_SERIES}, run_id, time, flags, environment
        FROM measurements JOIN wanted USING ({_SERIES}, run_id) WHERE role = 'primary'"""

    def read(database: duckdb.DuckDBPyConnection) -> list[Row]:
        return to_rows(database.register("wanted", pa.Table.from_pylist(wanted)).sql(sql).to_arrow_table())

    found = defaultdict(list)
    among = {name: {each[name] for each in wanted} for name in ("run_id", "benchmark", "params")}
    for row in ask(store, read, **among):
        found[Series.of(row), row["run_id"]].append(row)
    return dict(found)


def point_of(rows: Sequence[Row], unit: str | None) -> float | None:
    """As the history would have these rows of one series."""
    values = [in_unit(row["value"], row["unit"], unit) for row in rows]
    known = [value for value in values if value is not None]
    return float(np.median(known)) if known else None


def in_unit(value: float, unit: str | None, target: str | None) -> float | None:
    return value if unit == target else units.convert(value, unit, target or "")


def _runs(database: duckdb.DuckDBPyConnection, tag: str) -> list[Run]:
    found = to_rows(database.sql(_RUNS, params={"tag": tag}).to_arrow_table())
    return [Run(each["run_id"], each["time"].astimezone(UTC), each["suite"]) for each in found]


def _tracks(table: pa.Table) -> dict[Series, Track]:
    places, values = (table[name].combine_chunks() for name in ("places", "values"))
    edges = places.offsets.to_numpy()
    all_places, all_values = places.flatten().to_numpy(), values.flatten().to_numpy(zero_copy_only=False)
    parts = defaultdict(list)
    for at, row in enumerate(table.drop_columns(["places", "values"]).to_pylist()):
        own = slice(edges[at], edges[at + 1])
        parts[Series.of(row)].append(Track(row["unit"], row["better"], all_places[own], all_values[own]))
    return {series: _joined(parts[series]) for series in sorted(parts)}


def _joined(parts: Sequence[Track]) -> Track:
    """A series takes its latest unit and direction. A value that does not convert to that unit is no point of it."""
    unit, better = parts[-1].unit, next((each.better for each in reversed(parts) if each.better), None)
    places = np.concatenate([each.places for each in parts])
    values = np.concatenate([each.values * (in_unit(1, each.unit, unit) or np.nan) for each in parts])
    order = np.lexsort((values, places))
    order = order[np.isfinite(values[order])]
    kept, starts, counts = np.unique(places[order], return_index=True, return_counts=True)
    low, high = values[order[starts + (counts - 1) // 2]], values[order[starts + counts // 2]]
    left_out = 0 if len(order) == len(places) else len(np.unique(places)) - len(kept)
    return Track(unit, better, kept, np.where(low == high, low, low / 2 + high / 2), left_out)
