"""Tests whether a field's recent values are distributed as its past ones were.

One test serves every kind of change. Each recent value is ranked among a sample of the past, the
ranks give a *distance*, and that is compared with the distances that are usual for the field.
"""

import math
from typing import Any

import numpy as np

from stream_logit.compiled.jit import Floats, called, inline
from stream_logit.evaluation.health.table import (
    LEAST_CATEGORY,
    PAST_VALUES,
    RECENT_VALUES,
    FieldTables,
)

_LEAST_RECORDS = 40
_ENOUGH_VALUES = 24
_LEAST_VALUES = 10
_MOST_RECORDS = 400  # to wait for values that are not 0
_RENEWED_VALUES = 8  # of the past, at each test
_MARGIN = 0.4  # by which a distance must pass the usual one
_DEVIATIONS = 4
_CATEGORY_SCALE = 2  # so that the margin is a fifth of the records
_CHANCE = 1.25  # the mean of Kuiper's statistic for like samples, in standard errors
_FOLLOWING = 0.1
# The columns of `ranks`. The first column of the row after the last rank counts the new values.
_BELOW, _UP_TO, _EQUALS = range(3)


@inline
def has_enough_values(usual: Any, block: Any) -> bool:
    """Whether a test can be made: there are enough values other than 0, or there should be."""
    expected = block.records * usual.nonzero_share
    has_values = max(block.nonzero, expected) >= _ENOUGH_VALUES or block.records >= _MOST_RECORDS
    return bool(block.records >= _LEAST_RECORDS and has_values)


@called
def distance_from_the_past(fields: FieldTables, row: int) -> float:
    """Return how far the recent values are from the past: 0 if alike, and 1 or more if apart.

    Zeros are counted apart, or a field that is mostly 0 could hide any change behind them.
    """
    usual = fields.usual[row]
    block = fields.block[row]
    of_zeros = _distance_of_shares(usual.nonzero_share, block.nonzero, block.records)
    past = int(usual.past_values)
    recent = int(min(block.nonzero, RECENT_VALUES))
    if min(past, recent) < _LEAST_VALUES:
        return of_zeros
    _rank(fields, row, past, recent)
    if _holds_categories(fields, row):
        return max(of_zeros, _distance_of_categories(fields.ranks, past, recent))
    of_numbers = _distance_of_numbers(fields.ranks, past, recent)
    if of_numbers >= 1:
        of_numbers += _gap(fields, row, past, recent)
    return max(of_zeros, of_numbers)


@inline
def margin_of(fields: FieldTables, row: int) -> float:
    """Return how far above its usual distance a field may lie without having changed."""
    usual = fields.usual[row]
    variance = usual.scatter
    if _holds_categories(fields, row):  # a few tests say little of the scatter
        share = min(usual.distance / _CATEGORY_SCALE, 0.5)
        recent = max(min(fields.block[row].nonzero, RECENT_VALUES), 1)
        variance = max(variance, 2 * _CATEGORY_SCALE**2 * share * (1 - share) / recent)
    return max(_MARGIN, _DEVIATIONS * math.sqrt(variance))


@called
def take_as_usual(fields: FieldTables, row: int, distance: float) -> None:
    """Let the field's past follow its recent values, and its usual distance follow this one."""
    usual = fields.usual[row]
    block = fields.block[row]
    if usual.blocks:
        weight = max(1 / usual.blocks, _FOLLOWING)
        change = distance - usual.distance
        usual.distance += weight * change
        usual.scatter += weight * (change * change * (usual.blocks > 1) - usual.scatter)
    usual.blocks += 1
    nonzero_share = block.nonzero / block.records
    usual.nonzero_share += (nonzero_share - usual.nonzero_share) * max(1 / usual.blocks, _FOLLOWING)

    recent = int(min(block.nonzero, RECENT_VALUES))
    renewed = min(recent, max(int(PAST_VALUES - usual.past_values), _RENEWED_VALUES))
    for number in range(renewed):
        place = int(usual.next_value)
        fields.past[row, place] = fields.recent[row, number * recent // renewed]
        usual.next_value = (place + 1) % PAST_VALUES
    usual.past_values = min(usual.past_values + renewed, PAST_VALUES)


@inline
def _distance_of_shares(usual_share: float, count: float, records: float) -> float:
    share = count / records
    variance = max(usual_share * (1 - usual_share), share * (1 - share)) / records
    beyond_chance = abs(share - usual_share) - 2 * math.sqrt(variance)
    return max(beyond_chance, 0.0) / max(share, usual_share, 1e-9)


@inline
def _holds_categories(fields: FieldTables, row: int) -> bool:
    past = np.int64(fields.usual[row].past_values)
    categories = np.int64(0)
    for place in range(np.uint64(past)):
        categories += np.int64(fields.past[row, place] >= LEAST_CATEGORY)
    return bool(2 * categories > past)


@inline
def _rank(fields: FieldTables, row: int, past: int, recent: int) -> None:
    """Count the recent values by how many past ones lie below them, and how many up to them.

    Comparing with all is faster than sorting, since the compiler can vectorise it.
    """
    ranks = fields.ranks
    for rank in range(past + 2):
        ranks[rank, _BELOW] = ranks[rank, _UP_TO] = ranks[rank, _EQUALS] = 0
    for number in range(recent):
        value = fields.recent[row, number]
        below = np.int64(0)
        up_to = np.int64(0)
        for place in range(np.uint64(past)):
            below += np.int64(fields.past[row, place] < value)
            up_to += np.int64(fields.past[row, place] <= value)
        ranks[below, _BELOW] += 1
        ranks[up_to, _UP_TO] += 1
        ranks[below, _EQUALS] = max(ranks[below, _EQUALS], up_to - below)
        ranks[past + 1, _BELOW] += below == up_to


@inline
def _distance_of_numbers(ranks: Floats, past: int, recent: int) -> float:
    """Return Kuiper's statistic, less what chance gives. Unlike Kolmogorov's, it sees spread."""
    ahead = behind = 0.0
    passed = reached = 0.0
    for rank in range(past + 1):
        reached += ranks[rank, _UP_TO]
        ahead = max(ahead, reached * past - rank * recent)
        behind = max(behind, rank * recent - passed * past)
        passed += ranks[rank, _BELOW]
    statistic = (ahead + behind) / (past * recent)
    chance = _CHANCE * math.sqrt(1 / past + 1 / recent)
    return max(statistic - chance, 0.0) / (1 - chance)


@inline
def _distance_of_categories(ranks: Floats, past: int, recent: int) -> float:
    """Return the share of recent values that are new, or of past ones that are gone, scaled."""
    still_there = 0.0
    for rank in range(past + 1):
        still_there += ranks[rank, _EQUALS]
    return float(_CATEGORY_SCALE * max(ranks[past + 1, _BELOW] / recent, 1 - still_there / past))


@inline
def _gap(fields: FieldTables, row: int, past: int, recent: int) -> float:
    """Return up to 2 for the room between two samples, so that a leap stands out from a trend."""
    past_least, past_most = _range_of(fields.past, row, past)
    least, most = _range_of(fields.recent, row, recent)
    gap = max(least - past_most, past_least - most, 0.0)
    return min(math.log1p(gap / max(past_most - past_least, 1e-300)) / 2, 2.0)


@inline
def _range_of(values: Floats, row: int, count: int) -> tuple[float, float]:
    least = most = values[row, 0]
    for place in range(count):
        least = min(least, values[row, place])
        most = max(most, values[row, place])
    return least, most
