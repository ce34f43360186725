"""The best that a published model can do about sentinels.

Its only tool is the clamp, which gives a sentinel the effect of the lowest or highest ordinary
value. A narrower clamp makes that cheaper, at the price of flattening the ordinary tails.
"""

from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_NORMAL = np.array([NormalDist().inv_cdf((step + 0.5) / 64) for step in range(64)])
_EDGES = np.array([0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4])
_LEAST_ABSENT = 0.02  # a number that was never absent may still be so in a request


class Mixture(NamedTuple):
    """Shares of the records, and the mean and deviation of the ordinary values as scaled."""

    sentinels_below: float
    sentinels_above: float
    absent: float
    mean: float
    deviation: float


class Clamp(NamedTuple):
    """`x` is replaced by `offset + slope · clamp(x - middle, ±reach)`, and no `x` by `offset`."""

    middle: float
    reach: float
    slope: float
    offset: float


def best_clamp(mixture: Mixture) -> Clamp:
    return _least_squares(Mixture(*(float(f"{part:.2g}") for part in mixture)))


@lru_cache(maxsize=4096)
def _least_squares(mixture: Mixture) -> Clamp:
    """Against `x` for ordinary values, taken to be normal, and 0 for all the others."""
    below, above, absent, mean, deviation = mixture
    ordinary = mean + deviation * _NORMAL
    lows = np.append(mean - deviation * _EDGES, [0, -abs(mean) - 3 * deviation])
    highs = np.append(mean + deviation * _EDGES, [0, abs(mean) + 3 * deviation])
    low, high = (edges.ravel() for edges in np.meshgrid(lows, highs))
    middle, reach = ((high + low) / 2)[high > low], ((high - low) / 2)[high > low]

    inside = np.clip(ordinary - middle[:, None], -reach[:, None], reach[:, None])
    given = np.column_stack([inside, -reach, reach, 0 * reach])
    wanted = np.append(ordinary, [0, 0, 0])
    each = max(1 - below - above - absent, 1e-6) / len(ordinary)
    shares = np.append(np.full(len(ordinary), each), [below, above, max(absent, _LEAST_ABSENT)])
    shares /= shares.sum()
    means = (given * shares).sum(axis=1)
    given -= means[:, None]
    covariances = (given * shares * wanted).sum(axis=1)
    slopes = covariances / (given**2 * shares).sum(axis=1)
    best = np.argmax(slopes * covariances)
    offset = shares @ wanted - slopes[best] * means[best]
    return Clamp(float(middle[best]), float(reach[best]), float(slopes[best]), float(offset))
