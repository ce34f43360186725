"""The scorer: follows the published model, stays in its group, and stops cleanly."""

import socket
import threading
import time
from functools import partial

from prometheus_client import CollectorRegistry, ProcessCollector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from stream_logit.base.errors import UnavailableError
from stream_logit.base.logs import log
from stream_logit.base.workers import Workers
from stream_logit.kafka.client.clients import Clients
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.client.group import Group
from stream_logit.kafka.store import offsets_log
from stream_logit.kafka.store.follower import follow_weights
from stream_logit.kafka.store.output_topic import output_topic_wishes
from stream_logit.kafka.store.topics import rejected_topic_settings
from stream_logit.kafka.store.weights_log import WeightsReader
from stream_logit.model.assembler import about_another_writer
from stream_logit.publishing.bulk_scoring import BulkScorer
from stream_logit.records.messages import Messages
from stream_logit.records.reader import binary_decoder
from stream_logit.scoring.assignment import Assignment
from stream_logit.scoring.job import Job
from stream_logit.scoring.kept import KeptFields
from stream_logit.scoring.status import Status
from stream_logit.settings.section import read_secret
from stream_logit.web.answers import app_of, as_json, as_metrics, guarded
from stream_logit.web.server import WebServer

_COMMIT_GRACE_SECONDS = 6.0
_LEAVE_GRACE_SECONDS = 1.5


class ScoringService:
    """The process behind `stream-logit score`: its worker threads and its HTTP server."""

    def __init__(self, job: Job) -> None:
        binary_decoder(job.settings.records)
        self._job = job
        self._model_name: str | None = None  # once it has taken a version
        self._status = Status(job)
        self._clients = Clients(job.settings.kafka)
        self._failures: list[BaseException] = []
        self._workers = Workers(self._status.troubles, self._failures.append)
        self._group = Group(self._clients, job.group, job.input_topic)
        self._halt = threading.Event()
        self._leave = threading.Event()
        self._member: threading.Thread | None = None

    def run(self, stop: threading.Event) -> None:
        """Score until `stop` is set, and return within ten seconds of that."""
        job = self._job
        every = self._job.settings.log.every_seconds
        with WebServer(job.settings.http, self._app()) as web:
            log.info("Metrics: %smetrics", web.url)
            log.info(
                "Scoring %s into %s. %s", job.input_topic, job.output_topic, self._status.state[1]
            )
            # No two running instances have the same, and one that starts again gets its own back.
            identity = f"{job.group}.{socket.gethostname()}-{web.port}"
            self._workers.keep_running("weights", self._follow_model, self._halt)
            scoring = self._workers.keep_running(
                "scoring", partial(self._score, identity), self._halt
            )
            next_line = time.monotonic() + every
            while not (stop.wait(0.1) or self._failures):
                if time.monotonic() > next_line:
                    next_line += every
                    log.info("%s", self._status.progress())
            self._halt.set()
            scoring.join(_COMMIT_GRACE_SECONDS)
            self._leave.set()  # only now, since the group must vouch for the last commit
            if self._member:
                self._member.join(_LEAVE_GRACE_SECONDS)
        if self._failures:
            raise self._failures[0]
        log.info("Stopped.")

    def _app(self) -> Starlette:
        status = self._status
        http = self._job.settings.http
        registry = CollectorRegistry()
        registry.register(status)
        ProcessCollector(registry=registry)

        async def healthz(request: Request) -> Response:
            return as_json({"healthy": (turning := status.is_turning)}, 200 if turning else 503)

        async def readyz(request: Request) -> Response:
            (state, message) = status.state
            ready = status.is_ready
            body = {"ready": ready, "state": state, "message": message}
            return as_json(body, 200 if ready else 503)

        async def metrics(request: Request) -> Response:
            return as_metrics(registry)

        exported = guarded(read_secret(http.token, http.token_file), metrics)
        routes = {"/healthz": healthz, "/readyz": readyz, "/metrics": exported}
        return app_of([Route(path, handler) for path, handler in routes.items()])

    def _follow_model(self, stop: threading.Event) -> None:
        """Keep `status.scorer` on the newest published model.

        A missing topic is no trouble: its daemon may come later, and a held model stays.
        """
        status = self._status
        settings = self._job.settings
        encoding = settings.records.of_topic(self._job.input_topic)
        taken = 0

        def take(reader: WeightsReader) -> None:
            nonlocal taken
            if reader.whole_version > taken and (model := reader.model()):
                scorer = BulkScorer(model, encoding, status.scorer)
                taken = model.version
                scorer.warm_up()
                KeptFields(scorer, Messages.of([]), self._job.keep)  # compiles its kernel
                if not status.scorer:
                    log.info("Scoring with version %d of %s.", model.version, model.name)
                status.scorer = scorer
                self._model_name = model.name
            status.troubles.note("writer", about_another_writer(settings.weights_topic, reader))

        with Cluster(self._clients) as cluster:
            while not cluster.topic(settings.weights_topic):
                status.troubles.note("weights", None)
                if stop.wait(1):
                    return
        status.troubles.note("weights", None)
        follow_weights(self._clients, settings.weights_topic, stop, take, self._model_name)

    def _score(self, identity: str, stop: threading.Event) -> None:
        job = self._job
        status = self._status
        refusals = self._workers.refusals
        with Cluster(self._clients) as cluster:
            self._prepare(cluster)
            if not self._member:
                self._member = self._workers.keep_running("membership", self._stay, self._leave)
            while not stop.is_set():
                before = self._group.place()
                try:
                    Assignment(job, cluster, self._group, status).run(
                        identity, stop, refusals.clear
                    )
                except UnavailableError:
                    if not before or self._group.is_still(before):
                        raise
                finally:
                    status.offsets = None

    def _stay(self, leave: threading.Event) -> None:
        self._status.troubles.note("membership", None)
        self._group.stay(leave)

    def _prepare(self, cluster: Cluster) -> None:
        """Check the input topic, and create the scorer's own topics if they are missing.

        An input that goes missing later is waited for.
        """
        job = self._job
        replicas = self._job.settings.kafka.replication_factor
        if self._member and not cluster.topic(job.input_topic):
            raise UnavailableError(f"The topic {job.input_topic} was deleted.")
        partitions = cluster.existing_topic(job.input_topic, "--input-topic").partitions
        for name, count, needs, wishes in (
            (job.output_topic, partitions, {}, output_topic_wishes(cluster, job.input_topic)),
            (job.rejected_topic, 1, {}, rejected_topic_settings(job.settings)),
            (job.offsets_topic, 1, offsets_log.TOPIC_SETTINGS, offsets_log.TOPIC_WISHES),
        ):
            if not cluster.topic(name):
                cluster.create_topic(name, count, replicas, needs, wishes)
                log.info("Created the topic %s.", name)
