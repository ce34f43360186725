"""A shard's hold on a topic that it reads, which may grow, or be deleted and made again."""

from typing import Any

from stream_logit.base.errors import UnavailableError
from stream_logit.base.logs import log
from stream_logit.daemon.context import Context
from stream_logit.kafka.client.cluster import EARLIEST, Cluster
from stream_logit.kafka.input import continuity
from stream_logit.kafka.input.consumer import Input


class Subscription:
    def __init__(self, context: Context, cluster: Cluster, name: str, shard: int) -> None:
        self._context, self._cluster, self.name, self._shard = context, cluster, name, shard
        topic = cluster.topic(name)
        if topic is None:
            raise self._deleted()
        self.topic = topic

    def resume(self, facts: dict[str, Any] | None) -> Input:
        context, settings, ends = self._context, self._context.settings, self._context.last_ends
        resumed = continuity.resume(self._cluster, settings, self.topic, self._shard, facts, ends)
        context.monitor.count("lost_record", resumed.lost)
        self._input = Input(context.clients, self.name, len(resumed.offsets))
        self._input.add(resumed.offsets)
        return self._input

    def follow(self) -> None:
        seen = self._context.topics.get(self.name)
        if seen and seen.id == self.topic.id and seen.partitions > self.topic.partitions:
            self.topic = seen
            owned = continuity.partitions_of(self._shard, self._context.settings, seen)
            if new := sorted(set(owned) - self._input.positions.keys()):
                self._input.add(self._cluster.offsets(self.name, new, EARLIEST))
                log.info("Shard %d: now also reading partitions %s.", self._shard, new)
        elif seen and seen.id != self.topic.id:
            now = self._cluster.topic(self.name)  # the watcher may be behind
            if now is None or now.id != self.topic.id:
                raise self._deleted()

    def _deleted(self) -> UnavailableError:
        return UnavailableError(f"The topic {self.name} was deleted.")
