"""The topics that belong to a model: state, weights and rejected records."""

from typing import NamedTuple

from stream_logit.base.errors import SettingsError, StreamLogitError, UnavailableError
from stream_logit.base.logs import log
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.settings.schema import Settings

# Only closed segments are compacted, so small ones keep a restore short.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": 32 << 20}
_USUAL_LIMIT = 1_000_000
_OVERHEAD = 1024


class Limits(NamedTuple):
    """The largest value, in bytes, that each topic takes."""

    state: int
    weights: int
    rejected: int


def prepare_topics(cluster: Cluster, settings: Settings) -> Limits:
    """Creates those that are missing, and refuses any that would lose the model."""
    retention = {"retention.ms": round(settings.rejected.retention_days * 86_400_000)}
    wanted = [
        (settings.state_topic, settings.model.shards, _COMPACTED),
        (settings.weights_topic, 1, _COMPACTED),
        (settings.rejected_topic, 1, {"cleanup.policy": "delete", **retention}),
    ]
    refusals = []
    for name, partitions, options in wanted:
        try:
            if cluster.topic(name) is None:
                cluster.create_topic(name, partitions, settings.kafka.replication_factor, options)
                log.info("Created the topic %s.", name)
        except UnavailableError:
            raise
        except StreamLogitError as error:
            refusals.append(str(error))
    if refusals:
        raise StreamLogitError("\n".join(refusals))

    state = cluster.topic(settings.state_topic)
    if state and state.partitions != settings.model.shards:
        raise SettingsError(
            f"model.shards is {settings.model.shards}, but {settings.state_topic} is laid out for "
            f"{state.partitions}. To change it: stop, export, and import with the new number."
        )
    return topic_limits(cluster, settings)


def topic_limits(cluster: Cluster, settings: Settings) -> Limits:
    names = (settings.state_topic, settings.weights_topic, settings.rejected_topic)
    found = [cluster.topic_settings(name) for name in names]
    for name, actual in zip(names[:2], found, strict=False):
        if actual.get("cleanup.policy", "compact") != "compact":
            raise StreamLogitError(
                f"The topic {name} has cleanup.policy={actual['cleanup.policy']}, so Kafka would "
                "delete the model in time. Set cleanup.policy=compact on it."
            )
    limits = (int(options.get("max.message.bytes", _USUAL_LIMIT)) for options in found)
    return Limits(*(min(limit, _USUAL_LIMIT) - _OVERHEAD for limit in limits))
