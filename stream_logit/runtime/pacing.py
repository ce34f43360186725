"""Whether a large model's next version can wait, under `publish.every_seconds: auto`."""

from stream_logit.base.clock import Clock
from stream_logit.publishing.budget import WriteBudget
from stream_logit.publishing.publisher import Release
from stream_logit.records.reading import Reading
from stream_logit.runtime.pipeline import Pipeline

LONGEST_WAIT_SECONDS = 720.0  # well within the 15 minutes after which an alert calls a model stale
_SMALL_MODEL = 10_000  # features
_LEAST_COST = 1 / 8  # of the state's size: the model, and a part in sending the whole state again
_CREDIT = 4  # times the state's size: enough for the versions of an occasional backlog


class Pacer:
    """Lets a release wait while it would write much and change little.

    Shards exchange weights through their checkpoints, so with several of them nothing waits.
    """

    def __init__(self, pipeline: Pipeline, clock: Clock, longest_wait: float) -> None:
        settings = pipeline.settings
        self._pipeline = pipeline
        self._clock = clock
        self._longest_wait = longest_wait
        self._is_on = settings.publish.every_seconds == "auto" and settings.model.shards == 1
        self._budget = WriteBudget(clock)
        self._credit = 0
        self._released_at = clock.monotonic()
        self._published_at = clock.monotonic()
        self._entries = 0  # learned since the release
        self._drifts = 0  # before it

    def note_learned(self, piece: Reading) -> None:
        self._budget.earn(piece.messages.value_bytes)
        self._entries += len(piece.batch.keys)

    def note_release(self, release: Release, state_bytes: int) -> None:
        """Charge an estimate of what a release writes: at most, each entry changed one feature."""
        changed_share = self._entries / self._pipeline.learner.vocabulary.size
        cost = state_bytes * min(1.0, _LEAST_COST + changed_share)
        # The gate makes the state swing in size, and each swing would forgive some debt.
        self._credit = max(self._credit, _CREDIT * state_bytes)
        self._budget.spend(cost, forgiven_over=self._credit)
        self._entries = 0
        self._drifts = self._pipeline.stats.drift_count
        self._released_at = self._clock.monotonic()
        if release.candidate:
            self._published_at = self._released_at

    def allows_waiting(self) -> bool:
        """Return whether the release that is now due by the clock may be put off."""
        pipeline = self._pipeline
        if not self._is_on or pipeline.learner.vocabulary.size <= _SMALL_MODEL:
            return False
        # No later record may come to show the regret, as when a drift arrives in one batch.
        has_drifted = pipeline.stats.drift_count != self._drifts
        if has_drifted or self._has_waited_enough() or not pipeline.has_news:
            return False
        return self._budget.debt > self._credit and not pipeline.publisher.is_release_needed

    def _has_waited_enough(self) -> bool:
        """Return whether a checkpoint is overdue, or a version that a release could bring."""
        since = self._released_at if self._pipeline.publisher.is_held else self._published_at
        return self._clock.monotonic() - since >= self._longest_wait
