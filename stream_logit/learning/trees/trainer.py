"""A shard's trees: the sample, when to grow anew, and the newest forest."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stream_logit.base.clock import Clock
from stream_logit.base.logs import log
from stream_logit.base.trigger import NOT_DUE, Progress
from stream_logit.compiled.jit import Floats
from stream_logit.compiled.simd import WIDTH
from stream_logit.learning.blend import LIVE_TOLERANCE, MIXED, TREES, Blend
from stream_logit.learning.learner import Learner
from stream_logit.learning.trees.forest import Forest, SavedForest, Trees
from stream_logit.learning.trees.growing import grow
from stream_logit.learning.trees.sample import MOST_RECORDS, Rows, TreeSample
from stream_logit.records.batch import Batch
from stream_logit.settings.schema import Settings
from stream_logit.state.part import OnRollback, Part, Stateful

_CHECKPOINTED_ENTRIES = 100_000  # of the sample, which is too large to save whole
_FIRST_RECORDS = 500
_NEW_SHARE = 4  # grown again once a quarter more records have come
_REST = 3  # times as long as the growing took
_MATURE_RECORDS = 10 * MOST_RECORDS  # after which one forest for each version is enough


@dataclass(frozen=True)
class TreesState(Part):
    """The newest forest with its live blend, and the progress towards the next."""

    name = "trees"
    on_rollback = OnRollback.RESTORE

    forest: SavedForest | None
    blend: Floats | None
    sample: Rows | None
    fields_digest: int  # of the rules that the sample was read by
    records_to_go: int
    is_postponed: bool


class TreeTrainer(Stateful[TreesState]):
    """Keeps a shard's sample, grows a new forest from it when due, and blends in its logits.

    With a clock it grows in a background thread, and rests in between. Without one it grows in the
    caller's thread, and the count of records alone says when.
    """

    state_type = TreesState

    def __init__(
        self, settings: Settings, learner: Learner, clock: Clock | None, *, grows: bool
    ) -> None:
        self._learner = learner
        self._seed = settings.model.seed
        self._min_frequency = settings.publish.min_frequency
        self._publish_seconds = settings.publish.interval
        self._clock = clock
        self._grows = grows
        self.forest: Forest | None = None
        self.blend = Blend(LIVE_TOLERANCE)  # of the live model
        self.sample = TreeSample()
        self.has_failed = False
        self.growing: threading.Thread | None = None
        self._grown: list[Forest] = []
        self._is_postponed = False  # the next trees wait for the sample to fill after a restart
        self.records_to_go = _FIRST_RECORDS
        self._rests_until = 0.0

    def records_until_due(self, progress: Progress) -> int:
        """Return the records until the next trees, if they are grown at an exact count."""
        return self.records_to_go if self._grows and not self._clock else NOT_DUE

    def score(self, batch: Batch, linear: Floats, *, learn: bool) -> Floats:
        """Return the live logits, given those of the weights alone.

        With `learn`, the blend also learns from the records.
        """
        if not self.forest:
            return linear
        parts = np.zeros((batch.size, WIDTH))
        parts[:, MIXED] = linear
        parts[:, TREES] = self.forest.logits(batch)
        return self.blend.learn(parts, batch.labels, batch.weights * learn)

    def add(self, batch: Batch, learned: int) -> None:
        """Add the batch to the sample, and grow trees if due. `learned` includes the batch."""
        if not self._grows:
            return
        self.sample.add(batch)
        self.records_to_go -= batch.size
        self.tend(learned)

    def tend(self, learned: int) -> None:
        """Begin to grow trees if that is due, and take up those that are finished."""
        if self._grows and self.records_to_go <= 0 and self._is_rested():
            self._is_postponed = False
            least = _FIRST_RECORDS // _NEW_SHARE
            self.records_to_go = min(max(learned // _NEW_SHARE, least), MOST_RECORDS // 2)
            vocabulary = self._learner.vocabulary
            given = self.sample.copy(), vocabulary.names(), vocabulary.keys()
            growing = partial(grow, *given, self._min_frequency, self._seed, learned)
            least_seconds = self._publish_seconds if learned > _MATURE_RECORDS else 0
            work = partial(self._grow, growing, least_seconds)
            if self._clock:
                self.growing = threading.Thread(target=work, name="trees", daemon=True)
                self.growing.start()
            else:
                work()
        if self._grown:
            self.forest = self._grown.pop()

    def follow(self, leader: TreesState) -> None:
        """Adopt the leader's forest, unless this is the same one already."""
        theirs = leader.forest
        if theirs and not (self.forest and self.forest.grown_at == theirs.grown_at):
            self.forest = theirs.forest()

    @property
    def _has_trees_coming(self) -> bool:
        is_growing = self.growing and self.growing.is_alive()
        return bool(is_growing or self._grown)

    def _is_rested(self) -> bool:
        if self._has_trees_coming:
            return False
        return not self._clock or self._clock.monotonic() >= self._rests_until

    def _grow(self, work: Callable[[], Forest | None], least_seconds: float) -> None:
        """Grow a forest. The next begins after a rest, and `least_seconds` after this one."""
        now = (self._clock or Clock()).monotonic
        started = now()
        try:
            if forest := work():
                forest.logits(Batch.of([]))  # builds its tables here
                self._grown.append(forest)
            self.has_failed = False
        except Exception as error:
            log.error("Growing trees failed (%r). Learning goes on, and it is tried again.", error)
            self.has_failed = True
        self._rests_until = max(now() + _REST * (now() - started), started + least_seconds)

    def save(self) -> TreesState:
        """Return the forest, the blend, the progress and the newest part of the sample.

        Trees that are still growing are grown again after a restart.
        """
        return TreesState(
            forest=self.forest.saved() if self.forest else None,
            blend=self.blend.table.copy() if self.forest else None,
            sample=self.sample.rows(_CHECKPOINTED_ENTRIES),
            fields_digest=self._learner.fields_digest,
            records_to_go=0 if self._has_trees_coming else self.records_to_go,
            is_postponed=self._is_postponed,
        )

    def save_whole(self) -> TreesState:
        """Return the state with all of the sample, which is too large for a checkpoint."""
        return replace(self.save(), sample=self.sample.rows())

    def restore(self, saved: TreesState) -> None:
        """Go on from a saved state.

        A sample that was read under other rules is dropped, as it may hold a field now left out.
        """
        if saved.forest and self._begin_with(saved.forest.forest()):
            self.blend = Blend(LIVE_TOLERANCE, saved.blend)
        if saved.sample and saved.fields_digest == self._learner.fields_digest:
            self.sample.add_rows(saved.sample)
            self.records_to_go = saved.records_to_go
            self._is_postponed = saved.is_postponed
            self._postpone_for_a_small_sample()

    def _postpone_for_a_small_sample(self) -> None:
        """Wait with the next trees until the sample is half of what the present ones grew from.

        Only the first restart postpones them, or frequent restarts would do so for ever.
        """
        lacking = (self.forest.rows // 2 if self.forest else 0) - self.sample.records
        if lacking > max(self.records_to_go, 0) and not self._is_postponed:
            self.records_to_go = lacking
            self._is_postponed = True

    def start_from(self, trees: Trees, records: int) -> None:
        """Begin with the trees of a published model that had learned so many records."""
        if self._begin_with(replace(trees.forest, rows=min(records, MOST_RECORDS))):
            self.blend.trust_trees(trees.factors)

    def _begin_with(self, forest: Forest) -> bool:
        """Take this forest, unless it uses a feature that is now left out. Return whether it did.

        It stays until the sample is large enough for a worthy successor.
        """
        if not all(map(self._learner.rules.learns, forest.inputs)):
            return False
        self.forest = forest
        self.records_to_go = max(forest.rows // 2, _FIRST_RECORDS)
        return True
