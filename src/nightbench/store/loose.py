"""A batch that is in no pack, read as if it were one."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from nightbench.store.batches import batch_in
from nightbench.store.files import Store
from nightbench.store.medium import Entry
from nightbench.store.outlines import DETAILS, DETAILS_FROM, RUNS_FROM, details_of, outsets_of
from nightbench.store.packs import Member, Positions
from nightbench.store.ranges import Ranges


class Loose:
    """Each of its rows is a strand of its own."""

    def __init__(self, store: Store, name: str, entry: Entry) -> None:
        self.name, self._entry, self.file = name, entry, Ranges(store, name, 0, entry.size or 0)
        metadata = self.file.metadata()
        self.batch, self._count = batch_in(store, name, metadata), metadata.num_rows

    @cached_property
    def members(self) -> list[Member]:
        return [self.member_of(self.file.read(RUNS_FROM))]

    def member_of(self, rows: pa.Table) -> Member:
        return Member(self.batch, self._entry, self.file.fingerprint, outsets_of(rows), rows.nbytes)

    def strands(self, columns: Sequence[str]) -> pa.Table:
        return pa.table(self._read(columns) | {"count": np.ones(self._count, np.int64)})

    def points(self, columns: Sequence[str]) -> pa.Table:
        found = self._read([name for name in columns if name not in DETAILS])
        if wanted := [name for name in columns if name in DETAILS]:
            details = details_of(self.file.read(DETAILS_FROM))
            found |= {name: details[name].dictionary_encode() for name in wanted}
        return pa.table(found | {"member": np.zeros(self._count, np.int32)})

    def rows(self, columns: Sequence[str], positions: Positions | None = None) -> pa.Table:
        rows = pa.table(self._read(columns) | {"member": np.zeros(self._count, np.int32)})
        return rows if positions is None else rows.take(positions)

    def _read(self, columns: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        return dict(zip(columns, self.file.read(columns).columns, strict=True)) if columns else {}
