"""The average weight of each field's values, which an effect is shown against.

A field that every record has shares the intercept among its values, so that all may be negative,
even the one that raises the risk.
"""

from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Floats
from stream_logit.learning.snapshot import Snapshot

_KINDS = list(b"cbx")  # categories, bins and crosses. A word is an effect against its absence
_MOST_NAME_BYTES = 4000  # since each part of a model repeats them
_DECIMALS = 6


class FieldMeans(NamedTuple):
    """The means by kind and path, as a model holds them, and the mean of each slot's field."""

    by_name: dict[str, dict[str, float]]
    by_slot: Floats

    @staticmethod
    def of(snapshot: Snapshot, least_records: float) -> "FieldMeans":
        """Work out the means of the commonest fields. A record without the field counts as 0."""
        names = snapshot.names
        slots = np.flatnonzero(np.isin(names.data[names.starts], _KINDS))
        keys = names.field_keys()[slots]
        distinct = np.unique(keys)
        fields = distinct.searchsorted(keys)
        firsts = np.full(len(distinct), len(keys))
        np.minimum.at(firsts, fields, np.arange(len(keys)))
        records = np.bincount(fields, snapshot.counts[slots])
        sums = np.bincount(fields, snapshot.counts[slots] * snapshot.weights[slots])
        by_name: dict[str, dict[str, float]] = {}
        means = np.zeros(len(firsts))
        room = _MOST_NAME_BYTES
        for field in np.lexsort([firsts, -records]).tolist():
            kind, path, _ = snapshot.feature(slots[firsts[field]])
            room -= len(path.encode()) + _DECIMALS
            if records[field] < least_records or room < 0:
                break
            mean = round(float(sums[field] / max(records[field], snapshot.counts[0])), _DECIMALS)
            by_name.setdefault(kind, {})[path] = mean
            means[field] = mean
        by_slot = np.zeros(len(snapshot.keys))
        by_slot[slots] = means[fields]
        return FieldMeans(by_name, by_slot)
