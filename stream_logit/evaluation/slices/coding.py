"""Finds the slices of each record, and takes in new fields and values from a sample."""

import math
from typing import Any

import numpy as np

from stream_logit.compiled.functions import margin_loss
from stream_logit.compiled.hash_index import place_of
from stream_logit.compiled.jit import Bytes, Floats, called, inline, kernel, wide
from stream_logit.compiled.simd import minimum
from stream_logit.compiled.words import copy_bytes, fold, hash_bytes
from stream_logit.evaluation.measures import MAX_LOSS
from stream_logit.evaluation.slices.judging import close_block
from stream_logit.evaluation.slices.table import (
    ALL,
    CODES,
    COLUMNS,
    LIVE_LOSS,
    NAME_BYTES,
    POSITIVES,
    PUBLISHED_LOSS,
    RECORDS,
    Ring,
    SliceTables,
)
from stream_logit.records.batch import Batch
from stream_logit.records.names import end_of_field

_FIRST_RECORDS = 2000  # all of which are in the sample
_ONE_IN = 64
_CATEGORY = ord("c")


@kernel
def measure_losses(logits: Floats, labels: Bytes, shift: float, losses: Floats) -> None:
    """Fill `losses` from logits that have had `shift` added."""
    for record in range(len(labels)):
        margin = (logits[record] - shift) * (2.0 * labels[record] - 1)
        losses[record] = minimum(margin_loss(margin), MAX_LOSS)


@kernel
def follow(
    tables: SliceTables, ring: Ring, batch: Batch, published: Floats, losses: Floats
) -> None:
    """Add a batch to the ring, and to the sums of its slices.

    `losses` has a row for the live model, and one for the published.
    """
    progress = tables.progress[0]
    row = progress.seen % len(ring.labels)
    room = progress.block_size - progress.seen % progress.block_size
    for record in range(len(batch.labels)):
        if progress.resting:
            progress.resting -= 1
            continue
        ring.labels[row] = batch.labels[record]
        ring.logits[row] = published[record]
        for column in range(COLUMNS):
            ring.codes[row, column] = 0
        weight = _weight_in_the_sample(progress.seen)
        if weight:
            _admit_record(tables, batch, record, weight)
        label = 1.0 * batch.labels[record]
        live_loss = losses[0, record]
        published_loss = losses[1, record]
        _add(tables.sums, ALL, label, live_loss, published_loss)
        for hit in range(_find_cells(tables, batch, record) if progress.has_cells else 0):
            cell = np.uint64(tables.hits[np.uint64(hit)])
            ring.codes[row, cell // np.uint64(CODES)] = cell % np.uint64(CODES)
            _add(tables.sums, cell, label, live_loss, published_loss)
        progress.seen += 1
        row = row + 1 if row + 1 < len(ring.labels) else 0
        room -= 1
        if room == 0:
            close_block(tables)
            room = progress.block_size


@inline
def _find_cells(tables: SliceTables, batch: Batch, record: int) -> int:
    """Put the cells of a record's values in `hits`, and count them.

    Whether a value has a cell cannot be foreseen, so no branch depends on it.
    """
    places = tables.places
    count = np.uint64(0)
    for entry in range(np.uint64(batch.bounds[record]), np.uint64(batch.bounds[record + 1])):
        key = batch.keys[entry]
        cell = places[key & np.uint64(len(places) - 1)]
        if np.uint64(cell) * (tables.keys[cell] ^ key):  # another value has its place
            cell = places[place_of(places, tables.keys, key)]
        tables.hits[count] = cell
        count += np.uint64(cell != 0)
    return wide(count)


@inline
def _add(sums: Floats, cell: Any, label: float, live_loss: float, published_loss: float) -> None:
    sums[cell, RECORDS] += 1
    sums[cell, POSITIVES] += label
    sums[cell, LIVE_LOSS] += live_loss
    sums[cell, PUBLISHED_LOSS] += published_loss


@inline
def _weight_in_the_sample(seen: int) -> int:
    """Return how many records this one stands for, or 0. A stride could fall in step with data."""
    if seen < _FIRST_RECORDS:
        return 1
    return _ONE_IN if fold(np.uint64(seen)) >> np.uint64(40) < (1 << 24) // _ONE_IN else 0


@called
def _admit_record(tables: SliceTables, batch: Batch, record: int, weight: int) -> None:
    """Give a code to each of the record's categories that lacks one, where there is room.

    A fraction counts as turned away, since only its field's whole numbers are categories.
    """
    data, starts, ends = batch.names
    for entry in range(batch.bounds[record], batch.bounds[record + 1]):
        value = batch.values[entry]
        if data[starts[entry]] == _CATEGORY:
            _admit_category(tables, batch, entry, weight)
        elif not math.isnan(value) and value != np.floor(value):
            column = _column_of(tables, hash_bytes(data, starts[entry] + 1, ends[entry], 0))
            if column >= 0:
                tables.turned_away[column] += weight


@inline
def _admit_category(tables: SliceTables, batch: Batch, entry: int, weight: int) -> None:
    place = place_of(tables.places, tables.keys, batch.keys[entry])
    if tables.places[place]:
        return
    data = batch.names.data
    start = batch.names.starts[entry]
    end = batch.names.ends[entry]
    field_key = hash_bytes(data, start + 1, end_of_field(data, start, end), 0)
    column = _column_of(tables, field_key)
    if column < 0:
        column = _add_column(tables, field_key)
    if column < 0:
        return
    cell = _free_cell(tables, column)
    if not cell:
        tables.turned_away[column] += weight
        return
    tables.progress[0].has_cells = 1
    tables.places[place] = cell
    tables.keys[cell] = batch.keys[entry]
    tables.slices[cell].name_length = end - start
    tables.slices[cell].born = tables.progress[0].seen
    copy_bytes(data, start, end - start, tables.names, cell * NAME_BYTES)


@inline
def _column_of(tables: SliceTables, field_key: np.uint64) -> int:
    for column in range(COLUMNS):
        if tables.field_keys[column] == field_key:
            return column
    return -1


@inline
def _add_column(tables: SliceTables, field_key: np.uint64) -> int:
    """Give a field a column and return it, or return -1 if it is refused or there is no room."""
    free = _column_of(tables, np.uint64(0))
    if free < 0:
        return -1
    for place in range(min(tables.progress[0].refused, len(tables.refused_keys))):
        if tables.refused_keys[place] == field_key:
            return -1
    tables.field_keys[free] = field_key
    return free


@inline
def _free_cell(tables: SliceTables, column: int) -> int:
    for cell in range(column * CODES + 1, (column + 1) * CODES):
        if tables.slices[cell].name_length == 0:
            return cell
    return 0


@kernel
def name_column(tables: SliceTables, path: Bytes, length: int) -> None:
    """Give the next column to a field of `metrics.slices`, for good."""
    progress = tables.progress[0]
    tables.field_keys[progress.named] = hash_bytes(path, 0, length, 0)
    progress.named += 1
