"""The daemon's loop without a broker: partitions, store and clock are all in memory."""

import numpy as np

from stream_logit.base.clock import Clock
from stream_logit.engine.checkpointer import Checkpointer
from stream_logit.engine.driver import Driver
from stream_logit.engine.join.stage import LabelInput
from stream_logit.engine.memory import MemoryPartitions, MemoryStore
from stream_logit.engine.pipeline import Pipeline
from stream_logit.observe.monitor import Monitor
from stream_logit.settings.sources import validate_settings
from stream_logit.web.status import page_status
from tests.support.streams import encoded

START = 1_800_000_000


class FakeClock(Clock):
    def __init__(self):
        self.seconds = 0.0

    def monotonic(self):
        return self.seconds

    def now(self):
        return START + self.seconds

    def sleep(self, seconds):
        self.seconds += seconds


class Watching(Monitor):
    def __init__(self, settings, clock):
        super().__init__(settings, clock)
        self.outcomes, self.has_joined, self.kafka_up = [], True, True

    def record(self, outcome):
        self.outcomes.append(outcome)
        super().record(outcome)

    def joined(self, part):
        return np.concatenate([part(outcome) for outcome in self.outcomes])


class Rig:
    """One shard. Commits happen at once, unless `run` says otherwise."""

    def __init__(
        self,
        settings=None,
        partitions=1,
        *,
        shard=0,
        beside=None,
        state=None,
        run=None,
        clock=None,
        label_partitions=1,
    ):
        self.settings = validate_settings(
            {"kafka.topic": "t", "model.max_features": 4096} | (settings or {})
        )
        self.clock = beside.clock if beside else clock or FakeClock()
        self.monitor = beside.monitor if beside else Watching(self.settings, self.clock)
        self.topic, self.store = MemoryPartitions(partitions, self.clock), MemoryStore()
        self.pipeline = Pipeline(self.settings, shard, self.monitor.exchange, self.clock)
        if state:
            self.pipeline.restore(state)
            self.monitor.checkpointed(shard, state, None)
            self.topic.positions |= {int(p): at for p, at in state.facts["offsets"].items()}
        parts = (self.settings, self.pipeline, self.store, self.monitor, self.clock)
        self.checkpointer = Checkpointer(*parts, run or (lambda work: work()))
        self.labels, joined = MemoryPartitions(label_partitions, self.clock), None
        if self.settings.join.topic:
            saved = state.facts["join"]["offsets"] if state else {}
            self.labels.positions |= {int(p): at for p, at in saved.items()}
            joined = LabelInput(self.labels, state)
        parts = (self.topic, self.monitor, self.checkpointer, self.clock)
        self.driver = Driver(self.settings, self.pipeline, *parts, labels=joined)

    def send(self, records, partition=0, times=None):
        self.topic.send(encoded(records), partition, times)
        return self

    def drain(self, seconds_a_turn=0):
        while self.driver.turn():
            self.clock.sleep(seconds_a_turn)
        return self

    def look(self):
        """The page's status, as after the daemon's next tick."""
        self.monitor.end_offsets = self.topic.ends_now()
        self.monitor.tick()
        return page_status(self.monitor, 0)

    def idle(self, seconds=10):
        self.drain().clock.sleep(seconds)
        return self.drain()

    @property
    def models(self):
        return [each.model for each in self.store.checkpoints if each.model]

    @property
    def state(self):
        (state,) = self.store.checkpoints[-1].states.values()
        return state
