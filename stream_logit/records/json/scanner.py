"""The compiled fast path from JSON to features.

It takes only what it is sure of. Escapes, text fields, repeated keys, anything malformed
and every record that would be rejected are left to the library and `RecordRules`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes, Flags, Floats, Ints, inline, kernel
from stream_logit.compiled.words import SLACK, byte_at, copy_bytes, hash_bytes, put_word
from stream_logit.model.features import MAX_FEATURES, MAX_NAME_BYTES, MAX_WEIGHT, RecordRules
from stream_logit.model.json_codec import MAX_DEPTH, MAX_MESSAGE_BYTES, REGISTRY_PREFIX_BYTES
from stream_logit.records.batch import Batch
from stream_logit.records.json import field_table as table
from stream_logit.records.json.field_table import (
    Fields,
    FieldTable,
    find_field,
    note_follower,
    path_start,
    usual_follower,
)
from stream_logit.records.json.tokens import (
    FAILED,
    FALSE,
    MINUS,
    POINT,
    QUOTE,
    TRUE,
    ZERO,
    as_word,
    closing_quote,
    is_missing_text,
    may_be_number,
    peek,
    read_number,
    read_short_number,
    skip_spaces,
    spelled_truth,
    starts_with,
)
from stream_logit.records.messages import Messages
from stream_logit.records.names import Names

_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST, _COMMA, _COLON = b"{}[],:"
_NULL, _NAN = as_word("null"), as_word("NaN")
_NUMERIC_MARK, _CATEGORY_MARK, _SEPARATOR = as_word("n"), as_word("c"), np.uint64(0xFF)
_STRING, _NUMBER, _BOOLEAN, _NOTHING = range(4)
_MAX_LISTED_CATEGORIES = 64
_IN_OBJECT = -1
_MAX_ROUNDS = 6
_wide: Callable[[int], Any] = np.int64


class _Output(NamedTuple):
    labels: Bytes
    weights: Floats
    bounds: Ints
    values: Floats
    names: Bytes
    name_bounds: Ints


class Scanner:
    def __init__(self, rules: RecordRules) -> None:
        self._table = FieldTable(rules)
        self._stack = np.zeros((MAX_DEPTH + 1, 3), np.int64)

    def scan(self, messages: Messages) -> tuple[Batch, Flags]:
        """The records it could read, and which messages those are."""
        count, size = messages.size, int(np.clip(messages.lengths, 0, MAX_MESSAGE_BYTES).sum())
        # A message that finds no room left goes to the library like any other unusual one.
        room = size // 4 + 64
        output = _Output(
            np.empty(count, np.uint8),
            np.empty(count, np.float64),
            np.empty(count + 1, np.int64),
            np.empty(room, np.float64),
            np.empty(3 * size + 4 * MAX_NAME_BYTES, np.uint8),
            np.empty(room + 1, np.int64),
        )
        taken = np.empty(count, np.bool_)
        self._table.make_room()
        for _ in range(_MAX_ROUNDS):  # each round uncovers one more level of new fields
            records = _scan(messages, self._table.fields, self._stack, output, taken)
            if not self._table.decide_new(messages.data):
                break
        entries = output.bounds[records]
        names = Names(output.names, output.name_bounds[:entries], output.name_bounds[1:][:entries])
        batch = Batch(
            output.labels[:records],
            output.weights[:records],
            output.bounds[: records + 1],
            output.values[:entries],
            names.keys(),
            names,
        )
        return batch, taken


@kernel
def _scan(messages: Messages, fields: Fields, stack: Ints, output: _Output, taken: Flags) -> int:
    records = 0
    output.bounds[0] = output.name_bounds[0] = 0
    for m in range(len(taken)):
        start, length = messages.starts[m], messages.lengths[m]
        taken[m] = False
        if 0 < length <= MAX_MESSAGE_BYTES:
            end = start + length
            if byte_at(messages.data, start) == 0:
                start += REGISTRY_PREFIX_BYTES
            fields.counters[1] += 1
            if _scan_message(messages.data, start, end, fields, stack, output, records):
                taken[m] = True
                records += 1
    return records


@inline
def _scan_message(
    data: Bytes, at: int, end: int, fields: Fields, stack: Ints, output: _Output, record: int
) -> bool:
    """Goes on past an undecided field, to note all the others in the same round."""
    entry, message = output.bounds[record], fields.counters[1]
    label, weight, decided = -1, 1.0, True
    at = skip_spaces(data, at, end)
    if peek(data, at, end) != _OPEN_OBJECT:
        return False
    # The open container: its field, the next position if it is a list, and its first entry.
    parent, position, first_entry = _wide(table.TOP), _wide(_IN_OBJECT), entry
    within = _wide(fields.entries[table.TOP]["action"])
    depth, at, opened, previous = 1, at + 1, True, _wide(table.SKIPPED)
    while True:
        if previous != table.SKIPPED:
            at, previous, entry = _scan_usual_run(data, at, end, fields, previous, output, entry)
        field, value_at = usual_follower(fields, data, previous, at, end)
        listed = False
        if field == table.OVERFLOW:
            lead, at = at, skip_spaces(data, at, end)
            if peek(data, at, end) == (_CLOSE_OBJECT if position == _IN_OBJECT else _CLOSE_LIST):
                depth, at, opened, previous = depth - 1, at + 1, False, table.SKIPPED
                if depth == 0:
                    break
                parent, position, first_entry = stack[depth, 0], stack[depth, 1], stack[depth, 2]
                within = _wide(fields.entries[parent]["action"])
                continue
            key_start, key_end, value_at = _read_lead(data, at, end, opened, position)
            if value_at == FAILED:
                return False
            if position != _IN_OBJECT:
                position, listed = position + 1, _is_listed(peek(data, value_at, end), within)
            if within == table.SKIP or listed:
                field = parent if listed else table.SKIPPED
            else:
                field = find_field(fields, data, parent, key_start, key_end)
                note_follower(fields, data, previous, field, lead, value_at)
        at, byte, opened = value_at, peek(data, value_at, end), False

        action = table.CATEGORICAL if listed else _wide(fields.entries[np.uint64(field)]["action"])
        if not listed and field != table.SKIPPED:
            twin = fields.entries[fields.entries[np.uint64(field)]["twin"]]
            if action == table.UNUSUAL or twin["seen_in"] == message:
                return False
            twin["seen_in"] = message
            if action == table.UNDECIDED:
                field, action, decided = table.SKIPPED, table.SKIP, False
        previous = field if position == _IN_OBJECT else table.SKIPPED

        if byte == _OPEN_OBJECT or byte == _OPEN_LIST:
            wraps = action == table.ENVELOPE or action == table.RECORD
            if depth == MAX_DEPTH or action >= table.LABEL or (wraps and byte == _OPEN_LIST):
                return False
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = parent, position, first_entry
            parent, within, first_entry = field, action, entry
            position = _IN_OBJECT if byte == _OPEN_OBJECT else 0
            depth, at, opened, previous = depth + 1, at + 1, True, table.SKIPPED
            continue

        start = at
        kind, at, number = _read_value(data, at, end, byte)
        if at == FAILED or action == table.ENVELOPE or action == table.RECORD:
            return False
        if action == table.LABEL:
            spelling = fields.entries[find_field(fields, data, field, start, at)]["action"]
            label = spelling - table.NEGATIVE
        elif action == table.WEIGHT:
            if kind != _NUMBER or not 0 <= number <= MAX_WEIGHT:
                return False
            weight = number
        elif action != table.SKIP and kind != _NOTHING:
            entry = _add_value(data, start, at, kind, number, action, fields, field, output, entry)
            if entry == FAILED or (listed and _repeats(output, first_entry, entry)):
                return False

    too_many = entry - output.bounds[record] > MAX_FEATURES
    if label < 0 or not decided or too_many or skip_spaces(data, at, end) != end:
        return False
    output.labels[record], output.weights[record], output.bounds[record + 1] = label, weight, entry
    return True


@inline
def _scan_usual_run(
    data: Bytes, at: int, end: int, fields: Fields, previous: int, output: _Output, entry: int
) -> tuple[int, int, int]:
    """Short numbers and plain words in the fields' usual order. Stops before anything else."""
    message = fields.counters[1]
    while True:
        field, start = usual_follower(fields, data, previous, at, end)
        known = fields.entries[np.uint64(field)]
        if known["action"] != table.AUTO or known["twin"] != field or known["seen_in"] == message:
            break
        if byte_at(data, start) != QUOTE:
            stop, number = read_short_number(data, start, end)
            added = (
                FAILED
                if stop == FAILED
                else _write(data, 0, 0, number, fields, field, output, entry)
            )
        else:
            start, stop = start + 1, closing_quote(data, start + 1, end)
            if (
                stop == FAILED
                or is_missing_text(data, start, stop)
                or may_be_number(data, start, stop)
            ):
                break
            added, stop = (
                _write(data, start, stop, math.nan, fields, field, output, entry),
                stop + 1,
            )
        if added == FAILED:
            break
        known["seen_in"], at, previous, entry = message, stop, field, added
    return at, previous, entry


@inline
def _read_lead(data: Bytes, at: int, end: int, opened: bool, position: int) -> tuple[int, int, int]:
    """The comma and the key before a value: the key's bounds, and the value's start or FAILED."""
    if not opened:
        if peek(data, at, end) != _COMMA:
            return 0, 0, FAILED
        at = skip_spaces(data, at + 1, end)
    if position != _IN_OBJECT:
        return table.IN_LIST, position, at if position < MAX_FEATURES else FAILED
    key_end = closing_quote(data, at + 1, end) if peek(data, at, end) == QUOTE else FAILED
    if key_end == FAILED:
        return 0, 0, FAILED
    colon = skip_spaces(data, key_end + 1, end)
    value_at = skip_spaces(data, colon + 1, end) if peek(data, colon, end) == _COLON else FAILED
    return at + 1, key_end, value_at


@inline
def _is_listed(byte: int, within: int) -> bool:
    """Whether the list item that starts with this byte is a category of the list itself."""
    if within == table.CATEGORICAL:
        return byte != _OPEN_OBJECT and byte != _OPEN_LIST
    return within == table.AUTO and (byte == QUOTE or byte == ord("t") or byte == ord("f"))


@inline
def _read_value(data: Bytes, at: int, end: int, byte: int) -> tuple[int, int, float]:
    """A scalar's kind, where it ends (or FAILED), and its number."""
    if byte == QUOTE:
        closing = closing_quote(data, at + 1, end)
        return _STRING, FAILED if closing == FAILED else closing + 1, 0.0
    if byte <= ord("9"):
        stop, number = read_number(data, at, end, False)
        # The library refuses integers of thousands of digits, even in ignored fields.
        return _NUMBER, FAILED if stop - at > 64 else stop, number
    if starts_with(data, at, end, _NULL, 4):
        return _NOTHING, at + 4, 0.0
    if starts_with(data, at, end, TRUE, 4):
        return _BOOLEAN, at + 4, 0.0
    if starts_with(data, at, end, FALSE, 5):
        return _BOOLEAN, at + 5, 0.0
    return _NOTHING, at + 3 if starts_with(data, at, end, _NAN, 3) else FAILED, 0.0


@inline
def _add_value(
    data: Bytes,
    start: int,
    end: int,
    kind: int,
    number: float,
    action: int,
    fields: Fields,
    field: int,
    output: _Output,
    entry: int,
) -> int:
    """Writes one feature unless the value is missing. Returns the next entry, or FAILED."""
    numeric = kind == _NUMBER
    if kind == _STRING:
        start, end = start + 1, end - 1
        if is_missing_text(data, start, end):
            return entry
        if action != table.CATEGORICAL:
            stop, number = read_number(data, start, end, True)
            numeric = stop == end
        elif end - start > 2 and byte_at(data, end - 2) == POINT and byte_at(data, end - 1) == ZERO:
            return FAILED
    elif numeric and action == table.CATEGORICAL:
        if math.isnan(number) or not _is_plain_integer(data, start, end):
            return FAILED
        numeric = False
    if math.isnan(number) if numeric else action == table.NUMERIC:
        return FAILED
    return _write(data, start, end, number if numeric else math.nan, fields, field, output, entry)


@inline
def _write(
    data: Bytes,
    start: int,
    end: int,
    number: float,
    fields: Fields,
    field: int,
    output: _Output,
    entry: int,
) -> int:
    """A number, or for NaN the category `data[start:end]`. Returns the next entry, or FAILED."""
    numeric = not math.isnan(number)
    here = np.uint64(entry)  # an unsigned index needs no check for being negative
    at, path_length = output.name_bounds[here], fields.entries[np.uint64(field)]["path_length"]
    length = 1 + path_length + (0 if numeric else 1 + end - start)
    full = entry == len(output.values) or at + length + 2 * SLACK > len(output.names)
    if full or length > MAX_NAME_BYTES:
        return FAILED
    put_word(output.names, at, _NUMERIC_MARK if numeric else _CATEGORY_MARK)
    copy_bytes(fields.paths, path_start(field), path_length, output.names, at + 1)
    if not numeric:
        put_word(output.names, at + 1 + path_length, _SEPARATOR)
        copy_bytes(data, start, end - start, output.names, at + 2 + path_length)
        truth = spelled_truth(data, start, end)
        if truth != 0:
            put_word(output.names, at + 2 + path_length, truth)
    output.values[here] = number
    output.name_bounds[here + np.uint64(1)] = at + length
    return entry + 1


@inline
def _is_plain_integer(data: Bytes, start: int, end: int) -> bool:
    if byte_at(data, start) == MINUS:
        start += 1
        if byte_at(data, start) == ZERO:
            return False
    while start < end and ZERO <= byte_at(data, start) <= ord("9"):
        start += 1
    return start == end


@inline
def _repeats(output: _Output, first: int, stop: int) -> bool:
    """Whether a list's newest category stood in it before, or the list is too long to tell."""
    bounds = output.name_bounds
    repeated = stop - first > _MAX_LISTED_CATEGORIES
    if stop - first > 1:
        newest = hash_bytes(output.names, bounds[stop - 1], bounds[stop], 0)
        for entry in range(first, stop - 1):
            repeated |= hash_bytes(output.names, bounds[entry], bounds[entry + 1], 0) == newest
    return repeated
