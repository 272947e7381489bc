"""Measurements from files of any format, and an account of what could not be used."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nightbench.errors import InputError, suggest
from nightbench.matching import Query
from nightbench.readers import Files
from nightbench.readers.found import NoResults
from nightbench.readers.hiding import hide_secrets
from nightbench.schemas.measurement import Row

log = logging.getLogger(__name__)
_MOST_NAMED = 5
_NESTED = ("params", "environment", "samples")


@dataclass
class Omissions:
    faults: list[str] = field(default_factory=list)  # of the input
    failed: list[str] = field(default_factory=list)  # a benchmark that ran out of memory is a finding, and no fault
    passed_over: list[str] = field(default_factory=list)

    def add(self, error: InputError) -> None:
        if isinstance(error, NoResults):
            self.passed_over.append(str(error).partition("; to read another")[0])  # by flags that reports lack
        else:
            self.faults.append(str(error))

    def tell(self) -> int:
        """Gives the exit status."""
        for title, lines in (("Passed over", self.passed_over), ("Failed", self.failed), ("Left out", self.faults)):
            for line in lines[:_MOST_NAMED]:
                log.warning("%s: %s", title, line)
            if more := lines[_MOST_NAMED:]:
                log.warning("%s: %s more", title, f"{len(more):,}")
        return 3 if self.faults else 0


def file_rows(files: Files, omissions: Omissions) -> list[Row]:
    rows = []
    for source, reading in files:
        if isinstance(reading, InputError):
            omissions.add(reading)
            continue
        reading = hide_secrets(reading)
        omissions.passed_over += [
            f"{source}: {each.removeprefix('passed over, since ')}"
            for each in reading.notices
            if each.startswith("passed over")
        ]
        for each in reading.rejected:
            kind = omissions.failed if "the benchmark failed" in each.reason else omissions.faults
            kind.append(f"{source}, {each.reason}")
        for row in reading.rows:
            if math.isfinite(row["value"]):
                rows.append(row)
            else:
                omissions.faults.append(f"{source}: a {row['metric']} is {row['value']}; check that its case ran")
    return rows


def fields_of(row: Row) -> dict[str, Any]:
    """Flat, by the names that `--where` takes."""
    nested = {"params": json.loads(row["params"]), "environment": row["environment"]}
    flat = {name: value for name, value in row.items() if name not in _NESTED}
    return flat | {f"{column}.{name}": value for column, items in nested.items() for name, value in items.items()}


def matches(query: Query, record: Mapping[str, Any]) -> bool:
    try:
        return query.match(record) is not None
    except ValueError as error:
        raise InputError(str(error)) from None


def picked(rows: Sequence[Row], where: Sequence[tuple[str, str]]) -> list[Row]:
    """As in the store: all fields must match, and one that is given twice may match either pattern."""
    patterns = defaultdict(list)
    for name, pattern in where:
        patterns[name].append(pattern)
    records = [fields_of(row) for row in rows]
    for name, wanted in patterns.items():
        if records and not any(matches(Query({name: wanted}), record) for record in records):
            raise InputError(f"--where: no row has {name}={wanted[0]}; {nearest(name, wanted[0], records)}")
    return [row for row, record in zip(rows, records, strict=True) if matches(Query(patterns), record)]


def nearest(name: str, value: object, records: Sequence[Mapping[str, Any]]) -> str:
    """The remedy for a field, or a value of it, that no record has."""
    if values := sorted({str(record[name]) for record in records if name in record}):
        return _suggest(str(value), values)
    return f"none has that field; {nearest_field(name, records)}"


def nearest_field(name: str, records: Sequence[Mapping[str, Any]]) -> str:
    return _suggest(name, sorted({each for record in records for each in record}))


def _suggest(name: str, valid: Sequence[str]) -> str:
    hint = suggest(name, valid)
    return hint if len(hint) < 300 else f"{hint[:300].rpartition(', ')[0]}, and more"
