"""What a run's results mean, and the alerts that the store keeps."""

import json
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from nightbench.schemas.params import label

ALERTS_VERSION = 1

Move = Literal["regression", "improvement"]
Verdict = Literal["regression", "improvement", "unchanged", "too noisy", "too little history", "missing"]


class Series(NamedTuple):
    device: str
    variant: str
    benchmark: str
    provider: str
    params: str
    metric: str
    method: str

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Series":
        return cls._make(row[name] for name in cls._fields)

    @property
    def case(self) -> tuple[str, ...]:
        """Shared by the metrics and methods of one case on one device."""
        return self[:5]

    @property
    def label(self) -> str:
        words = [self.benchmark, self.provider, label(json.loads(self.params)), self.variant and f"({self.variant})"]
        return " ".join(filter(None, words))


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Shift(_Record):
    """One series' move to a new level."""

    series: Series
    unit: str | None
    better: Literal["higher", "lower"]
    old: float
    new: float
    last_good_run: str
    first_run: str  # at the new level
    time: datetime  # of that run
    entry: str = ""  # of the suite
    only: str = ""  # selects its case, as `--only`
    state: Literal["open", "recovered", "accepted"] = "open"
    reason: str = ""  # why it was accepted
    closed_by: str = ""  # the run in which it recovered
    closed_at: datetime | None = None


class Alert(_Record):
    """Series that moved together."""

    id: str
    verdict: Move
    tag: str
    run_id: str  # that raised it
    shifts: list[Shift]  # worst first
    explanation: list[str] = []
    good_commit: str = ""  # `environment.commit` on either side of the change
    bad_commit: str = ""
    command: str = ""  # reproduces its worst case
    evidence: list[str] = []  # files of the re-runs, relative to the store

    @property
    def is_open(self) -> bool:
        return self.verdict == "regression" and any(shift.state == "open" for shift in self.shifts)
