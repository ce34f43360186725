"""Which model to publish, and when it may go out."""

import math
import sys
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from stream_logit.base.state import State
from stream_logit.compiled.jit import Floats, Slots
from stream_logit.engine.exchange import Averaging, Contribution, Exchange
from stream_logit.learning.learner import Learner
from stream_logit.learning.mixing import PublishedMix
from stream_logit.learning.snapshot import Snapshot
from stream_logit.model.published import Model
from stream_logit.quality.gate import Trial
from stream_logit.records.batch import Batch
from stream_logit.settings.schema import Settings

_FIRST_REHEARSAL = 32
_JUDGED_IN_FULL, _JUDGED_SHARE = 50_000.0, 1 / 16  # records after a freeze, and of the later ones


@dataclass(frozen=True)
class Candidate:
    """Frozen weights, and what they had learned from. `version` is 0 until it is published."""

    snapshot: Snapshot
    learned_by_shard: dict[int, int]
    offsets: dict[str, int]
    version: int = 0

    @property
    def records(self) -> int:
        return sum(self.learned_by_shard.values())

    def to_model(self, settings: Settings, quality: dict[str, dict[str, float]]) -> Model:
        snapshot = self.snapshot
        intercept = float(snapshot.rows[0] @ snapshot.mix)
        return Model(
            name=settings.model_name,
            version=self.version,
            records=self.records,
            time=datetime.now(UTC).isoformat(timespec="milliseconds"),
            offsets=self.offsets,
            quality={
                model: {key: None if math.isnan(value) else value for key, value in values.items()}
                for model, values in quality.items()
            },
            settings={
                "records": settings.records.fields().model_dump(mode="json"),
                "model": settings.model.model_dump(mode="json"),
            },
            intercept=intercept + sampling_shift(settings),
            clip=None if math.isinf(snapshot.clip) else snapshot.clip,
        ).model_copy(update=snapshot.by_name())


def sampling_shift(settings: Settings) -> float:
    """What turns a logit on the sampled stream into one at the true rate."""
    return math.log(settings.model.negative_sample_rate)


class Publisher:
    """Every shard freezes and judges candidates. Only shard 0's are published."""

    def __init__(self, settings: Settings, learner: Learner, shard: int, exchange: Exchange):
        self._settings, self._learner = settings, learner
        self._shard, self._exchange = shard, exchange
        self._averaging = Averaging(learner, shard)
        self.mix = PublishedMix()
        self.version = self.published_records = self.held_back = 0
        self.round = 0  # the last of shard 0's releases that another shard has followed
        self.objection: str | None = None
        self.candidate: Candidate | None = None
        self.earlier: Candidate | None = None
        self.served: Snapshot | None = None
        self._trial, self._held_at_freeze = Trial(), 0
        self._judged_at, self._judging_credit = 0, _JUDGED_IN_FULL
        # Until the first real freeze, ever longer rehearsals show the mix which lanes last.
        self.next_rehearsal = _FIRST_REHEARSAL

    def score(self, batch: Batch, live_slots: Slots | None) -> Floats | None:
        """Logits from the published model, if there is one. Also judges the candidate."""
        served = self.served if self._shard == 0 else self._exchange.served
        published = None
        if self.candidate:
            logits = self._score_candidate(self.candidate.snapshot, batch, live_slots)
            if served is self.candidate.snapshot:
                published = logits
        if served and published is None:
            published = served.score(batch)
        if self.candidate and self._settings.publish.gate:
            self._trial.observe(batch.labels, logits, published)
        return published

    def _score_candidate(self, frozen: Snapshot, batch: Batch, live_slots: Slots | None) -> Floats:
        """Judging the lanes costs more than scoring, and on a fast stream a sample is plenty."""
        slots = None if live_slots is None else self._frozen_slots(frozen, batch, live_slots)
        self._judging_credit += batch.size * _JUDGED_SHARE
        if not frozen.has_lanes or self._judging_credit <= 0:
            return frozen.score(batch, slots)
        self._judging_credit -= batch.size
        logits, lanes = frozen.score_lanes(batch, slots)
        self.mix.judge(lanes, batch.labels, batch.weights, self._settings.model.shards)
        return logits

    def _frozen_slots(self, frozen: Snapshot, batch: Batch, live_slots: Slots) -> Slots | None:
        """Until a feature is evicted, those held at the freeze have the same slots in both."""
        if self._learner.vocabulary.evictions:
            return None
        others = np.flatnonzero((live_slots == 0) | (live_slots >= self._held_at_freeze))
        slots = live_slots.copy()
        slots[others] = frozen.find(batch.keys[others])
        return slots

    def rehearse(self, learned: int, offsets: dict[str, int]) -> None:
        self.next_rehearsal = 2 * learned
        self._hold(Candidate(self.frozen(), {self._shard: learned}, dict(offsets)))

    def release(self, learned: int, offsets: dict[str, int]) -> Candidate | None:
        """Freezes a new candidate, and returns the model to publish now, if any."""
        self.next_rehearsal = sys.maxsize
        peers = self._exchange.peers_of(self._shard)
        if not self._settings.publish.gate:
            self.freeze(learned, offsets, peers)
            chosen = self.candidate
        elif self.candidate is None or self._judge(learned, peers):
            chosen = None if self.objection else self.candidate
            self.held_back += bool(self.objection)
            self.freeze(learned, offsets, peers)
        else:
            chosen = None
        if self._shard != 0 or chosen is None or chosen.records <= self.published_records:
            return None
        self.version, self.published_records = self.version + 1, chosen.records
        self.served = chosen.snapshot
        return replace(chosen, version=self.version)

    def _judge(self, learned: int, peers: dict[int, Contribution]) -> bool:
        """True once there is a verdict; a shard with too few records goes by the others'."""
        assert self.candidate
        if self._trial.records >= self._settings.publish.gate_records:
            self.objection, self._judged_at = self._trial.objection(), learned
            return True
        frozen_at = self.candidate.learned_by_shard
        verdicts = [
            peer.facts["objection"]
            for shard, peer in peers.items()
            if self._shard == 0 and peer.facts["judged_at"] > frozen_at.get(shard, 0)
        ]
        if verdicts:
            self.objection = next(filter(None, verdicts), None)
        return bool(verdicts)

    def freeze(self, learned: int, offsets: dict[str, int], peers: dict[int, Contribution]) -> None:
        """With other shards, the candidate is the mean of all."""
        offsets = dict(offsets)
        for peer in peers.values():
            offsets |= peer.facts["offsets"]
        counts = {shard: peer.learned for shard, peer in peers.items()} | {self._shard: learned}
        self._hold(Candidate(self._averaging.mean(self.frozen(), learned, peers), counts, offsets))

    def catch_up(self, learned: int, offsets: dict[str, int]) -> None:
        """Before more is learned, the learner moves to the mean of all shards.

        All do so once for each of shard 0's releases. Averaging more often, with peers that have
        meanwhile moved on, slows the learning.
        """
        first = self._exchange.peers_of(self._shard).get(0)
        if first and first.facts["count_at_release"] != self.round:
            self.round = first.facts["count_at_release"]
            self.release(learned, offsets)
        self._averaging.fold_back()

    def _hold(self, candidate: Candidate) -> None:
        self.earlier, self.candidate, self._trial = self.candidate, candidate, Trial()
        self._judging_credit, self._held_at_freeze = _JUDGED_IN_FULL, self._learner.vocabulary.size

    def frozen(self) -> Snapshot:
        return self._learner.freeze(self.mix.shares if self._learner.weights.columns > 1 else None)

    def contribution(self, state: State) -> Contribution:
        """For the other shards of this process, once `state` is committed."""
        shifts = self._learner.recent_shifts()
        return Contribution(self.frozen(), state.arrays["uses"], shifts, state.facts)

    def save(self) -> State:
        facts = {
            "version": self.version,
            "published_records": self.published_records,
            "objection": self.objection,
            "judged_at": self._judged_at,
        }
        return State(facts, {"published_mix": self.mix.shares.copy()})

    def restore(self, state: State) -> None:
        facts = state.facts
        self.version, self.published_records = facts["version"], facts["published_records"]
        self.objection = facts["objection"] if self._settings.publish.gate else None
        self._judged_at = facts["judged_at"]
        self.mix = PublishedMix(state.arrays["published_mix"].copy())
        if facts["learned"]:
            self.rehearse(facts["learned"], facts["offsets"])
        if self.version and facts["learned"]:
            self.next_rehearsal = sys.maxsize
