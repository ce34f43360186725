"""Keeps the newest published model at hand, for applications that score records."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stream_logit.base.errors import UnavailableError
from stream_logit.kafka.client.clients import Clients
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.store.tail import Tail
from stream_logit.kafka.store.weights_log import WeightsReader
from stream_logit.model.following import TOPIC_CHECK_SECONDS, Follower
from stream_logit.model.parts import join_parts
from stream_logit.model.published import Model
from stream_logit.settings.sources import validate_settings


def follow_weights(
    clients: Clients,
    topic: str,
    stop: threading.Event,
    take: Callable[[WeightsReader], None],
    name: str | None = None,
    paused: Callable[[], bool] = lambda: False,
) -> None:
    """Follow a weights topic until `stop` is set or `paused` returns true.

    `take` is called after each poll, once everything that was already there has been read. It
    keeps to the model `name`, or else to the one that the topic holds by then.
    """
    with Cluster(clients) as cluster:
        found = cluster.topic(topic)
        if found is None:
            raise UnavailableError(f"The topic {topic} does not exist yet.")
        reader = WeightsReader(topic, name)
        checked = time.monotonic()
        with Tail(cluster, topic, [0]) as tail:
            while not stop.is_set() and not paused():
                for record in tail.poll(0.5 if tail.caught_up(0) else 0.05):
                    reader.add(record)
                if tail.caught_up(0):
                    reader.name = reader.name or reader.last_writer
                    take(reader)
                if time.monotonic() > checked + TOPIC_CHECK_SECONDS:
                    checked = time.monotonic()
                    if cluster.topic(topic) != found:
                        raise UnavailableError(f"The topic {topic} was deleted.")


class ModelFollower(Follower[Model]):
    """Tails a weights topic in a thread, and swaps in each whole version.

    While Kafka is away it keeps the last model, holds the cause in `error`, and tries again.
    It keeps to the model whose version it took first, even if another name publishes there.
    `client` and `properties_file` take what those settings under `kafka` take.
    """

    def __init__(
        self,
        topic: str,
        bootstrap_servers: str | Sequence[str] = "localhost:9092",
        *,
        client: Mapping[str, Any] | None = None,
        properties_file: str | os.PathLike[str] | None = None,
    ) -> None:
        kafka: dict[str, Any] = {"topic": topic, "properties_file": properties_file}
        if bootstrap_servers != "localhost:9092":  # else the properties may name them
            kafka["bootstrap_servers"] = bootstrap_servers
        settings = validate_settings({"kafka": kafka}).kafka
        self._clients = Clients(settings.model_copy(update={"client": dict(client or {})}))
        super().__init__(topic)

    def _follow(self, name: str | None) -> None:
        follow_weights(self._clients, self._topic, self._stop, self._take, name)

    def _model_from(self, parts: Sequence[bytes], source: str) -> Model:
        return join_parts([Model.from_json(part, source) for part in parts])
