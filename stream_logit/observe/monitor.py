"""Collects what every thread of the daemon reports, and logs what an operator should know."""

import copy
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from stream_logit.base.errors import StreamLogitError
from stream_logit.base.logs import RateLimit, log
from stream_logit.base.state import State
from stream_logit.engine.driver import Driver
from stream_logit.engine.exchange import Exchange
from stream_logit.engine.pipeline import Outcome
from stream_logit.engine.ports import Observer
from stream_logit.engine.served import Served
from stream_logit.model.published import Model
from stream_logit.observe.history import History
from stream_logit.observe.verdict import join_hold
from stream_logit.observe.view import OUTCOMES, SeenDrift, SeenRejection, ShardStatus, Totals, View
from stream_logit.quality.advice import Advice, about_flattery, about_labels
from stream_logit.quality.flood import Flood
from stream_logit.quality.join_advice import about_join
from stream_logit.quality.measures import tally
from stream_logit.quality.window import Quality, Window, class_weights
from stream_logit.records.reading import Rejection
from stream_logit.settings.schema import Settings

_MAX_ADVICE, _SHOWN_REJECTIONS = 50, 10
_STUCK_SECONDS = 180
_SLOW_SECONDS = 0.1
_SAME_DRIFT_RECORDS = 1000


class Monitor(Observer):
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.monotonic) -> None:
        self.settings, self._clock = settings, clock
        self.history = History()
        self.exchange = Exchange(settings)
        self.kafka_up = self.has_joined = False
        self.end_offsets: dict[int, int] = {}
        self._lock, self._measuring = threading.RLock(), threading.Lock()
        self._totals, self._window = Totals(), Window(settings.metrics.window)
        self._class_weights = class_weights(settings.model.negative_sample_rate)
        self._quality = self._window.copy().quality(self._class_weights, 0.5)
        self._measured, self._measure_after = 0, 0.0
        self._shards: dict[int, ShardStatus] = {}
        self._checkpointed: dict[int, dict[str, int]] = {}
        self._problems: dict[str, str] = {}
        self._advice: dict[str, Advice] = {}
        self._passing_advice: list[Advice] = []
        self._flattered_since: int | None = None
        self._rejections: deque[SeenRejection] = deque(maxlen=_SHOWN_REJECTIONS)
        self._drifts: deque[SeenDrift] = deque(maxlen=200)
        self._last_drift = -_SAME_DRIFT_RECORDS * settings.model.shards
        self._rejection_lines = RateLimit(10, burst=10, clock=clock)
        self._advice_lines = RateLimit(600, burst=2, clock=clock)
        self._file_lines = RateLimit(60, burst=3, clock=clock)
        self._ticked = self._progress_at = clock()
        self._progress_learned = self._positives = 0
        self._is_held = False

    @property
    def served(self) -> Served | None:
        return self.exchange.served.newest

    def record(self, outcome: Outcome) -> None:
        now, totals, labels, reading = time.time(), self._totals, outcome.labels, outcome.reading
        with self._lock:
            totals.records["learned"] += len(labels)
            totals.records["rejected"] += len(reading.rejections)
            totals.records["skipped"] += reading.skipped
            totals.events["slow_record"] += len(reading.slow)
            totals.last_record_time = now
            self._positives += int(np.count_nonzero(labels))
            self._window.add(labels, outcome.live, outcome.published)
            for model, logits in enumerate((outcome.live, outcome.published)):
                if logits is not None:
                    counts, loss = tally(logits, labels, self.settings.metrics.threshold)
                    totals.predictions[model] += counts * self._class_weights[:, None]
                    totals.losses[model] += (loss * self._class_weights).sum()
            self._note_rejections(reading.rejections)
            for drift in outcome.drifts:
                self._note_drift(SeenDrift(now, str(drift)))

    def rejected_labels(self, rejections: Sequence[Rejection]) -> None:
        with self._lock:
            self._note_rejections(rejections)

    def _note_rejections(self, rejections: Sequence[Rejection]) -> None:
        self._totals.reasons.update(each.reason for each in rejections)
        for partition, offset, reason, message, _, topic in rejections[-_SHOWN_REJECTIONS:]:
            shown = message if self.settings.rejected.keep_payload else reason
            seen = SeenRejection(time.time(), partition, offset, reason, shown, topic)
            self._rejections.append(seen)
            if self._rejection_lines.allows():
                place = (topic or self.settings.kafka.topic, partition, offset)
                log.warning("Rejected %s partition %d offset %d: %s.", *place, shown)

    def _note_drift(self, drift: SeenDrift) -> None:
        """Each shard notices the same change, and it is one event."""
        shards, seen = len(self._shards), self._window.seen
        if shards <= 1 or seen - self._last_drift >= _SAME_DRIFT_RECORDS * shards:
            self._last_drift = seen
            self._totals.events["drift"] += 1
            self._drifts.append(drift)
            log.warning("%s", drift.message)

    def count(self, event: str, times: int = 1) -> None:
        with self._lock:
            self._totals.events[event] += times

    def checkpointed(self, shard: int, state: State, seconds: float | None) -> None:
        """Without `seconds`, the checkpoint was restored rather than written."""
        with self._lock:
            self._checkpointed[shard] = {outcome: state.facts[outcome] for outcome in OUTCOMES}
            self._totals.events["checkpoint"] += seconds is not None
            self._totals.checkpoint_seconds += seconds or 0

    def report(self, driver: Driver) -> None:
        self.set_shard(driver.pipeline.role.shard, ShardStatus.of(driver))
        with self._lock:
            if driver.join:
                self._totals.join.add(driver.join.take_tally())
            for phase, seconds in driver.seconds.items():
                self._totals.phase_seconds[phase] += seconds
                driver.seconds[phase] = 0.0

    def set_shard(self, shard: int, status: ShardStatus | None) -> None:
        with self._lock:
            if status:
                self._shards[shard] = status
            else:
                self._shards.pop(shard, None)
                self._checkpointed.pop(shard, None)

    def published(self, model: Model) -> None:
        """Writes it to `publish.directory`."""
        if directory := self.settings.publish.directory:
            try:
                with suppress(OSError):  # saving then fails, and says why
                    directory.mkdir(parents=True, exist_ok=True)
                model.save(directory / f"{self.settings.model_name}.json")
            except StreamLogitError as error:
                self.count("file_error")
                if self._file_lines.allows():
                    log.error("%s The old file stays, and learning goes on.", error)

    def measures(self) -> dict[str, dict[str, float]]:
        return self.quality().measures

    def trouble(self, source: str, message: str | None, *, recovered: bool = True) -> None:
        """Logs the first problem of an outage, and its end, but not each try between."""
        with self._lock:
            before = bool(self._problems)
            if message:
                self._problems[source] = message
            else:
                self._problems.pop(source, None)
            if message and not before:
                log.error("%s Trying again.", message)
            elif before and recovered and not self._problems:
                log.info("Recovered.")

    def flooded(self, flood: Flood) -> None:
        log.error("%s. Going on; they are in %s.", flood, self.settings.rejected_topic)

    def advise(self, advice: Iterable[Advice]) -> None:
        with self._lock:
            for each in advice:
                if each.field not in self._advice and len(self._advice) < _MAX_ADVICE:
                    self._advice[each.field] = each
                    log.warning("%s", each.message)

    def quality(self) -> Quality:
        with self._measuring:
            started = self._clock()
            if self._window.seen != self._measured and started >= self._measure_after:
                with self._lock:
                    recent, self._measured = self._window.copy(), self._window.seen
                self._quality = recent.quality(self._class_weights, self.settings.metrics.threshold)
                took = self._clock() - started  # a huge window gets a twentieth of the time
                self._measure_after = started + 20 * took if took > _SLOW_SECONDS else 0
            return self._quality

    def view(self) -> View:
        with self._lock:
            totals, shards = copy.deepcopy(self._totals), dict(self._shards)
            checkpointed = dict(self._checkpointed)
            problems = [message for _, message in sorted(self._problems.items())]
            lists = list(self._rejections), list(self._drifts)
            advice = [*self._passing_advice, *self._advice.values()]
        ends = self.end_offsets
        lag = {
            partition: 0 if status.is_waiting else max(0, ends[partition] - offset)
            for status in shards.values()
            for partition, offset in status.offsets.items()
            if partition in ends
        }
        now = (time.time(), totals, self.quality(), shards, checkpointed, self.served, lag)
        return View(
            self.settings.join, *now, self.kafka_up, self.has_joined, problems, advice, *lists
        )

    def is_turning(self) -> bool:
        with self._lock:
            beats = [status.beat for status in self._shards.values() if status.beat is not None]
        return self._clock() - min([self._ticked, *beats]) < _STUCK_SECONDS

    def tick(self) -> None:
        """To be called once a second."""
        view, self._ticked = self.view(), self._clock()
        self.history.add(view)
        self._review_labels(view)
        self._log_holds(view)
        if self._ticked - self._progress_at >= self.settings.log.every_seconds:
            self._log_progress(view)

    def _log_holds(self, view: View) -> None:
        hold = join_hold(view)
        if hold and not self._is_held:
            log.error("%s. %s", *hold)
        elif self._is_held and not hold and view.join:
            log.info("The join goes on.")
        self._is_held = bool(hold)

    def _review_labels(self, view: View) -> None:
        live, published = (each["log_loss"] for each in view.quality.measures.values())
        # With a join the live model always flatters: it knows a window more than any version did.
        is_joined = self.settings.join.topic
        flattery = None if is_joined else about_flattery(live, published, view.quality.baselines)
        version = view.served.model.version if view.served else 0
        self._flattered_since = (self._flattered_since or version) if flattery else None
        # One change of concept leaves the published model behind for a version or two.
        if flattery and flattery.kind == "published_lags":
            flattery = flattery if version >= (self._flattered_since or 0) + 5 else None
        found = [about_labels(view.totals.records["learned"], self._positives), flattery]
        found += about_join(view.totals.join.events, view.totals.join.labels)
        known = [each.kind for each in self._passing_advice]
        self._passing_advice = [each for each in found if each]
        for each in self._passing_advice:
            if each.kind not in known and self._advice_lines.allows():
                log.warning("%s", each.message)

    def _log_progress(self, view: View) -> None:
        learned, measures = view.totals.records["learned"], view.quality.measures
        rate = (learned - self._progress_learned) / (self._ticked - self._progress_at)
        self._progress_at, self._progress_learned = self._ticked, learned
        if not rate:
            return
        line = f"{learned:,} learned ({rate:,.0f}/s), {view.totals.records['rejected']:,} rejected"
        line += (
            f", lag {sum(view.lag.values()):,}; accuracy {measures['live']['accuracy']:.1%} live"
        )
        if view.served and any(map(any, view.quality.confusion["published"])):
            line += f", {measures['published']['accuracy']:.1%} published"
            line += f" (version {view.served.model.version})"
        floor = view.first_shard.floor
        log.info("%s", line if math.isnan(floor) else f"{line}; floor {floor:g}")
