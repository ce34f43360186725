"""Message values from one partition or file, in one buffer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes, Ints
from stream_logit.compiled.words import padded

TOMBSTONE = -1


class Messages(NamedTuple):
    """Value `m` is `lengths[m]` bytes from `starts[m]`. In a file, an offset is a line number."""

    data: Bytes
    starts: Ints
    lengths: Ints
    offsets: Ints

    @staticmethod
    def of(
        values: Sequence[bytes | None], offsets: Sequence[int] | Ints | None = None
    ) -> "Messages":
        lengths = np.array([TOMBSTONE if v is None else len(v) for v in values], np.int64)
        sizes = np.maximum(lengths, 0)
        return Messages(
            padded(value for value in values if value),
            np.cumsum(sizes) - sizes,
            lengths,
            np.array(range(len(values)) if offsets is None else offsets, np.int64),
        )

    @property
    def size(self) -> int:
        return len(self.starts)

    def value(self, position: int) -> bytes | None:
        start, length = self.starts[position], self.lengths[position]
        return None if length == TOMBSTONE else self.data[start : start + length].tobytes()

    def values(self) -> list[bytes | None]:
        view = self.data.data
        return [
            None if length == TOMBSTONE else bytes(view[start : start + length])
            for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        ]

    def cut(self, start: int, stop: int) -> "Messages":
        part = slice(start, stop)
        return Messages(self.data, self.starts[part], self.lengths[part], self.offsets[part])

    def followed_by(self, later: "Messages") -> "Messages":
        offsets = np.concatenate([self.offsets, later.offsets])
        return Messages.of(self.values() + later.values(), offsets)
