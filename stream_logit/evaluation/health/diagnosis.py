"""Tells what kind of change a field's values have been through, once the test has found one."""

import math
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Floats
from stream_logit.evaluation.health.table import LEAST_CATEGORY, RECENT_VALUES, FieldTables

_STUCK_SHARE = 0.95
_STEADY_DISTANCE = 0.25
_LEAST_VALUES = 10
_LEAST_DISTINCT = 5
_LEAST_FACTOR = 1.25
_LARGE_FACTOR = 20  # no ordinary swing reaches it
_DECILES = np.linspace(0.1, 0.9, 9)


class Samples(NamedTuple):
    """A field's past and recent values other than 0, and the shares of records that had those.

    A *steady* field is one whose values have seldom moved before.
    """

    past: Floats
    recent: Floats
    past_share: float
    recent_share: float
    is_steady: bool

    @staticmethod
    def of(fields: FieldTables, row: int) -> "Samples":
        usual = fields.usual[row]
        block = fields.block[row]
        return Samples(
            fields.past[row, : int(usual["past_values"])],
            fields.recent[row, : int(min(block["tested_nonzero"], RECENT_VALUES))],
            float(usual["nonzero_share"]),
            float(block["tested_nonzero"] / block["tested_records"]),
            bool(usual["distance"] < _STEADY_DISTANCE),
        )

    @property
    def has_categories(self) -> bool:
        return bool((self.past >= LEAST_CATEGORY).any() or (self.recent >= LEAST_CATEGORY).any())

    def stuck_value(self) -> float | None:
        """Return the one value that a steady field of several now has, if there is one."""
        value, share = _commonest(self.recent, self.recent_share)
        had_several = _commonest(self.past, self.past_share)[1] < share
        is_stuck = share >= _STUCK_SHARE and had_several and self.is_steady
        is_rare_flag = value == 0 and share < 1
        return value if is_stuck and not is_rare_flag else None

    def unit_factor(self) -> float | None:
        """Return the factor by which all values have been multiplied, if that explains them.

        A move also changes the values' size, but leaves their spread as it was.
        """
        if self.has_categories or min(len(self.past), len(self.recent)) < _LEAST_VALUES:
            return None
        if min(len(set(self.past)), len(set(self.recent))) < _LEAST_DISTINCT:
            return None
        if abs((self.past < 0).mean() - (self.recent < 0).mean()) > 0.25:
            return None
        by_decile = np.log(
            np.quantile(abs(self.recent), _DECILES) / np.quantile(abs(self.past), _DECILES)
        )
        of_size = float(by_decile.mean())
        of_spread = math.log(_spread(self.recent) / _spread(self.past))
        least = math.log(_LEAST_FACTOR if self.is_steady else _LARGE_FACTOR)
        is_even = by_decile.std() < abs(of_size) / 4 and abs(of_spread - of_size) < abs(of_size) / 2
        return _roughly(of_size, by_decile.std()) if is_even and abs(of_size) > least else None

    def new_values(self) -> Floats:
        """Return the recent values that the past lacks, each as often as it came."""
        return self.recent[~np.isin(self.recent, self.past)]

    def lost_values(self) -> Floats:
        """Return the past values that have not come again, each as often as it came."""
        return self.past[~np.isin(self.past, self.recent)]


def _commonest(nonzero: Floats, nonzero_share: float) -> tuple[float, float]:
    """Return the commonest value, which may be 0, and its share of the records."""
    values, counts = np.unique(nonzero, return_counts=True)
    shares = np.append(counts * nonzero_share / max(len(nonzero), 1), 1 - nonzero_share)
    return float(np.append(values, 0)[shares.argmax()]), float(shares.max())


def _spread(values: Floats) -> float:
    """Return the mean distance from the median, without the few values that a change let in."""
    distances = np.sort(abs(values - np.median(values)))
    return float(distances[: -len(values) // 10].mean() or distances.mean())


def _roughly(log_factor: float, noise: float) -> float:
    """Round a factor that was estimated from a sample. Units mostly differ by a power of ten."""
    power = round(log_factor / math.log(10))
    if power and abs(log_factor - power * math.log(10)) < max(3 * noise, 0.35):
        return float(f"1e{power}")
    return math.exp(log_factor)
