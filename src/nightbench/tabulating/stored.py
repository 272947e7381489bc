"""The store's rows, for a report."""

from collections.abc import Sequence

from nightbench.errors import InputError
from nightbench.schemas.measurement import Row, to_rows
from nightbench.store.files import Store
from nightbench.store.query import query

Where = Sequence[tuple[str, str]]


def stored_rows(url: str | None, where: Where) -> list[Row]:
    """Without re-runs and the probes of other builds, unless `where` asks for a role or a run."""
    store = Store(url)
    rows = to_rows(query(store, where))
    asked = {field for field, _ in where}
    if "role" not in asked:
        rows = [row for row in rows if row["role"] == "primary" or ("run_id" in asked and row["role"] != "confirm")]
    if not rows:
        raise InputError(
            f"no rows in {store.url()}{' match' if where else ''}; name files or another --store, "
            "or see what it holds with `nightbench query`"
        )
    return rows
