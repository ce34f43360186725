"""A model too large for one message travels as parts, each a model with a share of the weights."""

import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from stream_logit.base.errors import StreamLogitError
from stream_logit.model.features import TOKEN_KINDS
from stream_logit.model.json_codec import encode_json
from stream_logit.model.published import Model
from stream_logit.model.scorer import TREE_LISTS, merged_weights

_ALWAYS = ("numeric", "categorical", "text")
_PIECE = 2048  # weights encoded at a time, so that other threads are never kept waiting long
# By kind and by the field's name as JSON (empty for numbers and lists): runs of members.
_Share = dict[str, dict[bytes, list[bytes]]]


def split_model(model: Model, max_bytes: int) -> list[bytes]:
    """Split a model into parts, and return the JSON of each, none longer than `max_bytes`."""
    head = model.model_dump(exclude={"numeric", *TOKEN_KINDS, *TREE_LISTS})
    room = max_bytes - len(encode_json(head)) - 96 - 64 * bool(model.needs)
    shares: list[_Share] = []
    used = room
    for kind, path, members in _pieces(model, room):
        size = len(path) + len(members) + 4
        if used + size > room:
            shares.append({kind: {} for kind in _ALWAYS})
            used = 0
        used += size
        shares[-1].setdefault(kind, {}).setdefault(path, []).append(members)
    shares = shares or [{kind: {} for kind in _ALWAYS}]
    return [
        _assembled(head | {"part": part, "parts": len(shares)}, share)
        for part, share in enumerate(shares)
    ]


def whole_json(model: Model) -> bytes:
    """Write a model as JSON a piece at a time, in less memory than `to_json` may take."""
    (whole,) = split_model(model, sys.maxsize)
    return whole


def _assembled(head: dict[str, Any], share: _Share) -> bytes:
    members = [encode_json(head)[1:-1]]
    for kind, fields in share.items():
        joined = ((path, b",".join(pieces)) for path, pieces in fields.items())
        inner = b",".join(b"%s:{%s}" % (path, text) if path else text for path, text in joined)
        members.append(
            (b'"%s":[%s]' if kind in TREE_LISTS else b'"%s":{%s}') % (kind.encode(), inner)
        )
    return b"{%s}" % b",".join(members)


def join_parts(parts: Sequence[Model]) -> Model:
    """Put the parts of a model, given in order, together again."""
    return parts[0].model_copy(update=merged_weights(parts) | {"part": 0, "parts": 1})


def _pieces(model: Model, room: int) -> Iterator[tuple[str, bytes, bytes]]:
    groups: list[tuple[str, bytes, dict[str, Any]]] = [("numeric", b"", model.numeric)]
    for kind in TOKEN_KINDS:
        groups += [(kind, encode_json(path), held) for path, held in getattr(model, kind).items()]
    for kind, path, weights in groups:
        remaining = iter(weights.items())
        while piece := dict(islice(remaining, _PIECE)):
            for members in _halved_to_fit(piece, room - len(path) - 4):
                yield kind, path, members
    for kind in TREE_LISTS:
        for item in map(encode_json, getattr(model, kind)):
            if len(item) > room - 4:
                raise _too_small()
            yield kind, b"", item


def _too_small() -> StreamLogitError:
    return StreamLogitError("The weights topic's max.message.bytes is too small. Raise it.")


def _halved_to_fit(weights: dict[str, Any], room: int) -> Iterator[bytes]:
    members = encode_json(weights)[1:-1]
    if len(members) <= room:
        yield members
    elif len(weights) == 1:
        raise _too_small()
    else:
        items = list(weights.items())
        half = len(weights) // 2
        yield from _halved_to_fit(dict(items[:half]), room)
        yield from _halved_to_fit(dict(items[half:]), room)
