"""Backlogs whose newest records follow another concept than their oldest."""

from functools import cache

import numpy as np

from tests.support import streams

LATER = 5000


@cache
def backlog(kind, count):
    """Its messages, records of the newest concept that it does not hold, and each one's partition.

    *Hot* gives one of twelve partitions nine in ten records of the first half.
    """
    at, draw = np.minimum(np.arange(count + LATER), count), np.random.default_rng(0)
    angles = {
        "hot": np.pi / 2 * (at >= count / 2),
        "turning": 2 * np.pi * at / 40_000,
        "late change": np.pi * (at >= count - 15_000),
    }
    records, partitions = streams.turning(angles[kind], norm=3), draw.integers(12, size=count)
    if kind == "hot":
        partitions[(at[:count] < count / 2) & (draw.random(count) < 0.9)] = 0
    return streams.encoded(records[:count]), records[count:], partitions
