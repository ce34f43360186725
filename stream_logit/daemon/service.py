"""The daemon: joins the consumer group, runs the shards it is handed, and stops cleanly."""

import threading
import time
from collections.abc import Callable
from functools import partial

from stream_logit.base.logs import log
from stream_logit.base.workers import Workers
from stream_logit.daemon import watchers
from stream_logit.daemon.agreement import agree_after_joining, agree_before_joining
from stream_logit.daemon.context import Context
from stream_logit.daemon.model_file import ModelFile
from stream_logit.daemon.shard import NO_LAST_CHECKPOINT, own_shard
from stream_logit.daemon.topic_reconciler import reconcile_topics
from stream_logit.daemon.warm_up import warm_up
from stream_logit.kafka.client.clients import Clients
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.client.group import Group
from stream_logit.kafka.input import continuity
from stream_logit.kafka.store.topics import prepare_topics
from stream_logit.learning.trees.growing import lightgbm
from stream_logit.model.published import Model
from stream_logit.observe.monitor import Monitor
from stream_logit.publishing.served import Serving
from stream_logit.records.reader import binary_decoder
from stream_logit.runtime.pipeline import check_warm_start
from stream_logit.runtime.shard_status import ShardStatus
from stream_logit.settings.schema import Settings
from stream_logit.web.routes import dashboard

_CHECKPOINT_GRACE_SECONDS = 6.0
_LARGE_MODEL = 500_000  # features
_GRACE_SECONDS_A_FEATURE = 20e-6  # of a large model: for the running commit, and then the last
_LEAVE_GRACE_SECONDS = 1.5


class Daemon:
    """Runs the service: the web server, the background threads and a thread for each shard.

    Whatever talks to Kafka can block, so it runs outside the thread that handles stopping.
    """

    def __init__(self, settings: Settings, warm_start: Model | None = None) -> None:
        self._topic = settings.input_topic
        binary_decoder(settings.records)
        if any(settings.of_model(name).model.trees for name in settings.model_names):
            lightgbm()
        if warm_start:
            check_warm_start(warm_start, settings)
        serving = Serving(settings.model)
        self.monitor = Monitor(settings, serving)
        model_file = ModelFile(settings, self.monitor)
        serving.before_serving(model_file.write)
        self._wake = threading.Event()
        self._leave = threading.Event()
        self._failure: BaseException | None = None
        clients = Clients(settings.kafka)
        group = Group(clients, settings.model_name, settings.state_topic, self._wake.set)
        workers = Workers(self.monitor.troubles, self._fail)
        self._context = Context(
            settings, clients, self.monitor, serving, group, workers, model_file, warm_start
        )
        self._shards: dict[int, tuple[threading.Thread, threading.Event]] = {}
        self._member: threading.Thread | None = None

    def run(self, stop: threading.Event) -> None:
        """Run until `stop` is set or a worker fails.

        It returns within ten seconds of `stop`, unless the model is large.
        """
        with dashboard(self.monitor) as web:
            log.info("Dashboard: %s  Metrics: %smetrics", web.url, web.url)
            self._context.workers.start("start", self._start)
            next_tick = time.monotonic()
            try:
                while not stop.is_set() and self._failure is None:
                    self._wake.wait(0.25)
                    self._wake.clear()
                    self._match_shards_to_assignment()
                    if time.monotonic() >= next_tick:
                        next_tick = max(next_tick + 1, time.monotonic() + 0.5)
                        self.monitor.tick()
            finally:
                self._shut_down()
        if self._failure:
            raise self._failure
        log.info("Stopped.")

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._wake.set()

    def _start(self) -> None:
        context = self._context
        if not context.workers.keep_trying("input", self._prepare, self._leave):
            return
        self._keep_running("input", partial(watchers.watch_input, context))
        if context.settings.publish.directory:
            self._keep_running("model file", context.model_file.keep_trying)
        self._keep_running("topics", partial(reconcile_topics, context))
        # Before the kernels, which `/predict` does not need.
        self._keep_running("weights", partial(watchers.follow_published, context))
        warm_up(context.settings)
        self._member = self._keep_running("membership", context.group.stay)
        context.workers.start("agreement", partial(agree_after_joining, context, self._leave))
        context.workers.start("commands", partial(watchers.watch_commands, context, self._leave))
        self._keep_running("peers", partial(watchers.follow_peers, context))

    def _keep_running(self, name: str, work: Callable[[threading.Event], None]) -> threading.Thread:
        return self._context.workers.keep_running(name, work, self._leave)

    def _prepare(self) -> None:
        settings = self._context.settings
        with Cluster(self._context.clients) as cluster:
            continuity.check_partitions(settings, cluster.existing_topic(self._topic))
            if settings.join.topic:
                cluster.existing_topic(settings.join.topic, "join.topic")
            agree_before_joining(settings, cluster, self._leave)
            prepare_topics(cluster, settings)
        log.info("Learning %s from the topic %s.", settings.model_name, self._topic)
        if (join := settings.join).topic:
            log.info(
                "Each event waits %s and %s for its label from %s.",
                join.window,
                join.grace,
                join.topic,
            )
        log.info("Loading the kernels. The first start compiles them, which can take a minute.")

    def _match_shards_to_assignment(self) -> None:
        group = self._context.group
        was_standby = self.monitor.has_joined and not self._shards
        has_joined = group.has_joined
        assigned = group.shards
        for shard, (thread, stop) in list(self._shards.items()):
            if shard not in assigned and not stop.is_set():
                log.info("Shard %d: giving it up.", shard)
                stop.set()
            if not thread.is_alive():
                del self._shards[shard]
        for shard in () if self._failure else assigned - self._shards.keys():
            stop = threading.Event()
            self.monitor.set_shard(shard, ShardStatus())
            work = partial(own_shard, self._context, shard, stop)
            self._shards[shard] = self._context.workers.start(f"shard {shard}", work), stop
        self.monitor.note_membership(has_joined=has_joined)
        if has_joined:
            self.monitor.trouble("membership", None)
            if not self._shards and not was_standby:
                log.info("Standing by: this instance has no shard.")

    def _shut_down(self) -> None:
        """Stop the shards, then leave the group, which must vouch for their last checkpoints."""
        features = self._context.settings.model.max_features
        grace = _CHECKPOINT_GRACE_SECONDS
        if features > _LARGE_MODEL:
            grace += features * _GRACE_SECONDS_A_FEATURE
        deadline = time.monotonic() + grace
        self.monitor.note_stopping()
        for _, stop in self._shards.values():
            stop.set()
        for shard, (thread, _) in self._shards.items():
            thread.join(max(0.0, deadline - time.monotonic()))
            if thread.is_alive():
                log.warning(NO_LAST_CHECKPOINT, shard)
        self._leave.set()
        if self._member:
            self._member.join(_LEAVE_GRACE_SECONDS)
