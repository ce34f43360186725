"""What it costs to go on serving a version while newer weights wait."""

from stream_logit.compiled.jit import Bytes, Floats
from stream_logit.evaluation.measures import losses

_TOLERATED_SHARE = 0.0025  # of the served model's log loss
# Sums of log loss.
_FIRST_BALANCE = 5.0
_MOST_DEBT = 5.0
_MOST_BALANCE = 25.0  # more than chance takes, but a long calm must not hide a drift


class Regret:
    """Weighs the served model's extra log loss, against newer weights, with what is tolerated.

    Each record adds a share of its loss to a balance, and takes off its extra loss. While versions
    wait only on a positive balance, the extra loss in all stays near that share of the total.
    """

    def __init__(self) -> None:
        self._balance = _FIRST_BALANCE
        self.is_waiting = False  # whether newer weights have been frozen, and not released

    @property
    def is_tolerable(self) -> bool:
        return self._balance >= 0

    def count(self, labels: Bytes, served: Floats, newer: Floats) -> None:
        """Count records by the logits of the served model, and of the weights that wait."""
        loss = float(losses(served, labels).sum())
        extra_loss = loss - float(losses(newer, labels).sum())
        self._add(_TOLERATED_SHARE * loss - extra_loss)

    def count_without_waiting(self, labels: Bytes, served: Floats) -> None:
        """Count records for which there were no newer weights."""
        if self._balance < _MOST_BALANCE:
            self._add(_TOLERATED_SHARE * float(losses(served, labels).sum()))

    def _add(self, amount: float) -> None:
        self._balance = min(max(self._balance + amount, -_MOST_DEBT), _MOST_BALANCE)
