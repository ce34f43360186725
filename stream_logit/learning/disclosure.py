"""What of a model may leave the daemon: which features are published, and which are named."""

from dataclasses import replace

import numpy as np

from stream_logit.compiled.jit import Flags, Floats
from stream_logit.learning.field_means import FieldMeans
from stream_logit.learning.snapshot import Snapshot, numeric_slots
from stream_logit.model.naming import LEAST_COMMON, STRONGEST, rare_name
from stream_logit.settings.schema import PublishSettings

_COMMON_SHARE = 0.001  # of the records


class Disclosure:
    """Applies the `publish` settings that keep rare features inside the daemon.

    A feature is published once it is frequent, and named to watchers once it is common.
    """

    def __init__(self, settings: PublishSettings) -> None:
        self._min_frequency = settings.min_frequency
        self._min_weight = settings.min_weight

    def published(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot without its rare features and its weights under `min_weight`."""
        is_kept = self._is_kept(snapshot)
        snapshot = self._without_rare_sentinels(snapshot)
        return snapshot if is_kept.all() else snapshot.take(np.flatnonzero(is_kept))

    def published_in_place(self, snapshot: Snapshot) -> Snapshot:
        """Return a snapshot that scores as `published` does, with every feature in its slot."""
        is_kept = self._is_kept(snapshot)
        snapshot = self._without_rare_sentinels(snapshot)
        return (
            snapshot if is_kept.all() else replace(snapshot, rows=snapshot.rows * is_kept[:, None])
        )

    def _is_kept(self, snapshot: Snapshot) -> Flags:
        is_kept: Flags = snapshot.counts >= self._min_frequency
        if self._min_weight:
            is_large = abs(snapshot.weights) >= self._min_weight
            is_large[numeric_slots(snapshot.names)] = True
            is_kept &= is_large
        is_kept[0] = True
        return is_kept

    def _without_rare_sentinels(self, snapshot: Snapshot) -> Snapshot:
        frequent = tuple(each for each in snapshot.sentinels if each.records >= self._min_frequency)
        return snapshot if frequent == snapshot.sentinels else replace(snapshot, sentinels=frequent)

    def least_common(self, counts: Floats) -> float:
        """Return how many records must have had a feature for it to be named.

        `counts` is by slot, and slot 0 counts all records.
        """
        return max(self._min_frequency, LEAST_COMMON, _COMMON_SHARE * float(counts[0]))

    def name(self, snapshot: Snapshot, slot: int) -> str:
        """Name a feature for logs, metrics and the page. If not common, only its field shows."""
        feature = snapshot.feature(slot)
        least = self.least_common(snapshot.counts)
        if snapshot.counts[slot] >= least:
            return str(feature)
        is_top_level = feature.kind != "numeric" and "." not in feature.path
        is_common = is_top_level or snapshot.counts[snapshot.names.of_field(slot)].sum() >= least
        return rare_name(feature, is_field_common=is_common)

    def field_means(self, snapshot: Snapshot) -> FieldMeans:
        """Return the mean weights of the fields that may be named."""
        return FieldMeans.of(snapshot, self.least_common(snapshot.counts))

    def strongest(self, snapshot: Snapshot, means: FieldMeans) -> list[tuple[str, float]]:
        """List the strongest features and their effects against `means`, largest in size first.

        A field's rare values take one place.
        """
        effects = snapshot.weights - means.by_slot
        sizes = abs(effects)
        sizes[0] = 0
        is_common = snapshot.counts >= self.least_common(snapshot.counts)
        slots = [*_largest(sizes * is_common), *_largest(sizes * ~is_common)]
        found: dict[str, float] = {}
        for slot in sorted(slots, key=lambda slot: -sizes[slot]):
            found.setdefault(self.name(snapshot, slot), float(effects[slot]))
        return list(found.items())[:STRONGEST]


def _largest(sizes: Floats) -> list[int]:
    count = min(STRONGEST, len(sizes))
    slots = np.sort(np.argpartition(-sizes, count - 1)[:count])
    return [slot for slot in slots.tolist() if sizes[slot] > 0]
