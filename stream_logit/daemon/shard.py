"""One shard, from taking it over until giving it up: restore, then poll, learn, checkpoint."""

import threading
import time
from contextlib import ExitStack

from stream_logit.base.errors import UnavailableError
from stream_logit.base.logs import RateLimit, log
from stream_logit.daemon.checkpointer import Checkpointer, counts_of
from stream_logit.daemon.context import Context
from stream_logit.engine.intake import Intake
from stream_logit.engine.pipeline import Pipeline
from stream_logit.engine.publisher import Candidate
from stream_logit.kafka.client.cluster import EARLIEST, Cluster
from stream_logit.kafka.input import continuity
from stream_logit.kafka.input.consumer import Input
from stream_logit.kafka.store.topics import topic_limits
from stream_logit.kafka.store.transactions import Checkpoint, Store
from stream_logit.learning.snapshot import Snapshot
from stream_logit.observe.publication import publish_here
from stream_logit.observe.view import ShardStatus
from stream_logit.records.messages import Messages
from stream_logit.records.reading import Reading, Rejection

NO_LAST_CHECKPOINT = "Shard %d: no last checkpoint. Its next owner reads those records again."
_POLL_SECONDS = 0.5
_USUAL_INTERVAL_SECONDS = 10.0
_AHEAD_OF_RELEASE = 0.2  # of the interval
_MAX_HELD_REJECTIONS, _MAX_HELD_BYTES = 5000, 16 << 20


def own_shard(context: Context, shard: int, stop: threading.Event) -> None:
    """After any failure all that is in memory is dropped, and the last checkpoint restored."""

    def one_tenure() -> None:
        context.monitor.set_shard(shard, ShardStatus())
        with ExitStack() as clients:
            Shard(context, shard, stop, clients).run()

    try:
        if not context.keep_trying(f"shard {shard}", one_tenure, stop):
            log.warning(NO_LAST_CHECKPOINT, shard)
    finally:
        context.monitor.set_shard(shard, None)


class Shard:
    def __init__(
        self, context: Context, shard: int, stop: threading.Event, stack: ExitStack
    ) -> None:
        settings = context.settings
        self._context, self._settings, self._monitor = context, settings, context.monitor
        self._shard, self._stop = shard, stop
        self._pipeline, self._intake = Pipeline(settings, shard, context.exchange), Intake(settings)
        self._rejections: list[Rejection] = []
        self._rejected_bytes = 0
        self._saved_offsets: dict[str, int] | None = None
        self._interval = settings.publish.every_seconds or _USUAL_INTERVAL_SECONDS
        self._next_checkpoint = time.monotonic() + self._interval
        self._round, self._last_checkpoint = 0, time.monotonic()
        self._reviews = RateLimit(5, burst=5)

        self._cluster = stack.enter_context(Cluster(context.clients))
        topic = self._cluster.topic(settings.input_topic)
        if topic is None:
            raise UnavailableError(f"The topic {settings.input_topic} was deleted.")
        continuity.check_partitions(settings, topic)
        self._topic = topic
        limits = topic_limits(self._cluster, settings)
        # The order matters: the former owner is fenced before its last checkpoint is read.
        store = stack.enter_context(Store(self._cluster, settings, limits, shard))
        offsets = self._restore(store)
        self._checkpointer = Checkpointer(context, store, shard)
        self._input = stack.enter_context(
            Input(context.clients, settings.input_topic, len(offsets))
        )
        self._read_from(offsets)

    def _restore(self, store: Store) -> dict[int, int]:
        context, pipeline, shard = self._context, self._pipeline, self._shard
        state = store.load_state(shard).state()
        if state:
            continuity.check_unchanged(state.facts, self._settings)
            pipeline.restore(state)
            self._saved_offsets = state.facts["offsets"]
            self._monitor.checkpointed(shard, counts_of(state), None)
            if self._settings.model.shards > 1:
                context.exchange.offer(shard, pipeline.publisher.contribution(state))
            log.info("Shard %d: restored, %s records learned.", shard, f"{pipeline.learned:,}")
            if context.warm_start:
                log.info("--warm-start is for a new model, so it is not used.")
        elif context.warm_start:
            pipeline.start_from(context.warm_start)
            log.info("Shard %d: starting from %d given weights.", shard, context.warm_start.size)
        else:
            log.info("Shard %d: no checkpoint, so starting a new model.", shard)
        if shard == 0:
            weights = store.load_weights()
            pipeline.publisher.version = max(pipeline.publisher.version, weights.highest_version)
            if model := weights.model():
                pipeline.publisher.served = Snapshot.served(model, self._settings.model)
                context.exchange.served = pipeline.publisher.served
                publish_here(self._monitor, model)
        facts, ends = state.facts if state else None, context.last_end_offsets
        resumed = continuity.resume(self._cluster, self._settings, self._topic, shard, facts, ends)
        self._monitor.count("lost_record", resumed.lost)
        pipeline.offsets = {}
        if facts and facts["topic_id"] != self._topic.id:
            self._saved_offsets = None
        return resumed.offsets

    def _read_from(self, offsets: dict[int, int]) -> None:
        self._input.add(offsets)
        self._pipeline.offsets |= {str(partition): at for partition, at in offsets.items()}

    def run(self) -> None:
        if self._pipeline.offsets != self._saved_offsets:  # pins `kafka.start`, and a warm start
            self._checkpoint(release=False)
            self._await_checkpoint()
        self._monitor.trouble(f"shard {self._shard}", None)
        while not self._stop.is_set():
            self._report()
            self._follow_topic()
            self._poll()
            self._checkpoint_if_due()
        if self._shard in self._context.group.shards:  # else the new owner reads the rest again
            self._checkpoint(release=True)
            self._await_checkpoint()

    def _poll(self) -> None:
        wait = min(_POLL_SECONDS, max(0.01, self._next_checkpoint - time.monotonic()))
        if self._shard == 0 and self._settings.model.shards > 1 and self._pipeline.has_news:
            wait = min(wait, 0.05)  # the others' records count towards publish.every_records
        for partition, messages in self._input.poll(wait):
            if partition not in self._intake.paused:
                self._learn(partition, messages)
            if self._stop.is_set():
                return
        for partition, position in self._input.positions.items():
            if partition not in self._intake.held:
                self._pipeline.offsets[str(partition)] = position

    def _learn(self, partition: int, messages: Messages) -> None:
        reading = self._read(partition, messages)
        if partition in self._intake.paused:
            self._input.pause(partition)
        for outcome in self._pipeline.learn(reading, partition) if reading else ():
            self._monitor.record(outcome)
            for rejection in outcome.rejections:
                self._rejections.append(rejection)
                self._rejected_bytes += len(rejection.payload)
            self._checkpoint_if_due()
            if self._stop.is_set():
                return

    def _read(self, partition: int, messages: Messages) -> Reading | None:
        """Waits out a Schema Registry outage, so that no good record is rejected."""
        source = f"schemas for shard {self._shard}"
        try:
            while not self._stop.is_set():
                try:
                    return self._intake.read(partition, messages)
                except UnavailableError as error:
                    self._monitor.trouble(source, str(error))
                self._report()
                self._checkpoint_if_due()
                self._stop.wait(1)
            return None
        finally:
            self._monitor.trouble(source, None)

    def _follow_topic(self) -> None:
        topic = self._context.input_topic
        if topic and topic.id == self._topic.id and topic.partitions > self._topic.partitions:
            self._topic = topic
            owned = continuity.partitions_of(self._shard, self._settings, topic)
            if new := sorted(set(owned) - self._input.positions.keys()):
                self._read_from(self._cluster.offsets(self._settings.input_topic, new, EARLIEST))
                log.info("Shard %d: now also reading partitions %s.", self._shard, new)
        elif topic and topic.id != self._topic.id:
            now = self._cluster.topic(self._settings.input_topic)  # the watcher may be behind
            if now is None or now.id != self._topic.id:
                raise UnavailableError(f"The topic {self._settings.input_topic} was deleted.")

    def _checkpoint_if_due(self) -> None:
        free, now = self._checkpointer.is_free(), time.monotonic()
        if self._round != self._pipeline.publisher.round:
            # Shard 0 has just released. Its next release should find this shard's weights fresh.
            self._round, in_time = self._pipeline.publisher.round, 1 - _AHEAD_OF_RELEASE
            latest = self._last_checkpoint + 2 * self._interval
            self._next_checkpoint = min(now + in_time * self._interval, latest)
        crowded = len(self._rejections) > _MAX_HELD_REJECTIONS
        if self._pipeline.is_due:
            self._checkpoint(release=True)
        elif free and now >= self._next_checkpoint:
            self._checkpoint(release=self._settings.publish.every_seconds is not None)
        elif crowded or self._rejected_bytes > _MAX_HELD_BYTES:
            self._checkpoint(release=False, restart_timer=False)

    def _checkpoint(self, *, release: bool, restart_timer: bool = True) -> None:
        pipeline, settings = self._pipeline, self._settings
        self._await_checkpoint()
        started = time.monotonic()
        if restart_timer:
            self._last_checkpoint, self._next_checkpoint = started, started + self._interval
        # The others follow shard 0's releases, so they must also see one that the gate holds back.
        has_news = release and self._shard == 0 and pipeline.has_news
        candidate = self._release() if release else None
        if not has_news and pipeline.offsets == self._saved_offsets:
            return
        fixed = continuity.fixed_settings(settings)
        state = pipeline.save().with_facts(fixed=fixed, topic_id=self._topic.id)
        offsets = {int(partition): offset for partition, offset in pipeline.offsets.items()}
        self._checkpointer.start(
            Checkpoint({self._shard: state}, None, self._rejections, offsets, self._topic.id),
            candidate,
            pipeline.publisher.contribution(state) if settings.model.shards > 1 else None,
            started,
        )
        self._saved_offsets, self._rejections, self._rejected_bytes = state.facts["offsets"], [], 0
        if self._reviews.allows():
            self._monitor.advise(self._pipeline.review.advice(self._intake.reader))

    def _release(self) -> Candidate | None:
        publisher = self._pipeline.publisher
        before, held_before = publisher.objection, publisher.held_back
        candidate = self._pipeline.release()
        if self._shard == 0:
            self._monitor.count("held_back", publisher.held_back - held_before)
            if publisher.objection and not before:
                log.warning("The gate is holding back the new model: %s.", publisher.objection)
            elif before and not publisher.objection:
                log.info("The gate is open again.")
        return candidate

    def _await_checkpoint(self) -> None:
        while not self._checkpointer.is_free(_POLL_SECONDS):
            self._report()
            if self._shard not in self._context.group.shards:
                raise UnavailableError(f"Shard {self._shard} has moved to another instance.")

    def _report(self) -> None:
        intake = self._intake
        status = ShardStatus.of(self._pipeline, time.monotonic(), intake.flood, bool(intake.paused))
        self._monitor.set_shard(self._shard, status)
