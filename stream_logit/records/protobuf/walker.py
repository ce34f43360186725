"""Lays a Protobuf message on the tape.

Fields come in any order, or not at all. Each has a slot that holds its place on the tape, and when
a message ends its values are linked in the order of the schema.
"""

from typing import Any

import numpy as np

from stream_logit.compiled.jit import Bytes, Table, inline, kernel, wide
from stream_logit.compiled.words import byte_at, is_utf8, word_at
from stream_logit.model.json_codec import MAX_DEPTH
from stream_logit.records.binary import tape as kinds
from stream_logit.records.binary.tape import (
    MALFORMED,
    MAX_VALUES,
    MAX_WIRE_DEPTH,
    NONE,
    ROOT,
    TOO_DEEP,
    TOO_MANY,
    UNSURE,
    UNUSUAL,
    Tape,
    double_of,
    float_of,
    read_small_varint,
    read_varint,
    row,
    unzigzag,
)

VARINT, EIGHT_BYTES, COUNTED, GROUP, _GROUP_END, FOUR_BYTES = range(6)  # the wire types
DOUBLE, FLOAT, INT64, UINT64, SINT64, INT32, UINT32, SINT32, BOOL, ENUM, STRING, BYTES = range(12)
MESSAGE, ENTRY, WRAPPER, TIMESTAMP, DECIMAL, OPAQUE = range(12, 18)
REPEATED, ZERO_IF_ABSENT, EXTENSIBLE = 1, 2, 4
UNKNOWN_GROUP = 1  # a node without fields
_NOT_FOUND = -1
_MAX_SORTED = 256
_DECIMAL_PRECISION = 28  # Python's


@kernel
def walk(data: Bytes, at: int, end: int, nodes: Table, tape: Tape) -> int:
    """The number of values, or why there is none. Every field of a message counts, set or not."""
    values, stack, slots, _ = tape
    place, depth, sure = wide(ROOT + 1), 0, True
    # The open message: its place, its node, its first slot, and the field that is likely next.
    holder, kind, base, in_group = wide(ROOT), wide(0), wide(0), False
    first, count = _open(nodes, kind, tape, holder, base)
    likely, spent = first, 1 + count
    while spent <= MAX_VALUES:
        if at < end:
            start = at
            at, tag = read_small_varint(data, at, end)
            wire = tag & 7
            if at > end or wire > FOUR_BYTES or (wire == _GROUP_END and not in_group):
                return MALFORMED
            sure &= at - start < 5 and tag > 7
        elif in_group:
            return MALFORMED
        else:
            tag = wire = _GROUP_END
        if wire == _GROUP_END:
            place = _close(data, nodes, kind, tape, holder, base, place)
            if depth == 0:
                return spent if sure else UNSURE
            depth -= 1
            holder, kind, base = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            likely, end, in_group = stack[depth, 3], stack[depth, 4], stack[depth, 5] != 0
            first, count = wide(row(nodes, kind)["first"]), wide(row(nodes, kind)["count"])
            continue

        stop = end
        if wire == COUNTED:
            start = at
            at, length = read_small_varint(data, at, end)
            if not 0 <= length <= end - at:
                return MALFORMED
            stop = at + length
            sure &= at - start < 5
        member = _find(nodes, first, count, likely, tag >> 3)
        node = row(nodes, UNKNOWN_GROUP if member == _NOT_FOUND else member)
        repeated = node["flags"] & REPEATED != 0
        packed = repeated and wire == COUNTED and node["layout"] < STRING
        if member == _NOT_FOUND or (wire != node["wire"] and not packed):
            sure &= row(nodes, kind)["flags"] & EXTENSIBLE == 0
            if member != _NOT_FOUND or row(nodes, kind)["layout"] == ENTRY:
                row(values, holder)["kind"] = UNUSUAL
            if wire != GROUP:
                at = stop if wire == COUNTED else _read_raw(data, at, end, wire)[0]
                if at > end:
                    return MALFORMED
                continue
            member, spent = UNKNOWN_GROUP, spent + 1
        elif not repeated:
            slot, likely = base + member - first, member + 1
            if slots[np.uint64(slot)] != NONE:  # the last one counts, but messages are merged
                spent += 1
                if node["layout"] >= MESSAGE:
                    row(values, holder)["kind"] = UNUSUAL
            slots[np.uint64(slot)] = place
        else:
            slot, likely = base + member - first, member
            if slots[slot] == NONE:
                slots[slot], place = place, _add_list(values, place, member, node)
            while packed and at < stop and spent <= MAX_VALUES:
                at, raw = _read_raw(data, at, stop, node["wire"])
                if at > stop:
                    return MALFORMED
                _append(values, slots[slot], place)
                if not _set_number(nodes, member, raw, row(values, place)):
                    row(values, slots[slot])["kind"] = UNUSUAL
                place, spent = place + 1, spent + 1
            if packed:
                continue
            _append(values, slots[slot], place)
            spent += 1

        value = row(values, place)
        if wire == GROUP or node["layout"] >= MESSAGE:
            if depth == MAX_WIRE_DEPTH:
                return TOO_DEEP
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = holder, kind, base
            stack[depth, 3], stack[depth, 4], stack[depth, 5] = likely, end, in_group
            spent += wide(row(nodes, member)["count"])
            if spent > MAX_VALUES:
                break
            holder, kind, base, end, in_group = place, member, base + count, stop, wire == GROUP
            first, count = _open(nodes, kind, tape, holder, base)
            likely, depth = first, depth + 1
            sure &= not in_group and depth < MAX_DEPTH - 1
        elif wire == COUNTED:
            value["kind"], value["member"] = node["kind"], member
            value["whole"], value["stop"] = at, stop
            sure &= node["layout"] == BYTES or is_utf8(data, at, stop)
            at = stop
        else:
            at, raw = _read_raw(data, at, end, wire)
            if at > end:
                return MALFORMED
            if not _set_number(nodes, member, raw, value):
                row(values, holder)["kind"] = UNUSUAL
        place += 1
    return TOO_MANY


@inline
def _read_raw(data: Bytes, at: int, end: int, wire: int) -> tuple[int, int]:
    if wire == VARINT:
        return read_varint(data, at, end)
    return at + (8 if wire == EIGHT_BYTES else 4), wide(word_at(data, at))


@inline
def _find(nodes: Table, first: int, count: int, likely: int, number: int) -> int:
    """Among nodes in the order of their numbers."""
    low, high = first, first + count
    if low <= likely < high and row(nodes, likely)["number"] == number:
        return likely
    while low < high:
        middle = (low + high) >> 1
        if row(nodes, middle)["number"] == number:
            return middle
        low, high = (middle + 1, high) if row(nodes, middle)["number"] < number else (low, middle)
    return _NOT_FOUND


@inline
def _set_number(nodes: Table, member: int, raw: int, value: Any) -> bool:
    """False for an enum's unknown value, which may count as not having been sent."""
    node = row(nodes, member)
    layout = node["layout"]
    value["kind"], value["member"], value["stop"] = node["kind"], member, 0
    if layout == DOUBLE:
        value["number"] = double_of(raw)
    elif layout == FLOAT:
        value["number"] = float_of(raw)
    elif layout == INT32:
        raw = wide(np.int32(raw))
    elif layout == UINT32:
        raw &= 0xFFFFFFFF
    elif layout == SINT64 or layout == SINT32:
        raw = unzigzag(raw if layout == SINT64 else raw & 0xFFFFFFFF)
    elif layout == BOOL:
        raw = wide(raw != 0)
    elif layout == UINT64 and raw < 0:
        value["kind"] = kinds.LARGE
    elif layout == ENUM:
        first, number = wide(node["first"]), wide(np.int32(raw))
        raw = _find(nodes, first, wide(node["count"]), first + number, number)
    value["whole"] = raw
    return bool(layout != ENUM or raw != _NOT_FOUND)


@inline
def _add_list(values: Table, place: int, member: int, node: Any) -> int:
    """`stop` is its last item."""
    value = row(values, place)
    value["kind"] = kinds.MAP if node["layout"] == ENTRY else kinds.LIST
    value["member"], value["whole"] = member, NONE
    return place + 1


@inline
def _append(values: Table, holder: int, place: int) -> None:
    items = row(values, holder)
    if items["whole"] == NONE:
        items["whole"] = place
    else:
        row(values, items["stop"])["next"] = place
    items["stop"], row(values, place)["next"] = place, NONE


@inline
def _open(nodes: Table, kind: int, tape: Tape, holder: int, base: int) -> tuple[int, int]:
    node, value = row(nodes, kind), row(tape.values, holder)
    value["kind"], value["member"] = node["kind"], kind
    count = min(wide(node["count"]), MAX_VALUES)
    for slot in range(base, base + count):
        tape.slots[np.uint64(slot)] = NONE
    return wide(node["first"]), count


@inline
def _close(
    data: Bytes, nodes: Table, kind: int, tape: Tape, holder: int, base: int, place: int
) -> int:
    """Adds what was left out, and links the fields. Returns the next free place."""
    values, message = tape.values, row(tape.values, holder)
    first, oneofs, previous = wide(row(nodes, kind)["first"]), 0, wide(NONE)
    for sibling in range(first, first + wide(row(nodes, kind)["count"])):
        member = wide(row(nodes, sibling)["declared"])
        node, found = row(nodes, member), tape.slots[np.uint64(base + member - first)]
        if found != NONE:
            if oneofs & node["oneof"]:
                message["kind"] = UNUSUAL
            oneofs |= node["oneof"]
            if node["layout"] == ENTRY and row(values, found)["kind"] == kinds.MAP:
                _sort_entries(data, values, row(values, found))
        elif node["flags"] & REPEATED:
            found, place = place, _add_list(values, place, member, node)
        elif node["flags"] & ZERO_IF_ABSENT:
            if not _set_number(nodes, member, 0, row(values, place)):
                message["kind"] = UNUSUAL
            found, place = place, place + 1
        else:
            continue
        row(values, previous)["next"], previous = found, found
    row(values, previous)["next"] = NONE
    message["whole"] = row(values, NONE)["next"]
    if message["kind"] != UNUSUAL and row(nodes, kind)["layout"] > ENTRY:
        _collapse(values, message, row(nodes, kind)["layout"])
    return place


@inline
def _collapse(values: Table, message: Any, layout: int) -> None:
    """Makes one value of a message that stands for one."""
    inner = row(values, message["whole"])
    second = row(values, inner["next"])
    message["kind"], message["whole"] = inner["kind"], inner["whole"]
    message["stop"], message["number"] = inner["stop"], inner["number"]
    if layout == TIMESTAMP:
        message["kind"], message["stop"] = kinds.INSTANT, second["whole"]
    elif layout == DECIMAL:
        scale = row(values, second["next"])["whole"]
        message["kind"] = kinds.DECIMAL if abs(scale) < 1000 else UNUSUAL
        message["scale"], message["precision"] = scale, _DECIMAL_PRECISION


@inline
def _sort_entries(data: Bytes, values: Table, entries: Any) -> None:
    """Puts the values in place of their entries, in the order of their keys."""
    entry, head, count = wide(entries["whole"]), wide(NONE), 0
    while entry != NONE:
        key = row(values, entry)["whole"]
        place, count = wide(row(values, key)["next"]), count + 1
        odd = row(values, entry)["kind"] == UNUSUAL or row(values, key)["kind"] == kinds.LARGE
        before, after, order = wide(NONE), head, 1
        while after != NONE and not odd:
            order = _compare(data, row(values, key), row(values, row(values, after)["member"]))
            if order <= 0:
                break
            before, after = after, wide(row(values, after)["next"])
        if odd or order == 0 or place == NONE or count > _MAX_SORTED:
            entries["kind"] = UNUSUAL
            return
        row(values, place)["member"], row(values, place)["next"] = key, after
        if before == NONE:
            head = place
        else:
            row(values, before)["next"] = place
        entry = wide(row(values, entry)["next"])
    entries["whole"] = head


@inline
def _compare(data: Bytes, one: Any, other: Any) -> int:
    if one["kind"] != kinds.STRING:
        return wide(one["whole"] > other["whole"]) - wide(one["whole"] < other["whole"])
    length, other_length = one["stop"] - one["whole"], other["stop"] - other["whole"]
    for at in range(min(length, other_length)):
        gap = byte_at(data, one["whole"] + at) - byte_at(data, other["whole"] + at)
        if gap != 0:
            return gap  # type: ignore[no-any-return]
    return length - other_length  # type: ignore[no-any-return]
