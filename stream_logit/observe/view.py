"""The daemon at one moment. Metrics, the page and log lines are all drawn from this."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Floats
from stream_logit.engine.driver import PHASES, Driver
from stream_logit.engine.join.tally import JoinStatus, Tally
from stream_logit.engine.served import Served
from stream_logit.learning.lanes import LANE_NAMES
from stream_logit.learning.weights import Lanes
from stream_logit.quality.advice import Advice
from stream_logit.quality.flood import Flood
from stream_logit.quality.window import MODELS, Quality
from stream_logit.settings.join import JoinSettings

OUTCOMES = ("learned", "rejected", "skipped")


class Lane(NamedTuple):
    name: str
    log_loss: float
    live_share: float
    published_share: float


@dataclass(frozen=True)
class ShardStatus:
    """`beat` is when its loop last turned, on the monotonic clock; None while it restores."""

    beat: float | None = None
    alpha: float = math.nan
    floor: float = math.nan
    features: float = math.nan
    evictions: int = 0
    lanes: tuple[Lane, ...] = ()
    objection: str | None = None
    offsets: dict[int, int] = field(default_factory=dict)
    flood: Flood | None = None
    paused: bool = False
    join: JoinStatus | None = None

    @property
    def is_waiting(self) -> bool:
        """Waiting out a window is not lag."""
        return bool(self.join and self.join.is_waiting)

    @staticmethod
    def of(driver: Driver) -> "ShardStatus":
        pipeline = driver.pipeline
        learner, weights, lanes = pipeline.learner, pipeline.learner.weights, []
        if isinstance(weights, Lanes):
            columns = (
                weights.mix.recent_losses(),
                weights.mix.shares(),
                pipeline.publisher.judge.mix.shares,
            )
            lanes = list(map(Lane, LANE_NAMES, *(column.tolist() for column in columns)))
        return ShardStatus(
            driver.clock.monotonic(),
            learner.alpha,
            weights.floor(),
            learner.vocabulary.size - 1,
            learner.vocabulary.evictions,
            tuple(lanes),
            pipeline.publisher.objection,
            dict(driver.source.offsets),
            driver.intake.flood,
            bool(driver.intake.paused),
            driver.join.status() if driver.join else None,
        )


@dataclass
class Totals:
    """Since this process started. `predictions` is by model, actual and predicted."""

    records: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)
    predictions: Floats = field(default_factory=lambda: np.zeros((len(MODELS), 2, 2)))
    losses: Floats = field(default_factory=lambda: np.zeros(len(MODELS)))
    phase_seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    join: Tally = field(default_factory=Tally)
    checkpoint_seconds: float = 0.0
    last_record_time: float = math.nan


class SeenRejection(NamedTuple):
    time: float
    partition: int
    offset: int
    reason: str
    message: str
    topic: str | None


class SeenDrift(NamedTuple):
    time: float
    message: str


@dataclass(frozen=True)
class View:
    join_settings: JoinSettings
    time: float
    totals: Totals
    quality: Quality
    shards: dict[int, ShardStatus]
    checkpointed: dict[int, dict[str, int]]
    served: Served | None
    lag: dict[int, int]
    kafka_up: bool
    has_joined: bool
    problems: list[str]
    advice: list[Advice]
    rejections: list[SeenRejection]
    drifts: list[SeenDrift]

    @property
    def first_shard(self) -> ShardStatus:
        return self.shards[min(self.shards)] if self.shards else ShardStatus()

    @property
    def join(self) -> JoinStatus | None:
        """Of this process's shards together."""
        each = [shard.join for shard in self.shards.values() if shard.join]
        if not each:
            return None
        held, closes, waiting, silent, full = zip(*each, strict=True)
        first = min((time for time in closes if not math.isnan(time)), default=math.nan)
        return JoinStatus(max(held), first, all(waiting), any(silent), any(full))

    @property
    def standby(self) -> bool:
        return self.has_joined and not self.shards
