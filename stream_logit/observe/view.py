"""The daemon at one moment. Metrics, the page and log lines are all drawn from this."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Floats
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.evaluation.window import MODELS, Quality
from stream_logit.observe.aggregator import Judged, ModelStats
from stream_logit.publishing.served import Served
from stream_logit.runtime.shard_status import PHASES, ShardStatus
from stream_logit.settings.schema import Settings
from stream_logit.sharding.roles import LEADER
from stream_logit.source.join.tally import JoinStatus, Tally


@dataclass
class Totals:
    """Counters since this process started. `predictions` is by model, actual and predicted."""

    records: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)
    predictions: Floats = field(default_factory=lambda: np.zeros((len(MODELS), 2, 2)))
    losses: Floats = field(default_factory=lambda: np.zeros(len(MODELS)))
    phase_seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    join: Tally = field(default_factory=Tally)
    checkpoint_seconds: float = 0.0
    last_record_time: float = math.nan


class Stall(NamedTuple):
    """How many records wait for a stalled shard, and for how long it has stood still."""

    records: int
    seconds: float


@dataclass(frozen=True)
class View:
    """Everything that is known of the model and of this instance at one moment."""

    settings: Settings
    time: float
    # Of the whole model, alike on every instance:
    model_stats: ModelStats
    judged: Judged
    served: Served | None
    warnings: list[DataWarning]
    stalled: dict[int, Stall]
    # Of this instance:
    totals: Totals
    shards: dict[int, ShardStatus]
    checkpointed: dict[int, Counter[str]]
    end_offsets: dict[int, int]
    kafka_up: bool
    unanswered_seconds: float  # for which a request to Kafka has been waiting
    has_joined: bool
    is_stopping: bool
    problems: list[str]
    kept_versions: float

    @property
    def quality(self) -> Quality:
        return self.judged.quality

    @property
    def checkpoint_seconds(self) -> float:
        return self.settings.publish.interval

    @property
    def lag(self) -> dict[int, float]:
        """The offsets still to be read, by partition. They are NaN while Kafka does not answer."""
        ends = self.end_offsets
        known = 1 if self.kafka_up else math.nan
        return {
            partition: known * (0 if status.is_waiting else max(0, ends[partition] - offset))
            for status in self.shards.values()
            for partition, offset in status.offsets.items()
            if partition in ends
        }

    @property
    def total_lag(self) -> int | None:
        return int(sum(self.lag.values())) if self.lag and self.kafka_up else None

    @property
    def first_shard(self) -> ShardStatus:
        """The status of this instance's lowest shard, or an empty status if it has none."""
        return self.shards[min(self.shards)] if self.shards else ShardStatus()

    @property
    def join(self) -> JoinStatus | None:
        """The combined join status of this process's shards, if any has one."""
        each = [s.condition.join for s in self.shards.values() if s.condition.join]
        return JoinStatus.of_all(each) if each else None

    @cached_property
    def recent_join(self) -> Tally:
        """The join's counts for the whole model, over about the last `metrics.window` events."""
        return self.model_stats.recent_join(self.settings.metrics.window)

    @property
    def is_loading(self) -> bool:
        """Whether what Kafka holds of the model may still be unread, as just after a start."""
        return LEADER not in self.model_stats.shards

    @property
    def standby(self) -> bool:
        return self.has_joined and not (self.shards or self.is_stopping)
