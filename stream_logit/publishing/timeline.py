"""Frozen models by the time from which applications could have held them.

With a join, an event is learned a window after it happened. The newest model already knows events
whose labels nobody had then, so scoring with it would flatter. Without a join every time is 0,
and only the newest is kept.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_logit.learning.snapshot import Snapshot

NEVER = np.iinfo(np.int64).max
# For each window.
MOST_KEPT = 16
_LEAST_KEPT = 3
_KEPT_BYTES = 48 << 20


class Frozen(NamedTuple):
    """A snapshot, with the time `since` which it could have been served.

    Its first `held` features are in the slots that the learner had them in. It `may_be_saved`
    unless it can have a field that is now left out.
    """

    snapshot: Snapshot
    held: int = 0
    since: int = 0
    may_be_saved: bool = True


class Timeline:
    """Keeps a bounded number of frozen models, ordered by when each could have been served."""

    def __init__(self, wait: int, kept: Iterable[Frozen] = ()) -> None:
        self._wait = wait
        self.kept = list(kept)

    def add(self, frozen: Frozen) -> None:
        """Add a model. It replaces the newest, unless that is far enough from the one before."""
        kept = [each for each in self.kept if each.since < frozen.since]
        room = min(max(_KEPT_BYTES // frozen.snapshot.rows.nbytes, _LEAST_KEPT), MOST_KEPT)
        if len(kept) > 1 and kept[-1].since - kept[-2].since < self._wait / room:
            kept.pop()
        self.kept = [*kept, frozen]

    def flatten(self) -> None:
        """Drop the lanes of the models that are kept, which only scoring does not need."""
        self.kept = [each._replace(snapshot=each.snapshot.flattened()) for each in self.kept]

    def advance_to(self, time: int) -> Frozen | None:
        """Return the model in force at `time`, and forget older ones, since times never go back."""
        while len(self.kept) > 1 and self.kept[1].since <= time:
            del self.kept[0]
        return self.kept[0] if self.kept and self.kept[0].since <= time else None

    def next_change(self, time: int) -> int:
        """Return the first time after `time` at which another model takes over, or NEVER."""
        return next((each.since for each in self.kept if each.since > time), NEVER)
