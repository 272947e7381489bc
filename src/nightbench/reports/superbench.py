"""A run of a SuperBench config, in the files that SuperBench's consumers read."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from nightbench.schemas.measurement import Row
from nightbench.schemas.plan import Case, Outcome, Plan, job_of

LOG = "sb-exec.log"
_RETURN_CODES = {"incorrect": 3, "rejected": 3, "timeout": 124}
_EXECUTION_FAILED = 32


def superbench_files(
    plan: Plan, target: str, rows: Sequence[Row], outcomes: Sequence[Outcome], ended: datetime
) -> dict[str, bytes]:
    """By their place in its output folder. A case that was skipped has no record."""
    by_rank = defaultdict(list)
    for row in rows:
        by_rank[job_of(row), row["rank"]].append(row)
    jobs = {case.id: job.name for job in plan.jobs for case in job.cases}
    records, lines = defaultdict(list), []
    for case, outcome in zip(plan.cases, outcomes, strict=True):
        if case.target != target:
            continue
        lines.append(
            f"[{ended:%Y-%m-%d %H:%M:%S}] run {plan.run_id}: {case.benchmark}: {outcome.status}. {outcome.reason}"
        )
        for rank, measured_on in _ranks(case) if outcome.status != "skipped" else ():
            times = {"start_time": f"{plan.time:%Y-%m-%d %H:%M:%S}", "end_time": f"{ended:%Y-%m-%d %H:%M:%S}"}
            record = _record(case, outcome, by_rank[jobs[case.id], measured_on]) | times
            records[f"benchmarks/{case.entry}/rank{rank}/results.json"].append(record)
    files = {name: json.dumps(each, indent=2).encode() for name, each in records.items()}
    return files | {LOG: "".join(f"{line.strip()}\n" for line in lines).encode(errors="replace")}


def _ranks(case: Case) -> Iterator[tuple[int, int]]:
    """Each rank, and the one that has its rows: a data-parallel model's ranks share their slowest's."""
    for mode in case.settings.modes:
        yield from ((rank, mode.ranks[0] if mode.parts and mode.kind != "local" else rank) for rank in mode.ranks)


def _record(case: Case, outcome: Outcome, rows: Sequence[Row]) -> dict[str, Any]:
    is_good = outcome.status == "ok" or (rows and outcome.status != "rejected")
    code = 0 if is_good else _RETURN_CODES.get(outcome.status, _EXECUTION_FAILED)
    is_ours = any(mode.parts for mode in case.settings.modes)
    result, raw = defaultdict(list, {"return_code": [code]}), defaultdict(list)
    for name, row in zip(_names(rows, is_ours), rows, strict=True):
        result[name].append(row["value"])
        raw[name].append(row["samples"] or [row["value"]])
    return {
        "name": case.benchmark,
        "type": "model" if case.settings.values.get("model") else "micro",
        "run_count": max(map(len, result.values())),
        "return_code": code,
        "raw_data": raw,
        "result": result,
        "reduce_op": dict.fromkeys(result),
        **({"measured_by": case.provider} if is_ours else {}),
    }


def _names(rows: Sequence[Row], is_ours: bool) -> list[str]:
    """Its metrics are flat, so the parameters that tell a command's rows apart go into their names."""
    params: list[dict[str, Any]] = [{} if is_ours else json.loads(row["params"]) for row in rows]
    varying = sorted({name for each in params for name in each if each[name] != params[0].get(name)})
    return [
        "_".join([*(str(each[name]) for name in varying if name in each), row["metric"]]).replace("/", "_per_")
        for each, row in zip(params, rows, strict=True)
    ]
