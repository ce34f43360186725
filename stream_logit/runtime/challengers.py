"""A shard's challengers. They learn each piece after the champion has, and change nothing of it."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from stream_logit.base.clock import Clock
from stream_logit.base.errors import StreamLogitError
from stream_logit.base.logs import log
from stream_logit.compiled.jit import Bytes, Flags, Floats
from stream_logit.evaluation.comparison import LossSums, PairedLosses
from stream_logit.evaluation.window import class_weights
from stream_logit.learning.learner_state import LearnerState
from stream_logit.records.batch import Batch
from stream_logit.records.reader import Reader
from stream_logit.records.reading import Reading
from stream_logit.runtime.challenger import Challenger
from stream_logit.runtime.pipeline import Outcome, Pipeline
from stream_logit.settings.join import unlabeled
from stream_logit.settings.records import FieldSettings
from stream_logit.settings.schema import Settings
from stream_logit.sharding.exchange import Contribution
from stream_logit.sharding.lineup import (
    Lineup,
    SavedChallenger,
    digest_of,
    lineup_of,
    state_of_challenger,
)
from stream_logit.state.codec import State
from stream_logit.state.part import OnRollback


class Challengers:
    """Feeds the challengers of one shard, and compares each with the champion.

    `settings` name all models. Without a clock, as for a file, no evidence fades.
    """

    def __init__(
        self,
        champion: Pipeline,
        settings: Settings | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._champion = champion
        self._clock = clock
        names = settings.model_names if settings else []
        self._settings = {
            name: settings.of_model(name) for name in names if settings and name != champion.name
        }
        self._class_weights = class_weights(champion.settings.model.negative_sample_rate)
        self._readers: dict[FieldSettings, Reader] = {}
        self.running: dict[str, Challenger] = {}
        self._saved: dict[str, SavedChallenger] = {}  # which outlasts a failure
        self._losses: dict[str, PairedLosses] = {}
        self._round = champion.publisher.last_round
        self._round_began = 0
        self._version_records = 0.0 if clock else math.inf

    def start(self, state: State | None = None) -> None:
        """Go on from a checkpoint. A challenger that it lacks starts as a copy of the champion."""
        champion = self._champion
        saved_losses = champion.stats.summary().comparisons
        against = zlib.crc32(champion.name.encode(), digest_of(champion.settings))
        self.running = {}
        self._saved = {}
        self._losses = {}
        self._round = champion.publisher.last_round
        self._round_began = champion.learned
        for name, settings in self._settings.items():
            champion.publisher.evaluator.keep_released()
            own = state and state_of_challenger(state, name, settings)
            losses = saved_losses.get(name)
            if not (own and losses and losses.against == against):
                losses = PairedLosses.none(against, champion.role.shards)
            if own:
                self._saved[name] = lineup_of(state).challengers[name]
            self._losses[name] = losses._replace(failure=None)
            with self._stopped_by_a_failure(name):
                challenger = Challenger(
                    name, settings, champion.role.shard, champion.exchange, self._clock
                )
                challenger.restore(own or self._copy_for(settings))
                self.running[name] = challenger
        champion.stats.note_comparisons(champion.name, self._losses)

    def _copy_for(self, settings: Settings) -> State:
        """Return the champion's state, without its weights if it has none or too many."""
        state = self._champion.save()
        kept = state.only(OnRollback.KEEP)
        if not 0 < state.get(LearnerState).features <= settings.model.max_features:
            return kept
        return kept.with_all_of(state.only(OnRollback.RESTORE))

    @contextmanager
    def _stopped_by_a_failure(self, name: str) -> Iterator[None]:
        """Stop a challenger whatever goes wrong with it, so that the champion goes on."""
        try:
            yield
        except Exception as error:
            is_ours = isinstance(error, StreamLogitError)
            failure = str(error) if is_ours else f"The log tells of its {type(error).__name__}."
            log.error("The challenger %s has stopped. %s", name, error, exc_info=not is_ours)
            self.running.pop(name, None)
            self._losses[name] = self._losses[name]._replace(failure=failure)
            self._champion.stats.note_comparisons(self._champion.name, self._losses)

    def learn(self, outcome: Outcome, offsets: dict[int, int], now: float) -> None:
        """Let each challenger learn the piece that the champion has just learned."""
        piece = outcome.reading
        if not (self.running and piece.batch.size):
            return
        self.freeze_with_the_champion(offsets)
        readings = {self._champion.learner.rules.settings: piece}
        for name, challenger in list(self.running.items()):
            with self._stopped_by_a_failure(name):
                fields = challenger.learner.rules.settings
                if fields not in readings:
                    readings[fields] = self._reader_of(challenger).read(_kept_only(piece).messages)
                admitted = challenger.admit(readings[fields])
                reading, is_read = _in_step(piece, admitted, is_shared=readings[fields] is piece)
                logits = challenger.learn(reading, offsets, now)
                self._count(name, outcome, logits, is_read)
        self._champion.stats.note_comparisons(self._champion.name, self._losses)

    def _reader_of(self, challenger: Challenger) -> Reader:
        """Return the reader for a challenger's fields. Those with the same share one."""
        fields = challenger.learner.rules.settings
        if fields not in self._readers:
            settings = challenger.settings
            features = settings.features
            self._readers[fields] = Reader(unlabeled(features) if settings.join.topic else features)
        return self._readers[fields]

    def _count(self, name: str, outcome: Outcome, logits: Floats, is_read: Flags) -> None:
        """Add the records that both models have read and scored, unless the feed is broken."""
        losses = self._losses[name]
        losses = losses._replace(rejected=losses.rejected + int(np.count_nonzero(~is_read)))
        if outcome.released is not None and not self._champion.breaker.is_tripped:
            is_paired = is_read & ~np.isnan(logits)
            labels = outcome.labels[is_paired]
            losses = self._with_pairs(
                losses, labels, outcome.released[is_paired], logits[is_paired]
            )
        self._losses[name] = losses

    def _with_pairs(
        self, losses: PairedLosses, labels: Bytes, champion: Floats, challenger: Floats
    ) -> PairedLosses:
        done = 0
        while done < len(labels):
            some = slice(done, done + losses.room)
            block = LossSums.of(labels[some], champion[some], challenger[some], self._class_weights)
            losses = losses.with_records(block, self._version_records)
            done += block.records
        return losses

    def freeze_with_the_champion(self, offsets: dict[int, int]) -> None:
        """Freeze the challengers if the champion has been frozen, so that neither is fresher."""
        if self._round == self._champion.publisher.last_round:
            return
        self._round = self._champion.publisher.last_round
        freezes = self._round.has_frozen
        learned = self._champion.learned
        if freezes and self._clock:
            self._version_records = learned - self._round_began
            self._round_began = learned
        for name, challenger in list(self.running.items()):
            with self._stopped_by_a_failure(name):
                challenger.publisher.take_round(learned, offsets, challenger.role.peers(), freezes)

    def use_the_pause(self, *, has_job_ended: bool) -> None:
        for name, challenger in list(self.running.items()):
            with self._stopped_by_a_failure(name):
                challenger.use_the_pause(has_job_ended=has_job_ended)

    def added_to(self, state: State) -> State:
        """Return the champion's state with the challengers in it."""
        if not self._settings:
            return state
        for name, challenger in list(self.running.items()):
            with self._stopped_by_a_failure(name):
                self._saved[name] = challenger.saved()
        return state.with_parts(Lineup(self._champion.name, self._saved))

    def contributions(self, state: State) -> dict[str, Contribution]:
        """Build what other shards average with, for each model. `state` has just been saved."""
        found = {self._champion.name: self._champion.contribution(state)}
        for name, challenger in list(self.running.items()):
            with self._stopped_by_a_failure(name):
                if own := state_of_challenger(state, name, self._settings[name]):
                    found[name] = challenger.contribution(own)
        return found


def _kept_only(piece: Reading) -> Reading:
    """Return a piece without the messages that gave no record."""
    none = np.zeros(0, np.int64)
    kept = np.arange(piece.batch.size)
    return Reading(piece.messages.take(piece.kept), piece.batch, kept, none, [], none)


def _in_step(piece: Reading, own: Reading, *, is_shared: bool) -> tuple[Reading, Flags]:
    """Return a challenger's reading with the champion's records, and mark those that it has read.

    One that it has not read stays, without features or weight, so that all models count alike.
    """
    places = piece.kept.searchsorted(own.kept) if is_shared else own.kept
    is_read = np.zeros(piece.batch.size, np.bool_)
    is_read[places] = True
    sizes = np.zeros(piece.batch.size + 1, np.int64)
    sizes[places + 1] = np.diff(own.batch.bounds)
    weights = piece.batch.weights * is_read
    batch = Batch(piece.batch.labels, weights, sizes.cumsum(), *own.batch[3:])
    return replace(piece, batch=batch), is_read
