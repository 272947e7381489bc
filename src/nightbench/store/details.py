"""What is known of each point of a history beside its value: versions, the kernel, flags and the log."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightbench.schemas.measurement import SERIES
from nightbench.store.files import Store
from nightbench.store.history import History
from nightbench.store.query import scan

TEXTS = ("versions", "kernel", "flags", "source")
_VERSIONS = ("triton", "torch", "driver", "cuda", "level_zero", "igc", "transformers", "host")
_KERNEL = ("autotune", "kernel_hash")
_BETWEEN_PAIRS, _IN_PAIR = "\x1f", "\x1e"  # ASCII's own separators, which static/data.js splits on


def read_points(store: Store, history: History) -> pa.Table:
    """A row for each point, by series and then by run. `series` counts in `history.tracks`, `place` in its runs."""
    tracks, count = history.tracks.values(), len(history.runs)
    series = np.repeat(np.arange(len(tracks)), [len(each.places) for each in tracks])
    places = np.concatenate([each.places for each in tracks])
    names = pa.array(["\0".join(each) for each in history.tracks])
    run_ids = pa.array([run.id for run in history.runs])

    def digest(batch: pa.Table) -> pa.Table:
        batch = batch.filter((pc.field("tag") == history.tag) & (pc.field("role") == "primary"))
        own = pc.index_in(pc.binary_join_element_wise(*(batch[name] for name in SERIES), "\0"), names)
        environment = batch["environment"].combine_chunks()
        texts = (
            _pairs(environment, lambda key: key in _VERSIONS or key.endswith(("commit", "_version"))),
            _pairs(environment, _KERNEL.__contains__),
            pc.binary_join(batch["flags"], ", "),
            batch["source"],
        )
        key = pc.add(pc.multiply(own.cast(pa.int64()), count), pc.index_in(batch["run_id"], run_ids))
        columns = {"key": key, "is_plain": pc.equal(texts[2], "")}
        return pa.table(columns | {name: each.dictionary_encode() for name, each in zip(TEXTS, texts, strict=True)})

    columns = [*SERIES, "run_id", "tag", "role", "environment", "flags", "source"]
    rows = pa.concat_tables(scan(store, columns, digest, run_ids.to_pylist())).drop_null().combine_chunks()
    # Of a point's repeats and ranks, a flagged one speaks for it.
    ranks = 2 * rows["key"].to_numpy() + rows["is_plain"].to_numpy()
    order = np.argsort(ranks, kind="stable")
    keys, wanted = np.append(ranks[order] // 2, -1), series * count + places
    found = keys[:-1].searchsorted(wanted)
    # A run may have been retracted since the history was read.
    details = rows.select(TEXTS).take(pa.array(np.append(order, 0)[found], mask=keys[found] != wanted))
    values = np.concatenate([each.values for each in tracks])
    return pa.table({"series": series, "place": places, "value": values} | {name: details[name] for name in TEXTS})


def _pairs(environment: pa.MapArray, is_wanted: Callable[[str], bool]) -> pa.Array:
    """Each row's wanted keys and their values, as one text. Rows are many, so no Python touches them."""
    keys = environment.keys
    kept = pc.is_in(keys, pa.array(filter(is_wanted, keys.unique().to_pylist()), pa.string()))
    pairs = pc.binary_join_element_wise(keys.filter(kept), environment.items.filter(kept), _IN_PAIR)
    before = np.append(0, kept.to_numpy(zero_copy_only=False).cumsum())
    offsets = pa.array(before[environment.offsets.to_numpy()], pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(offsets, pairs.fill_null("")), _BETWEEN_PAIRS)
