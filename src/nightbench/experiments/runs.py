"""A run as Azure ML lists it, and its line in the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

# The run's tags in their own order, then `fps` and `dfps`.
Cells = dict[str, str | int | float]

COUNTS = ("num_nodes", "ims_per_gpu", "iter")
RATES = ("fps", "dfps")
MOST = 10**9  # of either; a larger number is damage, and would break the chart


@dataclass(frozen=True)
class Run:
    id: str
    status: str
    tags: Mapping[str, str]
    began: datetime | None
    container: str  # of its files
