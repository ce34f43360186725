"""What is known of each watched field. Row 0 is the label's."""

from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes, Flags, Floats, Keys, Slots, Table
from stream_logit.compiled.words import SLACK
from stream_logit.model.features import MAX_NAME_BYTES

BLOCK_RECORDS = 1000
MAX_FIELDS = 2048
BLANK = MAX_FIELDS + 1  # a row that is never used, and is copied to clear another
PATH_BYTES = MAX_NAME_BYTES + SLACK
LEAK, MISSING, CHANGED, NEW = range(4)
MORE_POSITIVES, FEWER_POSITIVES = range(2)  # the columns that row 0 uses
# A record falls in one cell of a field: by its number's side of the cut, or by its category's hash.
BELOW = 0
AT = 1
ABOVE = 2
WORDS = 3
FIRST_CATEGORY = 4
CELLS = 256
# The samples of a field's values. A category stands there as its hash, scaled beyond any number.
PAST_VALUES = 128
RECENT_VALUES = 64
LEAST_CATEGORY = 2.0**600
CATEGORY_BITS = 48


def _floats(names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.float64) for name in names.split()])


# `share` is of the records that have the field, and `last_share` waits a block to be part of it.
# `scatter` is how much the distance, or the label's share, varies from block to block. `foretold`
# is the share of labels that the field alone gives.
USUAL = _floats(
    "share last_share nonzero_share distance scatter blocks past_values next_value "
    "foretold cut path_length"
)
_BLOCK = _floats("present records nonzero tested_records tested_nonzero last_record")
_CLASS = _floats("present numbers sum squares least most")
_PROGRESS = np.dtype(
    [
        (name, np.int64)
        for name in (
            "block_size",
            "blocks",
            "records",
            "in_block",
            "sampled",
            "positives",
            "last_label",
            "negatives_paired",
            "positives_paired",
            "leak_tests",
            "paired_since",
            "leak_free_until",
            "rows",
            "is_resting",
            "has_overflowed",
            "has_news",
        )
    ]
)


class FieldTables(NamedTuple):
    """The arrays that describe the watched fields, with one row for each.

    `suspicion` raises a warning at 1 and clears it at 0. `now` is the figure that it rests on.
    """

    places: Slots
    keys: Keys
    paths: Bytes
    usual: Table
    suspicion: Floats
    standing: Flags
    now: Floats
    block: Table
    past: Floats
    recent: Floats
    ranks: Floats  # room for one test's counts
    by_class: Table
    cells: Bytes
    progress: Table

    @staticmethod
    def empty(block_size: int) -> "FieldTables":
        rows = BLANK + 1
        progress = np.zeros(1, _PROGRESS)
        progress["block_size"] = block_size
        progress["rows"] = 1
        return FieldTables(
            np.zeros(4 * MAX_FIELDS, np.uint32),
            np.zeros(rows, np.uint64),
            np.zeros(rows * PATH_BYTES, np.uint8),
            np.zeros(rows, USUAL),
            np.zeros((rows, 4)),
            np.zeros((rows, 4), np.bool_),
            np.zeros((rows, 4)),
            np.zeros(rows, _BLOCK),
            np.zeros((rows, PAST_VALUES)),
            np.zeros((rows, RECENT_VALUES)),
            np.zeros((PAST_VALUES + 2, 3)),
            np.zeros((rows, 2), _CLASS),
            np.zeros((rows, 2, CELLS), np.uint8),
            progress,
        )

    def path(self, row: int) -> bytes:
        return self.paths[row * PATH_BYTES :][: int(self.usual["path_length"][row])].tobytes()
