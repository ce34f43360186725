"""Quality over the most recent records, and what no model at all would score on them."""

import math
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes, Floats
from stream_logit.quality.measures import confusion, entropy, measure, probabilities, ratio

MODELS = ("live", "published")
_BINS = 10


class Quality(NamedTuple):
    """By model. A calibration row is: mean probability, share of positives, records."""

    records: int
    measures: dict[str, dict[str, float]]
    confusion: dict[str, list[list[float]]]
    calibration: dict[str, list[tuple[float, float, int]]]
    baselines: dict[str, float]


class Recent(NamedTuple):
    """Oldest first. A logit is NaN where there was no model yet."""

    labels: Bytes
    logits: Floats

    def quality(self, class_weights: Floats, threshold: float) -> Quality:
        quality = Quality(len(self.labels), {}, {}, {}, baselines(self.labels, class_weights))
        for model, logits in zip(MODELS, self.logits, strict=True):
            scored = ~np.isnan(logits)
            logits, labels = logits[scored], self.labels[scored]
            quality.measures[model] = measure(logits, labels, class_weights, threshold)
            quality.confusion[model] = confusion(logits, labels, threshold).tolist()
            quality.calibration[model] = _calibration(logits, labels, class_weights[labels])
        return quality


class Window:
    def __init__(self, size: int) -> None:
        self._ring = Recent(np.zeros(size, np.uint8), np.zeros((len(MODELS), size)))
        self._size, self.seen = size, 0

    def add(self, labels: Bytes, live: Floats, published: Floats | None) -> None:
        done = max(0, len(labels) - self._size)
        while done < len(labels):
            at = (self.seen + done) % self._size
            count = min(len(labels) - done, self._size - at)
            source, target = slice(done, done + count), slice(at, at + count)
            self._ring.labels[target], self._ring.logits[0, target] = labels[source], live[source]
            self._ring.logits[1, target] = math.nan if published is None else published[source]
            done += count
        self.seen += len(labels)

    def copy(self) -> Recent:
        held, oldest = min(self.seen, self._size), self.seen % self._size
        labels, logits = self._ring
        return Recent(np.roll(labels[:held], -oldest), np.roll(logits[:, :held], -oldest, axis=1))


def class_weights(negative_sample_rate: float) -> Floats:
    """What a negative and a positive count for, so that scores are those of the true stream."""
    return np.array([1 / negative_sample_rate, 1.0])


def baselines(labels: Bytes, class_weights: Floats) -> dict[str, float]:
    weights = class_weights[labels]
    rate = ratio((weights * labels).sum(), weights.sum())
    repeats = labels[1:] == labels[:-1]
    return {
        "positive_rate": rate,
        "majority": max(rate, 1 - rate),
        "previous_label": ratio((weights[1:] * repeats).sum(), weights[1:].sum()),
        "log_loss": entropy(rate),
    }


def _calibration(logits: Floats, labels: Bytes, weights: Floats) -> list[tuple[float, float, int]]:
    """Bins hold equal numbers of records, which also works where positives are rare."""
    chances = probabilities(logits)
    rows = []
    for members in np.array_split(np.argsort(chances), _BINS):
        if len(members):
            share = weights[members] / weights[members].sum()
            predicted, actual = (share * chances[members]).sum(), (share * labels[members]).sum()
            rows.append((float(predicted), float(actual), len(members)))
    return rows
