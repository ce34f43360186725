"""Tells the observer how a shard's loop is doing."""

from stream_logit.base.clock import Clock
from stream_logit.base.logs import RateLimit
from stream_logit.learning.lanes import LANE_NAMES
from stream_logit.learning.weights import Lanes
from stream_logit.runtime.pipeline import Outcome, Pipeline
from stream_logit.runtime.ports import Observer
from stream_logit.runtime.shard_stats import Condition
from stream_logit.runtime.shard_status import PHASES, Lane, Report, ShardStatus
from stream_logit.source.intake import Intake


class Reporter:
    """Passes a shard's outcomes, status and warnings to the observer, and times its phases."""

    def __init__(
        self, intake: Intake, pipeline: Pipeline, observer: Observer, clock: Clock
    ) -> None:
        self._intake = intake
        self._pipeline = pipeline
        self._observer = observer
        self._clock = clock
        self._reviews = RateLimit(5, burst=5, clock=clock.monotonic)
        self._reviewed_records = pipeline.stats.counts.total()
        self._lap_start = clock.monotonic()
        self._phase_seconds = dict.fromkeys(PHASES, 0.0)  # since the last report

    def lap(self, phase: str) -> None:
        """Count the time since the last lap as spent in this phase."""
        started = self._lap_start
        self._lap_start = self._clock.monotonic()
        self._phase_seconds[phase] += self._lap_start - started

    def record(self, outcome: Outcome) -> None:
        """Pass on a piece that has just been learned."""
        self.lap("learn")
        self._observer.record(outcome)
        self.lap("observe")

    def review(self) -> None:
        """Look through the model for things to warn of, unless that was done a moment ago."""
        stats = self._pipeline.stats
        review = self._pipeline.review
        if stats.counts.total() != self._reviewed_records and self._reviews.allows():
            self._reviewed_records = stats.counts.total()
            review.note_progress(self._pipeline.learned)
            stats.warn(review.warnings(self._intake.reader))
            self._intake.reader.forget_noticed()
            self._observer.warn(stats.summary().warnings)

    def update_stats(self) -> None:
        """Note the shard's condition in its stats, and move the join's counts there."""
        if self._intake.join:
            tally = self._intake.join.take_tally()
            self._pipeline.stats.note_join(tally)
            self._observer.count_join(tally)
        self._pipeline.stats.note_condition(self._condition())

    def report(self) -> None:
        """Update the shard's condition, and pass on its status."""
        self.update_stats()
        report = Report(self._pipeline.role.shard, self._status(), self._phase_seconds)
        self._observer.report(report)
        self._phase_seconds = dict.fromkeys(PHASES, 0.0)
        self.lap("observe")

    def _condition(self) -> Condition:
        intake = self._intake
        publisher = self._pipeline.publisher
        return Condition(
            paused=next(iter(intake.paused.values()), None),
            blocker=intake.blocker,
            join=intake.join.status() if intake.join else None,
            objection=publisher.gate.reason,
            pin=publisher.versions.pin,
            doubts_the_feed=bool(self._pipeline.breaker.trouble),
            is_version_waiting=publisher.is_waiting and not publisher.is_held,
        )

    def _status(self) -> ShardStatus:
        learner = self._pipeline.learner
        return ShardStatus(
            beat=self._clock.monotonic(),
            alpha=learner.alpha,
            floor=learner.weights.floor(),
            features=learner.vocabulary.size - 1,
            evictions=learner.vocabulary.evictions,
            lanes=self._lanes(),
            offsets=dict(self._intake.source.offsets),
            flood=self._intake.flood,
            condition=self._pipeline.stats.condition,
            stats=self._pipeline.stats,
        )

    def _lanes(self) -> tuple[Lane, ...]:
        weights = self._pipeline.learner.weights
        if not isinstance(weights, Lanes):
            return ()
        losses = weights.mix.recent_losses().tolist()
        live_shares = weights.mix.shares().tolist()
        published_shares = self._pipeline.mixer.mix.shares.tolist()
        return tuple(map(Lane, LANE_NAMES, losses, live_shares, published_shares))
