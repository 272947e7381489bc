"""The store's rows, for a report."""

import logging
from collections.abc import Sequence

from nightbench.errors import InputError
from nightbench.schemas.measurement import SERIES, Row, to_rows
from nightbench.store.files import Store
from nightbench.store.query import query
from nightbench.tabulating.ordering import natural

log = logging.getLogger(__name__)
_ORDER = ("time", "run_id", "benchmark", "provider", "variant", "repeat")

Where = Sequence[tuple[str, str]]


def stored_rows(url: str | None, where: Where, latest: bool = False) -> list[Row]:
    """Without re-runs and trials of other builds, unless `where` asks. `latest` keeps each series' last run."""
    store, asked = Store(url), {field for field, _ in where}
    roles = "true" if "role" in asked else "role != 'confirm'" if "run_id" in asked else "role = 'primary'"
    runs = f"QUALIFY time = max(time) OVER (PARTITION BY {', '.join(SERIES)})" if latest else ""
    rows = to_rows(query(store, where, f"FROM measurements WHERE {roles} {runs}"))
    if not rows:
        raise InputError(
            f"no rows in {store.url()}{' match' if where else ''}; name files or another --store, "
            "or see what it holds with `nightbench query`"
        )
    if len(tags := sorted({row["tag"] for row in rows})) > 1 and not asked & {"tag", "run_id"}:
        log.warning("The rows are of %s tags; for one alone, add --where tag=%s", len(tags), tags[0])
    return sorted(rows, key=lambda row: (*(row[name] for name in _ORDER), natural(row["params"]), row["metric"]))
