"""Running mean and deviation of each number, proof against wild values and lasting changes."""

import math
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.functions import clamp
from stream_logit.compiled.jit import Bytes, Flags, Floats, Ints, Slots, inline, kernel
from stream_logit.records.batch import Batch

CLIP = 10.0
RAW_LIMIT = 1e100  # squares and products of values within it cannot overflow
HORIZON = 4000.0  # values; older ones fade
WILD = 100.0  # deviations

# The columns of the table. PER_UNIT is 1 / deviation, or 0 while there is no spread.
COUNT, MEAN, VARIANCE, PER_UNIT, RECENT, PREVIOUS, TOO_NARROW, TOO_WIDE, ANCHOR = range(9)
COLUMNS = 9
_CLIPPED_RUN = 16.0
_NEAR = 1 / 8
_FAR_PENALTY = 50.0
_LEAST_VARIANCE = 1e-280


class Scaled(NamedTuple):
    """A batch ready for the weights. An entry without a slot has slot 0 and x = 0."""

    labels: Bytes
    weights: Floats
    bounds: Ints
    slots: Slots
    fresh: Flags
    to_score: Floats  # by the scaler as it stood before the record
    to_learn: Floats
    tame: Flags  # per record: it holds no wild value


def scale(table: Floats, batch: Batch, slots: Slots, fresh: Flags, *, update: bool) -> Scaled:
    scaled = _blank(batch, slots, fresh)
    _standardize(table, batch.values, scaled, update)
    return scaled


def leave_raw(batch: Batch, slots: Slots, fresh: Flags) -> Scaled:
    values = np.where(np.isnan(batch.values), 1.0, np.clip(batch.values, -RAW_LIMIT, RAW_LIMIT))
    values[slots == 0] = 0
    return _blank(batch, slots, fresh)._replace(to_score=values, to_learn=values)


def _blank(batch: Batch, slots: Slots, fresh: Flags) -> Scaled:
    values = np.empty(len(slots)), np.empty(len(slots))
    tame = np.ones(batch.size, np.bool_)
    return Scaled(batch.labels, batch.weights, batch.bounds, slots, fresh, *values, tame)


@kernel
def _standardize(table: Floats, values: Floats, out: Scaled, update: bool) -> None:
    """`x = clamp((value - mean) / deviation, ±CLIP)`. A wild value is learned as missing."""
    for record in range(len(out.labels)):
        observed = update and out.weights[record] > 0
        for entry in range(np.uint64(out.bounds[record]), np.uint64(out.bounds[record + 1])):
            slot, value = out.slots[entry], values[entry]
            if math.isnan(value) or slot == 0:
                out.to_score[entry] = out.to_learn[entry] = slot != 0
                continue
            if out.fresh[entry]:
                _restart(table, slot)
            value = clamp(value, RAW_LIMIT)
            z = (value - table[slot, MEAN]) * table[slot, PER_UNIT]
            out.to_score[entry] = clamp(z, CLIP)
            if observed:
                _observe(table, slot, value, z)
                z = (value - table[slot, MEAN]) * table[slot, PER_UNIT]
            if abs(z) > WILD:
                z, out.tame[record] = 0.0, False
            out.to_learn[entry] = clamp(z, CLIP)


@inline
def _restart(table: Floats, slot: int) -> None:
    for column in range(COLUMNS):
        table[slot, column] = 0.0


@inline
def _observe(table: Floats, slot: int, value: float, z: float) -> None:
    """Welford's update. A clipped value enters at the clip, and a wild one not at all."""
    if _too_narrow(table, slot, value, z) or _too_wide(table, slot, value):
        _restart(table, slot)
        z = 0.0
    table[slot, PREVIOUS] = value
    table[slot, RECENT] += (clamp(z, CLIP) - table[slot, RECENT]) / 32
    if abs(z) > WILD:
        return
    gap = value - table[slot, MEAN]
    if abs(z) > CLIP:
        gap *= CLIP / abs(z)
    if gap != 0 and table[slot, PER_UNIT] == 0:
        # A long constant past says nothing about the scale of a number that starts to move.
        table[slot, COUNT] = min(table[slot, COUNT], _CLIPPED_RUN)
    share = 1 / HORIZON
    if table[slot, COUNT] < HORIZON:
        table[slot, COUNT] += 1
        share = 1 / table[slot, COUNT]
    variance = (1 - share) * (table[slot, VARIANCE] + share * gap * gap)
    table[slot, MEAN] += share * gap
    spread = variance > _LEAST_VARIANCE
    table[slot, VARIANCE] = variance if spread else 0.0
    table[slot, PER_UNIT] = 1 / math.sqrt(variance) if spread else 0.0


@inline
def _too_narrow(table: Floats, slot: int, value: float, z: float) -> bool:
    """True once clipped values clearly outnumber those that move within the range."""
    if abs(z) > CLIP:
        table[slot, TOO_NARROW] += 1
    elif table[slot, TOO_NARROW] > 0 and value != table[slot, PREVIOUS]:
        table[slot, TOO_NARROW] -= 1
    return bool(table[slot, TOO_NARROW] >= _CLIPPED_RUN)


@inline
def _too_wide(table: Floats, slot: int, value: float) -> bool:
    """True once values have long moved only within a sliver of the deviation.

    The thinner the sliver and the younger the statistics, the sooner. That is also how a
    wild first value, which had nothing to be compared with, is got rid of.
    """
    if value == table[slot, PREVIOUS]:
        return False
    distance = abs(value - table[slot, ANCHOR]) * table[slot, PER_UNIT]
    evidence = table[slot, TOO_WIDE]
    near = (distance < _NEAR) & (table[slot, PER_UNIT] > 0)
    halvings = 1020 - (np.float64(max(distance, 1e-6)).view(np.int64) >> 52)
    evidence = max(0.0, evidence + (halvings if near else -_FAR_PENALTY))
    table[slot, TOO_WIDE] = evidence
    table[slot, ANCHOR] = table[slot, ANCHOR] if evidence > 0 else value
    return bool(evidence > 60 + table[slot, COUNT] / 2)
