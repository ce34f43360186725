"""One batch: score it, then learn it. Shared by the daemon, `evaluate` and the Python API."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_logit.base.errors import SettingsError, quoted
from stream_logit.base.logs import log
from stream_logit.base.state import State
from stream_logit.compiled.jit import Bytes, Floats
from stream_logit.engine.exchange import Exchange
from stream_logit.engine.publisher import Candidate, Publisher, sampling_shift
from stream_logit.learning.learner import Learner
from stream_logit.learning.snapshot import Snapshot
from stream_logit.model.published import Model
from stream_logit.quality.drift import DriftDetector
from stream_logit.quality.drift_report import DriftEvent, what_moved
from stream_logit.quality.review import Review
from stream_logit.records.reading import Reading, Rejection
from stream_logit.settings.schema import Settings

_CLEAR_OF_THE_CHANGE = 500  # records
_CHECKPOINTS_A_VERSION = 5


class Outcome(NamedTuple):
    """What became of some messages. The logits are from before each record was learned."""

    labels: Bytes
    live: Floats
    published: Floats | None
    lanes: Floats | None
    rejections: list[Rejection]
    skipped: int
    drifts: list[DriftEvent]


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
    def __init__(self, settings: Settings, shard: int = 0, exchange: Exchange | None = None):
        self._settings, self._shard, self._exchange = settings, shard, exchange or Exchange()
        self.learner = Learner(settings.model, settings.records)
        self.review = Review(self.learner)
        self.publisher = Publisher(settings, self.learner, shard, self._exchange)
        self.learned = self.rejected = self.skipped = 0
        self.offsets: dict[str, int] = {}
        self._drift = DriftDetector()
        self._count_at_release = self._carried = 0

    def start_from(self, model: Model) -> None:
        """A warm start."""
        check_warm_start(model, self._settings)
        self.learner.start_from(Snapshot.served(model, self._settings.model), model.records)

    def learn(self, reading: Reading, partition: int = 0) -> Iterator[Outcome]:
        """Stops wherever `is_due` turns true, so that the caller can publish exactly there."""
        for piece in reading.pieces(self._room):
            batch, shift = piece.batch, sampling_shift(self._settings)
            self.publisher.catch_up(self.learned, self.offsets)
            scores = self.learner.learn(batch)
            published = self.publisher.score(batch, scores.slots) if batch.size else None
            drifts = [
                self._drift_event(at) for at in self._drift.watch(scores.steady, batch.labels)
            ]
            self.learned += batch.size
            self.rejected += len(piece.rejections)
            self.skipped += piece.skipped
            self.offsets[str(partition)] = int(piece.messages.offsets[-1]) + 1
            if self.learned >= self.publisher.next_rehearsal and not self.is_due:
                self.publisher.rehearse(self.learned, self.offsets)
            yield Outcome(
                batch.labels,
                scores.live + shift,
                None if published is None else published + shift,
                scores.lanes,
                piece.rejections,
                piece.skipped,
                drifts,
            )

    def _count(self) -> int:
        """Shard 0 publishes for all, so it counts what the others have checkpointed too."""
        peers = self._exchange.peers_of(0).values() if self._shard == 0 else ()
        return self.learned + sum(peer.learned for peer in peers)

    def _until_due(self) -> int:
        every = self._settings.publish.every_records
        if every is None:
            return sys.maxsize
        if self._shard != 0:  # so that a version is not made from stale weights
            every = max(1, every // (_CHECKPOINTS_A_VERSION * self._settings.model.shards))
        return every - (self._count() - self._count_at_release + self._carried)

    def _room(self) -> int:
        return max(1, min(self._until_due(), self.publisher.next_rehearsal - self.learned))

    @property
    def is_due(self) -> bool:
        """`publish.every_records` have been learned since the last release."""
        return self._until_due() <= 0

    @property
    def has_news(self) -> bool:
        """Something was learned since the last release."""
        return self._count() != self._count_at_release

    def release(self) -> Candidate | None:
        """The model to publish now, if any."""
        if not self.has_news:
            return None
        # Other shards' counts come in lumps. What ran over counts towards the next interval.
        over = -self._until_due() if self._shard == 0 else 0
        self._carried = over if 0 < over < (self._settings.publish.every_records or 0) else 0
        self._count_at_release = self._count()
        return self.publisher.release(self.learned, self.offsets) if self._shard == 0 else None

    def live(self) -> Candidate:
        return self._as_candidate(self.learner.freeze())

    def publishable(self) -> Candidate:
        """What a release would freeze now, the gate and other shards aside. Changes nothing."""
        return self._as_candidate(self.publisher.frozen())

    def _as_candidate(self, snapshot: Snapshot) -> Candidate:
        version = max(1, self.publisher.version + self.has_news)
        return Candidate(snapshot, {self._shard: self.learned}, dict(self.offsets), version)

    def _drift_event(self, position: int) -> DriftEvent:
        at, before = self.learned + position + 1, self.publisher.candidate
        if before and at - before.learned_by_shard[self._shard] < _CLEAR_OF_THE_CHANGE:
            before = self.publisher.earlier or before
        return DriftEvent(at, what_moved(self.learner, before.snapshot if before else None))

    def save(self) -> State:
        facts = {
            "learned": self.learned,
            "rejected": self.rejected,
            "skipped": self.skipped,
            "offsets": dict(self.offsets),
            "count_at_release": self._count_at_release,
        }
        own = State(facts, {"drift": np.array(self._drift.table)})
        return self.learner.save() | self.publisher.save() | own

    def restore(self, state: State) -> None:
        facts = state.facts
        self.learner.restore(state)
        self.publisher.restore(state)
        self.learned, self.rejected = facts["learned"], facts["rejected"]
        self.skipped, self.offsets = facts["skipped"], dict(facts["offsets"])
        self._count_at_release = facts["count_at_release"]
        self._drift = DriftDetector(state.arrays["drift"].copy())
