"""Which of a number's recurring extremes stand for "unknown", as -999999 often does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Floats, inline, kernel
from stream_logit.learning import survey
from stream_logit.learning.moments import Moments, evidence_for_value, joined
from stream_logit.learning.running import CLIP
from stream_logit.learning.survey import (
    HELD,
    HITS,
    MEANT,
    MISSING,
    UNJUDGED,
    VALUE,
    VERDICT,
    VISITS,
    at,
    group_of,
)

RAW_LIMIT = 1e100  # squares and products of values within it cannot overflow
# Remoteness: from _APART the labels decide, from _FAR they can object, from _ABSURD not even that.
_APART, _FAR, _ABSURD = 0.25, 1.0, 10.0
_CONVINCING = 10.0
_LEAST_REST = 1 / 3
_VISITS_TO_NAME = 4


class Sentinel(NamedTuple):
    value: float
    share: float  # of the number's values


@inline
def _remoteness(row: Floats, extreme: int, low: int, high: int, step: float) -> float:
    """Its gap to the rest, in widths of the rest. A few distinct values say little of a width."""
    value, lowest, highest = row[at(extreme) + VALUE], row[at(low) + VALUE], row[at(high) + VALUE]
    between = survey.between(row).size if survey.is_full(row) else 0.0
    distinct = 1 + min(high - low + between, (highest - lowest) / step)
    gap = max(lowest - value, value - highest)
    return float(gap / ((highest - lowest) * (0.6 + 40 / distinct**2)))


@inline
def _evidence(rest: Moments, group: Moments) -> float:
    """A rare value, such as the cap of an amount, would be learned where the clip puts it."""
    if group.size * CLIP**2 < rest.size:
        reach = CLIP * math.sqrt(rest.squares / rest.size)
        value = max(rest.mean - reach, min(group.mean, rest.mean + reach))
        group = Moments(group.size, value, 0.0, group.rate, 0.0)
    return evidence_for_value(rest, group)


@inline
def _stands_apart(row: Floats, extreme: int, rest: Moments, remote: float) -> bool:
    """Gives its verdict. 0 is so often a real amount that only the labels make it a sentinel."""
    group, verdict = group_of(row, extreme), row[at(extreme) + VERDICT]
    recurs = row[at(extreme) + VISITS] > 1
    evidence = _evidence(rest, group) if remote >= _APART else 0.0
    if not recurs or remote < _APART:
        verdict = UNJUDGED
    elif remote >= _ABSURD and group.mean != 0:
        verdict = MISSING
    elif evidence > _CONVINCING / 2 or evidence < -_CONVINCING:
        verdict = MEANT if evidence > 0 else MISSING
    elif verdict == UNJUDGED and remote >= _FAR and group.mean != 0:
        verdict = MISSING
    row[at(extreme) + VERDICT] = verdict
    return bool(verdict == MISSING or (not recurs and remote >= 2 * _FAR))


@inline
def _missing(row: Floats) -> int:
    """A bit for each extreme."""
    bits = 0
    for extreme in range(int(row[HELD])):
        bits |= (row[at(extreme) + VERDICT] == MISSING) << extreme
    return bits


@kernel
def judge_extremes(row: Floats) -> tuple[Moments, bool]:
    """The ordinary values, and whether the sentinels have changed.

    The ordinary values grow from the middle outwards, by the nearer neighbour, until that stands
    apart. Recurring values beyond one that does are sentinels if they too stand apart.
    """
    held, rest, before = int(row[HELD]), survey.between(row), _missing(row)
    total, step = rest.size, math.inf
    for extreme in range(held):
        total += row[at(extreme) + HITS]
        if extreme > 0:
            step = min(step, row[at(extreme) + VALUE] - row[at(extreme - 1) + VALUE])
    high = held // 2
    low = high - 1 if survey.is_full(row) and rest.size > 0 else high
    for extreme in range(low, min(high + 1, held)):
        rest, row[at(extreme) + VERDICT] = joined(rest, group_of(row, extreme)), UNJUDGED
    below, above = low - 1, high + 1
    while below >= 0 or above < held:
        down = row[at(low) + VALUE] - row[at(below) + VALUE] if below >= 0 else math.inf
        up = row[at(above) + VALUE] - row[at(high) + VALUE] if above < held else math.inf
        extreme = below if down < up else above
        below, above = below - (down < up), above + (down >= up)
        enough = low < high and rest.size >= _LEAST_REST * total
        remote = _remoteness(row, extreme, low, high, step) if enough else 0.0
        if not _stands_apart(row, extreme, rest, remote):
            rest = joined(rest, group_of(row, extreme))
            low, high = min(low, extreme), max(high, extreme)
    row[survey.SENTINELS] = _missing(row) != 0
    return rest, _missing(row) != before


@inline
def is_sentinel(row: Floats, value: float, outlying: bool) -> bool:
    """An outlier that comes for the second time is about to be judged one."""
    if row[survey.SENTINELS] == 0 and not outlying:
        return False
    place = survey.place_of(row, value)
    if not survey.holds(row, place, value):
        return False
    again = (
        outlying and row[at(place) + VISITS] == 1 and value != row[survey.PREVIOUS] and value != 0
    )
    return bool(again or row[at(place) + VERDICT] == MISSING)


def sentinels_in(row: Floats, least_visits: int = _VISITS_TO_NAME) -> list[Sentinel]:
    extremes = survey.extremes(row)
    total = row[0] + extremes[:, HITS].sum()
    chosen = extremes[(extremes[:, VERDICT] == MISSING) & (extremes[:, VISITS] >= least_visits)]
    return [Sentinel(float(each[VALUE]), float(each[HITS] / total)) for each in chosen]


def find_sentinels(values: Sequence[float], labels: Sequence[int] | None = None) -> list[Sentinel]:
    """The learner's judgement, on a sample of one number in its own order. Labels are 0 or 1."""
    row = np.zeros(survey.COLUMNS)
    if len(values):
        known = np.zeros(len(values)) if labels is None else np.array(labels, np.float64)
        _take_all(row, np.clip(np.array(values, np.float64), -RAW_LIMIT, RAW_LIMIT), known)
        judge_extremes(row)
    return sentinels_in(row)


@kernel
def _take_all(row: Floats, values: Floats, labels: Floats) -> None:
    for position in range(len(values)):
        survey.take(row, values[position], labels[position])
