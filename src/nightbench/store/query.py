"""Reads the history with DuckDB."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from nightbench.errors import InputError, suggest
from nightbench.matching import Query
from nightbench.schemas.measurement import COLUMNS, SCHEMA
from nightbench.store.batches import batch_files, describe, download, files_of_runs
from nightbench.store.files import Store, StoreError

T = TypeVar("T")
log = logging.getLogger(__name__)
_MOST_CHOICES = 12
_FROM_ARROW = re.compile("arrow_scan|reading the Arrow source")  # DuckDB has no class for a fault below it
_NUMERIC = ("value", "rank", "repeat")
_ORDER = 'time, run_id, benchmark, params, provider, metric, node, "rank", "repeat"'


def query(store: Store, where: Sequence[tuple[str, str]] = (), sql: str | None = None) -> pa.Table:
    """All fields must match; a field given twice may match either pattern. `sql` sees the rows that do."""
    return _with_history(store, lambda history: _answer(store, history, where, sql))


def ask(store: Store, question: Callable[[duckdb.DuckDBPyConnection], T], **among: Collection[str]) -> T:
    """For our own SQL, on the table `measurements`.

    `among` keeps the rows with these values in a column, before DuckDB takes their maps apart, which is slow.
    With `run_id`, the other runs' files are not read.
    """

    def answer(history: ds.Dataset) -> T:
        for column, values in among.items():
            history = history.filter(ds.field(column).isin(values))
        with _connect() as database:
            try:
                database.from_arrow(history).create_view("measurements")
                return question(database)
            except (duckdb.Error, pa.ArrowException) as error:
                raise _unreadable(store, error) from None

    return _with_history(store, answer, among.get("run_id"))


def scan(store: Store, columns: list[str], digest: Callable[[pa.Table], T], runs: Collection[str]) -> list[T]:
    """What `digest` makes of each batch of these runs. Only one is in memory at a time."""

    def answer(history: ds.Dataset) -> list[T]:
        try:
            return [digest(each.to_table(schema=SCHEMA, columns=columns)) for each in history.get_fragments()]
        except pa.ArrowException as error:
            raise _unreadable(store, error) from None

    return _with_history(store, answer, runs)


def _connect() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    return database.execute("SET TimeZone = 'UTC'; SET enable_external_access = false")


def _with_history(store: Store, answer: Callable[[ds.Dataset], T], runs: Collection[str] | None = None) -> T:
    if not store.is_local:
        # Through pyarrow, a read would be neither retried nor told from a damaged file.
        parquet = ds.ParquetFileFormat()
        contents = download(store, files_of_runs(store, runs))
        fragments = [parquet.make_fragment(pa.py_buffer(data)) for data in contents]
        return answer(ds.FileSystemDataset(fragments, SCHEMA, parquet))
    while True:
        files = files_of_runs(store, runs)
        try:
            paths = [store.path(batch.name) for batch in describe(store, files)]
            return answer(ds.dataset(paths, schema=SCHEMA, format="parquet"))
        except (StoreError, OSError) as error:
            if files.items() <= batch_files(store).items():  # else a batch was retracted meanwhile
                raise error if isinstance(error, StoreError) else _unreadable(store, error) from None


def _answer(store: Store, history: ds.Dataset, where: Sequence[tuple[str, str]], sql: str | None) -> pa.Table:
    with _connect() as database:
        patterns = defaultdict(list)
        for field, pattern in where:
            patterns[field].append(pattern)
        try:
            rows = database.from_arrow(history)
            for field, options in patterns.items():
                rows = _filter(rows, field, options)
            rows.create_view("measurements")
            answer = database.sql(sql or f"FROM measurements ORDER BY {_ORDER}")
            return pa.table({}) if answer is None else answer.to_arrow_table()
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if not sql or not isinstance(error, duckdb.Error) or _FROM_ARROW.search(str(error)):
                raise _unreadable(store, error) from None
            raise InputError(f"the query failed (the table is called measurements): {error}") from None


def _unreadable(store: Store, error: Exception) -> StoreError:
    return StoreError(f"a batch in {store.url('measurements')} cannot be read: {error}; restore it, or move it away")


def _filter(rows: duckdb.DuckDBPyRelation, field: str, patterns: list[str]) -> duckdb.DuckDBPyRelation:
    """Patterns are tried in Python on the field's few distinct values, so no user's text becomes SQL."""
    column, _, item = field.partition(".")
    if column not in COLUMNS or column == "samples" or (item and column not in ("params", "environment")):
        fields = [*(name for name in COLUMNS if name != "samples"), "params.NAME", "environment.NAME"]
        raise InputError(f"--where {field}: there is no such field; {suggest(field, fields)}")
    cast = "to_json" if column in ("environment", "flags") else ""
    text = duckdb.SQLExpression(f"""coalesce({cast}("{column}")::VARCHAR, '')""")
    offered = {stored: _values(stored, column, item) for (stored,) in rows.select(text).distinct().fetchall()}
    wanted, faults = [], []
    for pattern in patterns:
        for stored, values in offered.items():
            try:
                asks_for_absent = not pattern and not values
                if asks_for_absent or any(Query({field: pattern}).match({field: value}) for value in values):
                    wanted.append(duckdb.ConstantExpression(stored))
            except ValueError as error:  # it may still be another row's value, as typed
                faults.append(error)
    if faults and not wanted:
        raise InputError(f"--where {field}: {faults[0]}")
    if offered and not wanted:
        _explain_miss(
            field, patterns[0], sorted({str(value) for values in offered.values() for value in values} - {""})
        )
    return rows.filter(text.isin(*wanted) if wanted else duckdb.ConstantExpression(False))


def _explain_miss(field: str, pattern: str, values: list[str]) -> None:
    hint = suggest(pattern, values)
    if hint.startswith("choose") and len(values) > _MOST_CHOICES:
        hint = f"its values run from {values[0]} to {values[-1]}"
    log.warning("No row has %s; %s", f"{field}={pattern}", hint if values else f"none has a {field}")


def _values(stored: str, column: str, item: str) -> list[object]:
    if column == "flags":
        return json.loads(stored) or [""]
    if not item:
        return [Decimal(stored) if stored and column in _NUMERIC else stored]
    mapping = json.loads(stored)
    return [mapping[item]] if item in mapping else []
