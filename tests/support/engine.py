"""The daemon's loop without a broker: partitions, store and clock are all in memory."""

import numpy as np

from stream_logit.base.clock import Clock
from stream_logit.kafka.store.state_log import StateReader, StateWriter
from stream_logit.observe.monitor import Monitor
from stream_logit.publishing.served import Serving
from stream_logit.runtime.challengers import Challengers
from stream_logit.runtime.checkpointer import Checkpointer
from stream_logit.runtime.loop import Loop
from stream_logit.runtime.memory import MemoryPartitions, MemoryStore
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.settings.schema import Settings
from stream_logit.settings.sources import validate_settings
from stream_logit.sharding.exchange import Exchange
from stream_logit.sharding.lineup import champion_settings, lineup_of
from stream_logit.source.intake import Intake
from stream_logit.source.join.stage import JoinState, LabelInput
from stream_logit.state.common import offsets_of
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
    def __init__(self, settings, clock, serving=None):
        self.serving = serving or Serving(settings.model)
        super().__init__(settings, self.serving, clock)
        self.outcomes = []
        self.note_membership(has_joined=True)
        self.note_kafka(is_up=True)

    def record(self, outcome):
        self.outcomes.append(outcome)
        super().record(outcome)

    def joined(self, part):
        return np.concatenate([part(outcome) for outcome in self.outcomes])


def through_a_topic(state):
    """The state as the next owner would read it."""
    reader = StateReader("The test's topic")
    for key, value in StateWriter({}, 1 << 20).messages(state.stored()):
        reader.add(key, value)
    return reader.state()


def stored_bytes(state):
    """All that the state topic would hold."""
    return b"".join(value for _, value in StateWriter({}, 1 << 20).messages(state.stored()))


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
        has_threads=True,
        store=None,
        saves=True,
    ):
        usual = {"kafka.topic": "t", "model.max_features": 4096}
        is_whole = isinstance(settings, Settings)
        self.settings = settings if is_whole else validate_settings(usual | (settings or {}))
        self.clock = beside.clock if beside else clock or FakeClock()
        self.monitor = beside.monitor if beside else Watching(self.settings, self.clock)
        self.exchange = beside.exchange if beside else Exchange()
        self.serving = self.monitor.serving
        self.topic = MemoryPartitions(partitions, self.clock)
        self.labels = MemoryPartitions(label_partitions, self.clock)
        self.store = store(self.settings) if store else MemoryStore()
        models_clock = self.clock if has_threads else None  # without one, trees grow at once
        own = champion_settings(self.settings, state)
        name = lineup_of(state).champion
        self.pipeline = Pipeline(own, shard, self.exchange, self.serving, models_clock, name)
        self.challengers = Challengers(self.pipeline, self.settings, models_clock)
        if state:
            self.pipeline.restore(state)
            self.monitor.checkpointed(shard, state, None)
            self.topic.positions |= offsets_of(state)
            if join := state.find(JoinState):
                self.labels.positions |= join.label_offsets(self.settings.join)
        self.challengers.start(state)
        labels = LabelInput(self.labels) if self.settings.join.topic else None
        self.intake = Intake(
            own, self.topic, self.pipeline.role, self.clock, labels, self.monitor.flooded
        )
        if state:
            state.restore_into(self.intake.stateful_parts)
        parts = (self.intake, self.pipeline, self.store, self.monitor, self.clock)
        self.checkpointer = Checkpointer(
            *parts, run=run or (lambda work: work()), challengers=self.challengers
        )
        self.loop = Loop(
            self.intake,
            self.pipeline,
            self.monitor,
            self.clock,
            self.checkpointer if saves else None,
            challengers=self.challengers,
        )

    def send(self, records, partition=0, times=None):
        self.topic.send(encoded(records), partition, times)
        return self

    def drain(self, seconds_a_turn=0):
        while self.loop.turn():
            self.clock.sleep(seconds_a_turn)
        return self

    def look(self):
        """The page's status, as after the daemon's next tick."""
        self.monitor.note_end_offsets(self.topic.ends_now())
        self.monitor.tick()
        return page_status(self.monitor, 0)

    def idle(self, seconds=10):
        self.drain().clock.sleep(seconds)
        return self.drain()

    @property
    def models(self):
        return [each.model for each in self.store.checkpoints if each.model]

    @property
    def states(self):
        whole = (each for each in self.store.checkpoints if each.states)
        return [each.states[self.pipeline.role.shard] for each in whole]

    @property
    def state(self):
        return through_a_topic(self.states[-1])
