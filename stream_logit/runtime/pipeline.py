"""One model in one shard: it transforms, scores, learns and tracks each piece of the stream."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stream_logit.base.clock import Clock
from stream_logit.base.errors import SettingsError, quoted
from stream_logit.base.logs import log
from stream_logit.base.trigger import Trigger
from stream_logit.compiled.jit import Bytes, Floats
from stream_logit.evaluation.drift_report import DriftEvent
from stream_logit.evaluation.review import Review
from stream_logit.evaluation.tracker import Scored, Tracker, Trouble
from stream_logit.evaluation.trackers import TRACKERS
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.features.crosses import spans
from stream_logit.learning.disclosure import Disclosure
from stream_logit.learning.learner import Learner
from stream_logit.learning.learner_state import LearnerState
from stream_logit.learning.mixer import Mixer
from stream_logit.learning.sentinel_weights import as_learned
from stream_logit.learning.snapshot import Snapshot
from stream_logit.learning.trees.trainer import TreesState, TreeTrainer
from stream_logit.learning.weights import Scores
from stream_logit.model.features import MAX_FEATURES, too_many_pairs
from stream_logit.model.published import Model
from stream_logit.publishing.breaker import BREAKER, Breaker
from stream_logit.publishing.candidate import Candidate, sampling_shift
from stream_logit.publishing.evaluator import FrozenLogits, LearnedBatch
from stream_logit.publishing.publisher import Publisher, Release
from stream_logit.publishing.served import Serving
from stream_logit.records.batch import Batch
from stream_logit.records.reading import Reading
from stream_logit.runtime.command_counts import ACCEPT, FORGET_SCORES, CommandFollower
from stream_logit.runtime.shard_stats import Mark, ShardStats
from stream_logit.settings.challengers import MAIN
from stream_logit.settings.schema import Settings
from stream_logit.sharding.exchange import Contribution, Exchange
from stream_logit.sharding.roles import Role
from stream_logit.state.breaks import Break, before_the_break
from stream_logit.state.codec import State
from stream_logit.state.common import offsets_of
from stream_logit.state.nested import Nested
from stream_logit.state.part import OnRollback, Stateful


class Outcome(NamedTuple):
    """The result of scoring and learning some messages.

    The logits are from before each record was learned.
    """

    reading: Reading
    live: Floats
    published: Floats | None
    lanes: Floats | None
    drifts: Sequence[DriftEvent]
    changes: Sequence[DataWarning]
    released: Floats | None = None  # of the last release, for comparing models

    @property
    def labels(self) -> Bytes:
        return self.reading.batch.labels


class Pipeline:
    """One model as one shard learns it: its learner, trees, publisher, trackers and stats.

    `exchange` and `serving` are shared by a process's shards. Without a clock, as for a file, only
    records count and no time passes.
    """

    def __init__(
        self,
        settings: Settings,
        shard: int = 0,
        exchange: Exchange | None = None,
        serving: Serving | None = None,
        clock: Clock | None = None,
        name: str = MAIN,
    ) -> None:
        self.name = name
        self.settings = settings
        self.serving = serving or Serving(settings.model)
        self._clock = clock
        self._shift = sampling_shift(settings)
        self.exchange = exchange or Exchange()
        self.role = Role(shard, settings.model.shards, self.exchange.of_model(name))
        self.stats = ShardStats(settings)
        self.breaker = Breaker(settings)
        self._commands = CommandFollower()
        self.is_release_urgent = False
        self._at_release = 0
        self._assemble()

    def _assemble(self) -> None:
        """Build anew all that learns from the records."""
        settings = self.settings
        self.learner = Learner(settings.model, settings.features, leads=self.role.publishes)
        self.trees = None
        if settings.model.trees:
            self.trees = TreeTrainer(settings, self.learner, self._clock, grows=self.role.publishes)
        self.mixer = Mixer(self.learner, self.trees)
        self.publisher = Publisher(
            settings, self.learner, self.mixer, self.role, self.serving, self.breaker
        )
        self._trackers = [tracker(settings) for tracker in TRACKERS]
        self.review = Review(self.learner, self.trees, Disclosure(settings.publish))

    @property
    def stateful_parts(self) -> list[Stateful[Any]]:
        """Everything of this model that a checkpoint saves, in the order of restoring."""
        watching = [*self._trackers, *self.stats.stateful_parts, self.breaker, self._commands]
        return [*self._learning_parts, *watching]

    @property
    def _learning_parts(self) -> list[Stateful[Any]]:
        return [
            self.role,
            *self.learner.stateful_parts,
            *filter(None, [self.trees]),
            self.mixer,
            *self.publisher.stateful_parts,
        ]

    @property
    def trackers(self) -> list[Tracker[Any]]:
        """The registered trackers, and that of the slices, which other threads read."""
        return [*self._trackers, self.stats.slices]

    @property
    def triggers(self) -> list[Trigger]:
        """Everything of this model that ends a piece of the stream."""
        trees = filter(None, [self.trees])
        return [self.learner.transforms, *trees, *self.publisher.triggers, self.breaker]

    @property
    def learned(self) -> int:
        return self.stats.counts["learned"]

    @property
    def has_news(self) -> bool:
        """Whether anything was learned since the last release."""
        return self.publisher.has_news(self.learned, self.role.peers())

    def admit(self, reading: Reading) -> Reading:
        """Prepare for a reading, and return it without the records that this model rejects."""
        return self.learner.transforms.admit(reading)

    def catch_up(self, offsets: dict[int, int]) -> None:
        """Take up what other shards and instances have done. Call it before each piece."""
        self.publisher.catch_up(self.learned, offsets)
        self._follow_the_leader()
        self.follow_commands()
        self.breaker.plan(self.learned, self.learner.vocabulary.size)
        if self.breaker.needs_a_savepoint(self.learned):
            self.breaker.keep(self._save_only(OnRollback.RESTORE), self.learned, offsets)

    def _follow_the_leader(self) -> None:
        """Adopt the leader's bin edges and trees, so that all shards use the same ones."""
        if leader := self.role.leader_among(self.role.peers()):
            self.learner.transforms.follow(leader)
            if self.trees and (trees := leader.find(TreesState)):
                self.trees.follow(trees)

    def follow_commands(self) -> None:
        """Do this shard's part of the commands that the leader has carried out."""
        signals = self._commands.take_signals(self.role.leader_among(self.role.peers()))
        if FORGET_SCORES in signals:
            self.stats.forget_scores()
        if ACCEPT in signals:
            for tracker in self.trackers:
                tracker.accept()
            self.breaker.reset()
        if signals:
            self._note_trackers()
            self.is_release_urgent |= not self.role.publishes  # so that the leader hears of it

    def process(self, piece: Reading) -> Outcome:
        """Transform, score, learn and track a piece of an admitted reading.

        No trigger may fall due within the piece.
        """
        batch = piece.batch
        times = self.publisher.event_time.times_of(piece)
        transformed = self.learner.transforms.apply(batch, learn=True)
        scores = self.learner.learn(transformed)
        first_time = int(times[0]) if len(times) else 0
        learned = LearnedBatch(batch, transformed, scores.slots, first_time)
        published, _, released = self._score_frozen(learned, scores)
        live = self._learn_with_trees(learned, scores.live)
        self.publisher.event_time.advance(times)
        scored = Scored(
            batch=batch,
            learned_before=self.learned,
            now=self._clock.now() if self._clock else None,
            live=live + self._shift,
            published=None if published is None else published + self._shift,
            steady=scores.steady,
            shift=self._shift,
            learner=self.learner,
            past=self.publisher.past,
        )
        drifts, changes = self._watch(piece, scored)
        released = None if released is None else released + self._shift
        lanes = scores.lanes
        return Outcome(piece, scored.live, scored.published, lanes, drifts, changes, released)

    def _watch(self, piece: Reading, scored: Scored) -> tuple[list[DriftEvent], list[DataWarning]]:
        """Track and count a piece, and return the drifts and the warnings that are new."""
        drifts, changes = self._track(scored)
        self.stats.enter(piece, scored, drifts)
        return drifts, changes

    def _score_frozen(self, batch: LearnedBatch, scores: Scores) -> FrozenLogits:
        logits = self.publisher.score(batch) if batch.read.size else FrozenLogits()
        for cycle in scores.cycles:
            self.publisher.evaluator.judge_cycle(cycle, batch.time)
        return logits

    def _learn_with_trees(self, batch: LearnedBatch, linear: Floats) -> Floats:
        """Return the live logits with any trees blended in, and sample for the next trees."""
        if not self.trees:
            return linear
        live = self.trees.score(batch.transformed, linear, learn=True)
        self.trees.add(batch.read, self.learned + batch.read.size)
        return live

    def _track(self, scored: Scored) -> tuple[list[DriftEvent], list[DataWarning]]:
        """Show a batch to every tracker, and return the drifts and the warnings that are new."""
        findings = [tracker.track(scored) for tracker in self.trackers]
        drifts = [drift for found in findings for drift in found.drifts]
        warnings = [warning for found in findings for warning in found.warnings]
        breaks = [trouble for found in findings for trouble in found.breaks]
        was_tripped = self.breaker.is_tripped
        self._tell_the_breaker(scored.learned_before + scored.batch.size, breaks)
        if self.breaker.trouble and self.breaker.is_tripped and not was_tripped:
            warnings += self.breaker.warnings()
            self._mark(f"The breaker tripped, since {self.breaker.trouble.reason}.")
        self._note_trackers()
        return drifts, warnings

    def _tell_the_breaker(self, learned: int, breaks: Sequence[Trouble]) -> None:
        standing = [trouble for tracker in self.trackers if (trouble := tracker.trouble())]
        unproven = max(tracker.unproven_records() for tracker in self.trackers)
        self.breaker.observe(learned, breaks, standing, unproven)

    def _mark(self, text: str) -> None:
        """Note what the breaker has done, and have it take effect at once."""
        shard = f"Shard {self.role.shard}. " * self.role.has_peers
        now = self._clock.now() if self._clock else 0.0
        self.stats.mark(Mark(now, BREAKER, shard + text), self.publisher.versions.pin)
        self.is_release_urgent = True

    def _note_trackers(self) -> None:
        warnings = [warning for tracker in self.trackers for warning in tracker.warnings()]
        gauges = [gauge for tracker in self.trackers for gauge in tracker.gauges()]
        self.stats.note_trackers([*self.breaker.warnings(), *warnings], gauges)
        self.publisher.gate.note_warnings({warning.kind for warning in warnings})

    def release(self, offsets: dict[int, int]) -> Release:
        """Release what has been learned, or else a version from before a break if one is needed."""
        self.is_release_urgent = False
        release = self.publisher.release(self.learned, offsets)
        needs_one = self.publisher.needs_a_stand_in(is_quiet=self.learned == self._at_release)
        self._at_release = self.learned
        if needs_one and (candidate := self._stand_in(offsets)):
            return self.publisher.publish_stand_in(candidate)
        return release

    def _stand_in(self, offsets: dict[int, int]) -> Candidate | None:
        """Freeze the mean of all shards as each was before its break."""
        learned = self.learned
        if self.breaker.trouble:
            learned, offsets, _ = self.breaker.savepoint
        return self.before_the_break().publisher.freeze_stand_in(learned, offsets)

    def before_the_break(self) -> "Pipeline":
        """Return a copy without what was learned from a feed that may be broken."""
        copy = Pipeline(self.settings, self.role.shard, self.exchange, name=self.name)
        copy.restore(before_the_break(self.save()))
        return copy

    def undo_the_break(self, offsets: dict[int, int]) -> int:
        """Roll back to the breaker's savepoint, and return how many records that undoes.

        Reading goes on where it is, and the count of learned records stays.
        """
        savepoint = self.breaker.savepoint
        undone = self.learned - savepoint.learned
        state = self._save_only(OnRollback.KEEP).with_all_of(savepoint.state)
        evaluator = self.publisher.evaluator
        self.breaker.reset()
        self._assemble()
        self._restore(state, offsets)
        self.publisher.evaluator.take_over_served(evaluator)
        self.publisher.owe_a_release()
        self.stats.forget_scores()
        self._note_trackers()
        self._mark(f"The feed is mended. What was learned from {undone:,} records is undone.")
        return undone

    def use_the_pause(self, *, has_job_ended: bool) -> None:
        """Do what need not wait for the next record: grow due trees, and learn held records."""
        if self.trees:
            self.trees.tend(self.learned)
        if has_job_ended:
            self.end_burst()

    def end_burst(self) -> None:
        """Tell the learner that the stream has paused, so that it may learn the records it holds.

        This way a batch job's records need not wait for the next job.
        """
        cycle = self.learner.end_burst()
        if cycle is not None:
            self.publisher.evaluator.judge_cycle(cycle, self.publisher.event_time.known_until)
            self.publisher.owe_a_release()

    def score(self, batch: Batch) -> Floats:
        """Return the live model's logits for a batch, without changing anything."""
        transforms = self.learner.transforms
        sizes = transforms.sizes(batch, admit=False)
        if sizes.max(initial=0) > MAX_FEATURES:
            raise too_many_pairs()
        logits = [np.zeros(0)]
        for start, stop in spans(sizes):
            transformed = transforms.apply(batch.cut(start, stop), learn=False)
            live = self.learner.score(transformed).live
            logits.append(self.trees.score(transformed, live, learn=False) if self.trees else live)
        return np.concatenate(logits) + self._shift

    def live(self) -> Candidate:
        """Freeze the live model as a candidate, without releasing it."""
        frozen = self.learner.freeze()
        if self.trees and self.trees.forest:
            frozen = frozen.blended(self.trees.blend, self.trees.forest)
        return self._as_candidate(frozen)

    def publishable(self) -> Candidate:
        """Return what a release would freeze now, ignoring the gate and the other shards."""
        return self._as_candidate(self.mixer.blended(self.mixer.freeze()))

    def _as_candidate(self, snapshot: Snapshot) -> Candidate:
        version = max(1, self.publisher.versions.newest + self.has_news)
        return Candidate(snapshot, {self.role.shard: self.learned}, {}, version)

    def contribution(self, state: State) -> Contribution:
        """Build what this process's other shards average with. `state` has just been saved."""
        if self.breaker.trouble:
            return Contribution.of(state, self.settings)
        uses = self.learner.vocabulary.uses()
        return Contribution(state, self.mixer.freeze(), uses, self.learner.recent_shifts())

    def start_from(self, model: Model) -> None:
        """Warm-start the learner and the trees from a published model."""
        check_warm_start(model, self.settings)
        start = Snapshot.served(as_learned(model, self.learner.rules), self.settings.model)
        self.learner.start_from(start, model.records)
        if not self.role.publishes:
            self.learner.vocabulary.forget_counts()
        if self.trees and start.trees:
            self.trees.start_from(start.trees, model.records)
            if self.trees.forest and self.mixer.blend:
                self.mixer.blend.trust_trees(start.trees.factors)

    def save(self) -> State:
        return State.saved_by(self.stateful_parts)

    def _save_only(self, treatment: OnRollback) -> State:
        parts = self.stateful_parts
        return State.saved_by(part for part in parts if part.state_type.on_rollback is treatment)

    def restore(self, state: State) -> None:
        """Go on from a checkpoint or a savepoint. Call it on a new pipeline."""
        self._restore(self._with_adapted_break(state), offsets_of(state))
        self.follow_commands()
        self._tell_the_breaker(self.learned, [])
        self._note_trackers()

    def _restore(self, state: State, offsets: dict[int, int]) -> None:
        state.restore_into(self.stateful_parts)
        if self.learned:
            self.publisher.resume(self.learned, offsets)

    def _with_adapted_break(self, state: State) -> State:
        """Take the fields that are now left out from a break's savepoint too."""
        broken = state.find(Break)
        if not broken or state.get(LearnerState).fields_digest == self.learner.fields_digest:
            return state
        adapted = Pipeline(self.settings, self.role.shard)
        adapted.restore(broken.savepoint.state())
        savepoint = Nested.of(adapted._save_only(OnRollback.RESTORE))
        return state.with_parts(replace(broken, savepoint=savepoint))


def check_warm_start(model: Model, settings: Settings) -> None:
    """Refuse a starting model that is too large, and warn if it predicts another class."""
    if model.size > settings.model.max_features:
        raise SettingsError(
            f"The model to start from has {model.size:,} features. Raise model.max_features."
        )
    theirs = model.rules.settings
    ours = settings.records
    if theirs.positive and ours.positive and theirs.positive.lower() != ours.positive.lower():
        log.warning(
            "The model to start from predicts %s, and records.positive is %s.",
            quoted(theirs.positive),
            quoted(ours.positive),
        )
