"""A bin is named by its range, such as `[40, 45)`. So its name is its whole definition."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable

from ..base.errors import quoted

_BOUND = r"(-?inf|-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)"
_RANGE = re.compile(rf"\[{_BOUND}, {_BOUND}\)")


def range_names(edges: Iterable[float]) -> list[str]:
    """Name the ranges that these edges cut all numbers into."""
    bounds = [repr(edge).removesuffix(".0") for edge in (-math.inf, *edges, math.inf)]
    return list(map("[{}, {})".format, bounds, bounds[1:]))


def bounds_of(name: str) -> tuple[float, float]:
    """Parse a range's name into its two bounds. Raises ValueError if it is not a range."""
    if not (found := _RANGE.fullmatch(name)):
        raise ValueError(f"{quoted(name)} is not a range")
    return float(found[1]), float(found[2])


class Ranges:
    """One number's bins, which may overlap. Between two edges, the same ones hold every value."""

    def __init__(self, names: Iterable[str]) -> None:
        bounds = {name: bounds_of(name) for name in names}
        self.edges = sorted({edge for pair in bounds.values() for edge in pair})
        self.covers: list[list[str]] = [[] for _ in range(len(self.edges) + 1)]
        for name, pair in bounds.items():
            for cover in self.covers[slice(*(bisect_right(self.edges, edge) for edge in pair))]:
                cover.append(name)

    def holding(self, value: float) -> list[str]:
        """Return the names of the bins that hold the value."""
        return self.covers[bisect_right(self.edges, value)]
