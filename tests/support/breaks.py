"""Streams that break and are mended, and shards that learn them a second at a time."""

import numpy as np

from stream_logit.publishing.history.index import Command, Index
from stream_logit.runtime.commands import Executor
from stream_logit.runtime.rollback import following
from stream_logit.sharding.exchange import contributions_of
from tests.support import streams
from tests.support.engine import FakeClock, Rig

COUNTRIES = ["DE", "US", "GB", "JP", "FR"]


def orders(count, seed=0, intercept=-0.8):
    """A weight in kg, two other numbers, and a country. FR has 5% of the records."""
    draw = np.random.default_rng(seed)
    z = draw.normal(size=(count, 3))
    countries = draw.choice(5, count, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    logits = intercept + z @ [1.2, -1.0, 0.5] + 0.3 * (countries - 1)
    labels = draw.random(count) < 1 / (1 + np.exp(-logits))
    return [
        {
            "weight": round(75 + 10 * kg, 2),
            "price": round(price, 3),
            "age": round(40 + 8 * age, 1),
            "country": COUNTRIES[country],
            "label": int(label),
        }
        for (kg, price, age), country, label in zip(z.tolist(), countries, labels, strict=True)
    ]


BREAKS = {
    "all 0": lambda record: record | {"label": 0},
    "all 1": lambda record: record | {"label": 1},
    "leak": lambda record: record | {"refund": record["label"]},
    "leak in an old field": lambda record: record | {"age": 30 + 20 * record["label"] + 0.5},
}


def inverted_in(country):
    return lambda r: r | {"label": 1 - r["label"]} if r["country"] == country else r


class Shards:
    """A process for each shard. They hear of each other's checkpoints and versions each second."""

    def __init__(self, settings=None, shards=1, rate=1000):
        self.settings = {"model.shards": shards} | (settings or {})
        self.clock = FakeClock()
        self.rate = rate
        self.rigs = [Rig(self.settings, shard=shard, clock=self.clock) for shard in range(shards)]
        self.models = []
        self._sent = [[] for _ in self.rigs]
        self._heard = [None] * shards

    @property
    def leader(self):
        return self.rigs[0]

    @property
    def served(self):
        return self.leader.serving.model

    def feed(self, records, key=lambda position, record: position):
        for first in range(0, len(records), self.rate):
            some = list(enumerate(records[first : first + self.rate], first))
            for shard, rig in enumerate(self.rigs):
                own = streams.encoded(r for at, r in some if key(at, r) % len(self.rigs) == shard)
                self._sent[shard] += own
                rig.send(own)
            self.wait(1)
        return self

    def wait(self, seconds):
        for _ in range(seconds):
            self.clock.sleep(1)
            for rig in reversed(self.rigs):
                rig.drain()
                self._spread(rig)
        return self

    def _spread(self, rig):
        shard = rig.pipeline.role.shard
        if not rig.store.checkpoints or rig.store.checkpoints[-1] is self._heard[shard]:
            return
        self._heard[shard] = rig.store.checkpoints[-1]
        self.models += [
            m for m in rig.models if not self.models or m.version > self.models[-1].version
        ]
        state = rig.state if len(self.rigs) > 1 else None
        for other in self.rigs:
            if other is not rig:
                other.exchange.offer_all(shard, state, contributions_of(state, other.settings))
                other.monitor.checkpointed(shard, state, None)
                if self.models:
                    other.serving.offer(self.models[-1])

    def kill(self, settings=None, leaders_state=None):
        """Start every shard again from its last checkpoint."""
        self.settings |= settings or {}
        states = [rig.state for rig in self.rigs]
        states[0] = leaders_state or states[0]
        settings = self.leader.settings
        states = [following(settings, n, state, states[0]) for n, state in enumerate(states)]
        for shard, state in enumerate(states):
            rig = Rig(self.settings, shard=shard, state=state, clock=self.clock)
            rig.serving.offer(self.models[-1])
            for peer, theirs in enumerate(states):
                rig.exchange.offer_all(peer, theirs, contributions_of(theirs, rig.settings))
                rig.monitor.checkpointed(peer, theirs, None)
            rig.loop.checkpoint(release=rig.pipeline.publisher.counter.is_owed)
            self.rigs[shard] = rig.send(self._sent[shard])
        return self

    def command(self, kind, **details):
        self.leader.loop.checkpoint(release=False)
        executor = Executor(
            self.leader.settings, self.leader.state, self.served, None, self.clock.now()
        )
        change = executor.answer(0, Command(kind=kind, **details), Index())
        return self.kill(leaders_state=change.states[0]).wait(1)

    def kinds(self, shard=0):
        """The standing warnings, as the process of that shard knows them."""
        return {(each.kind, each.field) for each in self.rigs[shard].monitor.view().warnings}
