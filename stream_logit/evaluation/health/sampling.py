"""Tallies the fields of some records in each block.

A tenth of the records show which fields are there, and their values. Leaks are looked for in those
whose label differs from the one before: that takes every rare positive, and a field that merely
changes with the time of a burst does not pass for a leak.
"""

import math
from typing import Any

import numpy as np

from stream_logit.compiled.functions import clamp
from stream_logit.compiled.hash_index import place_of
from stream_logit.compiled.jit import called, inline, kernel
from stream_logit.compiled.words import copy_bytes, fold, hash_bytes
from stream_logit.evaluation.health.table import (
    ABOVE,
    AT,
    BELOW,
    CATEGORY_BITS,
    CELLS,
    FIRST_CATEGORY,
    LEAST_CATEGORY,
    MAX_FIELDS,
    PATH_BYTES,
    RECENT_VALUES,
    WORDS,
    FieldTables,
)
from stream_logit.evaluation.health.votes import close_block
from stream_logit.records.batch import Batch
from stream_logit.records.names import end_of_field

_ONE_IN = 10
_MOST_PAIRED = 50  # of each class, until they have been judged
_CATEGORY = ord("c")


@kernel
def tally(fields: FieldTables, batch: Batch, first: int) -> int:
    """Tally the batch from record `first` on, and return the position to go on from.

    It stops early after a record at which a warning was raised or cleared.
    """
    progress = fields.progress[0]
    for record in range(first, len(batch.labels)):
        label = np.int64(batch.labels[record])
        progress.records += 1
        progress.in_block += 1
        progress.positives += label
        # By hash, since a stride could fall in step with the data.
        is_sampled = fold(np.uint64(progress.records)) >> np.uint64(40) < (1 << 24) // _ONE_IN
        paired = progress.positives_paired if label else progress.negatives_paired
        is_paired = label != progress.last_label and paired < _MOST_PAIRED
        progress.last_label = label
        if not progress.is_resting and (is_sampled or is_paired):
            progress.sampled += is_sampled
            progress.positives_paired += is_paired * label
            progress.negatives_paired += is_paired * (1 - label)
            _tally_record(fields, batch, record, is_sampled, is_paired)
        if progress.in_block == progress.block_size:
            close_block(fields)
            if progress.has_news:
                return record + 1
    return len(batch.labels)


@inline
def _tally_record(
    fields: FieldTables, batch: Batch, record: int, is_sampled: bool, is_paired: bool
) -> None:
    for entry in range(np.uint64(batch.bounds[record]), np.uint64(batch.bounds[record + 1])):
        row = _row_of(fields, batch, entry)
        block = fields.block[row]
        if row == 0 or block.last_record == fields.progress[0].records:
            continue  # of a list or a text, the first value counts
        block.last_record = fields.progress[0].records
        if is_sampled:
            _sample_value(fields, batch, entry, row)
        if is_paired:
            _tally_by_class(fields, batch, entry, row, batch.labels[record])


@inline
def _sample_value(fields: FieldTables, batch: Batch, entry: int, row: int) -> None:
    block = fields.block[row]
    value = batch.values[entry]
    if math.isnan(value):
        value = (np.int64(batch.keys[entry] >> np.uint64(64 - CATEGORY_BITS)) + 1) * LEAST_CATEGORY
    else:
        value = clamp(value, 1e100)
    block.present += 1
    block.records += 1
    if block.nonzero < RECENT_VALUES:
        fields.recent[row, int(block.nonzero)] = value
    block.nonzero += value != 0


@inline
def _tally_by_class(fields: FieldTables, batch: Batch, entry: int, row: int, label: int) -> None:
    own = fields.by_class[row, label]
    value = batch.values[entry]
    cell: Any = WORDS
    own.present += 1
    if not math.isnan(value):
        value = clamp(value, 1e100)
        cut = fields.usual[row].cut
        own.least = min(own.least, value) if own.numbers else value
        own.most = max(own.most, value) if own.numbers else value
        own.numbers += 1
        own.sum += value
        own.squares += value * value
        cell = BELOW if value < cut else ABOVE if value > cut else AT
    elif batch.names.data[batch.names.starts[entry]] == _CATEGORY:
        hashed = np.int64(batch.keys[entry] >> np.uint64(48))
        cell = FIRST_CATEGORY + (hashed * (CELLS - FIRST_CATEGORY) >> 16)
    fields.cells[row, label, cell] += 1


@inline
def _row_of(fields: FieldTables, batch: Batch, entry: int) -> int:
    """Find or add the row of an entry's field, or return 0 if there is no room.

    A field has one row, whatever kinds of value it holds.
    """
    data = batch.names.data
    start = batch.names.starts[entry] + 1
    end = batch.names.ends[entry]
    if math.isnan(batch.values[entry]):
        end = end_of_field(data, start, end)
    key = hash_bytes(data, start, end, 0)
    row = np.int64(fields.places[place_of(fields.places, fields.keys, key)])
    return int(row) if row else _admit(fields, key, data, start, end)


@called
def _admit(fields: FieldTables, key: Any, data: Any, start: int, end: int) -> int:
    progress = fields.progress[0]
    row: int = progress.rows
    if row > MAX_FIELDS:
        progress.has_overflowed = 1
        return 0
    progress.rows += 1
    fields.keys[row] = key
    fields.usual[row].path_length = end - start
    fields.places[place_of(fields.places, fields.keys, key)] = row
    copy_bytes(data, start, end - start, fields.paths, row * PATH_BYTES)
    return row


@kernel
def admit_path(fields: FieldTables, path: Any, length: int) -> int:
    """Add a row for a field's path and return it, or return 0 if there is no room."""
    return _admit(fields, hash_bytes(path, 0, length, 0), path, 0, length)
