"""Decides whether a frozen candidate may be published, by how it did on later records."""

import math

import numpy as np

from stream_logit.compiled.jit import Bytes, Floats
from stream_logit.quality.measures import entropy, losses

_STANDARD_ERRORS = 3.0
_BLOCK = 250
_TOLERANCE = 1.02


class Trial:
    """A candidate must beat the base rate by three standard errors.

    That alone would pass one frozen during a spell of bad labels and judged after it. So it
    must also match the published model, on those blocks of records where that one still works.
    """

    def __init__(self) -> None:
        self.records = 0
        self._by_label = np.zeros((2, 3))  # count, loss, loss²
        self._block = np.zeros(5)  # count, positives, candidate's loss, published loss, its square
        self._where_published_works = np.zeros(2)

    def observe(self, labels: Bytes, candidate: Floats, published: Floats | None) -> None:
        loss = losses(candidate, labels)
        for label in (0, 1):
            chosen = loss[labels == label]
            self._by_label[label] += len(chosen), chosen.sum(), np.square(chosen).sum()
        self.records += len(labels)
        if published is None:
            return
        rival = losses(published, labels)
        columns = np.array([np.ones(len(labels)), labels, loss, rival, np.square(rival)])
        starts = np.arange(-int(self._block[0]), len(labels), _BLOCK).clip(0)
        for sums in np.add.reduceat(columns, starts, axis=1).T:
            self._block += sums
            if self._block[0] == _BLOCK:
                self._close_block()

    def _close_block(self) -> None:
        _, positives, _, loss, square = self._block / _BLOCK
        error = math.sqrt(max(square - loss * loss, 0) / _BLOCK)
        if loss - _STANDARD_ERRORS * error <= entropy((positives * _BLOCK + 1) / (_BLOCK + 2)):
            self._where_published_works += self._block[2:4]
        self._block[:] = 0

    def objection(self) -> str | None:
        """Why the candidate must be held back, or None."""
        counts, sums, squares = self._by_label.T
        if not counts.all():
            return f"all of the {self.records:,} records it was judged on had one label"
        base = -np.log(counts / self.records)
        gain = (base * counts - sums).sum() / self.records
        variance = (base * base * counts - 2 * base * sums + squares).sum() / self.records - gain**2
        loss = sums.sum() / self.records
        if gain <= _STANDARD_ERRORS * math.sqrt(max(variance, 0) / self.records):
            return (
                f"its log loss of {loss:.3f} on {self.records:,} later records does not "
                f"clearly beat the base rate's {loss + gain:.3f}"
            )
        candidate, published = self._where_published_works
        if candidate > _TOLERANCE * published:
            return f"its log loss is {candidate / published - 1:.0%} above the published model's"
        return None
