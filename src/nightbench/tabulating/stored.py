"""The store's rows, for a report."""

import logging

import numpy as np
import pyarrow as pa

from nightbench.errors import InputError
from nightbench.schemas.measurement import SERIES, Row, to_rows
from nightbench.store.files import Store
from nightbench.store.filters import Where
from nightbench.store.outlines import keys_of
from nightbench.store.query import pieces
from nightbench.tabulating.ordering import natural

log = logging.getLogger(__name__)

_MOST_ROWS = 400_000  # each takes some kilobytes in a report
_ORDER = ("time", "run_id", "benchmark", "provider", "variant", "repeat")


def stored_rows(url: str | None, where: Where, latest: bool = False, samples: bool = False) -> list[Row]:
    """Without re-runs and trials of other builds, unless `where` asks. `latest` keeps each series' last run."""
    store, asked, tables = Store(url), {field for field, _ in where}, list[pa.Table]()
    roles = () if "role" in asked else ("primary", "ab", "bisect") if "run_id" in asked else ("primary",)
    for table in pieces(store, [*where, *(("role", each) for each in roles)], samples):
        tables.append(table)
        if latest and sum(map(len, tables)) > _MOST_ROWS:
            tables = [_latest(pa.concat_tables(tables))]
        if sum(map(len, tables)) > _MOST_ROWS:
            raise InputError(f"a report takes up to {_MOST_ROWS:,} of the store's rows; choose some with --where")
    if not tables:
        raise InputError(
            f"no rows in {store.url()}{' match' if where else ''}; name files or another --store, "
            "or see what it holds with `nightbench query`"
        )
    table = pa.concat_tables(tables)
    rows: list[Row] = [{"samples": []} | row for row in to_rows(_latest(table) if latest else table)]
    if len(tags := sorted({row["tag"] for row in rows})) > 1 and not asked & {"tag", "run_id"}:
        log.warning("The rows are of %s tags; for one alone, add --where tag=%s", len(tags), tags[0])
    return sorted(rows, key=lambda row: (*(row[name] for name in _ORDER), natural(row["params"]), row["metric"]))


def _latest(table: pa.Table) -> pa.Table:
    series, times = keys_of(table, SERIES).indices.to_numpy(), table["time"].cast(pa.int64()).to_numpy()
    newest = np.full(series.max() + 1, times.min())
    np.maximum.at(newest, series, times)
    return table.filter(times == newest[series])
