"""One batch: score it, then learn it."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_logit.base.clock import Clock
from stream_logit.base.errors import SettingsError, quoted
from stream_logit.base.logs import log
from stream_logit.base.state import State
from stream_logit.compiled.jit import Bytes, Floats, Ints
from stream_logit.engine.account import Account
from stream_logit.engine.candidate import Candidate, sampling_shift
from stream_logit.engine.exchange import Exchange
from stream_logit.engine.publisher import Publisher
from stream_logit.engine.roles import Peers, epoch_of, role_of
from stream_logit.learning.learner import Learner
from stream_logit.learning.snapshot import Snapshot
from stream_logit.model.features import RecordRules
from stream_logit.model.published import Model
from stream_logit.quality.advice import Advice
from stream_logit.quality.drift import DriftDetector
from stream_logit.quality.drift_report import DriftEvent, what_moved
from stream_logit.quality.health.watch import FieldWatch
from stream_logit.quality.review import Review
from stream_logit.records.reading import Reading
from stream_logit.settings.schema import Settings

_CLEAR_OF_THE_CHANGE = 500  # records


class Outcome(NamedTuple):
    """What became of some messages. The logits are from before each record was learned."""

    reading: Reading
    live: Floats
    published: Floats | None
    lanes: Floats | None
    drifts: list[DriftEvent]
    changes: list[Advice]

    @property
    def labels(self) -> Bytes:
        return self.reading.batch.labels


class Release(NamedTuple):
    """`is_news` also if the gate held the model back: the other shards follow each release."""

    is_news: bool = False
    candidate: Candidate | None = None


def check_warm_start(model: Model, settings: Settings) -> None:
    if model.size > settings.model.max_features:
        raise SettingsError(
            f"The model to start from has {model.size:,} features. Raise model.max_features."
        )
    theirs, ours = model.rules.settings, settings.records
    if theirs.positive and ours.positive and theirs.positive.lower() != ours.positive.lower():
        log.warning(
            "The model to start from predicts %s, and records.positive is %s.",
            quoted(theirs.positive),
            quoted(ours.positive),
        )


class Pipeline:
    """Without a clock, as for a file, only records count and no time passes."""

    def __init__(
        self,
        settings: Settings,
        shard: int = 0,
        exchange: Exchange | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._settings, self._clock = settings, clock
        self.role = role_of(shard, settings.model.shards, exchange or Exchange(settings))
        self.learner = Learner(settings.model, settings.features)
        self.review = Review(self.learner)
        self.publisher = Publisher(settings, self.learner, self.role)
        self.account, self._health = Account(settings), FieldWatch()
        self.offsets: dict[int, int] = {}  # the source's own, if there is one
        self._drift = DriftDetector()
        self._rollback: dict[str, Any] | None = None
        self._read_before: dict[int, int] = {}  # how far it had been before a rollback
        self._count_at_release = self._carried = 0

    @property
    def learned(self) -> int:
        return self.account.counts["learned"]

    def start_from(self, model: Model) -> None:
        """A warm start."""
        check_warm_start(model, self._settings)
        self.learner.start_from(Snapshot.served(model, self._settings.model), model.records)

    def learn(
        self, reading: Reading, room: Callable[[], int] = lambda: sys.maxsize
    ) -> Iterator[Outcome]:
        """Stops wherever `is_due` turns true or `room` runs out, to be published exactly there."""
        publisher, shift = self.publisher, sampling_shift(self._settings)
        reading = reading.rejecting_only_from(self._read_before)
        times, first = self._times(reading), self.learned

        def until_something_is_due() -> int:
            publisher.catch_up(self.learned, self.offsets)
            limits, done = [room(), self._until_due(self.role.peers())], self.learned - first
            until_rehearsal = publisher.next_rehearsal - self.learned
            if done < len(times):
                change = publisher.judge.next_change(times[done])
                limits.append(int(times.searchsorted(change)) - done)
                in_time = int(times.searchsorted(publisher.next_rehearsal_time)) + 1 - done
                until_rehearsal = max(until_rehearsal, in_time)
            return max(1, min(*limits, until_rehearsal))

        for piece in reading.pieces(until_something_is_due):
            batch, own = piece.batch, times[self.learned - first :][: piece.batch.size]
            scores, time = self.learner.learn(batch), int(own[0]) if len(own) else 0
            published = publisher.judge.score(batch, scores.slots, time) if batch.size else None
            publisher.known_until = int(own[-1]) if len(own) else publisher.known_until
            drifts = list(map(self._drift_event, self._drift.watch(scores.steady, batch.labels)))
            logits = scores.live + shift, None if published is None else published + shift
            now = self._clock.now() if self._clock else None
            changes = self._health.watch(batch, self.learned, now)
            self._note_changes()
            self.account.enter(piece, logits, drifts, now or 0.0)
            yield Outcome(piece, *logits, scores.lanes, drifts, changes)
            is_time = publisher.known_until >= publisher.next_rehearsal_time
            if self.learned >= publisher.next_rehearsal and is_time:
                publisher.rehearse(self.learned, self.offsets)

    def _note_changes(self) -> None:
        self.account.note_changes(standing := self._health.standing)
        self.publisher.warnings = sorted({each.kind for each in standing})

    def _times(self, reading: Reading) -> Ints:
        """With a join, each record's, or that of an earlier one that is later. Otherwise none."""
        times = reading.messages.times[reading.kept if self._settings.join.topic else slice(0)]
        return np.maximum.accumulate(times.clip(self.publisher.known_until))

    def _count(self, peers: Peers) -> int:
        return self.learned + sum(peer.learned for peer in self.role.answers_for(peers).values())

    def _until_due(self, peers: Peers) -> int:
        if (every := self._settings.publish.every_records) is None:
            return sys.maxsize
        every = self.role.records_a_release(every)
        return every - (self._count(peers) - self._count_at_release + self._carried)

    @property
    def is_due(self) -> bool:
        """`publish.every_records` have been learned since the last release."""
        return self._until_due(self.role.peers()) <= 0

    @property
    def has_news(self) -> bool:
        """Something was learned since the last release."""
        return self._count(self.role.peers()) != self._count_at_release

    @property
    def owes_a_release(self) -> bool:
        return self._count_at_release < 0

    def release(self) -> Release:
        """The peers are looked at once, since their checkpoints arrive on other threads."""
        peers = self.role.peers()
        if self._count(peers) == self._count_at_release:
            return Release()
        over, self._count_at_release = -self._until_due(peers), self._count(peers)
        if not self.role.publishes:
            return Release()
        # Other shards' counts come in lumps. What ran over counts towards the next interval.
        self._carried = over if 0 < over < (self._settings.publish.every_records or 0) else 0
        return Release(True, self.publisher.release(self.learned, self.offsets, peers))

    def live(self) -> Candidate:
        return self._as_candidate(self.learner.freeze())

    def publishable(self) -> Candidate:
        """What a release would freeze now, the gate and other shards aside. Changes nothing."""
        return self._as_candidate(self.publisher.frozen())

    def _as_candidate(self, snapshot: Snapshot) -> Candidate:
        version = max(1, self.publisher.version + self.has_news)
        return Candidate(snapshot, {self.role.shard: self.learned}, {}, version)

    def _drift_event(self, position: int) -> DriftEvent:
        at, before = self.learned + position + 1, self.publisher.candidate
        if before and at - before.learned_by_shard[self.role.shard] < _CLEAR_OF_THE_CHANGE:
            before = self.publisher.earlier or before
        return DriftEvent(at, what_moved(self.learner, before.snapshot if before else None))

    def save(self) -> State:
        facts = {
            "offsets": {str(partition): at for partition, at in self.offsets.items()},
            "count_at_release": self._count_at_release,
            "rollback": self._rollback,
            "read_before": {
                str(p): at for p, at in self._read_before.items() if at > self.offsets.get(p, 0)
            },
        }
        own = State(facts, {"drift": np.array(self._drift.table)}) | self.account.save()
        return self.learner.save() | self.publisher.save() | self._health.save() | own

    def restore(self, state: State) -> None:
        facts = state.facts
        self._rollback, self.role.epoch = facts.get("rollback"), epoch_of(facts)
        self._read_before = {int(p): at for p, at in facts.get("read_before", {}).items()}
        self.learner.restore(state)
        self.publisher.restore(state)
        self.account.restore(state)
        self._health.restore(state, RecordRules(self._settings.features))
        self._note_changes()
        self._count_at_release = facts["count_at_release"]
        self._drift = DriftDetector(state.arrays["drift"].copy())
