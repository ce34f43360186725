"""One shard's statistics: what it has read, and how well it has predicted.

They are part of the shard's checkpoints. So they count each record once, survive a restart, and can
be read by any instance.
"""

import threading
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from stream_logit.compiled.jit import Bytes, Table
from stream_logit.evaluation.comparison import PairedLosses
from stream_logit.evaluation.drift_report import DriftEvent
from stream_logit.evaluation.evidence import Ledger
from stream_logit.evaluation.recent_scores import RecentScores
from stream_logit.evaluation.slices.tracker import SliceTracker
from stream_logit.evaluation.standing import Sighting, Standing
from stream_logit.evaluation.tracker import Gauge, Scored
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.evaluation.window import Recent
from stream_logit.publishing.breaker import BREAKER
from stream_logit.publishing.candidate import sampling_shift
from stream_logit.publishing.versions import Pin
from stream_logit.records.personal.rules import RULES_VERSION
from stream_logit.records.reading import Reading, Rejection, SeenRejection
from stream_logit.settings.challengers import MAIN
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import champion_settings
from stream_logit.source.flood import Flood, FloodWatch
from stream_logit.source.join.tally import Block, JoinStatus, Tally, with_tally
from stream_logit.state.codec import State
from stream_logit.state.common import Counts
from stream_logit.state.part import OnRollback, Part, Stateful

OUTCOMES = ("learned", "rejected", "skipped")
KEPT_REJECTIONS = 10
_KEPT_DRIFTS = 200
_KEPT_MARKS = 50


class SeenDrift(NamedTuple):
    """A drift event as it is shown to an operator, with the time at which it was seen."""

    time: float
    record: int
    message: str


class Mark(NamedTuple):
    """A record of a command that was carried out, or of what the breaker did."""

    time: float
    kind: str
    message: str


class Condition(NamedTuple):
    """What keeps a shard from learning or publishing. `blocker` is the first record held back."""

    paused: Flood | None = None
    blocker: SeenRejection | None = None
    join: JoinStatus | None = None
    objection: str | None = None
    pin: Pin | None = None
    doubts_the_feed: bool = False
    is_version_waiting: bool = False

    @property
    def gist(self) -> object:
        """The part whose changes other instances should hear of, even if nothing was learned."""
        join = self.join and (*self.join[2:], np.isnan(self.join.next_close))
        return self.paused, bool(self.blocker), join


class ShardSummary(BaseModel):
    """What the page and the metrics show of one shard: counts, recent events and warnings.

    `warnings` come from reviews of the model, and `changes` from the trackers. `rejecting`
    describes the rejections among the last messages.
    """

    model_config = ConfigDict(ser_json_inf_nan="constants")

    counts: Counter[str] = Counter()
    classes: tuple[int, int] = (0, 0)
    reasons: Counter[str] = Counter()
    rejections: list[SeenRejection] = []
    rejecting: Flood | None = None
    drifts: list[SeenDrift] = []
    drift_count: int = 0
    marks: list[Mark] = []
    warnings: list[DataWarning] = []
    sightings: list[Sighting] = []
    changes: list[DataWarning] = []
    gauges: list[Gauge] = []
    champion: str = MAIN
    comparisons: dict[str, PairedLosses] = {}
    join_blocks: list[Block] = []
    condition: Condition = Condition()
    last_record_time: float | None = None
    read_as: int = 0  # a digest of the settings that say what may be quoted

    def without_quotations(self) -> "ShardSummary":
        """Return a copy without anything that might quote a field or a record."""
        drifts = [each._replace(message=str(DriftEvent(each.record, None))) for each in self.drifts]
        cleared = {
            "drifts": drifts,
            "rejections": [],
            "warnings": [],
            "sightings": [],
            "marks": [each for each in self.marks if each.kind != BREAKER],
            "changes": [],
            "condition": Condition(pin=self.condition.pin),
        }
        return self.model_copy(update=cleared)


@dataclass(frozen=True)
class StatsState(Part):
    """A shard's summary, and why each of its last messages was rejected, if it was."""

    name = "stats"
    on_rollback = OnRollback.KEEP

    summary_json: Bytes  # an array, since it can outgrow the one message of a manifest
    recent_reasons: Table

    @property
    def summary(self) -> ShardSummary:
        return ShardSummary.model_validate_json(self.summary_json.tobytes())


class RecordCounter(Stateful[Counts]):
    """Counts a shard's records by outcome, and its checkpoints."""

    state_type = Counts

    def __init__(self) -> None:
        self.records = Counter[str]()
        self.serial = 0

    def add(self, reading: Reading) -> None:
        self.records["learned"] += reading.batch.size
        self.records["rejected"] += len(reading.rejections)
        self.records["skipped"] += reading.skipped

    def count_checkpoint(self) -> None:
        self.serial += 1

    def save(self) -> Counts:
        records = self.records
        return Counts(records["learned"], records["rejected"], records["skipped"], self.serial)

    def restore(self, saved: Counts) -> None:
        self.records = Counter(
            learned=saved.learned, rejected=saved.rejected, skipped=saved.skipped
        )
        self.serial = saved.serial


class ShardStats(Stateful[StatsState]):
    """Keeps one shard's counts, recent scores, slices and warnings.

    The shard's thread writes it, and other threads read it.
    """

    state_type = StatsState

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        read_as = _digest_of_reading(settings)
        self._summary = ShardSummary(read_as=read_as)
        self.counter = RecordCounter()
        self._scores = RecentScores(settings.metrics.window, read_as, sampling_shift(settings))
        self.slices = SliceTracker(settings, read_as)
        self._rejecting = FloodWatch()
        self.times_forgotten = 0
        self._saved_gist = self._gist

    @staticmethod
    def of(state: State, settings: Settings) -> "ShardStats":
        """Load the stats alone from a checkpoint."""
        stats = ShardStats(champion_settings(settings, state))
        state.restore_into(stats.stateful_parts)
        return stats

    def next_checkpoint(self, state: State) -> State:
        """Return a state with these stats in it, numbered as the shard's next checkpoint."""
        self.begin_checkpoint()
        return state.with_all_of(State.saved_by(self.stateful_parts))

    @property
    def stateful_parts(self) -> list[Stateful[Any]]:
        return [self.counter, self._scores, self.slices, self]

    @property
    def counts(self) -> Counter[str]:
        return self.counter.records

    @property
    def serial(self) -> int:
        return self.counter.serial

    @property
    def classes(self) -> tuple[int, int]:
        return self._summary.classes

    @property
    def drift_count(self) -> int:
        return self._summary.drift_count

    @property
    def condition(self) -> Condition:
        return self._summary.condition

    def enter(self, reading: Reading, scored: Scored, drifts: Sequence[DriftEvent]) -> None:
        """Count a piece of the stream that has been scored and learned."""
        summary = self._summary
        now = scored.now or 0.0
        positives = int(np.count_nonzero(scored.batch.labels))
        negatives = scored.batch.size - positives
        with self._lock:
            self.counter.add(reading)
            self._scores.add(scored, drifts[-1].record if drifts else None)
            self._rejecting.observe(reading)
            self._note_rejections(reading.rejections, now)
            self._note_drifts(drifts, now)
            summary.classes = (summary.classes[0] + negatives, summary.classes[1] + positives)
            summary.last_record_time = now

    def reject_labels(self, rejections: Sequence[Rejection], now: float) -> None:
        """Note messages of the label topic that were rejected."""
        with self._lock:
            self._note_rejections(rejections, now)

    def _note_rejections(self, rejections: Sequence[Rejection], now: float) -> None:
        if rejections:
            summary = self._summary
            last = rejections[-KEPT_REJECTIONS:]
            seen = [SeenRejection.of(each, now, self._settings.rejected) for each in last]
            summary.reasons.update(each.reason for each in rejections)
            summary.rejections = [*summary.rejections, *seen][-KEPT_REJECTIONS:]

    def _note_drifts(self, drifts: Sequence[DriftEvent], now: float) -> None:
        if drifts:
            summary = self._summary
            seen = [SeenDrift(now, each.record, str(each)) for each in drifts]
            summary.drifts = [*summary.drifts, *seen][-_KEPT_DRIFTS:]
            summary.drift_count += len(seen)

    def warn(self, found: Sequence[DataWarning]) -> None:
        """Add the warnings of a review, and clear those whose cause is gone."""
        summary = self._summary
        standing = Standing(summary.warnings, summary.sightings).after(
            found, self.counts["learned"]
        )
        with self._lock:
            summary.warnings = standing.warnings
            summary.sightings = standing.sightings

    def forget_scores(self) -> None:
        """Drop the scores, which are those of a model that is no longer served."""
        with self._lock:
            self._scores.forget()
            self.times_forgotten += 1
        self.slices.forget()

    def note_trackers(self, warnings: list[DataWarning], gauges: list[Gauge]) -> None:
        """Replace the trackers' standing warnings and their gauges."""
        self._summary.changes = warnings
        self._summary.gauges = gauges

    def note_comparisons(self, champion: str, comparisons: dict[str, PairedLosses]) -> None:
        """Replace the champion's name, and the evidence on each challenger."""
        with self._lock:
            self._summary.champion = champion
            self._summary.comparisons = dict(comparisons)

    def note_join(self, tally: Tally) -> None:
        """Add what the join has counted to its recent figures."""
        share = self._settings.metrics.window // self._settings.model.shards
        self._summary.join_blocks = with_tally(self._summary.join_blocks, tally, share)

    def note_condition(self, condition: Condition) -> None:
        self._summary.condition = condition

    def mark(self, mark: Mark, pin: Pin | None) -> None:
        """Record what a command or the breaker did, and the pin that is left in force."""
        self._summary.marks = [*self._summary.marks, mark][-_KEPT_MARKS:]
        self._summary.condition = self._summary.condition._replace(pin=pin)

    @property
    def _gist(self) -> object:
        summary = self._summary
        warnings = summary.warnings, summary.changes
        models = (
            summary.champion,
            {name: each.failure for name, each in summary.comparisons.items()},
        )
        join = summary.join_blocks[-1:]
        return summary.condition.gist, warnings, models, join, self.times_forgotten

    @property
    def has_news(self) -> bool:
        """Whether the condition, the warnings or a join's counts have changed since last saved."""
        return self._gist != self._saved_gist

    def begin_checkpoint(self) -> None:
        """Take the next serial number. Call it before the stats are saved for a checkpoint."""
        self.counter.count_checkpoint()
        self._saved_gist = self._gist

    def summary(self) -> ShardSummary:
        """Return a copy of the summary, for any thread to read."""
        with self._lock:
            present = {
                "counts": self.counts.copy(),
                "reasons": self._summary.reasons.copy(),
                "rejecting": self._rejecting.recent(),
            }
            return self._summary.model_copy(update=present)

    def scores(self) -> tuple[Recent, Ledger, int | None]:
        """Return the window, the older evidence, and the number of records since the last drift."""
        with self._lock:
            drift = self._scores.last_drift
            since_drift = None if drift is None else self.counts["learned"] - drift
            return *self._scores.copy(), since_drift

    def save(self) -> StatsState:
        summary = self.summary().model_dump_json().encode()
        return StatsState(np.frombuffer(summary, np.uint8), self._rejecting.reasons)

    def restore(self, saved: StatsState) -> None:
        summary = saved.summary
        if summary.read_as == self._summary.read_as:
            self._rejecting = FloodWatch(saved.recent_reasons)
        self._summary = self.adapted(summary)
        self._saved_gist = self._gist

    def adapted(self, summary: ShardSummary) -> ShardSummary:
        """Return a saved summary. If fields are now read differently, nothing in it quotes one."""
        read_as = self._summary.read_as
        if summary.read_as != read_as:
            summary = summary.without_quotations()
        return summary.model_copy(update={"read_as": read_as})


def _digest_of_reading(settings: Settings) -> int:
    """Return a digest of the settings that say which fields and values may be shown."""
    reading = [
        settings.features.fields().model_dump_json(),
        settings.rejected.keep_payload,
        settings.publish.min_frequency,
        RULES_VERSION,
    ]
    return zlib.crc32(str(reading).encode())
