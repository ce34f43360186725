"""Takes a sample of a topic without joining a group or writing anything."""

import time

from stream_logit.kafka.client.cluster import EARLIEST, LATEST, Cluster
from stream_logit.kafka.input.consumer import Input
from stream_logit.records.messages import Messages

_PATIENCE_SECONDS = 15


def sample_topic(cluster: Cluster, topic: str, size: int) -> Messages:
    """Half from the oldest messages and half from the newest, as a producer may have changed."""
    partitions = range(cluster.existing_topic(topic).partitions)
    starts = cluster.offsets(topic, partitions, EARLIEST)
    ends = cluster.offsets(topic, partitions, LATEST)
    filled = [p for p in partitions if ends[p] > starts[p]]
    share = max(1, size // (2 * len(filled) or 1))
    oldest = {p: range(starts[p], min(starts[p] + share, ends[p])) for p in filled}
    newest = {p: range(max(oldest[p].stop, ends[p] - share), ends[p]) for p in filled}
    return Messages.join(_read(cluster, topic, oldest) + _read(cluster, topic, newest))


def _read(cluster: Cluster, topic: str, wanted: dict[int, range]) -> list[Messages]:
    wanted, pieces = {p: span for p, span in wanted.items() if span}, []
    if not wanted:
        return []
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with Input(cluster.clients, topic, len(wanted)) as source:
        source.add({partition: span.start for partition, span in wanted.items()})
        while wanted and time.monotonic() < deadline:
            for partition, messages in source.poll(0.2):
                inside = int((messages.offsets < wanted[partition].stop).sum())
                pieces.append(Messages.join([messages.cut(0, inside)]))
            for partition in [p for p, span in wanted.items() if source.positions[p] >= span.stop]:
                source.pause(partition)
                del wanted[partition]
    return pieces
