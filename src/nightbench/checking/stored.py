"""A stored run -> each node's results, under keys like SuperBench's."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from nightbench.analysis.metric_keys import RETURN_CODE
from nightbench.errors import InputError, suggest
from nightbench.schemas.measurement import Row
from nightbench.store.batches import list_batches, read_rows
from nightbench.store.files import Store, run_folder
from nightbench.store.runs import load_outcomes, load_plan
from nightbench.store.snapshot import stored_run_ids

_FAILURE = re.compile(r"the benchmark failed(?:: return code (-?\d+))?")
_CODES = {"timeout": 124}  # as SuperBench has them; any other fault is 1
_MOST_CHOICES = 20


def load_run(store: Store, run_id: str) -> dict[str, dict[str, float]]:
    """The median of each key's repeats, and a `return_code` for each benchmark."""
    rows = [row for row in read_rows(store, list_batches(store, run_id)) if row["role"] == "primary"]
    rejected, plan = _rejected(store, run_id), load_plan(store, run_id)
    outcomes = [outcome for outcome in load_outcomes(store, run_id) if outcome.status != "skipped"]
    # A run that has good cases and no rows was retracted.
    if not rows and (not (rejected or outcomes) or any(outcome.status == "ok" for outcome in outcomes)):
        known = sorted(stored_run_ids(store))
        hint = suggest(run_id, known) if len(known) < _MOST_CHOICES else "`nightbench query` shows the ids"
        raise InputError(f"{store.url()} has no measurements of the run '{run_id}'; {hint}")
    host = (plan and plan.targets[0].host.environment.get("host")) or run_id
    stored = set(map(_identity, rows))
    rows += [row | {"value": math.nan} for row in rejected if not _code(row) and _identity(row) not in stored]

    nodes: dict[str, dict[str, float]] = defaultdict(dict)
    repeats: dict[tuple[str, str], list[float]] = defaultdict(list)
    for row, key in zip(rows, _keys(rows), strict=True):
        repeats[_node(row, host), key].append(row["value"])
    for (node, key), values in repeats.items():
        nodes[node][key] = math.nan if any(map(math.isnan, values)) else median(values)

    codes = [(_node(row, host), row["benchmark"], _code(row)) for row in (*rows, *rejected)]
    # A case's status does not say on which of its nodes it failed, so it counts only where no row does.
    placed = {benchmark for _, benchmark, code in codes if code}
    everywhere = list(dict.fromkeys(node for node, _, _ in codes)) or [host]
    for outcome in outcomes:
        if outcome.status != "ok" and outcome.benchmark not in placed:
            codes += [(node, outcome.benchmark, _CODES.get(outcome.status, 1)) for node in everywhere]
    for node, benchmark, code in codes:
        key = f"{benchmark}/{RETURN_CODE}"
        nodes[node][key] = nodes[node].get(key) or float(code)
    return dict(sorted(nodes.items()))


def _rejected(store: Store, run_id: str) -> list[Row]:
    name = f"{run_folder(run_id)}/rejected.jsonl"
    try:
        rows = [json.loads(line) for line in (store.read(name) or b"").splitlines()]
    except ValueError:
        raise InputError(f"{store.url(name)} is damaged; restore it, or move it away") from None
    return [row for row in rows if row.get("benchmark") and row.get("role", "primary") == "primary"]


def _code(row: Row) -> int:
    """Readers keep a failure's code only in the reason for setting it aside."""
    failure = _FAILURE.search(row.get("reason", ""))
    return int(failure[1] or 1) if failure else 0


def _node(row: Row, host: str) -> str:
    environment = row.get("environment")
    return str(row.get("node") or (isinstance(environment, dict) and environment.get("host")) or host)


def _series(row: Row) -> dict[str, Any]:
    params = row.get("params")
    if "reason" not in row:
        params = json.loads(row["params"])
    own = {name: row.get(name) or "" for name in ("provider", "variant", "device", "method")}
    return own | (params if isinstance(params, dict) else {})


def _identity(row: Row) -> str:
    fields = [row.get(name) for name in ("benchmark", "metric", "node", "rank")]
    return json.dumps([*fields, row.get("repeat") or 0, _series(row)], sort_keys=True)


def _keys(rows: Sequence[Row]) -> Iterator[str]:
    """Where a node has several series of one metric, what differs between them joins the key."""
    series = [_series(row) for row in rows]
    first: dict[tuple[Any, ...], dict[str, Any]] = {}
    differing: dict[tuple[Any, ...], set[str]] = defaultdict(set)
    for row, own in zip(rows, series, strict=True):
        metric = (row["benchmark"], row.get("metric"))
        other = first.setdefault((*metric, _node(row, ""), row.get("rank")), own)
        differing[metric] |= {name for name in own.keys() | other.keys() if own.get(name) != other.get(name)}
    for row, own in zip(rows, series, strict=True):
        names = sorted(differing[row["benchmark"], row.get("metric")] & own.keys())
        label = re.sub(r"[/:]", "_", ",".join(f"{name}={own[name]}" for name in names))
        rank = "" if row.get("rank") is None else f":{row['rank']}"
        yield f"{row['benchmark']}/{row.get('metric') or 'value'}{label and '@'}{label}{rank}"
