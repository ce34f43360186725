"""A join whose messages are sent when their time comes, whatever the daemon's clock says."""

import numpy as np

from stream_logit.sharding.exchange import contributions_of
from stream_logit.state.common import Counts
from tests.support import joins, streams
from tests.support.engine import START, FakeClock, Rig, through_a_topic
from tests.support.offline import loss_on

NOW = 1000 * START


class WrongClock(FakeClock):
    lead = 0

    def now(self):
        return super().now() + self.lead


class LiveJoin:
    """`rate` events a second, with labels that take a quarter of the window on average."""

    def __init__(self, settings=None, seconds=400, rate=100, window=8, lead=0, shards=1):
        join = {"topic": "labels", "id": "id", "window": f"{window}s", "grace": "1s"}
        self.settings = {f"join.{key}": value for key, value in join.items()}
        self.settings |= {"model.shards": shards} | (settings or {})
        self.window = 1000 * window
        self.clock = WrongClock()
        self.clock.lead = lead
        self.records = streams.steady(seconds * rate + 3000, width=3)
        self.events, self.labels = joins.late_stream(
            self.records[:-3000], start=NOW, gap=1000 // rate, delay=250 * window
        )
        self.second = 0
        self._sent = [[] for _ in range(shards)], []
        self.rigs = [Rig(self.settings, shard=n, clock=self.clock) for n in range(shards)]
        self.outcomes = []

    @property
    def rig(self):
        return self.rigs[0]

    def until(self, second, change=lambda labels: labels):
        """`change` is what becomes of each second's labels on their way."""
        for self.second in range(self.second + 1, second + 1):  # noqa: B020
            self.clock.seconds = max(self.clock.seconds, self.second)
            events, labels = (
                table[(table.time - NOW) // 1000 == self.second - 1]
                for table in (self.events, self.labels)
            )
            self.send_labels(change(labels))
            for shard, rig in enumerate(self.rigs):
                self._send(
                    rig.topic, self._sent[0][shard], events[events.id % len(self.rigs) == shard]
                )
            self._turn()
        return self

    def leap(self, second):
        """Goes on after the last event, with all the labels up to then sent at once."""
        seconds = (self.labels.time - NOW) // 1000
        self.send_labels(self.labels[seconds.between(self.second, second - 1)])
        self.second = second
        self.clock.seconds = max(self.clock.seconds, second)
        self._turn()

    def send_labels(self, labels):
        for rig in self.rigs:
            self._send(rig.labels, self._sent[1] if rig is self.rig else [], labels)

    def _send(self, topic, log, table):
        if len(table):
            has_field = "records.time" in self.settings
            values = joins.messages(table if has_field else table.drop(columns="time"))
            log.append((values, 0, table.time.tolist()))
            topic.send(*log[-1])

    def _turn(self):
        """Each shard is on an instance of its own, and sees the others' checkpoints."""
        for rig in self.rigs:
            rig.drain().drain()
            self.outcomes += rig.monitor.outcomes
            rig.monitor.outcomes.clear()
        for shard, rig in enumerate(self.rigs):
            while len(self.rigs) > 1 and rig.store.checkpoints:
                state = rig.store.checkpoints.popleft().states[shard]
                for other in (each for each in self.rigs if each is not rig):
                    other.monitor.checkpointed(shard, state, None)
                    other.exchange.offer_all(shard, state, contributions_of(state, other.settings))

    def restart(self, changes=None, state=None):
        self.settings |= changes or {}
        for shard, former in enumerate(self.rigs):
            former.loop.checkpoint(release=True)
            saved = state or through_a_topic(former.checkpointer.state())
            rig = Rig(self.settings, shard=shard, state=saved, clock=self.clock)
            if served := former.serving.model:
                rig.serving.offer(served)
            for topic, log in ((rig.topic, self._sent[0][shard]), (rig.labels, self._sent[1])):
                for sent in log:
                    topic.send(*sent)
            self.rigs[shard] = rig
        return self

    @property
    def counts(self):
        return self.rig.pipeline.save().get(Counts)

    def learned(self):
        """The events that were learned, each with the label that it got and with its true one."""
        offsets = np.concatenate(
            [o.reading.messages.offsets[o.reading.kept] for o in self.outcomes]
        )
        got = np.concatenate([outcome.labels for outcome in self.outcomes])
        true = joins.joined(self.events, self.labels, self.window, 1 << 60)[0]
        return true.iloc[offsets].assign(got=got)

    def served_loss(self):
        """On events that it has not seen."""
        return loss_on(self.rig.serving.model, self.records[-3000:])
