"""One run saved in two forms, such as logs and their summary, or a plot's CSV and its printed table."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from nightbench.readers.rows import Reading
from nightbench.schemas.measurement import IMPORTED, Row

_SERIES = ("benchmark", "provider", "variant", "params", "metric", "unit", "node", "rank")
_LEAST_ALIKE = 3  # distinct figures; fewer may agree by chance
_WRITTEN_APART = timedelta(seconds=5)  # a program may stamp each of its files anew


@dataclass(frozen=True, slots=True)
class _Seen:
    source: str
    run_id: str
    device: str
    time: datetime | None


class Twins:
    """It remembers the files of one command."""

    def __init__(self) -> None:
        self._by_value: dict[int, _Seen] = {}
        self._by_time: dict[int, _Seen] = {}
        self._benchmarks: dict[int, str] = {}

    def counted_once(self, source: str, reading: Reading) -> Reading:
        seen = [
            _Seen(source, row["run_id"], row["device"], row["time"] if reading.dated else None) for row in reading.rows
        ]
        by_value = [(_key(row, "value"), each) for row, each in zip(reading.rows, seen, strict=True)]
        by_time = [(_key(row, "time"), each) for row, each in zip(reading.rows, seen, strict=True) if each.time]
        twins = [_twin(self._by_value.get(key), each) for key, each in by_value]
        if twins and all(twins):
            notice = f"passed over, since its values are those of {twins[0]}; if it was measured anew, give it alone"
            return Reading(rejected=reading.rejected, notices=[notice])
        likely = (_twin(self._by_time.get(key), each) for key, each in by_time)
        if other := next(filter(None, likely), None):
            reading.notices.append(f"{other} has the same series at the same time; if they are one run, give only one")
        reading.notices += self._renamed(reading.rows)
        self._by_value.update(by_value)
        self._by_time.update(by_time)
        return reading

    def _renamed(self, rows: list[Row]) -> list[str]:
        """Intel's reports give a raw file's rates another benchmark's name."""
        rates = [row for row in rows if row["metric"] == "tflops"]
        keys = [hash((row["provider"], row["params"], row["value"])) for row in rates]
        others = [self._benchmarks.setdefault(key, row["benchmark"]) for key, row in zip(keys, rates, strict=True)]
        shared = {row["value"]: other for row, other in zip(rates, others, strict=True) if other != row["benchmark"]}
        if len(shared) < _LEAST_ALIKE:
            return []
        other = min(shared.values())
        return [f"its figures are also those of the benchmark '{other}', and count twice; give raw files or reports"]


def _key(row: Row, column: str) -> int:
    return hash((*map(row.get, _SERIES), row[column]))


def _twin(old: _Seen | None, new: _Seen) -> str:
    """The file that `new` repeats. A plain copy has the same run id, and ids that files state are believed."""
    if old is None or old.run_id == new.run_id or not new.run_id.startswith(IMPORTED):
        return ""
    if old.device and new.device and old.device != new.device:
        return ""
    return "" if old.time and new.time and abs(old.time - new.time) > _WRITTEN_APART else old.source
