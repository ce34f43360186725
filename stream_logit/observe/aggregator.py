"""Combines the stats of all shards: this instance's as they are, the others' as last saved."""

import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from stream_logit.base.clock import Clock
from stream_logit.evaluation.comparison import Comparison, compare
from stream_logit.evaluation.evidence import ENOUGH_OF_A_CLASS, Evidence
from stream_logit.evaluation.slices.quality import SliceQuality, measure_slices
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.evaluation.window import Quality, Recent, class_weights
from stream_logit.publishing.breaker import BREAKER
from stream_logit.publishing.candidate import sampling_shift
from stream_logit.publishing.versions import Pin
from stream_logit.records.reading import SeenRejection
from stream_logit.runtime.heartbeat import Heartbeat
from stream_logit.runtime.shard_stats import (
    KEPT_REJECTIONS,
    Mark,
    SeenDrift,
    ShardStats,
    ShardSummary,
)
from stream_logit.settings.schema import Settings
from stream_logit.sharding.roles import LEADER
from stream_logit.source.join.tally import JoinStatus, Tally, last_blocks
from stream_logit.state.codec import State
from stream_logit.state.common import offsets_of

_SLOW_SECONDS = 0.1
_LEAST_SINCE_DRIFT = 2500  # records
_DORMANT_SECONDS = 600  # a shard whose last record is so much older than another's is left out


class Judged(NamedTuple):
    """The recent quality of all shards together, and the evidence for the verdict.

    `since_drift` is the number of records since a recent drift.
    """

    quality: Quality
    evidence: Evidence
    since_drift: int | None


@dataclass(frozen=True)
class ModelStats:
    """The summaries of all shards, and totals over them."""

    shards: dict[int, ShardSummary]

    @cached_property
    def counts(self) -> Counter[str]:
        return sum((each.counts for each in self.shards.values()), Counter())

    @property
    def classes(self) -> list[int]:
        return [sum(each.classes[label] for each in self.shards.values()) for label in (0, 1)]

    @property
    def reasons(self) -> Counter[str]:
        return sum((each.reasons for each in self.shards.values()), Counter())

    @property
    def rejections(self) -> list[SeenRejection]:
        """The last rejections of all shards, newest first."""
        seen = [seen for each in self.shards.values() for seen in each.rejections]
        return sorted(seen, key=lambda each: each.time)[::-1][:KEPT_REJECTIONS]

    @property
    def drifts(self) -> list[tuple[int, SeenDrift]]:
        """The recent drifts, oldest first, each with the shard that noticed it."""
        seen = [(shard, drift) for shard, each in self.shards.items() for drift in each.drifts]
        return sorted(seen, key=lambda pair: pair[1].time)

    @property
    def drift_count(self) -> int:
        """The highest drift count of any shard. It is no sum, as each notices the same change."""
        return max((each.drift_count for each in self.shards.values()), default=0)

    @property
    def marks(self) -> list[Mark]:
        return sorted(mark for each in self.shards.values() for mark in each.marks)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The champion and then each challenger, or nothing if there is no challenger."""
        leader = self.shards.get(LEADER)
        if not (leader and leader.comparisons):
            return []
        return compare(leader.champion, [each.comparisons for each in self.shards.values()])

    @property
    def failures(self) -> dict[str, str]:
        """Why each challenger that has stopped in any shard did so."""
        losses = (pair for each in self.shards.values() for pair in each.comparisons.items())
        return {name: own.failure for name, own in losses if own.failure}

    @property
    def doubts_the_feed(self) -> bool:
        return any(each.condition.doubts_the_feed for each in self.shards.values())

    @property
    def is_version_waiting(self) -> bool:
        """Whether the next version waits, since the model has barely changed."""
        return LEADER in self.shards and self.shards[LEADER].condition.is_version_waiting

    @property
    def breaker(self) -> DataWarning | None:
        """The breaker's warning, while it is tripped in any shard."""
        return next((each for each in self.changes if each.kind == BREAKER), None)

    @property
    def pin(self) -> Pin | None:
        return self.shards[LEADER].condition.pin if LEADER in self.shards else None

    @property
    def changes(self) -> list[DataWarning]:
        return _once(found for each in self.shards.values() for found in each.changes)

    @property
    def warnings(self) -> list[DataWarning]:
        return _once(found for each in self.shards.values() for found in each.warnings)

    @property
    def join(self) -> JoinStatus | None:
        """The combined status of all shards' joins, if any has one."""
        each = [shard.condition.join for shard in self.shards.values() if shard.condition.join]
        return JoinStatus.of_all(each) if each else None

    def recent_join(self, events: int) -> Tally:
        """Return the join's counts over about so many of the last events, alike from each shard."""
        share = events // max(len(self.shards), 1)
        recent = (last_blocks(shard.join_blocks, share) for shard in self.shards.values())
        return Tally.of_blocks(block for blocks in recent for block in blocks)

    @property
    def last_record_time(self) -> float | None:
        return max(filter(None, (e.last_record_time for e in self.shards.values())), default=None)


def _once(warnings: Iterable[DataWarning]) -> list[DataWarning]:
    return list({(each.kind, each.field): each for each in warnings}.values())


def _after_catching_up(since_drift: int) -> int:
    """Return how many of the records since a drift count. The first met a version from before."""
    return max(since_drift // 2, min(since_drift, _LEAST_SINCE_DRIFT))


def _awake(all_stats: list[ShardStats]) -> list[ShardStats]:
    """Return the stats of the shards that have had records about as lately as any."""
    active = [stats for stats in all_stats if any(stats.classes)]
    times = {stats: stats.summary().last_record_time or 0 for stats in active}
    latest = max(times.values(), default=0)
    return [stats for stats in active if times[stats] >= latest - _DORMANT_SECONDS]


class Aggregator:
    """Combines the live stats of this instance's shards with the saved stats of the others."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._live: dict[int, ShardStats] = {}
        self._saved: dict[int, ShardStats] = {}
        self._heard: dict[int, ShardSummary] = {}  # since the checkpoint
        self.saved_offsets: dict[int, dict[int, int]] = {}
        self._lock = threading.Lock()
        self._measuring = threading.Lock()
        self._measured: object = None
        self._judged = self._judge([])
        self._measure_after = 0.0
        self._sliced: Judged | None = None
        self._slices: list[SliceQuality] = []

    def keep(self, shard: int, stats: ShardStats | None) -> None:
        """Register a shard's live stats. With None, its last checkpoint is used instead."""
        with self._lock:
            if stats:
                self._live[shard] = stats
            else:
                self._live.pop(shard, None)

    def take(self, shard: int, state: State) -> None:
        """Load a shard's stats from a checkpoint, unless it is older than the last one taken."""
        stats = ShardStats.of(state, self._settings)
        with self._lock:
            held = self._saved.get(shard)
            if not (held and 0 < stats.serial < held.serial):
                self._saved[shard] = stats
                self._heard.pop(shard, None)
                self.saved_offsets = self.saved_offsets | {shard: offsets_of(state)}

    def hear(self, heartbeat: Heartbeat) -> None:
        """Show a heartbeat's summary and offsets in place of those of the checkpoint before it."""
        shard = heartbeat.shard
        with self._lock:
            if saved := self._saved.get(shard):
                self._heard[shard] = saved.adapted(heartbeat.summary)
                self.saved_offsets = self.saved_offsets | {shard: heartbeat.offsets}

    def _all_stats(self) -> dict[int, ShardStats]:
        with self._lock:
            return dict(sorted((self._saved | self._live).items()))

    def model_stats(self) -> ModelStats:
        summaries = {shard: stats.summary() for shard, stats in self._all_stats().items()}
        with self._lock:
            heard = {shard: each for shard, each in self._heard.items() if shard not in self._live}
        return ModelStats(summaries | heard)

    def saved_counts(self, shards: Iterable[int]) -> dict[int, Counter[str]]:
        """Return these shards' record counts as of their last checkpoints."""
        with self._lock:
            return {shard: self._saved[shard].counts for shard in shards if shard in self._saved}

    def judged(self) -> Judged:
        """Return the recent quality and evidence, from a cache that is renewed less if slow."""
        with self._measuring:
            all_stats = list(self._all_stats().values())
            started = self._clock.monotonic()
            standing = [(each, each.counts["learned"], each.times_forgotten) for each in all_stats]
            if standing != self._measured and started >= self._measure_after:
                self._judged = self._judge(all_stats)
                self._measured = standing
                took = self._clock.monotonic() - started
                # A huge window gets a twentieth of the time.
                self._measure_after = started + 20 * took if took > _SLOW_SECONDS else 0
            return self._judged

    def slices(self) -> list[SliceQuality]:
        """Return the figures of the slices, the worst first. They are renewed as `judged` is."""
        judged = self.judged()
        with self._measuring:
            if judged is not self._sliced:
                awake = _awake(list(self._all_stats().values()))
                share = -(-self._settings.metrics.window // max(len(awake), 1))
                recent = [stats.slices.recent(share) for stats in awake]
                self._slices = measure_slices(recent, self._settings)
                self._sliced = judged
            return self._slices

    def _judge(self, all_stats: list[ShardStats]) -> Judged:
        """Measure the quality over a window in which each active shard has an equal part."""
        metrics = self._settings.metrics
        shift = sampling_shift(self._settings)
        awake = _awake(all_stats)
        parts = []
        evidence = Evidence.none()
        drifted = []
        for stats in awake:
            recent, ledger, since_drift = stats.scores()
            parts.append(part := recent.last(-(-metrics.window // len(awake))))
            if since_drift is not None and since_drift < 2 * max(
                len(part.labels), _LEAST_SINCE_DRIFT
            ):
                part = part.last(_after_catching_up(since_drift))
                drifted.append(since_drift)
            own = part.evidence(shift)
            enough = ENOUGH_OF_A_CLASS / len(awake)
            if min(own.counts) < enough:
                own = max(own, ledger.latest(enough), key=lambda each: each.records)
            evidence = evidence.plus(own)
        weights = class_weights(self._settings.model.negative_sample_rate)
        quality = Recent.join(parts).quality(weights, metrics.threshold)
        return Judged(quality, evidence, min(drifted) * len(awake) if drifted else None)
