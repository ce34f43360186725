"""Finds where a path's value lies in a JSON message, without parsing the rest.

It takes only what it is sure of, as `model/keeping.py` defines it.
"""

import numpy as np

from stream_logit.compiled.jit import Bytes, Ints, called, inline, kernel
from stream_logit.compiled.words import SLACK, byte_at, padded, peek, same_bytes
from stream_logit.model.json_codec import MAX_DEPTH, MAX_MESSAGE_BYTES, REGISTRY_PREFIX_BYTES
from stream_logit.records.json.strings import QUOTE, closing_quote
from stream_logit.records.json.tokens import COMMA, OPEN_OBJECT, skip_spaces, skip_value
from stream_logit.records.messages import Messages
from stream_logit.records.numerals import FAILED

# In place of a value's start.
ABSENT = -2
UNSURE = -3
_DOT = ord(".")


def find_values(messages: Messages, root: str, path: str) -> tuple[Ints, Ints]:
    """Return where the text of the path's value starts and ends in each message.

    The messages must be valid JSON within the size limit. The path is looked for under `root`, and
    then in the message. The start is ABSENT for null too, and UNSURE for a value whose text cannot
    be copied as it is.
    """
    spans = np.empty((2, messages.size), np.int64)
    scratch = np.empty(MAX_MESSAGE_BYTES + 2 * SLACK, np.uint8)
    given = messages.data, messages.starts, messages.lengths
    _find_all(*given, padded([root.encode()]), padded([path.encode()]), scratch, spans)
    return spans[0], spans[1]


@kernel
def _find_all(
    data: Bytes, starts: Ints, lengths: Ints, root: Bytes, path: Bytes, scratch: Bytes, spans: Ints
) -> None:
    for message in range(len(starts)):
        at = starts[message]
        end = at + lengths[message]
        if byte_at(data, at) == 0:
            at += REGISTRY_PREFIX_BYTES
        start = stop = ABSENT
        if len(root) > SLACK:
            start, stop = _find(data, at, end, root, scratch)
        if start >= 0:
            start, stop = _find(data, start, stop, path, scratch)
        if start == ABSENT:
            start, stop = _find(data, at, end, path, scratch)
        if start >= 0 and byte_at(data, start) == ord("n"):
            start = ABSENT
        elif start >= 0 and not _can_be_copied(data, start, stop):
            start = UNSURE
        spans[0, message] = start
        spans[1, message] = stop


@called
def _find(data: Bytes, at: int, end: int, path: Bytes, scratch: Bytes) -> tuple[int, int]:
    """Follow a dotted path from the object at `at`, and return its value's start and end."""
    matched = 0
    while matched <= len(path) - SLACK:  # one more than its length, once the last key is matched
        at, end, matched = _member(data, at, end, path, matched, scratch)
        if at < 0:
            return at, end
    return at, end


@inline
def _member(
    data: Bytes, at: int, end: int, path: Bytes, matched: int, scratch: Bytes
) -> tuple[int, int, int]:
    """Find the one member whose key comes next in the path, after `matched` bytes of that.

    Return its value's start and end, and how much of the path is then matched.
    """
    at = skip_spaces(data, at, end)
    if peek(data, at, end) != OPEN_OBJECT:
        return UNSURE, end, matched
    found = ABSENT, end, matched
    while True:
        key = skip_spaces(data, at + 1, end) + 1
        closing = closing_quote(data, key, end) if peek(data, key - 1, end) == QUOTE else FAILED
        if closing == FAILED:
            return UNSURE, end, matched
        start = skip_spaces(data, skip_spaces(data, closing + 1, end) + 1, end)
        stop = skip_value(data, start, end, MAX_DEPTH, scratch)
        if stop == FAILED:
            return UNSURE, end, matched
        if _comes_next(data, key, closing - key, path, matched):
            if found[0] != ABSENT:
                return UNSURE, end, matched
            found = start, stop, matched + closing - key + 1
        at = skip_spaces(data, stop, end)
        if peek(data, at, end) != COMMA:
            return found


@inline
def _comes_next(data: Bytes, key: int, length: int, path: Bytes, matched: int) -> bool:
    left = len(path) - SLACK - matched
    if length > left or (length < left and byte_at(path, matched + length) != _DOT):
        return False
    return same_bytes(data, key, length, path, matched)


@inline
def _can_be_copied(data: Bytes, start: int, stop: int) -> bool:
    """Whether a value is a string, a truth or a number that is surely finite."""
    first = byte_at(data, start)
    if first == QUOTE or first == ord("t") or first == ord("f"):
        return True
    at = start
    while at < stop and byte_at(data, at) <= ord("9"):  # up to a bracket, an exponent or NaN
        at += 1
    return at == stop
