"""The newest records, kept to grow trees from."""

from typing import NamedTuple

import numpy as np

from stream_logit.base.state import State
from stream_logit.compiled.jit import Bytes, Floats, Ints, Keys
from stream_logit.records.batch import Batch

MOST_RECORDS, MOST_ENTRIES = 50_000, 2_000_000
_KINDS = (np.uint8, np.float64, np.int64, np.float64, np.uint64)


class Rows(NamedTuple):
    labels: Bytes
    weights: Floats
    sizes: Ints
    values: Floats
    keys: Keys


class Sample:
    """Byte arrays, since they grow at one end and shrink at the other without being copied."""

    def __init__(self) -> None:
        self._held = [bytearray() for _ in _KINDS]

    @property
    def size(self) -> int:
        return len(self._held[0])

    def add(self, batch: Batch) -> None:
        self._append(
            Rows(batch.labels, batch.weights, np.diff(batch.bounds), batch.values, batch.keys)
        )

    def _append(self, rows: Rows) -> None:
        for held, array in zip(self._held, rows, strict=True):
            held += np.ascontiguousarray(array).data
        records, entries = max(self.size - MOST_RECORDS, 0), len(self._held[-1]) // 8
        # No record is larger than the limit, so looking as far as the new entries reach is enough.
        sizes = np.frombuffer(self._held[2][: 8 * (records + len(rows.keys))], np.int64)
        gone = np.append(0, np.cumsum(sizes))
        records = max(records, min(int(gone.searchsorted(entries - MOST_ENTRIES)), len(sizes)))
        for held, count in zip(self._held, (1, 8, 8), strict=False):
            del held[: count * records]
        for held in self._held[3:]:
            del held[: 8 * gone[records]]

    def rows(self) -> Rows:
        """A copy."""
        return Rows(*map(np.frombuffer, map(bytearray, self._held), _KINDS))

    def save(self) -> State:
        return State({}, {f"sample_{name}": part for name, part in self.rows()._asdict().items()})

    def restore(self, state: State) -> None:
        if "sample_keys" in state.arrays:
            self._append(Rows(*(state.arrays[f"sample_{name}"] for name in Rows._fields)))
