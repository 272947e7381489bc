"""Which batches an import would double. Indexed, since one command may bring ten thousand files."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from nightbench.schemas.measurement import Row, key_of
from nightbench.store.batches import Batch, batch_files, describe, read_rows
from nightbench.store.files import Store
from nightbench.store.medium import Entry
from nightbench.store.snapshot import reading

Origin = Mapping[str, str]


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.unwritten: dict[str, list[Row]] = {}  # batches that were added, and are not yet in the store
        self._listed: dict[str, Entry] = {}
        self._batches: dict[str, Batch] = {}
        self._by_content: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._by_source: dict[str, list[str]] = defaultdict(list)
        self._by_key: dict[object, list[str]] = defaultdict(list)
        self._unread: dict[str, list[str]] = defaultdict(list)  # by run: batches whose keys are not yet indexed
        known = reading(store, lambda snapshot: snapshot)  # by the index, which spares a request for each batch
        self.change(known.batches, [])
        self._listed = {name: known.files[name] for name in (*self._batches, *known.damaged)}

    def refresh(self) -> None:
        """Takes in what other writers have done. Only new and changed files are read."""
        files = batch_files(self._store)
        changed = {name: entry for name, entry in files.items() if self._listed.get(name) != entry}
        now = {name: batch for name, batch in self._batches.items() if name in files and name not in changed}
        now |= {batch.name: batch for batch in describe(self._store, changed)}
        self.change(
            [batch for name, batch in now.items() if self._batches.get(name) != batch],
            [batch for name, batch in self._batches.items() if now.get(name) != batch],
        )
        self._listed = files

    def change(self, added: Iterable[Batch], removed: Iterable[Batch]) -> None:
        for batch in removed:
            del self._batches[batch.name]
            self._listed.pop(batch.name, None)
        for batch in added:
            self._batches[batch.name] = batch
            self._unread[batch.run_id].append(batch.name)
            if batch.origin:
                self._by_content[batch.run_id, batch.origin["content"]].append(batch.name)
                self._by_source[batch.origin["source"]].append(batch.name)

    def rivals(self, rows: Sequence[Row], origin: Origin) -> list[Batch]:
        """Those with the same content, a shared key, or the same file and time."""
        run_id = rows[0]["run_id"]
        names = [*self._by_content.get((run_id, origin["content"]), [])]
        if twins := [batch for batch in self._present(names) if batch.origin["options"] == origin["options"]]:
            return twins  # they settle it, and no batch need be read
        for batch in self._present(self._unread.get(run_id, [])):
            for row in self.rows_of(batch):
                self._by_key[key_of(row)].append(batch.name)
        self._unread.pop(run_id, None)  # only now: a batch that could not be read must not be forgotten
        names += [name for row in rows for name in self._by_key.get(key_of(row), [])]
        if origin["time"] and run_id.startswith("import-"):
            names += [
                batch.name
                for batch in self._from(origin)
                if batch.run_id != run_id and all(origin[name] == batch.origin[name] for name in ("time", "options"))
            ]
        return self._present(names)

    def rows_of(self, batch: Batch) -> list[Row]:
        return self.unwritten.get(batch.name) or read_rows(self._store, [batch])

    def last_from(self, origin: Origin) -> list[Batch]:
        return sorted(self._from(origin), key=lambda batch: batch.origin["stored"])[-1:]

    def _from(self, origin: Origin) -> list[Batch]:
        return self._present(self._by_source.get(origin["source"], []))

    def _present(self, names: Iterable[str]) -> list[Batch]:
        return [self._batches[name] for name in dict.fromkeys(names) if name in self._batches]
