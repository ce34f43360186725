"""A model frozen at one moment: what is published, evaluated, and exchanged between shards."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stream_logit.compiled.functions import clamp
from stream_logit.compiled.hash_index import build_index, find_slots, prefetch_ahead
from stream_logit.compiled.jit import Flags, Floats, Ints, Keys, Slots, Table, inline, kernel
from stream_logit.compiled.simd import WIDTH, load, store, total
from stream_logit.features.published import PublishedTerms
from stream_logit.learning.blend import MIXED, TREES, Blend
from stream_logit.learning.lanes import CONSTANTS, IS_LANE, LANES
from stream_logit.learning.number_weights import NumberWeights
from stream_logit.learning.sentinel_weights import cancel_sentinels
from stream_logit.learning.sentinels import RAW_LIMIT, Sentinel
from stream_logit.learning.token_weights import TokenWeights
from stream_logit.learning.trees.forest import Forest, Trees
from stream_logit.learning.vocabulary import INTERCEPT_NAME
from stream_logit.model.features import TOKEN_KINDS, Feature
from stream_logit.model.published import Model
from stream_logit.records.batch import Batch
from stream_logit.records.names import Names
from stream_logit.settings.schema import ModelSettings

CENTER, PER_UNIT = range(2)
# Digits are most of a large model's size, and those past these move no probability by 1e-5.
_EXACT_UP_TO = 10_000
_DECIMALS = 6
_MOST_IN_A_DICT = 10_000  # tokens of one field
_LONG_KNOWN = 10_000  # records that a given model's numbers are taken to have been in


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A frozen model in arrays, with a slot for each feature, that can score batches.

    Row 0 is the intercept. `rows` has one column, or the lanes; `rows @ mix` are the weights.

    A number's x is `(value - center) · per_unit`. A category has center 0 and per_unit 1.
    """

    names: Names
    keys: Keys
    rows: Table
    mix: Floats
    scaling: Floats
    clip: float
    counts: Floats  # how many records are known to have had each feature
    sentinels: tuple[Sentinel, ...] = ()  # values for which their number adds nothing
    trees: Trees | None = None
    unblended: Floats | None = None  # the mix, before a blend changed it
    # A published model's snapshot adds its own bins and crosses, so it takes batches as read.
    terms: PublishedTerms | None = None

    @staticmethod
    def of(model: Model, shift: float = 0.0) -> "Snapshot":
        """Build a snapshot from a published model, with `shift` added to its intercept."""
        names = [INTERCEPT_NAME, *(Feature("numeric", path).encode() for path in model.numeric)]
        numbers = [(t["weight"], t["center"], 1 / t["scale"]) for t in model.numeric.values()]
        fields = [Names.of(names)]
        plain = list[float]()
        for kind, path, own_weights in model.token_weights():
            stem = Feature(kind, path).encode()
            fields.append(Names.of([stem + token.encode() for token in own_weights]))
            plain += (weight for _, weight in own_weights.items())
        packed = Names.join(fields)
        rows = np.tile([0.0, 0.0, 1.0], (len(packed.starts), 1))
        rows[: len(numbers) + 1] = [(model.intercept + shift, 0, 1), *numbers]
        rows[len(numbers) + 1 :, 0] = plain
        clip = math.inf if model.clip is None else model.clip
        weights = rows[:, :1].copy()
        scaling = rows[:, 1:].copy()
        counts = np.full(len(rows), float(model.min_frequency))
        counts[: len(numbers) + 1] = max(model.records, _LONG_KNOWN)
        own = Snapshot(packed, packed.keys(), weights, np.ones(1), scaling, clip, counts)
        terms = PublishedTerms(model) if model.bins or model.crosses else None
        return replace(own, trees=Trees.of(model), terms=terms)

    @staticmethod
    def served(model: Model, settings: ModelSettings) -> "Snapshot":
        """Build a snapshot from a published model, as a learner would hold it.

        The model speaks of the true stream, and a learner of the one with sampled negatives.
        """
        return Snapshot.of(model, -math.log(settings.negative_sample_rate))

    def take(self, slots: Ints) -> "Snapshot":
        """Return a snapshot with only these slots, which are in ascending order."""
        sentinels = tuple(
            each._replace(slot=int(slots.searchsorted(each.slot)))
            for each in self.sentinels
            if each.slot in slots
        )
        return replace(
            self,
            names=self.names.take(slots),
            keys=self.keys[slots],
            rows=self.rows[slots],
            scaling=self.scaling[slots],
            counts=self.counts[slots],
            sentinels=sentinels,
        )

    def blended(self, blend: Blend, forest: Forest | None) -> "Snapshot":
        """Return a snapshot that scores as this blend of the lanes, their mix and the forest."""
        mix = blend.weights[MIXED] * self.mix
        if self.has_lanes:
            mix[:LANES] += blend.weights[:LANES]
        whole, early = blend.weights[TREES].tolist()
        trees = Trees(forest, (whole, early)) if forest else None
        return replace(self, mix=mix, unblended=self.mix, trees=trees)

    def flattened(self) -> "Snapshot":
        """Return a snapshot that scores the same with one weight for each slot, in less memory."""
        if not self.has_lanes:
            return self
        return replace(self, rows=self.weights[:, None], mix=np.ones(1), unblended=None)

    @property
    def intercept(self) -> float:
        return float(self.rows[0] @ self.mix) + (self.trees.constant if self.trees else 0.0)

    @property
    def has_lanes(self) -> bool:
        return bool(self.rows.shape[1] == WIDTH)

    @cached_property
    def _index(self) -> Slots:
        return build_index(self.keys)

    def find(self, keys: Keys) -> Slots:
        """Return the slot of each key, or 0 for one that is unknown."""
        return find_slots(self._index, self.keys, keys)

    @cached_property
    def weights(self) -> Floats:
        """One weight for each slot, with the lanes combined by the mix."""
        if not self.has_lanes:
            return self.rows[:, 0] if self.unblended is None else self.rows[:, 0] * self.mix[0]
        weights = np.empty(len(self.rows))
        _mix_rows(self.rows, self.mix, weights)
        return weights

    def score(self, batch: Batch, slots: Slots | None = None) -> Floats:
        """Return each record's logit. `slots` saves looking up the batch's entries."""

        def by_name(batch: Batch, slots: Slots | None = None) -> Floats:
            logits = np.empty(batch.size)
            _score(self.weights, *self._entries(batch, slots), logits)
            return logits

        logits = self.terms.score(batch, by_name) if self.terms else by_name(batch, slots)
        return logits + self.trees.score(batch) if self.trees else logits

    def score_parts(self, batch: Batch, slots: Slots | None) -> tuple[Floats, Floats]:
        """Return each record's logit, and its logit in each lane and in a blend's other parts."""
        logits = np.empty(batch.size)
        parts = np.zeros((batch.size, WIDTH))
        if self.has_lanes:
            _score_lanes(self.rows, self.mix, *self._entries(batch, slots), logits, parts)
            if self.unblended is not None:
                parts[:, MIXED] = np.einsum("rl,l->r", parts, self.unblended)
        else:
            _score(self.rows[:, 0], *self._entries(batch, slots), logits)
            parts[:, MIXED] = logits
            logits = logits * self.mix[0]
        if self.trees:
            parts[:, TREES] = self.trees.forest.logits(batch)
            logits += self.trees.score(batch)
        return logits, parts

    def _entries(
        self, batch: Batch, slots: Slots | None
    ) -> tuple[Ints, Slots, Floats, Floats, float]:
        slots = self.find(batch.keys) if slots is None else slots
        if self.sentinels:
            slots = slots.copy()
            _unslot_sentinels(self._sentinel_table, slots, batch.values)
        return batch.bounds, slots, batch.values, self.scaling, self.clip

    @cached_property
    def _sentinel_table(self) -> tuple[Flags, Floats]:
        """A flag for each slot that has sentinels, and a row of slot and value for each one."""
        pairs = np.array([(each.slot, each.value) for each in self.sentinels], np.float64)
        has_any = np.zeros(len(self.keys), np.bool_)
        has_any[[each.slot for each in self.sentinels]] = True
        return has_any, pairs

    def by_name(self) -> dict[str, Any]:
        """Lay the weights out as in a published model. A number without spread is left out."""
        numbers = numeric_slots(self.names)
        numbers = numbers[self.scaling[numbers, PER_UNIT] != 0]
        center, per_unit = self.scaling[numbers].T
        columns = np.stack([self.weights[numbers], center, 1 / per_unit])
        numeric = NumberWeights(self.names.take(numbers), columns)
        kinds: dict[str, Any] = {"numeric": numeric} | {kind: {} for kind in TOKEN_KINDS}
        is_large = len(self.keys) - len(numbers) > _EXACT_UP_TO
        weights = self.weights.round(_DECIMALS) + 0.0 if is_large else self.weights
        for name, slots, tokens in self.names.tokens_by_field():
            kind, path, _ = Feature.decode(name)
            kinds[kind].setdefault(path, TokenWeights()).add(tokens, weights[slots])
        for fields in map(kinds.__getitem__, TOKEN_KINDS):
            small = (path for path, own in fields.items() if len(own) <= _MOST_IN_A_DICT)
            fields |= {path: dict(fields[path].items()) for path in small}
        cancel_sentinels(kinds, self._named_sentinels(), self.clip)
        return kinds | self.trees.by_name() if self.trees else kinds

    def _named_sentinels(self) -> dict[str, list[float]]:
        named: dict[str, list[float]] = {}
        for slot, value, _ in self.sentinels:
            named.setdefault(self.feature(slot).path, []).append(value)
        return named

    def feature(self, slot: int) -> Feature:
        return Feature.decode(next(self.names.take(slice(slot, slot + 1)).each()))


def numeric_slots(names: Names) -> Ints:
    """Return the places of the names that belong to numbers."""
    return np.flatnonzero(names.data[names.starts] == ord("n"))


def rescale(rows: Table, slots: Ints, old: Floats, new: Floats) -> None:
    """Rewrites some weights for another scaling, so that (clipping aside) logits stay the same."""
    moved = (old != new).any(axis=1)
    slots = slots[moved]
    old = old[moved]
    new = new[moved]
    slopes = rows[slots] * old[:, PER_UNIT, None]
    rows[0] += ((new[:, CENTER] - old[:, CENTER])[:, None] * slopes).sum(axis=0)
    per_unit = new[:, PER_UNIT, None]
    rows[slots] = np.divide(slopes, per_unit, out=np.zeros_like(slopes), where=per_unit > 0)


@inline
def _x(value: float, scaling: Floats, slot: int, clip: float) -> float:
    if math.isnan(value):
        return 1.0 if slot != 0 else 0.0
    scaled = (clamp(value, RAW_LIMIT) - scaling[slot, CENTER]) * scaling[slot, PER_UNIT]
    return float(clamp(scaled, clip)) if slot != 0 else 0.0


@kernel
def _unslot_sentinels(table: tuple[Flags, Floats], slots: Slots, values: Floats) -> None:
    """Gives each sentinel slot 0, so that it adds nothing."""
    has_any, pairs = table
    for entry in range(len(slots)):
        if has_any[slots[entry]]:
            for pair in range(len(pairs)):
                if pairs[pair, 0] == slots[entry] and pairs[pair, 1] == clamp(
                    values[entry], RAW_LIMIT
                ):
                    slots[entry] = 0


@kernel
def _score(
    weights: Floats,
    bounds: Ints,
    slots: Slots,
    values: Floats,
    scaling: Floats,
    clip: float,
    logits: Floats,
) -> None:
    for record in range(len(logits)):
        logit = weights[0]
        for entry in range(np.uint64(bounds[record]), np.uint64(bounds[record + 1])):
            prefetch_ahead(weights, slots, entry, 1)
            logit += weights[slots[entry]] * _x(values[entry], scaling, slots[entry], clip)
        logits[record] = logit


@kernel
def _score_lanes(
    rows: Table,
    mix: Floats,
    bounds: Ints,
    slots: Slots,
    values: Floats,
    scaling: Floats,
    clip: float,
    logits: Floats,
    lanes: Floats,
) -> None:
    for record in range(len(logits)):
        logit = load(rows, 0)
        for entry in range(np.uint64(bounds[record]), np.uint64(bounds[record + 1])):
            prefetch_ahead(rows, slots, entry, WIDTH)
            logit += load(rows, slots[entry]) * _x(values[entry], scaling, slots[entry], clip)
        store(lanes, record, logit * load(CONSTANTS, IS_LANE))
        logits[record] = total(logit * load(mix, 0))


@kernel
def _mix_rows(rows: Table, mix: Floats, weights: Floats) -> None:
    for slot in range(len(weights)):
        weights[slot] = total(load(rows, slot) * load(mix, 0))
