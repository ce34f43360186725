"""How long a checkpoint may wait, so that Kafka still has what a restore must read again."""

from stream_logit.kafka.client.cluster import Cluster
from stream_logit.runtime.pacing import LONGEST_WAIT_SECONDS
from stream_logit.settings.schema import Settings

_SHARE_OF_RETENTION = 0.25
_LEAST_RETAINED_BYTES = 1 << 30


def longest_safe_wait(cluster: Cluster, settings: Settings) -> float:
    """Return the seconds that the retention of the events and of any labels allows."""
    held_ms = settings.join.wait_ms if settings.join.topic else 0
    longest = LONGEST_WAIT_SECONDS
    for topic in filter(None, [settings.input_topic, settings.join.topic]):
        limits = cluster.topic_settings(topic)
        if 0 <= int(limits.get("retention.bytes", -1)) < _LEAST_RETAINED_BYTES:
            return 0.0
        if (kept_ms := int(limits.get("retention.ms", -1))) >= 0:
            longest = min(longest, _SHARE_OF_RETENTION * (kept_ms - held_ms) / 1000)
    return longest
