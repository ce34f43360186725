"""Notices when the loss rises, once for each change."""

import math
from dataclasses import dataclass

import numpy as np

from stream_logit.compiled.functions import sigmoid
from stream_logit.compiled.jit import Bytes, Flags, Floats, inline, kernel
from stream_logit.evaluation.drift_report import DriftEvent, what_moved
from stream_logit.evaluation.tracker import Findings, Scored, Tracker
from stream_logit.learning.disclosure import Disclosure
from stream_logit.settings.schema import Settings
from stream_logit.state.part import OnRollback, Part

_CLEAR_OF_THE_CHANGE = 500  # records
_BLOCK = 32
_BLOCKS = 256
_QUIET = 1000  # records after the start, and after an event
_SURPRISE = 16.0  # ln(1 / the chance that one comparison raises a false event)
_SEEN, _SUM, _SQUARES = range(3)


@dataclass(frozen=True)
class DriftState(Part):
    """The drift detector's running totals."""

    name = "drift"
    on_rollback = OnRollback.RESTORE

    table: Floats


class DriftTracker(Tracker[DriftState]):
    """Detects a rise in the loss with ADWIN's test: recent blocks against those before them.

    It watches `|y - p|`, which is `1 - exp(-loss)`: the loss, bounded. Falls are ignored.
    """

    state_type = DriftState

    def __init__(self, settings: Settings) -> None:
        self._disclosure = Disclosure(settings.publish)
        # A ring of running totals at each block's end; the last row holds the totals now.
        self._table = np.zeros((_BLOCKS + 1, 3))

    def track(self, scored: Scored) -> Findings:
        # In bursts the loss rises at each change of class, which is no drift.
        if scored.learner.is_in_bursts:
            return Findings()
        labels = scored.batch.labels
        raised = np.zeros(len(labels), np.bool_)
        _watch(self._table, scored.steady, labels, raised)
        records = scored.learned_before + np.flatnonzero(raised) + 1
        return Findings(drifts=[self._event(scored, record) for record in records.tolist()])

    def _event(self, scored: Scored, record: int) -> DriftEvent:
        """Describe a drift by comparing the weights with some from before the change began."""
        before = scored.past[-1] if scored.past else None
        if before and record - before.learned < _CLEAR_OF_THE_CHANGE:
            before = scored.past[0]
        moved = what_moved(scored.learner, before, self._disclosure)
        return DriftEvent(record, moved)

    def save(self) -> DriftState:
        return DriftState(self._table.copy())

    def restore(self, saved: DriftState) -> None:
        self._table = saved.table.copy()


@kernel
def _watch(table: Floats, logits: Floats, labels: Bytes, raised: Flags) -> None:
    now = table[_BLOCKS]
    for record in range(len(labels)):
        error = sigmoid(logits[record] * (1 - 2.0 * labels[record]))
        now[_SEEN] += 1
        now[_SUM] += error
        now[_SQUARES] += error * error
        seen = int(now[_SEEN])
        if seen % _BLOCK == 0:
            block = seen // _BLOCK
            if seen >= _QUIET and _has_risen(table, block):
                raised[record] = True
                block = 0
                now[_SEEN] = now[_SUM] = now[_SQUARES] = 0.0
            for column in range(3):
                table[block % _BLOCKS, column] = now[column]


@inline
def _has_risen(table: Floats, block: int) -> bool:
    now = table[_BLOCKS]
    oldest = table[max(0, block - _BLOCKS + 1) % _BLOCKS]
    count = now[_SEEN] - oldest[_SEEN]
    mean = (now[_SUM] - oldest[_SUM]) / count
    variance = max((now[_SQUARES] - oldest[_SQUARES]) / count - mean * mean, 0.0)
    recent = 1
    while 2 * recent * _BLOCK <= count:
        split = table[(block - recent) % _BLOCKS]
        later = recent * _BLOCK
        rise = (now[_SUM] - split[_SUM]) / later - (split[_SUM] - oldest[_SUM]) / (count - later)
        noise = _SURPRISE * (1 / later + 1 / (count - later))
        if rise > math.sqrt(2 * variance * noise) + 2 / 3 * noise:
            return True
        recent *= 2
    return False
