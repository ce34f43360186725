"""Lays an Avro message on the tape."""

from typing import Any

from stream_logit.compiled.jit import Bytes, Table, inline, kernel, wide
from stream_logit.compiled.words import byte_at, word_at
from stream_logit.model.json_codec import MAX_DEPTH
from stream_logit.records.binary import tape as kinds
from stream_logit.records.binary.tape import (
    MALFORMED,
    NONE,
    ROOT,
    TAPE_LENGTH,
    TOO_DEEP,
    TOO_MANY,
    Tape,
    double_of,
    float_of,
    has_lead,
    read_small_varint,
    read_varint,
    row,
    unzigzag,
    within_limit,
)

NOTHING, BYTE, VARINT, FLOAT, DOUBLE, COUNTED, FIXED, ENUM, UNION, RECORD, ARRAY, MAP = range(12)
USUAL = (VARINT, FLOAT, DOUBLE, COUNTED)


@kernel
def walk(data: Bytes, at: int, end: int, nodes: Table, tape: Tape) -> int:
    """The number of values, or why there is none."""
    values, stack = tape.values, tape.stack
    place, light, depth = wide(ROOT), 0, 0
    # The open container: its place and layout, its next node, and the values left in its block.
    holder, within, member, left = wide(NONE), wide(RECORD), wide(0), wide(1)
    previous = holder
    while True:
        if within == RECORD and left <= TAPE_LENGTH - place:
            at, count = _read_usual_run(data, at, end, nodes, member, left, values, place)
            if count:
                row(values, previous)["next"], previous = place, place + count - 1
                place, member, left = place + count, member + count, left - count
        if not within_limit(place, light, 0):
            return TOO_MANY
        if left == 0:
            if within != RECORD:
                at, left = _read_block_start(data, at, end)
                if at > end:
                    return MALFORMED
                if not 0 <= left <= TAPE_LENGTH:
                    return TOO_MANY
            if left == 0:
                # The first value inside was linked as if it came after its holder.
                row(values, previous)["next"] = NONE
                row(values, holder)["whole"], previous = row(values, holder)["next"], holder
                if depth == 0:
                    return place - ROOT if at == end else MALFORMED
                depth -= 1
                holder, within = stack[depth, 0], stack[depth, 1]
                member, left = stack[depth, 2], stack[depth, 3]
                continue
        node, name = row(nodes, member), member
        left -= 1
        if within == RECORD:
            member += 1
        elif within == MAP:
            row(values, place)["kind"], name = kinds.STRING, place
            at, place = _read_counted(data, at, end, row(values, place)), place + 1
            if at > end:
                return MALFORMED
        while node["layout"] == UNION:
            at, branch = _read_choice(data, at, end, node)
            if at > end:
                return MALFORMED
            node = row(nodes, branch)

        value, layout = row(values, place), wide(node["layout"])
        value["kind"], value["member"] = node["kind"], name
        row(values, previous)["next"], previous = place, place
        if layout >= RECORD:
            if depth == MAX_DEPTH:
                return TOO_DEEP
            stack[depth, 0], stack[depth, 1] = holder, within
            stack[depth, 2], stack[depth, 3] = member, left
            holder, within, member, depth = place, layout, wide(node["first"]), depth + 1
            left = wide(node["count"]) if layout == RECORD else wide(0)
        else:
            at = _read_scalar(data, at, end, node, value)
            light += within == ARRAY and layout != NOTHING
            if at > end:
                return MALFORMED
        place += 1


@inline
def _read_usual_run(
    data: Bytes, at: int, end: int, nodes: Table, member: int, left: int, values: Table, place: int
) -> tuple[int, int]:
    """Reads numbers and short strings that may be null. Returns where it stopped, and how many."""
    count = 0
    while count < left:
        node, value = row(nodes, member + count), row(values, place + count)
        start, layout = at + wide(node["lead_length"]), node["usual"]
        if start >= end:
            break
        value["kind"], value["scale"] = node["kind"], node["scale"]
        if not has_lead(data, at, node):
            if byte_at(data, at) != node["lead"] ^ 2:  # the other of two branches
                break
            value["kind"], stop = kinds.NULL, start
        elif layout == DOUBLE:
            value["number"], stop = double_of(wide(word_at(data, start))), start + 8
        elif layout == COUNTED and byte_at(data, start) & 0x81 == 0:
            stop = start + 1 + (byte_at(data, start) >> 1)
            value["whole"], value["stop"], value["precision"] = start + 1, stop, node["precision"]
        elif layout == VARINT:
            stop, number = read_varint(data, start, end)
            value["whole"] = unzigzag(number)
        elif layout == FLOAT:
            value["number"], stop = float_of(wide(word_at(data, start))), start + 4
        else:
            break
        if stop > end:
            break
        value["member"], value["next"] = member + count, place + count + 1
        at, count = stop, count + 1
    return at, count


@inline
def _read_scalar(data: Bytes, at: int, end: int, node: Any, value: Any) -> int:
    """Here and below, a position past `end` means that the bytes do not fit."""
    layout = node["layout"]
    value["scale"], value["precision"] = node["scale"], node["precision"]
    if layout == DOUBLE:
        value["number"] = double_of(wide(word_at(data, at)))
        return at + 8
    if layout == COUNTED:
        return _read_counted(data, at, end, value)
    if layout == VARINT:
        at, number = read_varint(data, at, end)
        value["whole"] = unzigzag(number)
    elif layout == FLOAT:
        value["number"], at = float_of(wide(word_at(data, at))), at + 4
    elif layout == BYTE:
        value["whole"], at = byte_at(data, at) != 0, at + 1
    elif layout == FIXED:
        value["whole"], at = at, at + wide(node["count"])
        value["stop"] = at
    elif layout == ENUM:
        at, value["whole"] = _read_choice(data, at, end, node)
    return at


@inline
def _read_counted(data: Bytes, at: int, end: int, value: Any) -> int:
    at, doubled = read_small_varint(data, at, end)
    if doubled & 1 or not 0 <= doubled <= 2 * end:
        return end + 1
    value["whole"], value["stop"] = at, at + (doubled >> 1)
    return at + (doubled >> 1)


@inline
def _read_choice(data: Bytes, at: int, end: int, node: Any) -> tuple[int, int]:
    """The node of a union's branch or of an enum's symbol."""
    at, doubled = read_small_varint(data, at, end)
    if doubled & 1 or not 0 <= doubled < 2 * wide(node["count"]):
        return end + 1, 0
    return at, wide(node["first"]) + (doubled >> 1)


@inline
def _read_block_start(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A negative count is followed by the block's size in bytes."""
    at, number = read_small_varint(data, at, end)
    if number & 1 and at <= end:
        at = read_small_varint(data, at, end)[0]
    return at, abs(unzigzag(number))
