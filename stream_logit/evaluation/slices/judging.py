"""At the end of each block: which slices have gone bad, and which make room for others.

A slice is judged by a CUSUM of the loss over that of guessing the slice's own rate. The lower loss
of the two models counts: a version may be too young to know a slice, and the live model may echo
a run of labels into it.
"""

import math
from typing import Any

from stream_logit.compiled.hash_index import place_of
from stream_logit.compiled.jit import called, inline, kernel
from stream_logit.evaluation.slices.table import (
    ALL,
    CELLS,
    CODES,
    COLUMNS,
    LIVE_LOSS,
    POSITIVES,
    PUBLISHED_LOSS,
    RECORDS,
    SliceTables,
)

_FADING = 0.9
_WARM_RECORDS = 2000
_RECORDS_BEFORE_RESTS = 100_000
_TOLERANCE = 1.1  # times the loss of guessing
_LEEWAY = 0.05  # of an average record's loss in guessing, for slices with nearly one class
_EVIDENCE = 20.0  # in summed loss
_MOST_OF_A_VOTE = 0.4  # so that it takes three blocks, which a drift of the whole does not last
_FORGIVING = 0.02
_NOISE = 3.0  # in summed loss
_LARGEST_SHARE = 0.6
# Shares of the records.
_LEAST_SHARE = 0.0002
_LEAST_SHARE_WHEN_FULL = 0.005
_LEAST_FIELD_SHARE = 0.01
_MOST_TURNED_AWAY = 0.4  # of a field's records


@called
def close_block(tables: SliceTables) -> None:
    """Vote on every slice, free the codes and columns that are not worth theirs, and begin anew.

    If all is calm in a long stream, as many records as a block has may then be passed over.
    """
    has_freed = False
    for column in range(COLUMNS):
        if tables.field_keys[column]:
            has_freed |= _close_column(tables, column)
    _fade(tables, ALL)
    if has_freed:
        _index_cells(tables)
    progress = tables.progress[0]
    if progress.may_rest and progress.seen >= _RECORDS_BEFORE_RESTS and _is_calm(tables):
        progress.resting = progress.block_size


@inline
def _is_calm(tables: SliceTables) -> bool:
    highest = 0.0
    for cell in range(CELLS):
        highest = max(highest, tables.slices[cell].suspicion)
    return highest < _MOST_OF_A_VOTE / 2


@inline
def _close_column(tables: SliceTables, column: int) -> bool:
    """Judge a column's slices and thin them out. Return whether any has been freed."""
    first = column * CODES + 1
    turned_away = tables.turned_away[column]
    tables.turned_away[column] = 0
    records = tables.slices[ALL].records * _FADING + tables.sums[ALL, RECORDS]
    in_block = 0.0
    in_field = 0.0
    for cell in range(first, first + CODES - 1):
        if tables.slices[cell].name_length:
            in_block += tables.sums[cell, RECORDS]
            _judge(tables, cell)
            _fade(tables, cell)
            in_field += tables.slices[cell].records

    least = records * (_LEAST_SHARE_WHEN_FULL if turned_away else _LEAST_SHARE)
    progress = tables.progress[0]
    has_many_values = turned_away > _MOST_TURNED_AWAY * (turned_away + in_block)
    is_rare = (
        in_field < _LEAST_FIELD_SHARE * records
        and in_block < _LEAST_FIELD_SHARE * progress.block_size
    )
    is_dropped = column >= progress.named and (has_many_values or is_rare)
    if is_dropped and has_many_values:
        tables.refused_keys[progress.refused % len(tables.refused_keys)] = tables.field_keys[column]
        progress.refused += 1
    if is_dropped:
        tables.field_keys[column] = 0
    has_freed = False
    for cell in range(first, first + CODES - 1):
        own = tables.slices[cell]
        is_young = progress.seen - own.born < 3 * progress.block_size
        if own.name_length and (is_dropped or (own.records < least and not is_young)):
            progress.has_news |= own.is_bad != 0
            own.name_length = own.records = own.positives = own.suspicion = own.is_bad = 0
            has_freed = True
    return has_freed


@inline
def _judge(tables: SliceTables, cell: int) -> None:
    own = tables.slices[cell]
    vote = min(max(_excess_loss(tables, cell) / _EVIDENCE, -_MOST_OF_A_VOTE), _MOST_OF_A_VOTE)
    own.suspicion = min(max(own.suspicion + vote - _FORGIVING, 0.0), 1.0)
    if own.suspicion == 1 - own.is_bad:
        own.is_bad = own.suspicion
        tables.progress[0].has_news = 1


@inline
def _excess_loss(tables: SliceTables, cell: int) -> float:
    """Return how much more was lost on a slice in this block than guessing may lose.

    It is at most 0 if the other records went badly too, since the slice is then not the cause.
    """
    sums = tables.sums
    everything = tables.slices[ALL]
    records = sums[cell, RECORDS]
    if tables.progress[0].seen <= _WARM_RECORDS or not records:
        return 0.0
    rate = (everything.positives + 0.5) / (everything.records + 1)
    own_rate = (tables.slices[cell].positives + 2 * rate) / (tables.slices[cell].records + 2)
    allowed = _TOLERANCE * _loss_of_guessing(records, sums[cell, POSITIVES], own_rate)
    allowed += _LEEWAY * _loss_of_guessing(records, records * rate, rate)
    excess: float = min(sums[cell, LIVE_LOSS], sums[cell, PUBLISHED_LOSS]) - allowed
    if excess <= 0:
        return excess
    others = sums[ALL, RECORDS] - records
    their_guess = _loss_of_guessing(others, sums[ALL, POSITIVES] - sums[cell, POSITIVES], rate)
    their_loss = sums[ALL, LIVE_LOSS] - sums[cell, LIVE_LOSS]
    are_others_bad = their_loss > _TOLERANCE * their_guess + _NOISE
    return 0.0 if are_others_bad or records > _LARGEST_SHARE * sums[ALL, RECORDS] else excess


@inline
def _loss_of_guessing(records: Any, positives: Any, rate: float) -> float:
    return float(-positives * math.log(rate) - (records - positives) * math.log1p(-rate))


@inline
def _fade(tables: SliceTables, cell: int) -> None:
    own = tables.slices[cell]
    own.records = own.records * _FADING + tables.sums[cell, RECORDS]
    own.positives = own.positives * _FADING + tables.sums[cell, POSITIVES]
    for column in (RECORDS, POSITIVES, LIVE_LOSS, PUBLISHED_LOSS):
        tables.sums[cell, column] = 0


@called
def _index_cells(tables: SliceTables) -> None:
    for place in range(len(tables.places)):
        tables.places[place] = 0
    tables.progress[0].has_cells = 0
    for cell in range(CELLS):
        if tables.slices[cell].name_length:
            tables.places[place_of(tables.places, tables.keys, tables.keys[cell])] = cell
            tables.progress[0].has_cells = 1


@kernel
def index_cells(tables: SliceTables) -> None:
    """Build the index from the cells' keys."""
    _index_cells(tables)
