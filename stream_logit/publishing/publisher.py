"""Turns learned weights into versions: freeze, average, ask the gate, and number."""

from collections import deque
from itertools import starmap
from typing import Any, NamedTuple

from stream_logit.base.trigger import Trigger
from stream_logit.learning.learner import Learner
from stream_logit.learning.learner_state import LearnerState
from stream_logit.learning.mixer import Mixer
from stream_logit.learning.past_weights import PastWeights
from stream_logit.model.published import Model
from stream_logit.publishing.breaker import Breaker
from stream_logit.publishing.candidate import Candidate, settings_digest
from stream_logit.publishing.evaluator import Evaluator, FrozenLogits, LearnedBatch
from stream_logit.publishing.event_time import EventTime
from stream_logit.publishing.gate import Decision, FrozenCandidate, Gate
from stream_logit.publishing.regret import Regret
from stream_logit.publishing.release_count import ReleaseCounter
from stream_logit.publishing.republishing import discloses_too_much, is_outdated
from stream_logit.publishing.served import Served, Serving
from stream_logit.publishing.shadows import ShadowSchedule
from stream_logit.publishing.timeline import Frozen
from stream_logit.publishing.versions import Versions
from stream_logit.settings.schema import Settings
from stream_logit.sharding.averaging import Averaging
from stream_logit.sharding.exchange import Peers
from stream_logit.sharding.roles import Role
from stream_logit.state.part import Stateful

Offsets = dict[int, int]


class Release(NamedTuple):
    """The result of a release, with the candidate to publish if there is one.

    `is_news` is true even if nothing is published, since the other shards follow each release.
    """

    is_news: bool = False
    candidate: Candidate | None = None
    is_held_back: bool = False


class Round(NamedTuple):
    """A release as one publisher has seen it: its count, and whether the weights were frozen."""

    number: int
    has_frozen: bool


class Publisher:
    """Puts the steps of a release in order. Each step is an object with its own state.

    Every shard freezes and evaluates candidates, but only the leader's become versions. `learned`
    and `offsets` are always the shard's own at the moment of the call.
    """

    def __init__(
        self,
        settings: Settings,
        learner: Learner,
        mixer: Mixer,
        role: Role,
        serving: Serving,
        breaker: Breaker,
    ) -> None:
        self._settings = settings
        self._learner = learner
        self._mixer = mixer
        self._role = role
        self._serving = serving
        self.event_time = EventTime(settings.join, role)
        self.counter = ReleaseCounter(settings.publish, role)
        self.versions = Versions()
        self.gate = Gate(settings.publish, role, breaker, settings_digest(settings, learner))
        self.evaluator = Evaluator(settings, learner, mixer, self.event_time)
        is_timed = settings.publish.every_seconds is not None
        needs_shadows = is_timed and (mixer.has_a_choice or self.event_time.wait > 0)
        self._shadows = ShadowSchedule(learner, self.event_time, is_needed=needs_shadows)
        self._averaging = Averaging(learner, role)
        self._regret = Regret()
        self.past = deque[PastWeights](maxlen=2)
        self.round = 0  # the leader's release that a follower last averaged at
        self.last_round = Round(0, False)
        self._adopted: Served | None = None
        self._put_off_at = 0

    @property
    def stateful_parts(self) -> list[Stateful[Any]]:
        return [
            self.event_time,
            self.counter,
            self.versions,
            self.gate,
            self.evaluator,
            self._shadows,
        ]

    @property
    def triggers(self) -> list[Trigger]:
        return [self.counter, self._shadows, self.evaluator, self.gate]

    def score(self, batch: LearnedBatch) -> FrozenLogits:
        """Return the logits of the frozen models, and test the gate's candidate."""
        logits = self.evaluator.score(batch, self.gate.candidate_at(batch.time))
        if logits.candidate is not None:
            self.gate.observe(batch.read.labels, logits.candidate, logits.published)
        if self._regret.is_waiting:
            self._regret.count(batch.read.labels, *self.evaluator.score_newest(batch))
        elif logits.published is not None:
            self._regret.count_without_waiting(batch.read.labels, logits.published)
        return logits

    @property
    def is_waiting(self) -> bool:
        """Whether a release has been put off."""
        return self._regret.is_waiting

    @property
    def is_held(self) -> bool:
        """Whether a release would publish nothing, for a pin or a gate that lacks a verdict."""
        return self.versions.pin is not None or self.gate.lacks_evidence

    @property
    def is_release_needed(self) -> bool:
        """Whether those who use the served model would lose by putting off a release."""
        if not self.evaluator.served.kept or self.counter.is_owed or self.gate.trouble:
            return True
        return not (self._regret.is_tolerable or self.is_held)

    def put_off_release(self, learned: int) -> None:
        """Freeze the weights as a release would, but only to compare the served model with."""
        if not (self._regret.is_waiting and learned == self._put_off_at):
            self._mixer.renew_credit()
            self.evaluator.freeze(self._mixer.blended(self._mixer.freeze()))
            self._shadows.plan(learned)
        self._put_off_at = learned
        self._regret.is_waiting = True

    def has_news(self, learned: int, peers: Peers) -> bool:
        """Return whether anything was learned since the last release, or may only now go out."""
        return self.counter.has_news(learned, peers) or self.gate.has_reopened(peers)

    def release(self, learned: int, offsets: Offsets) -> Release:
        """Release what was learned since the last release. A follower only restarts its count."""
        peers = self._role.peers()  # looked at once, since they arrive on other threads
        self._regret.is_waiting = False
        if not self.has_news(learned, peers):
            return Release()
        self.counter.restart(learned, peers)
        if not (self._role.publishes and self._is_trained(peers)):
            return Release()

        tested = self.gate.under_test
        decision, new = self._begin_round(learned, offsets, peers)
        chosen = {Decision.PUBLISH_NEW: new, Decision.PUBLISH_TESTED: tested}.get(decision)
        if not (chosen and self.versions.admits(chosen.candidate)):
            is_held_back = decision is Decision.HOLD_BACK or bool(self.gate.trouble)
            return Release(is_news=True, is_held_back=is_held_back)
        self.evaluator.serve(chosen.frozen)
        return Release(is_news=True, candidate=self.versions.number(chosen.candidate))

    def needs_a_stand_in(self, *, is_quiet: bool) -> bool:
        """Return whether the breaker holds, and a version should be made from before the trouble.

        The served one may have learned the first broken records, be far older than the break, or
        have a field that is now left out. And the doubt of a shard that `is_quiet` could last for
        ever, while the others learn on.
        """
        if not (self._role.publishes and self.gate.trouble):
            return False
        if self.versions.pin or self._settings.publish.gate:
            return False
        served = self._serving.model
        if served and is_outdated(served, self._settings):
            return True
        peers = self._role.peers()
        if breaks := self.gate.breaks(peers):
            return not all(starmap(self.versions.is_last_before, breaks.items()))
        learned = ((shard, peer.learned_from[0]) for shard, peer in peers.items())
        return is_quiet and any(count > self.versions.learned_by(shard) for shard, count in learned)

    def freeze_stand_in(self, learned: int, offsets: Offsets) -> Candidate | None:
        """Freeze the mean of all shards without asking the gate, unless it is untrained."""
        peers = self._role.peers()
        if not self._is_trained(peers):
            return None
        return self._freeze_candidate(learned, offsets, peers).candidate

    def publish_stand_in(self, candidate: Candidate) -> Release:
        """Make a candidate from before a break the next version."""
        self.evaluator.serve(Frozen(candidate.to_serve(self._settings)))
        return Release(is_news=True, candidate=self.versions.number(candidate), is_held_back=True)

    def owe_a_release(self) -> None:
        """Make the next release a new version, for weights that changed without new records."""
        self.counter.owe_a_release()
        self.versions.admit_same_records()

    def served_as_learned(self) -> Model | None:
        """Return the served model, unless a newer one is held back or about to be released."""
        served = self._serving.model
        if not served or self.versions.pin or self.gate.reason:
            return None
        return served if served.records == self.versions.published_records else None

    def _is_trained(self, peers: Peers) -> bool:
        """Return whether any shard has taken a learning step.

        None has while every record so far has the weight 0, or waits in a window to be shuffled.
        """
        theirs = (peer.state.get(LearnerState).steps for peer in peers.values())
        return self._learner.steps > 0 or any(theirs)

    def _begin_round(
        self, learned: int, offsets: Offsets, peers: Peers
    ) -> tuple[Decision, FrozenCandidate | None]:
        """Ask the gate about the last round, and unless it waits, freeze the mean of all shards."""
        decision = self.gate.decide(learned, peers)
        return decision, self.take_round(learned, offsets, peers, decision is not Decision.WAIT)

    def take_round(
        self, learned: int, offsets: Offsets, peers: Peers, freezes: bool
    ) -> FrozenCandidate | None:
        """Note a release, and if it `freezes`, return the mean of all shards as a new candidate."""
        self._shadows.note_release(learned)
        self._mixer.renew_credit()
        self.last_round = Round(self.last_round.number + 1, freezes)
        if not freezes:
            return None
        new = self._freeze_candidate(learned, offsets, peers)
        self.evaluator.note_release(new.frozen)
        return new

    def _freeze_candidate(
        self, learned: int, offsets: Offsets, peers: Peers | None = None
    ) -> FrozenCandidate:
        """Freeze a new candidate, and hand it to the gate. With `peers` it is the mean of all."""
        snapshot = self._mixer.freeze()
        uses = None
        learned_by_shard = {self._role.shard: learned}
        offsets = dict(offsets)
        if peers is not None:
            snapshot, uses = self._averaging.average(snapshot, learned, peers)
            for shard, peer in peers.items():
                learned_by_shard[shard], their_offsets = peer.learned_from
                offsets |= their_offsets
        if self._settings.publish.gate and uses is None:
            uses = self._learner.vocabulary.uses()
        snapshot = self._mixer.blended(snapshot)
        frozen = self.evaluator.freeze(snapshot)
        if uses is None:
            snapshot = snapshot.flattened()
        new = FrozenCandidate(Candidate(snapshot, learned_by_shard, offsets, uses=uses), frozen)
        self.gate.test(new)
        self.past.append(PastWeights.of(learned, snapshot))
        return new

    def catch_up(self, learned: int, offsets: Offsets) -> None:
        """Take up what happened elsewhere: a new served version, and the mean of all shards.

        A follower averages once for each of the leader's releases. More often slows the learning.
        """
        self._adopt_served()
        peers = self._role.peers()
        leaders_round = self.counter.leaders_round(peers)
        if leaders_round not in (0, self.round):
            self.round = leaders_round
            self._begin_round(learned, offsets, peers)
        self.fold_back()

    def fold_back(self) -> None:
        """Go on from the last mean of all shards, if the learner does not yet."""
        self._averaging.fold_back()

    def _adopt_served(self) -> None:
        """Evaluate the served model, unless this shard published it and so evaluates it already."""
        newest = self._serving.newest
        if newest and newest is not self._adopted:
            self._adopted = newest
            if not (self._role.publishes and self.evaluator.served.kept):
                may_be_saved = not discloses_too_much(newest.model, self._settings)
                self.evaluator.serve(Frozen(newest.snapshot, may_be_saved=may_be_saved))

    def take_shadow_snapshot_if_due(self, learned: int, offsets: Offsets, now: float) -> None:
        """Freeze the weights for evaluation only. Before any release, they are the candidate."""
        if not self._shadows.is_due(learned):
            return
        if self._shadows.has_released:
            frozen = self.evaluator.freeze(self._mixer.blended(self._mixer.freeze()))
        else:
            frozen = self._freeze_candidate(learned, offsets).frozen
        if self._is_in_a_joins_backlog(now):
            self.evaluator.serve(frozen)
        self._shadows.plan(learned)

    def _is_in_a_joins_backlog(self, now: float) -> bool:
        """Return whether old events are being learned, for which no real version was served.

        Shadow snapshots then stand in for the versions that those events would have had.
        """
        publish = self._settings.publish
        if not (self.event_time.wait and publish.every_seconds):
            return False
        if publish.gate or self.versions.pin:
            return False
        seconds_behind = now - self.event_time.servable_since() / 1000
        return seconds_behind > 2 * publish.interval

    def resume(self, learned: int, offsets: Offsets) -> None:
        """Finish a restore: freeze the restored weights in place of what was not saved."""
        self._shadows.resume(learned, has_released=self.versions.newest > 0)
        if tested := self.gate.under_test:
            own_count = tested.candidate.learned_by_shard.get(self._role.shard, 0)
            self.past.append(PastWeights.of(own_count, tested.candidate.snapshot))
            self.evaluator.resume(tested.frozen)
        elif (snapshot := self.evaluator.outdated_latest) and not self._settings.publish.gate:
            self.past.append(PastWeights.of(0, snapshot))  # its count is not saved
        else:
            self._freeze_candidate(learned, offsets)
