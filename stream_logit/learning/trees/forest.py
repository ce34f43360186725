"""Finished trees. They are scored without a branch: each value strikes out the leaves it bars."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_logit.compiled.hash_index import build_index, place_of
from stream_logit.compiled.jit import Flags, Floats, Ints, Keys, Slots, Table, inline, kernel, wide
from stream_logit.compiled.words import first_set_bit
from stream_logit.features.published import first_above
from stream_logit.model.features import Feature
from stream_logit.model.published import Model
from stream_logit.model.trees import MAX_SPLITS, Split
from stream_logit.records.batch import Batch
from stream_logit.records.names import Names

_ALL_LEAVES = 0xFFFF_FFFF
_INPUT, _THRESHOLD, _ABSENT_IS_LOW, _LOW_WEIGHT, _LOW_NEXT, _HIGH_WEIGHT, _HIGH_NEXT = range(7)
_DECIMALS = 8


class _Tables(NamedTuple):
    """A forest laid out for `_walk`.

    Input `k` has slot `k + 1`, and rows `starts[k]` to `starts[k + 1]`: one for each stretch
    between its thresholds, and a last for its absence. A row has each tree's leaves still open.
    """

    places: Slots
    keys: Keys
    starts: Ints
    edges: Floats
    open_leaves: Table
    absence_counts: Ints  # the inputs whose absence strikes out a leaf
    leaves: Floats


@dataclass(frozen=True, eq=False)
class Forest:
    """Finished boosted trees, in arrays.

    `splits` has a row for each `Split`, and tree `t` those from `bounds[t]` to `bounds[t + 1]`.

    It gives two logits: that of all trees, and that of the first quarter, which overfit less.
    `bases` are their constants. `grown_at` tells forests apart, and `rows` is what it grew from.
    """

    inputs: list[Feature]
    splits: Floats
    bounds: Ints
    bases: tuple[float, float] = (0.0, 0.0)
    grown_at: int = 0
    rows: int = 0
    _last: list[tuple[Ints, Floats]] = field(default_factory=list, repr=False)

    @staticmethod
    def of(inputs: list[Feature], trees: list[list[Split]], **facts: Any) -> "Forest":
        splits = np.array([split for tree in trees for split in tree], np.float64)
        return Forest(inputs, splits, np.cumsum([0, *map(len, trees)]), **facts)

    @property
    def early(self) -> int:
        """The number of trees in the first quarter."""
        return (len(self.bounds) - 1) // 4

    def logits(self, batch: Batch) -> Floats:
        """Return two logits for each record: that of all trees, and that of the first quarter.

        The live and the published model ask about the same batch, so the last is kept.
        """
        for asked, answer in self._last[:]:
            if asked is batch.bounds:
                return answer
        logits = np.empty((batch.size, 2))
        scratch = np.empty(len(self.bounds) - 1, np.uint32), np.zeros(len(self.inputs), np.bool_)
        _walk(self._tables, batch, self.early, *scratch, logits)
        logits += self.bases
        self._last[:] = [(batch.bounds, logits)]
        return logits

    @cached_property
    def _tables(self) -> _Tables:
        asks = self.splits[:, _INPUT].astype(np.int64)
        # A value goes high from just above the threshold on.
        high_from = np.nextafter(self.splits[:, _THRESHOLD], math.inf)
        edges = [np.unique(high_from[asks == which]) for which in range(len(self.inputs))]
        starts = np.cumsum([0, *(len(own) + 2 for own in edges)])
        open_leaves = np.full((starts[-1], len(self.bounds) - 1), _ALL_LEAVES, np.uint32)
        leaves = np.zeros((len(self.bounds) - 1, MAX_SPLITS + 1))

        def plant(tree: int, at: int, leaf: int, reached: float) -> int:
            """Numbers the leaves from low to high, and returns the next number."""
            row = self.bounds[tree] + at
            firsts = [leaf]
            for weight, following in self.splits[row, _LOW_WEIGHT:].reshape(2, 2).tolist():
                leaves[tree, firsts[-1]] = reached + weight
                below = following and plant(tree, int(following), firsts[-1], reached + weight)
                firsts.append(below or firsts[-1] + 1)
            which = asks[row]
            low_leaves = (1 << firsts[1]) - (1 << leaf)
            first = starts[which] + edges[which].searchsorted(high_from[row], "right")
            stop = starts[which + 1] - int(self.splits[row, _ABSENT_IS_LOW])
            open_leaves[first:stop, tree] &= _ALL_LEAVES ^ low_leaves
            return firsts[2]

        for tree in range(len(leaves)):
            plant(tree, 0, 0, 0.0)
        keys = Names.of([b"", *(each.encode() for each in self.inputs)]).keys()
        counts = np.flatnonzero((open_leaves[starts[1:] - 1] != _ALL_LEAVES).any(axis=1))
        ends = np.concatenate([np.append(own, [math.inf] * 2) for own in edges])
        return _Tables(build_index(keys), keys, starts, ends, open_leaves, counts, leaves)

    def saved(self) -> "SavedForest":
        return SavedForest(
            self.inputs, self.splits, self.bounds, self.bases, self.grown_at, self.rows
        )


@dataclass(frozen=True)
class SavedForest:
    """A `Forest` as a checkpoint holds it."""

    inputs: list[Feature]
    splits: Floats
    bounds: Ints
    bases: tuple[float, float]
    grown_at: int
    rows: int

    def forest(self) -> Forest:
        arrays = self.splits.copy(), self.bounds.copy()
        return Forest(self.inputs, *arrays, self.bases, self.grown_at, self.rows)


class Trees(NamedTuple):
    """A forest, and what its two logits are multiplied by."""

    forest: Forest
    factors: tuple[float, float] = (1.0, 0.0)

    @staticmethod
    def of(model: Model) -> "Trees | None":
        inputs = [Feature(*each) for each in model.tree_inputs]
        return Trees(Forest.of(inputs, model.trees)) if model.trees else None

    def score(self, batch: Batch) -> Floats:
        logits = self.forest.logits(batch)
        return logits[:, 0] * self.factors[0] + logits[:, 1] * self.factors[1]

    @property
    def constant(self) -> float:
        """What the trees add to every logit."""
        return float(np.dot(self.forest.bases, self.factors))

    def by_name(self) -> dict[str, Any]:
        """Lay the trees out as in a published model, whose intercept takes the constant."""
        forest = self.forest
        (whole, early) = self.factors
        if not (whole or early):
            return {}
        splits = forest.splits.copy()
        weights = [_LOW_WEIGHT, _HIGH_WEIGHT]
        factors = whole + early * (np.arange(len(splits)) < forest.bounds[forest.early])
        splits[:, weights] = (splits[:, weights] * factors[:, None]).round(_DECIMALS) + 0.0
        kinds = (int, float, bool, float, int, float, int)
        columns = (
            column.astype(kind).tolist() for column, kind in zip(splits.T, kinds, strict=True)
        )
        rows = list(map(Split, *columns))
        trees = [rows[start:stop] for start, stop in pairwise(forest.bounds.tolist())]
        return {"tree_inputs": list(map(tuple, forest.inputs)), "trees": trees}


@inline
def _strike(reached: Table, tables: _Tables, row: int) -> None:
    for tree in range(np.uint64(len(reached))):
        reached[tree] &= tables.open_leaves[np.uint64(row), tree]


@inline
def _leaf(tables: _Tables, reached: Table, tree: int) -> float:
    at = np.uint64(tree)
    return float(tables.leaves[at, np.uint64(first_set_bit(np.uint64(reached[at])))])


@inline
def _sum_of_leaves(tables: _Tables, reached: Table, first: int, stop: int) -> float:
    """Add up the leaves of some trees, four at a time, since each addition waits for the last."""
    total = 0.0
    rest = stop - (stop - first) % 4
    for tree in range(first, rest, 4):
        one_pair = _leaf(tables, reached, tree) + _leaf(tables, reached, tree + 1)
        other_pair = _leaf(tables, reached, tree + 2) + _leaf(tables, reached, tree + 3)
        total += one_pair + other_pair
    for tree in range(rest, stop):
        total += _leaf(tables, reached, tree)
    return total


@kernel
def _walk(
    tables: _Tables, batch: Batch, early: int, reached: Table, present: Flags, logits: Floats
) -> None:
    """Find each record's leaf in every tree, and sum the leaves into its two logits.

    Where a record goes high, the low leaves are struck out. It ends in the lowest one left.
    """
    for record in range(len(logits)):
        for tree in range(np.uint64(len(reached))):
            reached[tree] = _ALL_LEAVES
        for entry in range(np.uint64(batch.bounds[record]), np.uint64(batch.bounds[record + 1])):
            slot = wide(tables.places[place_of(tables.places, tables.keys, batch.keys[entry])])
            if slot > 0:
                value = 1.0 if math.isnan(batch.values[entry]) else batch.values[entry]
                start = tables.starts[slot - 1]
                stop = tables.starts[slot] - 1
                _strike(reached, tables, first_above(tables.edges, start, stop, value))
                present[slot - 1] = True
        for which in tables.absence_counts:
            if not present[which]:
                _strike(reached, tables, tables.starts[which + 1] - 1)
            present[which] = False
        logits[record, 1] = _sum_of_leaves(tables, reached, 0, early)
        logits[record, 0] = logits[record, 1] + _sum_of_leaves(tables, reached, early, len(reached))
