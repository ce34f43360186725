"""A shard's hold on a topic that it reads, which may grow, or be deleted and made again."""

from contextlib import ExitStack
from typing import NamedTuple

from stream_logit.base.errors import UnavailableError
from stream_logit.base.logs import log
from stream_logit.daemon.context import Context
from stream_logit.kafka.client.cluster import EARLIEST, Cluster
from stream_logit.kafka.input import continuity
from stream_logit.kafka.input.consumer import Input
from stream_logit.source.join.stage import JoinState, LabelInput
from stream_logit.state.codec import State
from stream_logit.state.common import Origin, offsets_of


class Subscription:
    """One shard's reading of one topic: its own partitions of the events, or all of the labels."""

    def __init__(self, context: Context, cluster: Cluster, name: str, shard: int) -> None:
        self._context = context
        self.settings = context.settings
        self._cluster = cluster
        self.name = name
        self._shard = shard
        topic = cluster.topic(name)
        if topic is None:
            raise self._deleted()
        self.topic = topic
        self.first_offsets: dict[int, int] = {}  # where reading last resumed

    @property
    def _partitions(self) -> range:
        settings = self.settings
        if self.name == settings.join.topic:
            return range(self.topic.partitions)
        return continuity.partitions_of(self._shard, settings, self.topic)

    def resume(
        self, bookmark: continuity.Bookmark | None, start: int, stack: ExitStack
    ) -> continuity.Resumption:
        """Open `input` where a bookmark says, or else at `start`. `stack` closes it."""
        context = self._context
        place = (self.name, self.topic, self._partitions)
        resumed = continuity.resume(
            self._cluster, context.settings, *place, bookmark, context.last_ends, start
        )
        # The partitions of all shards share the memory for fetching, as one process may own them.
        self.input = Input(context.clients, self.name, self.topic.partitions, self._cluster)
        stack.enter_context(self.input).add(resumed.offsets)
        self.first_offsets = dict(resumed.offsets)
        return resumed

    def offsets_at(self, at: int) -> dict[int, int]:
        """Return the offsets of the shard's partitions at `at`, as for `Cluster.offsets`."""
        offsets = continuity.offsets_at(self._cluster, self.name, self.topic, at)
        return {partition: offsets[partition] for partition in self._partitions}

    def follow(self) -> None:
        """Start reading partitions that were added, and raise if the topic was deleted."""
        seen = self._context.topics.get(self.name)
        if seen and seen.id == self.topic.id and seen.partitions > self.topic.partitions:
            self.topic = seen
            if new := sorted(set(self._partitions) - self.input.positions.keys()):
                self.input.add(self._cluster.offsets(self.name, new, EARLIEST))
                log.info(
                    "Shard %d: now also reading %s partitions %s.", self._shard, self.name, new
                )
        elif seen and seen.id != self.topic.id:
            now = self._cluster.topic(self.name)  # the watcher may be behind
            if now is None or now.id != self.topic.id:
                raise self._deleted()

    def _deleted(self) -> UnavailableError:
        return UnavailableError(f"The topic {self.name} was deleted.")


class Inputs(NamedTuple):
    """A shard's open inputs, and how many messages Kafka has deleted from each unread.

    `state` is the one that they go on from, without the join's part if the labels begin anew.
    """

    events: Input
    labels: LabelInput | None
    state: State | None
    lost_events: int
    lost_labels: int = 0


class Subscriptions(NamedTuple):
    """The topics that a shard reads: the events, and with a join the labels."""

    events: Subscription
    labels: Subscription | None

    @staticmethod
    def open(context: Context, cluster: Cluster, shard: int) -> "Subscriptions":
        settings = context.settings
        events = Subscription(context, cluster, settings.input_topic, shard)
        continuity.check_partitions(settings, events.topic)
        labels = settings.join.topic
        return Subscriptions(
            events, Subscription(context, cluster, labels, shard) if labels else None
        )

    @property
    def present(self) -> list[Subscription]:
        return [self.events, self.labels] if self.labels else [self.events]

    def resume(self, state: State | None, start: int, stack: ExitStack) -> Inputs:
        """Open the topics where a state left them. `stack` closes them.

        Without a state, the events begin at `start`, and the labels at their first.
        """
        bookmark = None
        if state:
            bookmark = continuity.Bookmark(state.get(Origin).topic_id, offsets_of(state))
        lost_events = self.events.resume(bookmark, start, stack).lost
        if not self.labels:
            return Inputs(self.events.input, None, state, lost_events)

        bookmark = self._bookmark_in(self.labels, state) if state else None
        resumed = self.labels.resume(bookmark, EARLIEST, stack)
        has_gap = not resumed.is_whole and (bookmark is not None or any(resumed.offsets.values()))
        if state and not resumed.is_whole:
            state = state.without(JoinState)
        labels = LabelInput(self.labels.input, has_gap)
        return Inputs(self.events.input, labels, state, lost_events, resumed.lost)

    def _bookmark_in(self, labels: Subscription, state: State) -> continuity.Bookmark | None:
        """Return the saved place in the label topic, if it still applies.

        It applies only to the same two topics, with labels read the same way.
        """
        join = state.find(JoinState)
        origin = state.get(Origin)
        if not join:
            return None
        if join.read_as != labels.settings.join.way_of_reading(labels.settings.records):
            log.info("The settings for reading labels have changed, so they are read again.")
            return None
        if join.topic != labels.name or origin.topic_id != self.events.topic.id:
            return None
        return continuity.Bookmark(origin.label_topic_id, join.label_offsets(labels.settings.join))
