"""Reads the files that some paths stand for, and counts each number once."""

from collections import Counter
from collections.abc import Iterator, Sequence

from nightbench.errors import InputError
from nightbench.readers.formats import superbench, triton_csv
from nightbench.readers.found import Options
from nightbench.readers.paths import find_sources
from nightbench.readers.recognising import check_format, recognise
from nightbench.readers.rows import Reading, to_reading
from nightbench.readers.source import Source
from nightbench.readers.twins import Twins

_MOST_NAMED = 6


class Files:
    """The files that some paths stand for. Each gives its name, and its rows or its error."""

    def __init__(self, paths: Sequence[str], options: Options, recursive: bool = True) -> None:
        check_format(options.format)
        self.options, self._sources = options, list(find_sources(paths, recursive))
        self.count = len(self._sources)

    def __iter__(self) -> Iterator[tuple[str, Reading | InputError]]:
        surplus = passed_over([each for each in self._sources if isinstance(each, Source)])
        twins = Twins()
        self._sources.reverse()
        while self._sources:
            source = self._sources.pop()  # and with it go the bytes that it has read
            if isinstance(source, InputError):
                yield str(source).partition(": ")[0], source
            elif source.name in surplus:
                yield source.name, Reading(notices=[f"passed over, since {surplus[source.name]}"])
            else:
                try:
                    yield source.name, twins.counted_once(source.name, read_file(source, self.options))
                except InputError as error:
                    yield source.name, error


def passed_over(sources: Sequence[Source]) -> dict[str, str]:
    """The names of files that would count a number twice, or an old one, and why."""
    return triton_csv.surplus(sources) | superbench.surplus(sources)


def read_file(source: Source, options: Options) -> Reading:
    reading = to_reading(source, recognise(source, options), options, Counter())
    for field, word, example in (("unit", "unit", "ms or GB/s"), ("better", "direction", "lower or higher")):
        if lacking := list(dict.fromkeys(row["metric"] for row in reading.rows if row[field] is None)):
            if len({row["metric"] for row in reading.rows}) == 1:
                reading.notices.append(f"no {word} in the file; give it with --set {field}=..., such as {example}")
            else:
                names = ", ".join(lacking[:_MOST_NAMED]) + (" and more" if lacking[_MOST_NAMED:] else "")
                reading.notices.append(f"no {word} for {names}; if it has one, add --set '{field}.{lacking[0]}=...'")
    if any(not row["device"] for row in reading.rows):
        reading.notices.append("no device in the file; give it like --set 'device=NVIDIA H200'")
    return reading
