"""One spelling for each unit, and what a unit says about its metric."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    name: str
    metric: str
    scale: float | None  # in s, TFLOP/s, GB/s or bytes; None converts to no other unit
    spellings: tuple[str, ...] = ()


_UNITS = (
    Unit("ns", "time", 1e-9, ("nsec", "nanoseconds")),
    Unit("us", "time", 1e-6, ("\N{MICRO SIGN}s", "usec", "microseconds")),
    Unit("ms", "time", 1e-3, ("msec", "milliseconds")),
    Unit("s", "time", 1, ("sec", "secs", "seconds")),
    Unit("TFLOP/s", "tflops", 1, ("tflops", "tflops/s", "tflop/sec")),
    Unit("GFLOP/s", "tflops", 1e-3, ("gflops", "gflops/s", "gflop/sec")),
    Unit("TB/s", "bandwidth", 1e3),
    Unit("GB/s", "bandwidth", 1, ("gbps", "gb/sec")),
    Unit("GiB/s", "bandwidth", 2**30 / 1e9),
    Unit("Gbit/s", "bandwidth", 1 / 8),
    Unit("MB/s", "bandwidth", 1e-3),
    Unit("B/s", "bandwidth", 1e-9, ("bytes/s",)),
    Unit("items/s", "throughput", None, ("items/sec", "elem/s")),
    Unit("frames/s", "throughput", None, ("frames/sec",)),
    Unit("sequences/s", "throughput", None, ("sequences/sec", "seq/s")),
    Unit("samples/s", "throughput", None, ("samples/sec", "samples per second")),
    Unit("images/s", "throughput", None, ("images/sec", "img/s")),
    Unit("tokens/s", "throughput", None, ("tokens/sec", "tok/s")),
    Unit("MB", "memory", 1e6),
    Unit("MiB", "memory", 2**20),
    Unit("GB", "memory", 1e9),
    Unit("GiB", "memory", 2**30),
)
_BY_SPELLING = {text.casefold(): unit for unit in _UNITS for text in (unit.name, *unit.spellings)}
# Only this mix of cases means bits: Intel's `gbps` and a header in small letters mean bytes.
_BITS = {"Gb/s": "Gbit/s", "Gbps": "Gbit/s"}

BETTER = {
    "time": "lower",
    "latency": "lower",
    "memory": "lower",
    "tflops": "higher",
    "bandwidth": "higher",
    "throughput": "higher",
}


def find(spelling: str | None) -> Unit | None:
    return _BY_SPELLING.get(_BITS.get(spelling, spelling).casefold()) if spelling else None


def convert(value: float, unit: str | None, target: str) -> float | None:
    """None where the unit is unknown or measures something else."""
    old, new = find(unit), find(target)
    if old is None or new is None or old.metric != new.metric:
        return None
    if old is new:
        return value
    return value * old.scale / new.scale if old.scale and new.scale else None
