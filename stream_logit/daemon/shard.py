"""One shard on Kafka, from taking it over until giving it up: restore, then drive."""

import threading
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from stream_logit.base.clock import Clock
from stream_logit.base.logs import log
from stream_logit.base.state import State
from stream_logit.daemon.context import Context
from stream_logit.daemon.subscription import Subscription
from stream_logit.engine.checkpointer import Checkpointer
from stream_logit.engine.driver import Driver
from stream_logit.engine.join.stage import LabelInput
from stream_logit.engine.pipeline import Pipeline
from stream_logit.engine.ports import Checkpoint
from stream_logit.engine.roles import Role
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.input import continuity
from stream_logit.kafka.store.topics import topic_limits
from stream_logit.kafka.store.transactions import Store
from stream_logit.observe.view import ShardStatus

NO_LAST_CHECKPOINT = "Shard %d: no last checkpoint. Its next owner reads those records again."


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
    """It is also the driver's store: what it commits carries the settings and topic it rests on."""

    def __init__(
        self, context: Context, shard: int, stop: threading.Event, stack: ExitStack
    ) -> None:
        settings, monitor, clock = context.settings, context.monitor, Clock()
        self._context, self._shard, self._stop = context, shard, stop
        cluster = stack.enter_context(Cluster(context.clients))
        self._events = Subscription(context, cluster, settings.input_topic, shard)
        continuity.check_partitions(settings, self._events.topic)
        # The order matters: the former owner is fenced before its last checkpoint is read.
        self._store = Store(cluster, settings, topic_limits(cluster, settings), shard)
        stack.enter_context(self._store)
        pipeline = Pipeline(settings, shard, context.exchange, clock)
        state = self._restore(pipeline)
        facts = state.facts if state else None
        monitor.count("lost_record", self._events.resume(facts, stack).lost)
        self._labels, labels = None, None
        if settings.join.topic:
            self._labels = Subscription(context, cluster, settings.join.topic, shard)
            labels = self._resume_labels(self._labels, state, pipeline.role, stack)
        checkpointer = Checkpointer(settings, pipeline, self, monitor, clock)
        if facts and facts["topic_id"] == self._events.topic.id:
            checkpointer.saved_offsets = {int(p): at for p, at in facts["offsets"].items()}
        self._driver = Driver(
            settings,
            pipeline,
            self._events.input,
            monitor,
            checkpointer,
            clock,
            stop.is_set,
            labels,
        )

    def _resume_labels(
        self, labels: Subscription, state: State | None, role: Role, stack: ExitStack
    ) -> LabelInput:
        """What was saved counts only for the same two topics, and labels read the same way."""
        saved, settings = state.facts.get("join") if state else None, self._context.settings
        is_ours = saved and saved["topic"] == labels.name
        if saved and saved.get("read_as") != settings.join.way_of_reading(settings.records):
            log.info("The settings for reading labels have changed, so they are read again.")
            is_ours = False
        if not (is_ours and state and state.facts["topic_id"] == self._events.topic.id):
            saved = None
        resumed = labels.resume(saved, stack)
        self._context.monitor.count("lost_record", resumed.lost if role.publishes else 0)
        has_gap = not resumed.is_whole and (bool(saved) or any(resumed.offsets.values()))
        return LabelInput(labels.input, state if resumed.is_whole else None, has_gap)

    @property
    def _subscriptions(self) -> list[Subscription]:
        return [self._events, self._labels] if self._labels else [self._events]

    def _restore(self, pipeline: Pipeline) -> State | None:
        context, shard = self._context, self._shard
        state = self._store.load_state(shard).state()
        if state:
            continuity.check_unchanged(state.facts, context.settings)
            pipeline.restore(state)
            context.monitor.checkpointed(shard, state, None)
            if pipeline.role.has_peers:
                context.exchange.offer(shard, pipeline.publisher.contribution(state))
            log.info("Shard %d: restored, %s records learned.", shard, f"{pipeline.learned:,}")
            if context.warm_start:
                log.info("--warm-start is for a new model, so it is not used.")
        elif context.warm_start:
            pipeline.start_from(context.warm_start)
            log.info("Shard %d: starting from %d given weights.", shard, context.warm_start.size)
        else:
            log.info("Shard %d: no checkpoint, so starting a new model.", shard)
        if pipeline.role.publishes:
            weights = self._store.load_weights()
            pipeline.publisher.version = max(pipeline.publisher.version, weights.highest_version)
            if model := weights.model():
                context.monitor.published(model)
                context.exchange.served.offer(model)
        return state

    def run(self) -> None:
        driver = self._driver
        driver.checkpoint(release=False)  # pins `kafka.start`, and a warm start
        driver.await_checkpoint()
        self._context.monitor.trouble(f"shard {self._shard}", None)
        while not self._stop.is_set():
            for subscription in self._subscriptions:
                subscription.follow()
            driver.turn()
        if self.is_ours():  # else the new owner reads the rest again
            driver.checkpoint(release=True)
            driver.await_checkpoint()

    def is_ours(self) -> bool:
        return self._shard in self._context.group.shards

    def commit(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.states[self._shard]
        assert state
        fixed = continuity.fixed_settings(self._context.settings)
        state = state.with_facts(fixed=fixed, topic_id=self._events.topic.id)
        if self._labels:
            state = state.with_facts(join=state.facts["join"] | {"topic_id": self._labels.topic.id})
        topic_ids = {each.name: each.topic.id for each in self._subscriptions}
        membership = partial(self._context.group.membership, self._shard)
        membership()
        whole = replace(checkpoint, states={self._shard: state}, topic_ids=topic_ids)
        self._store.commit(whole, membership)
