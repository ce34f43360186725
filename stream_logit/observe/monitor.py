"""Collects what every thread of the daemon reports, and gives the view of it all."""

import copy
import math
import threading
from collections.abc import Iterable, Sequence

from stream_logit.base.clock import Clock
from stream_logit.base.logs import log
from stream_logit.base.workers import Troubles
from stream_logit.evaluation.measures import tally
from stream_logit.evaluation.slices.quality import SliceQuality
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.evaluation.window import Quality, class_weights
from stream_logit.observe.aggregator import Aggregator
from stream_logit.observe.history import ChartsState, History
from stream_logit.observe.journal import Journal
from stream_logit.observe.passing import PassingWarnings
from stream_logit.observe.stalls import Stalls
from stream_logit.observe.view import Totals, View
from stream_logit.publishing.served import Served, Serving
from stream_logit.records.reading import Rejection
from stream_logit.runtime.heartbeat import Heartbeat
from stream_logit.runtime.pipeline import Outcome
from stream_logit.runtime.ports import Observer
from stream_logit.runtime.shard_status import Report, ShardStatus
from stream_logit.settings.schema import Settings
from stream_logit.sharding.roles import LEADER
from stream_logit.source.flood import Flood
from stream_logit.source.join.tally import Tally
from stream_logit.state.codec import State

_STUCK_SECONDS = 180
_SAME_DRIFT_RECORDS = 1000


class Monitor(Observer):
    """The daemon's observer: it collects what all threads report, and builds views of it."""

    def __init__(self, settings: Settings, serving: Serving, clock: Clock | None = None) -> None:
        self.settings = settings
        self._clock = clock or Clock()
        self.history = History(self._clock.now())
        self._serving = serving
        self.kafka_up = False
        self._asked_kafka_at: float | None = None
        self.has_joined = False
        self.is_stopping = False
        self.end_offsets: dict[int, int] = {}
        self.kept_versions = math.nan
        self.notices: list[DataWarning] = []
        self._aggregator = Aggregator(settings, self._clock)
        self._journal = Journal(settings, self._clock)
        self._passing = PassingWarnings()
        self._stalls = Stalls()
        self._lock = threading.RLock()
        self._totals = Totals()
        self._class_weights = class_weights(settings.model.negative_sample_rate)
        self._shards: dict[int, ShardStatus] = {}
        self.troubles = Troubles()
        self._last_drift = -_SAME_DRIFT_RECORDS * settings.model.shards
        self._ticked = self._clock.monotonic()

    @property
    def served(self) -> Served | None:
        return self._serving.newest

    def record(self, outcome: Outcome) -> None:
        totals = self._totals
        labels = outcome.labels
        reading = outcome.reading
        with self._lock:
            totals.records["learned"] += len(labels)
            totals.records["rejected"] += len(reading.rejections)
            totals.records["skipped"] += reading.skipped
            totals.events["slow_record"] += len(reading.slow)
            totals.last_record_time = self._clock.now()
            for model, logits in enumerate((outcome.live, outcome.published)):
                if logits is not None:
                    counts, loss = tally(logits, labels, self.settings.metrics.threshold)
                    totals.predictions[model] += counts * self._class_weights[:, None]
                    totals.losses[model] += (loss * self._class_weights).sum()
            self.rejected_labels(reading.rejections)
            self._journal.warn(outcome.changes)
            for drift in outcome.drifts:
                self._note_drift(str(drift))

    def rejected_labels(self, rejections: Sequence[Rejection]) -> None:
        with self._lock:
            self._totals.reasons.update(each.reason for each in rejections)
            self._journal.rejected(rejections)

    def _note_drift(self, message: str) -> None:
        """Count and log a drift once, although each shard notices the same change."""
        shards = len(self._shards)
        seen = self._totals.records["learned"]
        if shards <= 1 or seen - self._last_drift >= _SAME_DRIFT_RECORDS * shards:
            self._last_drift = seen
            self._totals.events["drift"] += 1
            log.warning("%s", message)

    def count(self, event: str, times: int = 1) -> None:
        with self._lock:
            self._totals.events[event] += times

    def checkpointed(self, shard: int, state: State, seconds: float | None) -> None:
        """Take in a checkpoint's stats. Without `seconds`, it was read rather than written."""
        if shard == LEADER and seconds is None and (charts := state.find(ChartsState)):
            self.history.adopt(charts, as_own=shard in self._shards)
        self._aggregator.take(shard, state)
        with self._lock:
            self._totals.events["checkpoint"] += seconds is not None
            self._totals.checkpoint_seconds += seconds or 0

    def heard(self, heartbeat: Heartbeat) -> None:
        self._aggregator.hear(heartbeat)

    def charts(self) -> State:
        return State().with_parts(self.history.save())

    def count_join(self, tally: Tally) -> None:
        with self._lock:
            self._totals.join.add(tally)

    def report(self, report: Report) -> None:
        self.set_shard(report.shard, report.status)
        with self._lock:
            for phase, seconds in report.phase_seconds.items():
                self._totals.phase_seconds[phase] += seconds

    def set_shard(self, shard: int, status: ShardStatus | None) -> None:
        """Update the status of one of this instance's shards, or remove it with None."""
        self._aggregator.keep(shard, status.stats if status else None)
        with self._lock:
            if status:
                self._shards[shard] = status
            else:
                self._shards.pop(shard, None)

    def note_kafka(self, *, is_up: bool) -> None:
        self.kafka_up = is_up
        self._asked_kafka_at = None

    def note_asking_kafka(self) -> None:
        self._asked_kafka_at = self._clock.monotonic()

    def note_end_offsets(self, ends: dict[int, int]) -> None:
        self.end_offsets = ends

    def note_membership(self, *, has_joined: bool) -> None:
        self.has_joined = has_joined

    def note_stopping(self) -> None:
        self.is_stopping = True

    def note_kept_versions(self, count: int) -> None:
        self.kept_versions = count

    def show_notice(self, kind: str, message: str | None) -> None:
        """Raise a warning that is about this instance and not its data, or clear it with None."""
        others = [notice for notice in self.notices if notice.kind != kind]
        raised = [DataWarning(kind, "", message)] if message else []
        self.notices = others + raised
        self.warn(raised)

    def measures(self) -> dict[str, dict[str, float]]:
        return self.quality().measures

    def trouble(self, source: str, message: str | None) -> None:
        self.troubles.note(source, message)

    def flooded(self, flood: Flood) -> None:
        log.error("%s. Going on; they are in %s.", flood, self.settings.rejected_topic)

    def warn(self, warnings: Iterable[DataWarning]) -> None:
        with self._lock:
            self._journal.warn(warnings)

    def quality(self) -> Quality:
        return self._aggregator.judged().quality

    def slices(self) -> list[SliceQuality]:
        """Return the slices' figures. They are no part of the view, which is built each second."""
        return self._aggregator.slices()

    def view(self) -> View:
        with self._lock:
            totals = copy.deepcopy(self._totals)
            shards = dict(self._shards)
        problems = self.troubles.standing()
        model_stats = self._aggregator.model_stats()
        asked_at = self._asked_kafka_at
        return View(
            settings=self.settings,
            time=self._clock.now(),
            model_stats=model_stats,
            judged=self._aggregator.judged(),
            served=self.served,
            warnings=[
                *self.notices,
                *model_stats.changes,
                *self._passing.standing,
                *model_stats.warnings,
            ],
            stalled=self._stalls.found,
            totals=totals,
            shards=shards,
            checkpointed=self._aggregator.saved_counts(shards),
            end_offsets=self.end_offsets,
            kafka_up=self.kafka_up,
            unanswered_seconds=0 if asked_at is None else self._clock.monotonic() - asked_at,
            has_joined=self.has_joined,
            is_stopping=self.is_stopping,
            problems=problems,
            kept_versions=self.kept_versions if LEADER in shards else math.nan,
        )

    def is_turning(self) -> bool:
        """Return whether the main loop and every running shard's loop have turned recently."""
        with self._lock:
            beats = [status.beat for status in self._shards.values() if status.beat is not None]
        return self._clock.monotonic() - min([self._ticked, *beats]) < _STUCK_SECONDS

    def tick(self) -> None:
        """Add a point to the charts, look for stalls, and update the log. Call it once a second."""
        with self._lock:
            logged = self._journal.logged()  # before the view, which then knows of them all
        view = self.view()
        self._ticked = self._clock.monotonic()
        self.history.add(view)
        self._stalls.look(view, self._aggregator.saved_offsets, self._ticked)
        with self._lock:
            self._journal.review(view, logged)
            self._journal.warn(self._passing.review(view))
