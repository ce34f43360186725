"""Names the features behind a drift event."""

from typing import NamedTuple

import numpy as np

from stream_logit.base.errors import quoted_name
from stream_logit.compiled.jit import Floats
from stream_logit.learning.disclosure import Disclosure
from stream_logit.learning.learner import Learner
from stream_logit.learning.past_weights import PastWeights

_NAMED = 3
_LEAST_OF_THE_LARGEST = 0.5
_NOTABLE_SHIFT = 0.6  # deviations; the recent mean of a steady number stays well within it


class Movement(NamedTuple):
    """A change in one feature's mean or weight."""

    feature: str
    what: str  # "mean", in deviations, or "weight"
    change: float


class DriftEvent(NamedTuple):
    """A rise in the loss at some record, with the features that moved most."""

    record: int
    moved: list[Movement] | None  # None once it is no longer known

    def __str__(self) -> str:
        event = f"Drift at record {self.record:,}: the loss rose."
        moved = ", ".join(
            f"{what} of {quoted_name(feature)} {change:+.2f}{' sd' if what == 'mean' else ''}"
            for feature, what, change in self.moved or ()
        )
        return event if self.moved is None else f"{event} Moved most: {moved or 'nothing'}."


def what_moved(
    learner: Learner, before: PastWeights | None, disclosure: Disclosure
) -> list[Movement]:
    """List the features whose recent mean shifted most, or whose weight did since `before`."""
    now = learner.freeze()
    uses = learner.vocabulary.uses()
    shifts = learner.recent_shifts()
    moved = [
        Movement(disclosure.name(now, slot), "mean", float(shifts[slot]))
        for slot in _largest(abs(shifts))
        if abs(shifts[slot]) > _NOTABLE_SHIFT
    ]
    if before is not None:
        changes = now.weights - before.weights_of(now.keys)
        effect = abs(changes) * np.sqrt(uses)  # a rare feature's weight moves few predictions
        moved += [
            Movement(disclosure.name(now, slot), "weight", float(changes[slot]))
            for slot in _largest(effect)
        ]
    return moved


def _largest(by_slot: Floats) -> list[int]:
    """Return the slots of the few largest values, leaving out the intercept.

    Those dwarfed by the largest are left out too, as every weight wobbles when one moves.
    """
    count = min(_NAMED, len(by_slot) - 1)
    slots = np.argpartition(-by_slot[1:], count - 1)[:count] + 1 if count else np.arange(0)
    slots = slots[by_slot[slots] > _LEAST_OF_THE_LARGEST * by_slot[slots].max(initial=0)]
    return sorted(slots.tolist(), key=lambda slot: -by_slot[slot])
