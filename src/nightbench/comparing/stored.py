"""Runs, tags and histories from the store."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from nightbench.comparing.sides import Point, Side, side_of
from nightbench.errors import InputError
from nightbench.schemas.measurement import SERIES, Row, to_rows
from nightbench.schemas.verdicts import Series
from nightbench.store.batches import list_batches, read_rows
from nightbench.store.files import Store

_MOST_RUNS = 60  # of a series; older noise is another machine's
_FORGOTTEN_AFTER = timedelta(days=7)
_SERIES = ", ".join(SERIES)


@dataclass(frozen=True)
class Names:
    runs: Collection[str] = ()
    tags: Collection[str] = ()


def names_in(store: Store) -> Names:
    if not store.names_in("measurements"):
        return Names()
    rows = _ask(store, "SELECT DISTINCT run_id, tag, role FROM measurements")
    return Names({row["run_id"] for row in rows}, {row["tag"] for row in rows if row["role"] == "primary"})


def read_run(store: Store, run_id: str) -> Side:
    rows = read_rows(store, list_batches(store, run_id))
    if not (measured := [row for row in rows if row["role"] != "bisect"]):
        raise InputError(f"the run '{run_id}' is a search through many commits; compare two with `nightbench ab`")
    return side_of(run_id, measured)


def read_tag(store: Store, tag: str, without: str = "") -> Side:
    """`without` is the run that the tag is held against, which must not be its own baseline."""
    own = f"tag = {_quoted(tag)} AND run_id <> {_quoted(without)}"
    rows = _ask(
        store,
        f"""FROM measurements WHERE {own} AND role IN ('primary', 'confirm')
        QUALIFY dense_rank() OVER (PARTITION BY {_SERIES} ORDER BY time DESC, run_id DESC) = 1""",
    )
    if not rows:
        raise InputError(f"the tag '{tag}' has no run but '{without}', so there is nothing to hold that against")
    side, histories = side_of(tag, rows), _histories(store, own)
    earlier = {
        series: [point for point in histories.get(series, []) if point.run_id != latest[0]["run_id"]]
        for series, latest in side.latest.items()
    }
    return replace(side, earlier=earlier, retired=_retired(side))


def read_histories(store: Store, series: Collection[Series], without: Collection[str]) -> dict[Series, list[Point]]:
    """Each under the tag that has the most of it: a pull request's runs differ by more than noise."""
    if not series or not store.names_in("measurements"):
        return {}
    benchmarks = _listed({each.benchmark for each in series})
    return _histories(store, f"benchmark IN ({benchmarks}) AND run_id NOT IN ({_listed({'', *without})})")


def _histories(store: Store, condition: str) -> dict[Series, list[Point]]:
    lists = ", ".join(f'list("{name}" ORDER BY time, run_id) AS "{name}"' for name in Point._fields)
    rows = _ask(
        store,
        f"""SELECT {_SERIES}, {lists} FROM (
            SELECT {_SERIES}, tag, run_id, unit, max(time) AS time, median(value) AS value,
                count(DISTINCT "repeat") AS repeats, any_value(environment['commit']) AS "commit"
            FROM measurements WHERE role = 'primary' AND {condition} GROUP BY {_SERIES}, tag, run_id, unit
            QUALIFY row_number() OVER (PARTITION BY {_SERIES}, tag ORDER BY max(time) DESC, run_id DESC) <= {_MOST_RUNS}
        ) GROUP BY {_SERIES}, tag ORDER BY count(*), tag""",
    )
    return {Series.of(row): list(map(Point, *(row[name] for name in Point._fields))) for row in rows}


def _retired(side: Side) -> frozenset[Series]:
    """A suite ran its benchmark again without it, or has not run it for days. Imports come a file at a time."""
    firsts = {series: rows[0] for series, rows in side.latest.items() if rows[0]["suite"]}
    by_benchmark, by_suite = dict[object, datetime](), dict[object, datetime]()
    for series, row in sorted(firsts.items(), key=lambda item: item[1]["time"]):
        by_benchmark[row["suite"], series[:3]] = by_suite[row["suite"], series[:2]] = row["time"]
    return frozenset(
        series
        for series, row in firsts.items()
        if row["time"] < by_benchmark[row["suite"], series[:3]]
        or row["time"] < by_suite[row["suite"], series[:2]] - _FORGOTTEN_AFTER
    )


def _ask(store: Store, sql: str) -> list[Row]:
    from nightbench.store.query import query  # DuckDB takes long to load, and two files do not need it

    return to_rows(query(store, sql=sql))


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(_quoted, texts))
