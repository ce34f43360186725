"""Replays a topic as `evaluate` does a file. It joins no group, and writes nothing."""

from pathlib import Path

from stream_logit.base.clock import Clock
from stream_logit.base.errors import SettingsError
from stream_logit.kafka.client.cluster import LATEST, Cluster
from stream_logit.kafka.input import continuity
from stream_logit.kafka.input.consumer import Input
from stream_logit.model.published import Model
from stream_logit.offline.evaluation import Evaluation, Rows, replay, without_broker
from stream_logit.offline.passed_over import PassedOver
from stream_logit.settings.schema import Settings


def evaluate_topic(
    cluster: Cluster, settings: Settings, predictions: Path | None, warm_start: Model | None
) -> Evaluation:
    """Replay the topic from `kafka.start` up to where it ends now."""
    if settings.join.topic:
        raise SettingsError(
            "evaluate cannot join two topics. Save both as files and pass --labels, or try the "
            "change as one of the daemon's challengers."
        )
    name = settings.input_topic
    topic = cluster.existing_topic(name)
    ends = continuity.offsets_at(cluster, name, topic, LATEST)
    chosen = without_broker(settings).model_copy(update={"records": settings.records})
    with Input(cluster.clients, name, topic.partitions, cluster) as source:
        source.add(continuity.offsets_at(cluster, name, topic, continuity.start_of(settings)))
        rows = Rows(source, PassedOver(name, "offset {}".format), Clock(), ends=ends)
        return replay(chosen, rows, predictions, warm_start)
