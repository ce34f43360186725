"""Many feature names in one buffer."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes, Flags, Ints, Keys, inline, kernel
from stream_logit.compiled.words import (
    SLACK,
    copy_bytes,
    first_zero_byte,
    hash_bytes,
    hash_on,
    padded,
    same_bytes,
    word_at,
)

_AT_A_TIME = 4096  # so that other threads are never kept waiting long


class Names(NamedTuple):
    """Many feature names in one buffer.

    Name `k` is `data[starts[k]:ends[k]]`, as `Feature.encode` writes it.
    """

    data: Bytes
    starts: Ints
    ends: Ints

    @staticmethod
    def of(names: Sequence[bytes]) -> "Names":
        return Names.packed(padded(names), np.fromiter(map(len, names), np.int64, len(names)))

    @staticmethod
    def packed(data: Bytes, lengths: Ints) -> "Names":
        """Wrap a buffer in which names of these lengths lie one after another."""
        ends = np.cumsum(lengths, dtype=np.int64)
        return Names(data, ends - lengths, ends)

    @staticmethod
    def join(pieces: Sequence["Names"]) -> "Names":
        packed = [piece.compact() for piece in pieces]
        data = padded(piece.data[:-SLACK].data for piece in packed)
        return Names.packed(data, np.concatenate([piece.lengths() for piece in packed]))

    def lengths(self) -> Ints:
        return self.ends - self.starts

    def take(self, chosen: Ints | slice) -> "Names":
        return Names(self.data, self.starts[chosen], self.ends[chosen])

    def compact(self, spare: int = 0) -> "Names":
        """Return a copy with the names in order and nothing between them."""
        lengths = self.lengths()
        size = int(lengths.sum())
        copy = Names.packed(np.empty(size + spare + SLACK, np.uint8), lengths)
        _copy_names(self, copy)
        copy.data[size : size + SLACK] = 0
        return copy

    def keys(self) -> Keys:
        """Hash each name to a key of 64 bits.

        Models store names and not keys, but the trees' saved sample does depend on this hash.
        """
        keys = np.empty(len(self.starts), np.uint64)
        _hash_names(self, keys)
        return keys

    def field_keys(self) -> Keys:
        """Hash each name without its token, so that the names of one kind and field are alike."""
        keys = np.empty(len(self.starts), np.uint64)
        _hash_fields(self, keys)
        return keys

    def of_field(self, name: int) -> Flags:
        """Mark the names that are of the same kind and field as the one at place `name`."""
        is_same = np.empty(len(self.starts), np.bool_)
        _mark_field(self, name, is_same)
        return is_same

    def each(self) -> Iterator[bytes]:
        view = self.data.data
        for first in range(0, len(self.starts), _AT_A_TIME):
            some = self.take(slice(first, first + _AT_A_TIME))
            for start, end in zip(some.starts.tolist(), some.ends.tolist(), strict=True):
                yield bytes(view[start:end])

    def tokens_by_field(self) -> Iterator[tuple[bytes, Ints, list[str]]]:
        """Yield a field's name, some of its tokens' places, and those tokens.

        Numbers are left out, and one field may come several times.
        """
        places = np.flatnonzero(np.isin(self.data[self.starts], list(b"ctbx")))
        places = places[np.argsort(self.field_keys()[places], kind="stable")]
        for first in range(0, len(places), _AT_A_TIME):
            some = places[first : first + _AT_A_TIME]
            data, starts, ends = names = self.take(some).compact()
            marks = np.flatnonzero(data == 0xFF)
            joined = Names(data, marks, ends).compact().data[:-SLACK]
            tokens = joined.tobytes().decode(errors="surrogateescape").split("\udcff")[1:]
            changes = np.flatnonzero(np.diff(names.field_keys())) + 1
            for start, stop in pairwise([0, *changes.tolist(), len(some)]):
                field = data[starts[start] : marks[start]].tobytes()
                yield field, some[start:stop], tokens[start:stop]


@kernel
def _copy_names(source: Names, target: Names) -> None:
    for k in range(len(source.starts)):
        length = source.ends[k] - source.starts[k]
        copy_bytes(source.data, source.starts[k], length, target.data, target.starts[k])


@inline
def end_of_field(data: Bytes, start: int, end: int) -> int:
    """Return the place of the mark before a name's token, or the name's end."""
    mark = start
    passed = 8
    while passed == 8 and mark < end:
        passed = first_zero_byte(~word_at(data, mark))
        mark += passed
    return min(mark, end)


@kernel
def _mark_field(names: Names, name: int, is_same: Flags) -> None:
    data, starts, ends = names
    length = end_of_field(data, starts[name], ends[name]) - starts[name]
    for k in range(len(is_same)):
        is_as_long = end_of_field(data, starts[k], ends[k]) - starts[k] == length
        is_same[k] = is_as_long and same_bytes(data, starts[k], length, data, starts[name])


@inline
def key_of(data: Bytes, start: int, end: int) -> np.uint64:
    """Hash one feature name to its key.

    A token is hashed on from its field's hash, which the writer of features has at hand.
    """
    mark = end_of_field(data, start, end)
    key = hash_bytes(data, start, mark, 0)
    return hash_on(key, data, mark + 1, end) if mark < end else key


@kernel
def _hash_names(names: Names, keys: Keys) -> None:
    for k in range(len(keys)):
        keys[k] = key_of(names.data, names.starts[k], names.ends[k])


@kernel
def _hash_fields(names: Names, keys: Keys) -> None:
    data, starts, ends = names
    for k in range(len(keys)):
        keys[k] = hash_bytes(data, starts[k], end_of_field(data, starts[k], ends[k]), 0)
