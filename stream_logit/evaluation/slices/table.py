"""The arrays that follow the slices.

Each watched field has a *column*, and each of its values a *code* from 1 up. A slice's *cell* is
`column * CODES + code`.
"""

from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes, Floats, Keys, Table
from stream_logit.compiled.words import SLACK
from stream_logit.model.features import MAX_NAME_BYTES, Feature

COLUMNS = 32
CODES = 64
CELLS = COLUMNS * CODES
NAME_BYTES = MAX_NAME_BYTES + SLACK
ALL = 0  # the cell that stands for all records
RECORDS, POSITIVES, LIVE_LOSS, PUBLISHED_LOSS = range(4)
_REFUSED_FIELDS = 256

# A cell is in use while it has a `name_length`. `records` and `positives` fade from block to block.
# `suspicion` makes the slice bad at 1, and good again at 0.
SLICE = np.dtype(
    [
        (name, np.float64)
        for name in ("name_length", "born", "records", "positives", "suspicion", "is_bad")
    ]
)
# `seen` counts the records that were followed, and `resting` is how many are to be passed over.
_PROGRESS = np.dtype(
    [
        (name, np.int64)
        for name in (
            "block_size",
            "named",
            "seen",
            "refused",
            "has_cells",
            "may_rest",
            "resting",
            "has_news",
        )
    ]
)


class SliceTables(NamedTuple):
    """The watched fields and their values. The first columns are those of `metrics.slices`."""

    places: Table
    hits: Table  # room for the cells of one record
    keys: Keys
    names: Bytes
    slices: Table
    sums: Floats  # of the present block
    field_keys: Keys  # 0 for a free column
    turned_away: Floats  # a column's records in this block whose value found no free code
    refused_keys: Keys  # of the fields that have too many values
    progress: Table

    @staticmethod
    def empty(block_size: int, *, may_rest: bool) -> "SliceTables":
        progress = np.zeros(1, _PROGRESS)
        progress["block_size"] = block_size
        progress["may_rest"] = may_rest
        return SliceTables(
            places=np.zeros(32 * CELLS, np.uint16),
            hits=np.zeros(CELLS + 1, np.uint16),
            keys=np.zeros(CELLS, np.uint64),
            names=np.zeros(CELLS * NAME_BYTES, np.uint8),
            slices=np.zeros(CELLS, SLICE),
            sums=np.zeros((CELLS, 4)),
            field_keys=np.zeros(COLUMNS, np.uint64),
            turned_away=np.zeros(COLUMNS),
            refused_keys=np.zeros(_REFUSED_FIELDS, np.uint64),
            progress=progress,
        )

    def cells_in_use(self) -> list[int]:
        return np.flatnonzero(self.slices["name_length"]).tolist()

    def name(self, cell: int) -> bytes:
        start = cell * NAME_BYTES
        return self.names[start : start + int(self.slices["name_length"][cell])].tobytes()

    def feature(self, cell: int) -> Feature:
        return Feature.decode(self.name(cell))


class Ring(NamedTuple):
    """The last records: each one's label, its published logit or NaN, and its code by column."""

    labels: Bytes
    logits: Table
    codes: Bytes

    @staticmethod
    def empty(size: int) -> "Ring":
        codes = np.zeros((size, COLUMNS), np.uint8)
        return Ring(np.zeros(size, np.uint8), np.zeros(size, np.float32), codes)
