"""Earlier weights, kept to tell what has moved since."""

from typing import NamedTuple

import numpy as np

from stream_logit.compiled.hash_index import build_index, find_slots
from stream_logit.compiled.jit import Floats, Keys
from stream_logit.learning.snapshot import Snapshot


class PastWeights(NamedTuple):
    """The weights, by key, as they were frozen after the shard had `learned` so many records."""

    learned: int
    keys: Keys
    weights: Floats

    @staticmethod
    def of(learned: int, snapshot: Snapshot) -> "PastWeights":
        return PastWeights(learned, snapshot.keys, snapshot.weights)

    def weights_of(self, keys: Keys) -> Floats:
        """Return the weight that each of these features had, or 0."""
        slots = find_slots(build_index(self.keys), self.keys, keys)
        return np.where(slots != 0, self.weights[slots], 0)
