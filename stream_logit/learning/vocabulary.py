"""The features a model holds, by name, up to a limit."""

from typing import Any, NamedTuple

import numpy as np

from stream_logit.compiled.jit import Flags, Floats, Ints, Keys, Slots, inline, kernel
from stream_logit.compiled.simd import prefetch
from stream_logit.compiled.words import SLACK, copy_bytes
from stream_logit.learning.index import (
    CACHED_FEATURES,
    build_index,
    find_slots,
    look_ahead,
    place_of,
    remove,
)
from stream_logit.model.features import MAX_NAME_BYTES
from stream_logit.records.batch import Batch
from stream_logit.records.names import Names

INTERCEPT_NAME = b"i"
_SIZE, _HAND, _EVICTIONS, _NAMES_END = range(4)
_FADING, _FORGOTTEN = 0.8, 0.5


class _Tables(NamedTuple):
    places: Slots
    keys: Keys
    uses: Floats
    names: Names
    counters: Ints


class Vocabulary:
    """Slot 0 is the intercept.

    When full, a hand sweeps the slots and fades each one's count of uses; a new feature takes
    the first slot whose count has faded away. What is seen once soon goes; what recurs stays.
    """

    def __init__(self, capacity: int, names: Names, uses: Floats, hand: int, evictions: int):
        size, held = len(uses), names.compact()
        starts, ends = np.zeros((2, capacity + 1), np.int64)
        keys, all_uses = np.zeros(capacity + 1, np.uint64), np.zeros(capacity + 1)
        starts[:size], ends[:size] = held.starts, held.ends
        keys[:size], all_uses[:size] = held.keys(), uses
        self._tables = _Tables(
            build_index(keys[:size], capacity),
            keys,
            all_uses,
            Names(held.data, starts, ends),
            np.array([size, hand, evictions, held.ends[-1]], np.int64),
        )

    @property
    def size(self) -> int:
        return int(self._tables.counters[_SIZE])

    @property
    def hand(self) -> int:
        return int(self._tables.counters[_HAND])

    @property
    def evictions(self) -> int:
        return int(self._tables.counters[_EVICTIONS])

    def names(self) -> Names:
        """Stays valid while learning goes on: name bytes are appended, never overwritten."""
        held = self._tables.names.take(slice(self.size))
        return Names(held.data, held.starts.copy(), held.ends.copy())

    def keys(self) -> Keys:
        return self._tables.keys[: self.size].copy()

    def uses(self) -> Floats:
        return self._tables.uses[: self.size].copy()

    def find(self, keys: Keys) -> Slots:
        return find_slots(self._tables.places, self._tables.keys, keys)

    def admit(self, batch: Batch) -> tuple[Slots, Flags]:
        """Each entry's slot, and whether it has just taken that slot."""
        slots, fresh = np.empty(len(batch.keys), np.uint32), np.zeros(len(batch.keys), np.bool_)
        done = 0
        while (done := _admit(self._tables, batch, done, slots, fresh)) < batch.size:
            self._make_room_for_names(int(batch.bounds[done + 1] - batch.bounds[done]))
        return slots, fresh

    def _make_room_for_names(self, count: int) -> None:
        old, size = self._tables.names, self.size
        held = old.take(slice(size))
        held = held.compact(spare=int(held.lengths().sum()) + (count + 256) * MAX_NAME_BYTES)
        old.starts[:size], old.ends[:size] = held.starts, held.ends
        self._tables.counters[_NAMES_END] = held.ends[-1]
        self._tables = self._tables._replace(names=old._replace(data=held.data))


@kernel
def _admit(tables: _Tables, batch: Batch, first: int, slots: Slots, fresh: Flags) -> int:
    """Stops before a record whose names might not fit, and returns its number."""
    for record in range(first, len(batch.labels)):
        start, stop = batch.bounds[record], batch.bounds[record + 1]
        needed = (stop - start) * MAX_NAME_BYTES + SLACK
        if tables.counters[_NAMES_END] + needed > len(tables.names.data):
            return record
        learned = batch.weights[record] > 0
        tables.uses[0] += learned
        for entry in range(np.uint64(start), np.uint64(stop)):
            if tables.counters[_SIZE] > CACHED_FEATURES:
                here: Any = np.int64(entry)
                prefetch(tables.uses, look_ahead(tables.places, tables.keys, batch.keys, here))
            slot = tables.places[place_of(tables.places, tables.keys, batch.keys[entry])]
            if learned:
                if slot == 0:
                    slot, fresh[entry] = np.uint32(_insert(tables, batch, entry)), True
                tables.uses[slot] += 1
            slots[entry] = slot
    return len(batch.labels)


@inline
def _insert(tables: _Tables, batch: Batch, entry: int) -> int:
    counters, key = tables.counters, batch.keys[entry]
    slot: int = counters[_SIZE]
    if slot < len(tables.keys):
        counters[_SIZE] += 1
    else:
        slot = counters[_HAND]
        while True:
            slot = slot + 1 if slot + 1 < len(tables.keys) else 0
            tables.uses[slot] *= _FADING
            if slot != 0 and tables.uses[slot] < _FORGOTTEN:
                break
        remove(tables.places, tables.keys, tables.keys[slot])
        counters[_HAND] = slot
        counters[_EVICTIONS] += 1
    tables.keys[slot], tables.uses[slot] = key, 0.0
    tables.places[place_of(tables.places, tables.keys, key)] = slot
    start, length = batch.names.starts[entry], batch.names.ends[entry] - batch.names.starts[entry]
    copy_bytes(batch.names.data, start, length, tables.names.data, counters[_NAMES_END])
    tables.names.starts[slot] = counters[_NAMES_END]
    counters[_NAMES_END] += length
    tables.names.ends[slot] = counters[_NAMES_END]
    return slot
