"""The published model's figures on each slice, over the recent records of all shards."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes, Floats, Ints, Table, kernel
from stream_logit.evaluation.measures import entropy, losses, probabilities, ratio
from stream_logit.evaluation.slices.table import CELLS, CODES, COLUMNS
from stream_logit.evaluation.window import class_weights
from stream_logit.learning.disclosure import Disclosure
from stream_logit.model.features import Feature
from stream_logit.settings.schema import Settings

OTHER = "other"
_MOST_VALUES = 20  # of a field in metrics.slices
_FEW_RECORDS = 200  # a slice of so many counts half, in the order from worst to best
_RECORDS, _NEGATIVES, _POSITIVES, _LOSS, _PREDICTED, _BEATEN = range(6)


class SlicedRecords(NamedTuple):
    """One shard's recent records, each with its number in the shard and its code by column.

    A code stands for the cell's name only from the record `born` on.
    """

    labels: Bytes
    logits: Floats
    codes: Bytes
    numbers: Ints
    born: Floats
    names: dict[int, bytes]
    bad: set[int]

    def cells(self, column: int) -> Ints:
        """Return each record's cell in a column. That of code 0 stands for none."""
        cells = column * CODES + self.codes[:, column].astype(np.int64)
        return np.where(self.numbers >= self.born[cells], cells, column * CODES)


class SliceQuality(NamedTuple):
    """The figures of one slice. It `is_bad` while the warning `slice` stands for it."""

    field: str
    value: str
    records: int
    log_loss: float
    baseline_log_loss: float
    auc: float
    calibration_ratio: float
    is_bad: bool


class _Field(NamedTuple):
    """A field's values, and each record's place among them. The last place is for none of them."""

    values: list[str]
    places: Ints
    bad: set[str]


def measure_slices(shards: Sequence[SlicedRecords], settings: Settings) -> list[SliceQuality]:
    """Return the figures of every slice that may be named, the worst first."""
    if not any(len(shard.labels) for shard in shards):
        return []
    logits = np.concatenate([shard.logits for shard in shards])
    order = np.argsort(logits)
    logits = logits[order]
    labels = np.concatenate([shard.labels for shard in shards])[order]
    weights = class_weights(settings.model.negative_sample_rate)[labels]
    columns = np.stack([weights, losses(logits, labels), probabilities(logits), logits], axis=1)
    least = Disclosure(settings.publish).least_common(np.array([len(labels)]))
    found = []
    for path, field in _fields_of(shards).items():
        is_named = path in settings.metrics.slices
        field = _with_common_values(field, least, is_named=is_named)
        sums = np.zeros((len(field.values) + 1, 6))
        _sum_up(field.places[order], labels, columns, sums)
        values = [*field.values, OTHER] if is_named else field.values
        for value, own in zip(values, sums, strict=False):
            if own[_RECORDS]:
                found.append(_quality(path, value, own, is_bad=value in field.bad))
    rate = np.average(labels, weights=weights)
    of_all = np.average(columns[:, 1], weights=weights) - entropy(rate)
    return sorted(found, key=lambda each: _badness(each, of_all), reverse=True)


def _fields_of(shards: Sequence[SlicedRecords]) -> dict[str, _Field]:
    """Match the shards' cells by name, since each gives out its own."""
    features = [{cell: Feature.decode(name) for cell, name in s.names.items()} for s in shards]
    by_path: dict[str, dict[str, int]] = {}
    for own in features:
        for _, path, value in own.values():
            values = by_path.setdefault(path, {})
            values.setdefault(value, len(values))
    places: dict[str, list[Ints]] = {path: [] for path in by_path}
    bad: dict[str, set[str]] = {path: set() for path in by_path}
    for shard, own in zip(shards, features, strict=True):
        place_of_cell = np.full(CELLS, -1)
        column_of_path = {}
        for cell, (_, path, value) in own.items():
            place_of_cell[cell] = by_path[path][value]
            column_of_path[path] = cell // CODES
        for cell in shard.bad:
            bad[own[cell].path].add(own[cell].token)
        for path in by_path:
            column = column_of_path.get(path, COLUMNS)
            none = np.full(len(shard.labels), -1)
            places[path].append(place_of_cell[shard.cells(column)] if column < COLUMNS else none)
    return {
        path: _Field(list(values), np.concatenate(places[path]) % (len(values) + 1), bad[path])
        for path, values in by_path.items()
    }


def _with_common_values(field: _Field, least: float, *, is_named: bool) -> _Field:
    """Keep the values that may be named. Of a field in `metrics.slices`, keep the commonest."""
    counts = Counter(dict(zip(field.values, np.bincount(field.places).tolist(), strict=False)))
    if is_named:
        del counts[OTHER]  # two series cannot share a label
    commonest = counts.most_common(_MOST_VALUES if is_named else None)
    kept = [value for value, count in commonest if count >= least]
    new_places = {value: place for place, value in enumerate(kept)}
    moves = np.array([*(new_places.get(value, len(kept)) for value in field.values), len(kept)])
    return _Field(kept, moves[field.places], field.bad)


def _quality(path: str, value: str, sums: Floats, *, is_bad: bool) -> SliceQuality:
    weight = sums[_NEGATIVES] + sums[_POSITIVES]
    return SliceQuality(
        field=path,
        value=value,
        records=int(sums[_RECORDS]),
        log_loss=ratio(sums[_LOSS], weight),
        baseline_log_loss=entropy(ratio(sums[_POSITIVES], weight)),
        auc=ratio(sums[_BEATEN], sums[_NEGATIVES] * sums[_POSITIVES]),
        calibration_ratio=ratio(sums[_PREDICTED], sums[_POSITIVES]),
        is_bad=is_bad,
    )


def _badness(quality: SliceQuality, of_all: float) -> tuple[bool, float]:
    """Order slices by their loss less that of guessing, which is `of_all` for all records.

    A small slice may be bad by chance, so it is taken to be more like the rest.
    """
    own = quality.log_loss - quality.baseline_log_loss
    trust = quality.records / (quality.records + _FEW_RECORDS)
    return quality.is_bad, trust * own + (1 - trust) * of_all


@kernel
def _sum_up(places: Ints, labels: Bytes, columns: Table, sums: Floats) -> None:
    """Sum up records by slice. They are in the order of their logits, so that AUC is a sum too."""
    first = 0
    while first < len(labels):
        stop = first + 1
        while stop < len(labels) and columns[stop, 3] == columns[first, 3]:
            stop += 1
        # A positive beats half of the negatives that it ties with: the mean of before and after.
        for record in range(first, stop):
            own = places[record]
            sums[own, _BEATEN] += labels[record] * columns[record, 0] * sums[own, _NEGATIVES] / 2
        for record in range(first, stop):
            own = places[record]
            weight = columns[record, 0]
            sums[own, _RECORDS] += 1
            sums[own, _POSITIVES if labels[record] else _NEGATIVES] += weight
            sums[own, _LOSS] += weight * columns[record, 1]
            sums[own, _PREDICTED] += weight * columns[record, 2]
        for record in range(first, stop):
            own = places[record]
            sums[own, _BEATEN] += labels[record] * columns[record, 0] * sums[own, _NEGATIVES] / 2
        first = stop
