"""Some columns of a delimited file, as Arrow arrays."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from nightbench.arrays import text, texts
from nightbench.errors import InputError
from nightbench.readers.cells import decimal_mark, number
from nightbench.readers.source import Source
from nightbench.readers.tables import Table, find_table, plain

_ABSENT = ("", "nan", "n/a", "#n/a", "na", "null", "none")
_SMALL_CHARACTERS = 2**16  # below this, the tolerant reader takes no time to speak of


@dataclass(frozen=True)
class Columns:
    name: str
    cells: dict[str, pa.Array]  # by the names that were asked for
    lines: pa.Array  # each row's number in the file
    decimal: str = "."

    def place(self, column: str, cell: str) -> str:
        """Of the first cell that has this text."""
        at = pc.index(self.cells[column], text(cell)).as_py()
        return f"{self.name}, line {self.lines[at]}, column '{column}'"


def read_columns(source: Source, words: Sequence[str], numbers: Sequence[str], optional: Sequence[str]) -> Columns:
    """The cells of `numbers` are spelled so that Arrow can cast them, and are `nan` where there is none."""
    is_large = len(source.head_text) > _SMALL_CHARACTERS
    return (is_large and _as_written(source, words, numbers, optional)) or _as_saved(source, words, numbers, optional)


def _as_written(
    source: Source, words: Sequence[str], numbers: Sequence[str], optional: Sequence[str]
) -> Columns | None:
    """By Arrow's reader, which is many times as fast. None unless the file is just as a program writes it."""
    header = next(csv.reader(source.head_text.splitlines()[:1]))
    offered = {plain(name): name for name in header}
    names = [*words, *numbers, *(name for name in optional if name in offered)]
    if len(offered) < len(header) or not set(names) <= set(header):
        return None
    types = dict.fromkeys(names, pa.large_string())
    try:
        with source.open() as (file, _):
            table = arrow_csv.read_csv(
                pa.py_buffer(source.data) if source.is_packed else file,  # `data` limits how far it unpacks
                parse_options=arrow_csv.ParseOptions(ignore_empty_lines=False),
                convert_options=arrow_csv.ConvertOptions(include_columns=list(types), column_types=types),
            )
        cells = {name: pc.utf8_trim_whitespace(table[name].combine_chunks()) for name in types}
        kept = pc.indices_nonzero(pc.max_element_wise(*map(pc.binary_length, cells.values())))
        if len(kept) < len(table):
            cells = {name: column.take(kept) for name, column in cells.items()}
        for name in numbers:
            cells[name] = pc.if_else(pc.equal(cells[name], text("")), text("nan"), cells[name])
            cells[name].cast(pa.float64())
    except (pa.ArrowException, OSError):
        return None
    return Columns(source.name, cells, pc.add(kept, text("2").cast(kept.type)))


def _as_saved(source: Source, words: Sequence[str], numbers: Sequence[str], optional: Sequence[str]) -> Columns:
    wanted = set(map(plain, [*words, *numbers]))

    def likeliest(rows: list[list[str]]) -> int | None:
        return max(range(len(rows)), key=lambda at: len(wanted & set(map(plain, rows[at]))), default=None)

    if (table := find_table(source, likeliest)) is None:
        raise InputError(f"{source.name}: the file is empty; did its benchmark finish?")
    present = [name for name in optional if name in map(plain, table.header)]
    places = {name: table.column(name) for name in (*words, *numbers, *present)}
    for line, fault in table.uneven.items():
        raise InputError(f"{source.name}, line {line}: {fault}; mend it, or take it out")
    decimal = decimal_mark(table.cells(range(len(table.header))), table.separator, source.name)
    cells = {name: texts(row[at] for _, row in table.lines) for name, at in places.items()}
    cells |= {name: _numbers(table, places[name], decimal) for name in numbers}
    return Columns(source.name, cells, texts(str(line) for line, _ in table.lines), decimal)


def _numbers(table: Table, column: int, decimal: str) -> pa.Array:
    spellings = []
    for line, cells in table.lines:
        value = "nan" if cells[column].lower() in _ABSENT else number(cells[column], decimal)
        if value is None:
            raise InputError(
                f"{table.name}, line {line}, column '{table.header[column]}': '{cells[column][:100]}' is not a number; "
                "mend it, or leave it empty"
            )
        spellings.append(str(value))
    return texts(spellings)
