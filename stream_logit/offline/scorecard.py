"""Scores over a whole file, in constant memory."""

import copy
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes, Floats, Ints, Table
from stream_logit.evaluation.measures import entropy, logit_of, losses, ranking, ratio
from stream_logit.evaluation.window import MODELS, class_weights
from stream_logit.learning.lanes import LANE_NAMES, LANES
from stream_logit.offline.thresholds import Curve
from stream_logit.publishing.candidate import sampling_shift
from stream_logit.settings.schema import Settings

_BIN_BITS = 20
_MAX_BLOCKS = 160
# The sums kept for each block of records; those after the first three are by model.
WEIGHT, POSITIVES, REPEATS = range(3)
RIGHT = slice(3, 5)
LOSS = slice(5, 7)


class _Totals(NamedTuple):
    """A scorecard's sums at one moment. Of its bins, it has only those in use."""

    used_bins: tuple[Ints, ...]
    bins: Floats
    confusion: Floats
    sums: Floats


class Scorecard:
    """Accumulates the live and the published model's quality over a replay.

    Memory is constant: logits are counted in bins for the ranking measures, and sums are kept for
    blocks of records, which double in size as needed.
    """

    def __init__(self, settings: Settings) -> None:
        self._cut = logit_of(settings.metrics.threshold)
        self._shift = sampling_shift(settings)
        self._class_weights = class_weights(settings.model.negative_sample_rate)
        self._bins = np.zeros((len(MODELS), 2, 1 << _BIN_BITS))
        self._confusion = np.zeros((len(MODELS), 2, 2))
        self._unpublished = np.zeros(2)  # by class
        self._lane_losses = np.zeros(LANES)
        self._lane_weight = 0.0
        self._blocks = np.zeros((_MAX_BLOCKS, 7))
        self._previous = 2
        self._before_versions: _Totals | None = None
        self.block_size = 16
        self.records = 0
        self.unpublished_records = 0

    def add(
        self, labels: Bytes, logits: Floats, lanes: Floats | None, *, has_version: bool
    ) -> None:
        """Count a batch of scored records.

        `logits` has a row for each model. Without a version, the published model's are 0.
        """
        weights = self._class_weights[labels]
        if has_version and self.unpublished_records and not self._before_versions:
            used = np.nonzero(self._bins)
            sums = self._blocks.sum(axis=0)
            self._before_versions = _Totals(used, self._bins[used], self._confusion.copy(), sums)
        if not has_version:
            self._unpublished += np.bincount(labels, weights, 2)
            self.unpublished_records += len(labels)
        for model, row in enumerate(logits):
            np.add.at(self._bins[model], (labels, _bin_of(row)), weights)
            if has_version or MODELS[model] == "live":
                cells = np.bincount(2 * labels + (row > self._cut), weights, 4)
                self._confusion[model] += cells.reshape(2, 2)
        if lanes is not None:
            lane_losses = losses(lanes[:, :LANES] + self._shift, labels[:, None])
            self._lane_losses += (lane_losses * weights[:, None]).sum(axis=0)
            self._lane_weight += weights.sum()
        repeats = labels == np.concatenate([[self._previous], labels[:-1]])
        right = (logits > self._cut) == labels
        columns = np.vstack([np.ones(len(labels)), labels, repeats, right, losses(logits, labels)])
        while self.records + len(labels) > _MAX_BLOCKS * self.block_size:
            halved = self._blocks[::2] + self._blocks[1::2]
            self._blocks = np.vstack([halved, 0 * halved])
            self.block_size = 2 * self.block_size
        blocks = (self.records + np.arange(len(labels))) // self.block_size
        np.add.at(self._blocks, blocks, (columns * weights).T)
        self.records = self.records + len(labels)
        self._previous = int(labels[-1])

    @property
    def blocks(self) -> Floats:
        """The sums of the blocks in use, a row for each."""
        return self._blocks[: -(-self.records // self.block_size)]

    def measures(self, model: str) -> dict[str, float]:
        """Return the quality figures of the `live` or the `published` model."""
        sums = self._blocks.sum(axis=0)
        which = MODELS.index(model)
        bins = self._bins[which]
        counts = self._confusion[which]
        negatives, positives = bins[:, np.union1d(*map(np.flatnonzero, bins))]
        return {
            "log_loss": ratio(sums[LOSS][which], sums[WEIGHT]),
            "accuracy": ratio(sums[RIGHT][which], sums[WEIGHT]),
            "auc": ranking(negatives, positives)[0],
            "average_precision": ranking(*self._really_scored(model)[1])[1],
            "precision": ratio(counts[1, 1], counts[:, 1].sum()),
            "recall": ratio(counts[1, 1], counts[1].sum()),
        }

    def since_first_version(self) -> "Scorecard":
        """Return a scorecard without the records before the first version, for its totals.

        With rare positives, the 0.5 that is scored before then can be most of the loss.
        """
        before = self._before_versions
        if not before:
            return self
        later = copy.copy(self)
        later._bins = self._bins.copy()
        later._bins[before.used_bins] -= before.bins
        later._confusion = self._confusion - before.confusion
        later._blocks = self._blocks.sum(axis=0, keepdims=True) - before.sums
        later._unpublished = np.zeros(2)
        later.records = self.records - self.unpublished_records
        later.unpublished_records = 0
        return later

    def _really_scored(self, model: str) -> tuple[Ints, Floats]:
        """Return the bins in use and each class's weight in them, for real scores only.

        The 0.5 before the first version is left out: with rare positives it would rank high.
        """
        bins = self._bins[MODELS.index(model)]
        used = np.union1d(*map(np.flatnonzero, bins))
        classes = bins[:, used]
        if model == "published":
            classes -= self._unpublished[:, None] * (used == _bin_of(np.zeros(1)))
        classes[classes < 1e-6] = 0
        return used[classes.any(axis=0)], classes[:, classes.any(axis=0)]

    def curve(self, model: str) -> Curve:
        """Return the model's precision-recall curve, which is empty if it scored no positive."""
        used, (negatives, positives) = self._really_scored(model)
        if not positives.any():
            return Curve(*np.zeros((5, 0)))
        found = np.cumsum(positives[::-1])
        flagged = np.cumsum((negatives + positives)[::-1])
        lows = np.append(-np.inf, _start_of(used[:-1] + 1))
        highs = _start_of(used)
        return Curve(lows[::-1], highs[::-1], found / flagged, found / found[-1], flagged)

    def baselines(self) -> dict[str, float]:
        """Return the positive rate, and the figures of predictors that use no features."""
        sums = self._blocks.sum(axis=0)
        rate = ratio(sums[POSITIVES], sums[WEIGHT])
        return {
            "positive_rate": rate,
            "majority": max(rate, 1 - rate),
            "previous_label": ratio(sums[REPEATS], sums[WEIGHT]),
            "log_loss": entropy(rate),
        }

    def loss_by_floor(self) -> dict[str, float]:
        """Return each lane's mean log loss by name, or nothing if no lanes were scored."""
        if not self._lane_weight:
            return {}
        return dict(zip(LANE_NAMES, (self._lane_losses / self._lane_weight).tolist(), strict=True))


def _bin_of(logits: Floats) -> Table:
    """Map logits to ordered bins by their leading bits, which tell apart logits 0.05% apart."""
    bits = (np.clip(logits, -1e30, 1e30).astype(np.float32) + np.float32(0)).view(np.uint32)
    return np.where(bits >> 31, ~bits, bits | 1 << 31) >> (32 - _BIN_BITS)


def _start_of(bins: Ints) -> Floats:
    """Return the least logit of each bin: halfway to the float before the first that it holds."""
    ordered = (bins.astype(np.uint32) << (32 - _BIN_BITS)) - np.array([[0], [1]], np.uint32)
    bits = np.where(ordered >> 31, ordered ^ np.uint32(1 << 31), ~ordered)
    starts: Floats = bits.view(np.float32).astype(np.float64).mean(axis=0)
    return starts
