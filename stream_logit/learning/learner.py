"""Scores records, then learns them. The result never depends on how they were batched."""

import math
import zlib
from collections.abc import Iterable

import numpy as np

from stream_logit.base.errors import SettingsError
from stream_logit.base.state import State
from stream_logit.compiled.jit import Flags, Floats, Ints, Slots, Table
from stream_logit.learning.forgetting import not_ignored, stored_names, with_only
from stream_logit.learning.mixing import LiveMix
from stream_logit.learning.running import CLIP
from stream_logit.learning.scaler import Move, Scaler, leave_raw
from stream_logit.learning.snapshot import CENTER, PER_UNIT, Snapshot, numeric_slots, rescale
from stream_logit.learning.standardize import Scaled
from stream_logit.learning.step import Schedule
from stream_logit.learning.terms.terms import Terms
from stream_logit.learning.vocabulary import INTERCEPT_NAME, Vocabulary
from stream_logit.learning.weights import Lanes, OneFloor, Scores
from stream_logit.model.features import RecordRules
from stream_logit.records.batch import Batch
from stream_logit.records.names import Names
from stream_logit.settings.records import FieldSettings
from stream_logit.settings.schema import ModelSettings

_WARM_STEPS = 10_000
_SETTLING_RECORDS = 200
_MAX_HELD_PIECES = 64
_Pieces = Iterable[tuple[Scaled, list[Move]]]


class Learner:
    def __init__(self, settings: ModelSettings, fields: FieldSettings) -> None:
        self.settings, self.fields = settings, fields
        floor = settings.alpha_floor
        self.weights = Lanes(settings) if floor == "auto" else OneFloor(settings, floor)
        self.steps = 0
        # Its part in the mean of all shards, which shrinks its steps by that much.
        self.part = 1 / settings.shards
        self._hold_features(Names.of([INTERCEPT_NAME]), np.zeros(1))
        self._rules = RecordRules(fields)
        self.terms = Terms(settings, self._rules)  # the batches that it is given have them added
        # Tells whether a saved state was learned under the same rules.
        rules = fields.model_dump_json(include=set(FieldSettings.model_fields))
        if settings.bins or settings.crosses:
            rules += settings.model_dump_json(include={"bins", "crosses"})
        self._fields_digest = zlib.crc32(rules.encode())
        self.scaler = Scaler(settings.max_features + 1, self._rules)
        self._window: list[Batch] = []
        self._windows_done = 0
        # Warm-started on raw numbers: the first records only show where their scale lies.
        self._settling = False

    def _hold_features(self, names: Names, uses: Floats, hand: int = 0, evictions: int = 0) -> None:
        if len(uses) - 1 > self.settings.max_features:
            raise SettingsError(
                f"model.max_features is {self.settings.max_features:,}, but the model holds "
                f"{len(uses) - 1:,} features. It can be raised, but not set below that."
            )
        self.vocabulary = Vocabulary(self.settings.max_features, names, uses, hand, evictions)

    @property
    def alpha(self) -> float:
        floor = self.weights.floor() / self.part
        return self.settings.alpha_gain / (1 + self.steps) + floor

    def learn(self, batch: Batch) -> Scores:
        pieces, start = [], 0
        while self._settling or self.settings.shuffle or self.settings.passes > 1:
            size = _SETTLING_RECORDS if self._settling else self.settings.window
            room = max(0, size - sum(held.size for held in self._window))
            piece = batch.cut(start, start + room)
            deferred = self._settling or self.settings.shuffle
            pieces.append(self.score(piece) if deferred else self._learn_now(piece))
            self._window.append(Batch.join([piece]))
            if piece.size == room:
                self._finish_window()
            elif len(self._window) > _MAX_HELD_PIECES:
                self._window = [Batch.join(self._window)]
            start += piece.size
            if start == batch.size:
                return Scores.join(pieces)
        return Scores.join([*pieces, self._learn_now(batch.cut(start, batch.size))])

    def score(self, batch: Batch) -> Scores:
        """Changes nothing."""
        if self._settling:
            logits = self.freeze().score(batch)
            return Scores(logits, logits)
        unweighted = batch._replace(weights=np.zeros(batch.size))
        return self._pass_over(unweighted, 0, self.steps)

    def _learn_now(self, batch: Batch) -> Scores:
        slots, fresh = self.vocabulary.admit(batch)
        pieces = []
        for scaled, moves in self._scale(batch, slots, fresh, update=True):
            pieces.append(self.weights.learn(scaled, self._schedule(0, self.steps)))
            self.steps += int(np.count_nonzero(scaled.weights))
            for slot, factor, shift in moves:
                rows = self.weights.rows[:, : self.weights.columns]
                rows[0] += shift * rows[slot]
                rows[slot] *= factor
        return Scores.join(pieces)._replace(slots=slots)

    def _pass_over(self, batch: Batch, j: int, i: int) -> Scores:
        """Takes in no new feature, and leaves the scaler as it is."""
        pieces = []
        for scaled, _ in self._scale_known(batch, update=False):
            pieces.append(self.weights.learn(scaled, self._schedule(j, i)))
            i += int(np.count_nonzero(scaled.weights))
        return Scores.join(pieces)

    def _schedule(self, j: int, i: int) -> Schedule:
        """Its `floor` is what the weights multiply their own floors by."""
        settings = self.settings
        return Schedule(settings.alpha_gain, 1 / self.part, float(j), float(i), settings.l2)

    def _scale(self, batch: Batch, slots: Slots, fresh: Flags, *, update: bool) -> _Pieces:
        if self.settings.standardize:
            return self.scaler.scale(batch, slots, fresh, update=update)
        return [(leave_raw(batch, slots, fresh), [])]

    def _scale_known(self, batch: Batch, *, update: bool) -> _Pieces:
        slots = self.vocabulary.find(batch.keys)
        return self._scale(batch, slots, np.zeros(len(slots), np.bool_), update=update)

    def _finish_window(self) -> None:
        window, self._window = Batch.join(self._window), []
        if self._settling:
            raw = self.freeze()
            self._reset_scaler()
            list(self._scale_known(window, update=True))
            self._settling = False
            self._keep_unmoved_numbers(raw)
            rows = raw.rows[:, : self.weights.columns].astype(np.float64)
            rescale(rows, np.arange(len(rows)), raw.scaling, self._scaling(raw.names))
            self.weights.rows[: len(rows), : self.weights.columns] = rows
            self._learn_now(window)
            return
        order = np.random.default_rng([self.settings.seed, self._windows_done])
        if self.settings.shuffle:
            self._learn_now(window.take(order.permutation(window.size)))
        first_step = self.steps - int(np.count_nonzero(window.weights))
        for j in range(1, self.settings.passes):
            again = window.take(order.permutation(window.size))
            self._pass_over(again, j, max(first_step, 0))
        self._windows_done += 1

    def _keep_unmoved_numbers(self, raw: Snapshot) -> None:
        """A number without spread so far keeps its old scale, or its weight would be lost."""
        numbers = self.numbers()
        unmoved = numbers[self.scaler.scaling(numbers)[:, PER_UNIT] == 0]
        scaling = self.scaler.scaling(unmoved)
        scaling[:, PER_UNIT] = raw.scaling[unmoved, PER_UNIT]
        self.scaler.start_from(unmoved, scaling)

    def numbers(self) -> Ints:
        """The slots that hold numbers."""
        return numeric_slots(self.vocabulary.names())

    def _reset_scaler(self) -> None:
        self.scaler.clear(self.numbers())
        self.scaler.apply_settings(self.numbers(), self.vocabulary.names())

    def _scaling(self, names: Names) -> Floats:
        scaling = np.zeros((self.vocabulary.size, 2))
        scaling[:, PER_UNIT] = 1
        if self.settings.standardize:
            numbers = numeric_slots(names)
            scaling[numbers] = self.scaler.scaling(numbers)
        return scaling

    def freeze(self, mix: Floats | None = None) -> Snapshot:
        """A copy of the weights, combined by `mix` or else as the live model combines them."""
        names, clipped = self.vocabulary.names(), self.settings.standardize and not self._settling
        rows, scaling = self.weights.rows[: self.vocabulary.size].copy(), self._scaling(names)
        numbers = numeric_slots(names)
        if clipped:
            frozen = self.scaler.frozen_scaling(numbers)
            rescale(rows[:, : self.weights.columns], numbers, scaling[numbers], frozen)
            scaling[numbers] = frozen
        mix = self.weights.coefficients() if mix is None else mix.copy()
        clip = CLIP if clipped else math.inf
        snapshot = Snapshot(names, self.vocabulary.keys(), rows, mix, scaling, clip)
        return snapshot.clamped_for(dict(self.scaler.mixtures(numbers)))

    def recent_shifts(self) -> Floats:
        """By slot: how far a number's last few values lie from its mean, in deviations."""
        shifts, numbers = np.zeros(self.vocabulary.size), self.numbers()
        shifts[numbers] = self.scaler.recent_shifts(numbers)
        return shifts

    def follow(self, mean: Snapshot) -> None:
        """Goes on from the mean of all shards: its weights, and the scale of its numbers."""
        mean = mean.as_learned
        columns, theirs = self.weights.columns, mean.find(self.vocabulary.keys())
        ours = np.flatnonzero(np.concatenate([[True], theirs[1:] != 0]))
        self.weights.rows[ours, :columns] = mean.rows[theirs[ours], :columns]
        numbers = self.numbers()
        numbers = numbers[(theirs[numbers] != 0) & (mean.scaling[theirs[numbers], PER_UNIT] > 0)]
        if self.settings.standardize and not self._settling:
            self._follow_scales(numbers, mean.scaling[theirs[numbers]])

    def _follow_scales(self, numbers: Ints, scaling: Floats) -> None:
        keeps = self.scaler.keeps_own_scale(numbers, scaling)
        self.scaler.follow(numbers[~keeps], scaling[~keeps])
        kept, uses = numbers[keeps], self.vocabulary.uses()
        own = self.scaler.scaling(kept)
        # So that the mean logit stays, where the others fill in zeros and this shard does not.
        own[:, CENTER] *= np.where(self.scaler.is_dense(kept), uses[kept] / max(uses[0], 1), 1)
        rescale(self.weights.rows[:, : self.weights.columns], kept, scaling[keeps], own)

    def start_from(self, start: Snapshot, steps: int) -> None:
        """Begins at a finished model's weights, with steps small enough to keep them."""
        self.terms.adopt(start.names)
        start = start.take(np.flatnonzero(self._wanted(start.names)))
        self.steps = max(steps, _WARM_STEPS)
        uses = np.full(len(start.keys), float(_WARM_STEPS))
        self._hold_features(start.names, uses)
        numbers, weights = numeric_slots(start.names), start.weights[:, None].copy()
        self._reset_scaler()
        self.scaler.start_from(numbers, start.scaling[numbers])
        if not self.settings.standardize:
            rescale(weights, np.arange(len(weights)), start.scaling, self._scaling(start.names))
        self.weights.start_from(weights[:, 0], uses)
        self._settling = self.settings.standardize and math.isinf(start.clip) and len(numbers) > 0

    def _wanted(self, names: Names) -> Flags:
        return not_ignored(names, self._rules) & self.terms.still_made(names)

    def take_features(self, merged: Snapshot, uses: Floats, steps: int) -> None:
        """Begins where several shards together left off."""
        kept = np.sort(np.argsort(-uses[1:], kind="stable")[: self.settings.max_features]) + 1
        kept = np.concatenate([[0], kept])
        merged = merged.as_learned.take(kept)
        self.terms.adopt(merged.names)
        self.steps, self._window = steps, []
        self._hold_features(merged.names, uses[kept])
        self._reset_scaler()
        numbers = np.intersect1d(self.numbers(), np.flatnonzero(merged.scaling[:, PER_UNIT]))
        self.scaler.start_from(numbers, merged.scaling[numbers])
        self.weights.rows[: len(kept)] = merged.rows

    def save(self) -> State:
        names, window = self.vocabulary.names().compact(), Batch.join(self._window)
        arrays: dict[str, Table] = {
            "names": names.data,
            "name_lengths": names.lengths().astype(np.uint16),
            "uses": self.vocabulary.uses(),
            "weights": self.weights.rows[: self.vocabulary.size].copy(),
            **self.scaler.save(numeric_slots(names)),
            "window_labels": window.labels,
            "window_weights": window.weights,
            "window_bounds": window.bounds,
            "window_values": window.values,
            "window_names": window.names.data,
            "window_name_lengths": window.names.lengths().astype(np.uint16),
        }
        if isinstance(self.weights, Lanes):
            arrays["live_mix"] = self.weights.mix.table.copy()
        facts = {
            "steps": self.steps,
            "hand": self.vocabulary.hand,
            "evictions": self.vocabulary.evictions,
            "windows_done": self._windows_done,
            "window_unlearned": self.settings.shuffle or self._settling,
            "settling": self._settling,
            "fields": self._fields_digest,
            "sample_rate": self.settings.negative_sample_rate,
        }
        return State(facts, arrays) | self.terms.save()

    def restore(self, state: State) -> None:
        """The floor, the sample rate, the fields' rules and the terms may have changed since."""
        same_rules = state.facts.get("fields") == self._fields_digest
        self.terms.restore(state)
        state = state if same_rules else with_only(state, self._wanted)
        facts, arrays = state.facts, state.arrays
        names = stored_names(arrays, "")
        self._hold_features(names, arrays["uses"], facts["hand"], facts["evictions"])
        self.scaler.restore(numeric_slots(names), arrays)
        if not same_rules:
            self.scaler.apply_settings(numeric_slots(names), names)
        self.steps, self._windows_done = facts["steps"], facts["windows_done"]
        self._settling = facts["settling"]

        rows = arrays["weights"]
        mix = LiveMix(arrays["live_mix"].copy()) if "live_mix" in arrays else None
        if rows.shape[1] == self.weights.rows.shape[1]:
            self.weights.rows[: len(rows)] = rows
            if mix and isinstance(self.weights, Lanes):
                self.weights.mix = mix
        else:
            self.weights.start_from(
                rows @ mix.coefficients() if mix else rows[:, 0], arrays["uses"]
            )

        rate = self.settings.negative_sample_rate
        if (was := facts.get("sample_rate", rate)) != rate:
            self.weights.shift(math.log(was / rate))

        held = stored_names(arrays, "window_")
        parts = ("labels", "weights", "bounds", "values")
        labels, weights, bounds, values = (arrays[f"window_{part}"].copy() for part in parts)
        window = Batch(labels, weights, bounds, values, held.keys(), held)
        if facts["window_unlearned"] == (self.settings.shuffle or self._settling):
            self._window = [window] if facts["window_unlearned"] or self.settings.passes > 1 else []
        elif facts["window_unlearned"]:
            self._learn_now(window)
