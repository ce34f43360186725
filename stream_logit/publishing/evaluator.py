"""Scores records with frozen weights: for the published figures, the published mix and the gate."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_logit.base.trigger import NOT_DUE, Progress
from stream_logit.compiled.jit import Floats, Slots
from stream_logit.learning.disclosure import Disclosure
from stream_logit.learning.learner import Learner
from stream_logit.learning.learner_state import still_read
from stream_logit.learning.mixer import Mixer
from stream_logit.learning.saved_snapshot import SavedSnapshot
from stream_logit.learning.snapshot import Snapshot
from stream_logit.publishing.candidate import settings_digest
from stream_logit.publishing.event_time import EventTime
from stream_logit.publishing.timeline import Frozen, Timeline
from stream_logit.records.batch import Batch
from stream_logit.settings.schema import Settings
from stream_logit.state.part import OnRollback, Part, Stateful


class LearnedBatch(NamedTuple):
    """A batch as it was `read` and as it was `transformed`, and its entries' slots in the learner.

    `time` is its first record's event time, or 0 without a join.
    """

    read: Batch
    transformed: Batch
    slots: Slots | None
    time: int


class FrozenLogits(NamedTuple):
    """The logits of the served model, of the gate's candidate and of the last release, if any."""

    published: Floats | None = None
    candidate: Floats | None = None
    released: Floats | None = None


@dataclass(frozen=True)
class FrozenModels(Part):
    """The frozen models that a restart could not make again, and the settings they hold for.

    `served` are a join's past versions by the time since when, which also names their arrays. So
    checkpoints send each only once. `latest` is the snapshot that the mix was being judged on.
    """

    name = "frozen_models"
    on_rollback = OnRollback.RESET

    served: dict[int, SavedSnapshot]
    served_for: list[str]
    latest: SavedSnapshot | None = None
    settings_digest: int = 0


class Evaluator(Stateful[FrozenModels]):
    """Scores incoming records with frozen weights that have not learned them.

    `served` holds the published models, which give the published figures. `latest` holds the newest
    snapshots, on which the mixer judges the lanes. `released` holds what would have been served
    without a gate or a pin, on which models are compared.
    """

    state_type = FrozenModels

    def __init__(
        self, settings: Settings, learner: Learner, mixer: Mixer, event_time: EventTime
    ) -> None:
        self._settings = settings
        self._learner = learner
        self._mixer = mixer
        self._event_time = event_time
        self._disclosure = Disclosure(settings.publish)
        self.served = Timeline(event_time.wait)
        self.latest = Timeline(event_time.wait)
        self.released: Timeline | None = None
        # The latest snapshot, once more has been learned. Until then a restart can freeze it again.
        self.outdated_latest: Snapshot | None = None

    def freeze(self, snapshot: Snapshot) -> Frozen:
        """Make a snapshot the latest, and return it as it would be published.

        Where it can, it keeps the learner's slots, to save finding them again.
        """
        since = self._event_time.servable_since()
        if self._shares_slots:
            in_place = self._disclosure.published_in_place(snapshot)
            frozen = Frozen(in_place, self._learner.vocabulary.size, since)
        else:
            frozen = Frozen(self._disclosure.published(snapshot), 0, since)
        self.latest.add(frozen)
        self.outdated_latest = None
        if not self._event_time.wait:  # a join's past versions are judged on after a restart
            self.served.flatten()
        return frozen

    def serve(self, frozen: Frozen) -> None:
        """Give the published figures from this model, for events that it could have scored."""
        self.served.add(frozen._replace(since=self._event_time.servable_since()))

    def keep_released(self) -> None:
        """Score records with each release from the next on."""
        self.released = Timeline(self._event_time.wait)

    def note_release(self, frozen: Frozen) -> None:
        if self.released:
            self.released.add(frozen)

    def take_over_served(self, former: "Evaluator") -> None:
        """Go on with the served models of another learner's evaluator, without its slots."""
        served = (each._replace(held=0) for each in former.served.kept)
        self.served = Timeline(self._event_time.wait, served)

    def records_until_due(self, progress: Progress) -> int:
        """Return the records until another frozen model takes over, which only a join delays."""
        if not len(progress.times):
            return NOT_DUE
        time = int(progress.times[0])
        change = min(self.served.next_change(time), self.latest.next_change(time))
        return progress.records_before(change)

    def score(self, batch: LearnedBatch, candidate: Frozen | None) -> FrozenLogits:
        """Score a batch with the served model and the gate's candidate, and update the mixer."""
        scored: dict[Snapshot, Floats] = {}  # they are often the same one

        def logits_of(frozen: Frozen | None) -> Floats | None:
            if frozen and frozen.snapshot not in scored:
                scored[frozen.snapshot] = self._logits(frozen, batch)
            return scored[frozen.snapshot] if frozen else None

        latest = self.latest.advance_to(batch.time)
        if latest and latest is not candidate:
            self.outdated_latest = latest.snapshot
        # Within a burst, whichever lane leans towards its class would seem best.
        if latest and not self._learner.is_in_bursts:
            logits = self._judge(latest, batch.transformed, batch.slots)
            if logits is not None:
                scored[latest.snapshot] = logits
        served = self.served.advance_to(batch.time)
        released = self.released.advance_to(batch.time) if self.released else None
        return FrozenLogits(logits_of(served), logits_of(candidate), logits_of(released))

    def score_newest(self, batch: LearnedBatch) -> tuple[Floats, Floats]:
        """Return the logits of the newest served model and of the newest snapshot.

        With a join, these are not yet in force for the batch's events.
        """
        return self._logits(self.served.kept[-1], batch), self._logits(self.latest.kept[-1], batch)

    def judge_cycle(self, cycle: Batch, time: int) -> None:
        """Update the mixer from a shuffled cycle of bursts that no frozen lane has learned yet."""
        if latest := self.latest.advance_to(time):
            self._judge(latest, cycle, None)

    def _logits(self, frozen: Frozen, batch: LearnedBatch) -> Floats:
        # A snapshot of a published model adds its own bins and crosses.
        given = batch.read if frozen.snapshot.terms else batch.transformed
        return frozen.snapshot.score(given, self._slots(frozen, batch.transformed, batch.slots))

    def _judge(self, frozen: Frozen, batch: Batch, live_slots: Slots | None) -> Floats | None:
        """Let the mixer judge on a sample. Return the logits if that was the whole batch."""
        sample = self._mixer.take_sample(frozen.snapshot, batch)
        if sample is None:
            return None
        if live_slots is not None:
            live_slots = live_slots[: len(sample.keys)]
        logits = self._mixer.judge(frozen.snapshot, sample, self._slots(frozen, sample, live_slots))
        return logits if sample.size == batch.size else None

    @property
    def _shares_slots(self) -> bool:
        """Whether each published feature still has the slot that it was frozen in."""
        hands = self._learner.vocabulary.hands
        # Only then can a feature that this learner has seen once have a published weight.
        if self._settings.publish.min_frequency == 1 or self._settings.model.shards > 1:
            return not hands.evictions
        return not hands.recurring_evictions

    def _slots(self, frozen: Frozen, batch: Batch, live_slots: Slots | None) -> Slots | None:
        """Derive the entries' slots in the frozen model from the live ones, if that is possible."""
        if live_slots is None or not frozen.held or not self._shares_slots:
            return None
        others = np.flatnonzero((live_slots == 0) | (live_slots >= frozen.held))
        slots = live_slots.copy()
        slots[others] = frozen.snapshot.find(batch.keys[others])
        return slots

    def save(self) -> FrozenModels | None:
        """Return a join's past versions, or else the latest snapshot if the learner has left it.

        With a join or shards that snapshot is not saved: nearly every checkpoint would carry it.
        """
        digest = settings_digest(self._settings, self._learner)
        if self._event_time.wait:
            kept = (each for each in self.served.kept if each.may_be_saved)
            served = {each.since: SavedSnapshot.of(each.snapshot) for each in kept}
            return FrozenModels(served, self._served_for, None, digest)
        if (
            not (self.outdated_latest and self._mixer.has_a_choice)
            or self._settings.model.shards > 1
        ):
            return None
        latest = SavedSnapshot.of(self.outdated_latest)
        return FrozenModels({}, [], latest, digest)

    def restore(self, saved: FrozenModels) -> None:
        has_same_settings = saved.settings_digest == settings_digest(self._settings, self._learner)
        if saved.served_for == self._served_for:
            served = [Frozen(each.snapshot(), since=at) for at, each in saved.served.items()]
            served = [each for each in served if has_same_settings or self._is_still_read(each)]
            self.served = Timeline(self._event_time.wait, served)
            self.latest = Timeline(self._event_time.wait, served)
        if saved.latest and has_same_settings:
            self.outdated_latest = saved.latest.snapshot()
            self.latest.add(Frozen(self.outdated_latest))

    def _is_still_read(self, frozen: Frozen) -> bool:
        """Return whether records still give every feature of a model, so that none is personal."""
        rules = self._learner.rules
        snapshot = frozen.snapshot
        tree_inputs = snapshot.trees.forest.inputs if snapshot.trees else []
        return bool(still_read(snapshot.names, rules).all()) and all(map(rules.learns, tree_inputs))

    def resume(self, candidate: Frozen) -> None:
        """After a restore, judge the lanes on the gate's candidate, unless a later one is saved."""
        if not self.outdated_latest:
            self.latest.add(candidate)

    @property
    def _served_for(self) -> list[str]:
        """The settings that saved versions hold for.

        Under other settings, they may have a field that is now to be ignored.
        """
        model = self._settings.model
        return [
            str(self._event_time.wait),
            *self._settings.features.ignore,
            *(str(getattr(model, name)) for name in model.beyond_linear),
            str(model.negative_sample_rate),
        ]
