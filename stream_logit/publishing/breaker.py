"""The breaker: it keeps what was learned from a broken feed out of the served model.

It goes through three stages:

1. *Doubt.* A tracker reports trouble. The gate holds versions back until that ends.
2. *Tripped.* The trouble is plainly a break. The model from before it is served.
3. *Mended.* The trouble is over. The pipeline rolls back to a savepoint from before it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from stream_logit.base.trigger import NOT_DUE, Progress
from stream_logit.evaluation.tracker import Trouble
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.settings.schema import Settings
from stream_logit.state.breaks import Break
from stream_logit.state.codec import State
from stream_logit.state.nested import Nested
from stream_logit.state.part import OnRollback, Stateful

BREAKER = "breaker"  # the kind of its warning
_MOST_SAVEPOINTS = 4
# Records between two savepoints.
_LEAST_INTERVAL = 256
_USUAL_INTERVAL = 131_072
_SHARE_OF_THE_LEARNED = 8


class RecentSavepoint(NamedTuple):
    """A savepoint in memory: the parts that a rollback restores, as of so many records."""

    learned: int
    offsets: dict[int, int]
    state: State


class Breaker(Stateful[Break]):
    """Follows one shard's troubles, and keeps a savepoint from before any that may yet show.

    As a trigger, it ends a piece where a savepoint is due, and often while there is trouble.
    """

    state_type = Break

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._is_on = settings.publish.breaker
        self._savepoints: list[RecentSavepoint] = []  # oldest first
        self._interval = _LEAST_INTERVAL
        self._since = 0
        self._has_trouble_ended = False
        self.trouble: Trouble | None = None

    @property
    def is_tripped(self) -> bool:
        return bool(self.trouble and self.trouble.is_break)

    @property
    def is_mended(self) -> bool:
        return self.is_tripped and self._has_trouble_ended

    @property
    def savepoint(self) -> RecentSavepoint:
        """The newest savepoint from before the trouble, or else the oldest that there is."""
        before = [each for each in self._savepoints if each.learned <= self._since]
        return before[-1] if before else self._savepoints[0]

    def warnings(self) -> list[DataWarning]:
        if not (self.trouble and self.trouble.is_break):
            return []
        has_one_count = self._settings.model.shards == 1
        when = f" It began at about record {self._since:,}." * has_one_count
        message = (
            f"The breaker tripped, since {self.trouble.reason}.{when} The model from before is "
            f"served. {self.trouble.advice} Once the feed is mended, learning goes on without "
            "those records. If the change is real, run: stream-logit accept --name "
            f"{self._settings.model_name}"
        )
        return [DataWarning(BREAKER, "", message)]

    def records_until_due(self, progress: Progress) -> int:
        if not self._is_on:
            return NOT_DUE
        interval = _LEAST_INTERVAL if self.trouble else self._interval
        return interval - progress.learned % interval

    def plan(self, learned: int, features: int) -> None:
        """Set the interval of the savepoints. Each copies the model, so a large one gets fewer."""
        wanted = min(learned // _SHARE_OF_THE_LEARNED, _USUAL_INTERVAL)
        self._interval = 1 << (max(wanted, 2 * features, _LEAST_INTERVAL).bit_length() - 1)

    def needs_a_savepoint(self, learned: int) -> bool:
        """Return whether a savepoint is due that no checkpoint has provided."""
        is_due = not self._savepoints or learned % self._interval == 0
        return is_due and self._has_room(learned, 1)

    def can_use_a_checkpoint(self, learned: int) -> bool:
        return self._has_room(learned, _LEAST_INTERVAL)

    def _has_room(self, learned: int, least_gap: int) -> bool:
        if not self._is_on or self.is_tripped or len(self._savepoints) >= _MOST_SAVEPOINTS:
            return False
        return not self._savepoints or learned - self._savepoints[-1].learned >= least_gap

    def keep(self, state: State, learned: int, offsets: dict[int, int]) -> None:
        """Keep a savepoint of the shard's present state."""
        restored = state.only(OnRollback.RESTORE).without(Break)
        self._savepoints.append(RecentSavepoint(learned, dict(offsets), restored))

    def observe(
        self, learned: int, breaks: Sequence[Trouble], standing: Sequence[Trouble], unproven: int
    ) -> None:
        """Take in the troubles that stand now, and the `breaks` that began in the last piece.

        The last `unproven` records may yet turn out to have been broken.
        """
        if not self._savepoints:
            return
        self._has_trouble_ended = not standing
        if self.is_tripped:
            return
        if troubles := [*breaks, *standing]:
            begun = max(0, learned - max(each.age for each in troubles))
            self._since = min(self._since, begun) if self.trouble else begun
            self.trouble = max(troubles, key=lambda each: each.is_break)
            unproven = max(unproven, learned - self._since)
        else:
            self.trouble = None
        if self.is_tripped:
            self._savepoints = [self.savepoint]
        while len(self._savepoints) > 1 and self._savepoints[1].learned <= learned - unproven:
            del self._savepoints[0]

    def reset(self) -> None:
        """Forget the trouble and the savepoints, once the break has been undone or accepted."""
        self.trouble = None
        self._savepoints = []

    def save(self) -> Break | None:
        if not self.trouble:
            return None
        learned, offsets, state = self.savepoint
        return Break(
            reason=self.trouble.reason,
            advice=self.trouble.advice,
            is_tripped=self.trouble.is_break,
            since=self._since,
            learned=learned,
            offsets=offsets,
            savepoint=Nested.of(state),
        )

    def restore(self, saved: Break) -> None:
        if self._is_on:
            self.trouble = Trouble(saved.reason, 0, saved.is_tripped, saved.advice)
            self._since = saved.since
            self._savepoints = [
                RecentSavepoint(saved.learned, saved.offsets, saved.savepoint.state())
            ]
