"""Quality measures from logits. An undefined measure is NaN, never 0."""

import math

import numpy as np

from stream_logit.compiled.functions import margin_loss, sigmoid
from stream_logit.compiled.jit import Bytes, Floats, kernel

MAX_LOSS = -math.log(1e-7)  # as if probabilities were kept within [1e-7, 1 - 1e-7]
MEASURES = (
    "accuracy",
    "log_loss",
    "auc",
    "average_precision",
    "precision",
    "recall",
    "calibration_ratio",
)


def losses(logits: Floats, labels: Bytes) -> Floats:
    result = np.empty(len(labels))
    _losses(logits, labels, result)
    return result


def probabilities(logits: Floats) -> Floats:
    result = np.empty(len(logits))
    _probabilities(logits, result)
    return result


def logit_of(probability: float) -> float:
    return math.log(probability / (1 - probability))


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def entropy(rate: float) -> float:
    """The log loss of always predicting the base rate."""
    return -sum(share * math.log(share) for share in (rate, 1 - rate) if share != 0) + 0.0


def confusion(logits: Floats, labels: Bytes, threshold: float) -> Floats:
    """Counts by `[actual, predicted]`."""
    predicted = logits > logit_of(threshold)
    hits = np.count_nonzero(predicted & labels.view(np.bool_))
    missed, false_alarms = np.count_nonzero(labels) - hits, np.count_nonzero(predicted) - hits
    rest = len(labels) - hits - missed - false_alarms
    return np.array([[rest, false_alarms], [missed, hits]], np.float64)


def ranking(negatives: Floats, positives: Floats) -> tuple[float, float]:
    """AUC and average precision, from the weight of each class at each score, ascending."""
    if not (negatives.any() and positives.any()):
        return math.nan, math.nan
    beaten = np.cumsum(negatives) - negatives / 2
    auc = (positives * beaten).sum() / (positives.sum() * negatives.sum())
    found, flagged = np.cumsum(positives[::-1]), np.cumsum((positives + negatives)[::-1])
    return float(auc), float((positives[::-1] * found / flagged).sum() / positives.sum())


def measure(logits: Floats, labels: Bytes, weights: Floats, threshold: float) -> dict[str, float]:
    """`weights` holds what a negative counts for, and a positive."""
    weight = weights[labels]
    counts = confusion(logits, labels, threshold) * weights[:, None]
    _, rank = np.unique(logits, return_inverse=True)
    by_score = (np.bincount(rank, weight * (labels == label)) for label in (0, 1))
    auc, average_precision = ranking(*(each.astype(np.float64) for each in by_score))
    return {
        "accuracy": ratio(counts.trace(), counts.sum()),
        "log_loss": ratio((losses(logits, labels) * weight).sum(), counts.sum()),
        "auc": auc,
        "average_precision": average_precision,
        "precision": ratio(counts[1, 1], counts[:, 1].sum()),
        "recall": ratio(counts[1, 1], counts[1].sum()),
        "calibration_ratio": ratio((probabilities(logits) * weight).sum(), counts[1].sum()),
    }


@kernel
def _losses(logits: Floats, labels: Bytes, result: Floats) -> None:
    for record in range(len(labels)):
        result[record] = min(margin_loss(logits[record] * (2.0 * labels[record] - 1)), MAX_LOSS)


@kernel
def _probabilities(logits: Floats, result: Floats) -> None:
    for record in range(len(logits)):
        result[record] = sigmoid(logits[record])
