"""What the scanner knows about each field. It notes new ones, and `RecordRules` decides on them."""

from typing import Any, NamedTuple

import numpy as np

from stream_logit.base.errors import RecordError
from stream_logit.compiled.jit import Bytes, Ints, Keys, Slots, Table, inline
from stream_logit.compiled.words import SLACK, byte_at, copy_bytes, hash_bytes, same_bytes
from stream_logit.model.features import MAX_NAME_BYTES, MISSING, RecordRules, Role
from stream_logit.model.json_codec import decode_json
from stream_logit.model.paths import DELETED

CAPACITY = 16_384
_PATH_STRIDE = MAX_NAME_BYTES + SLACK
_LEAD_STRIDE = 64

# What to do with a field's value. NEGATIVE and POSITIVE are for spellings of the label.
UNDECIDED, UNUSUAL, SKIP, ENVELOPE, RECORD, AUTO, CATEGORICAL, NUMERIC = range(8)
LABEL, WEIGHT, NEGATIVE, POSITIVE = range(8, 12)
_ACTIONS = {
    Role.AUTO: AUTO,
    Role.IGNORE: SKIP,
    Role.TEXT: UNUSUAL,
    Role.CATEGORICAL: CATEGORICAL,
    Role.NUMERIC: NUMERIC,
    Role.LABEL: LABEL,
    Role.WEIGHT: WEIGHT,
}

# Fixed entries: whatever did not fit, whatever is inside a skipped value, and the message itself.
OVERFLOW, SKIPPED, TOP = range(3)
IN_LIST = -1

_ENTRY = np.dtype(
    [
        ("action", np.int32),
        ("path_length", np.int32),
        ("twin", np.uint32),  # the first entry with this path: "a.b" may also be "b" inside "a"
        ("parent", np.int32),
        ("seen_in", np.int64),  # the last message that held the path
        ("start", np.int32),  # of the key, in the buffer where it was first seen; or IN_LIST
        ("end", np.int32),  # or the position in the list
        ("follower", np.uint32),  # the field that came next last time
        ("lead_length", np.uint32),  # of the bytes between their values, such as `, "age": `
    ]
)


class Fields(NamedTuple):
    places: Slots
    keys: Keys
    entries: Table
    paths: Bytes
    leads: Bytes
    counters: Ints  # entries in use; messages scanned


@inline
def find_field(fields: Fields, data: Bytes, parent: int, start: int, end: int) -> int:
    """The entry for a key, a list position or a label's spelling; added if it is new."""
    if start == IN_LIST:
        key = hash_bytes(data, 0, 0, -1 - (parent * CAPACITY + end))
    else:
        key = hash_bytes(data, start, end, parent)
    mask = np.uint64(len(fields.places) - 1)
    place = key & mask
    while fields.places[place] != 0:
        if fields.keys[fields.places[place]] == key:
            return np.int64(fields.places[place])  # type: ignore[return-value]
        place = (place + np.uint64(1)) & mask
    new: int = fields.counters[0]
    if new == CAPACITY:
        return OVERFLOW
    fields.counters[0] += 1
    fields.places[place], fields.keys[new] = new, key
    entry = fields.entries[new]
    entry["parent"], entry["start"], entry["end"], entry["twin"] = parent, start, end, new
    return new


@inline
def usual_follower(fields: Fields, data: Bytes, previous: int, at: int, end: int) -> Any:
    """The next field and where its value starts, if the bytes up to there are as last time.

    Otherwise the field is OVERFLOW. Those bytes were checked then, so they need no second look.
    """
    entry = fields.entries[np.uint64(previous)]
    length = np.int64(entry["lead_length"])
    usual = (
        at + length < end
        and same_bytes(data, at, length, fields.leads, previous * _LEAD_STRIDE)  # type: ignore[arg-type]
        and byte_at(data, at + length) > ord(" ")
    )
    return np.int64(entry["follower"] if usual else OVERFLOW), at + length


@inline
def note_follower(
    fields: Fields, data: Bytes, previous: int, field: int, start: int, end: int
) -> None:
    if previous > TOP and end - start <= _LEAD_STRIDE - SLACK:
        entry = fields.entries[previous]
        entry["follower"], entry["lead_length"] = field, end - start
        copy_bytes(data, start, end - start, fields.leads, previous * _LEAD_STRIDE)


@inline
def path_start(field: int) -> int:
    return field * _PATH_STRIDE


class FieldTable:
    def __init__(self, rules: RecordRules) -> None:
        self._rules = rules
        self._clear()

    def _clear(self) -> None:
        self.fields = Fields(
            np.zeros(4 * CAPACITY, np.uint32),
            np.zeros(CAPACITY, np.uint64),
            np.zeros(CAPACITY, _ENTRY),
            np.zeros(CAPACITY * _PATH_STRIDE, np.uint8),
            np.zeros(CAPACITY * _LEAD_STRIDE, np.uint8),
            np.array([TOP + 1, 0], np.int64),
        )
        self.fields.entries["action"][:3] = UNUSUAL, SKIP, ENVELOPE if self._rules.root else RECORD
        self._paths = ["", "", ""]
        self._twins: dict[str, int] = {}

    def make_room(self) -> None:
        if self.fields.counters[0] == CAPACITY:
            self._clear()

    def decide_new(self, data: Bytes) -> bool:
        """Decides on the entries that the last scan of `data` added. True if there were any."""
        new = range(len(self._paths), int(self.fields.counters[0]))
        for field in new:
            entry = self.fields.entries[field]
            start, end = entry["start"], entry["end"]
            text = str(end) if start == IN_LIST else data[start:end].tobytes().decode()
            entry["action"], path = self._decide(int(entry["parent"]), text)
            self._paths.append(path)
            name = path.encode()
            if len(name) >= MAX_NAME_BYTES:
                entry["action"], self._paths[field] = UNUSUAL, ""
            elif path:
                entry["twin"] = self._twins.setdefault(path, field)
                entry["path_length"] = len(name)
                self.fields.paths[field * _PATH_STRIDE :][: len(name)] = list(name)
        return bool(new)

    def _decide(self, parent: int, text: str) -> tuple[int, str]:
        within, rules = self.fields.entries["action"][parent], self._rules
        if within == LABEL:
            try:
                return POSITIVE if rules.label(decode_json(text.encode()), {}) else NEGATIVE, ""
            except RecordError:
                return UNUSUAL, ""
        if within == ENVELOPE:
            depth = 0
            while parent != TOP:
                parent, depth = int(self.fields.entries["parent"][parent]), depth + 1
            if text != rules.root[depth]:
                return SKIP, ""
            return RECORD if depth + 1 == len(rules.root) else ENVELOPE, ""
        path = text if within == RECORD else f"{self._paths[parent]}.{text}"
        action = _ACTIONS[rules.role(path)]
        unusual = not path or (action == SKIP and rules.holds_wanted(path))
        unusual |= path == DELETED or rules.is_encoded(path) or rules.is_vector(path)
        unusual |= rules.missing.texts != MISSING
        return UNUSUAL if unusual else action, path
