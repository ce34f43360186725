"""A model too large for one message travels as parts, each a model with a share of the weights."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from stream_logit.errors import StreamLogitError
from stream_logit.model.published import Model
from stream_logit.records.json_codec import encode_json

_KINDS = ("numeric", "categorical", "text")
_PIECE = 2048  # weights encoded at a time, so that other threads are never kept waiting long


def split_model(model: Model, max_bytes: int) -> list[bytes]:
    """The JSON of each part, none longer than `max_bytes`."""
    empty = model.with_terms([])
    room = max_bytes - len(empty.to_json()) - 32
    shares: list[dict[str, Any]] = [{kind: {} for kind in _KINDS}]
    used = 0
    for kind, path, weights, size in _pieces(model, room):
        if used + size > room:
            shares.append({kind: {} for kind in _KINDS})
            used = 0
        used += size
        held = shares[-1][kind]
        (held if path is None else held.setdefault(path, {})).update(weights)
    return [
        empty.model_copy(update=share | {"part": part, "parts": len(shares)}).to_json()
        for part, share in enumerate(shares)
    ]


def join_parts(parts: Sequence[Model]) -> Model:
    whole: dict[str, Any] = {kind: {} for kind in _KINDS}
    for part in parts:
        whole["numeric"].update(part.numeric)
        for kind in _KINDS[1:]:
            for path, weights in getattr(part, kind).items():
                whole[kind].setdefault(path, {}).update(weights)
    return parts[0].model_copy(update=whole | {"part": 0, "parts": 1})


def _pieces(model: Model, room: int) -> Iterator[tuple[str, str | None, dict[str, Any], int]]:
    groups: list[tuple[str, str | None, dict[str, Any]]] = [("numeric", None, model.numeric)]
    for kind in _KINDS[1:]:
        groups += [(kind, path, weights) for path, weights in getattr(model, kind).items()]
    for kind, path, weights in groups:
        remaining = iter(weights.items())
        while piece := list(islice(remaining, _PIECE)):
            for fitting, size in _halved_to_fit(path or "", piece, room):
                yield kind, path, fitting, size


def _halved_to_fit(
    path: str, items: list[tuple[str, Any]], room: int
) -> Iterator[tuple[dict[str, Any], int]]:
    weights = dict(items)
    size = len(encode_json({path: weights}))
    if size <= room:
        yield weights, size
    elif len(items) == 1:
        raise StreamLogitError("The weights topic's max.message.bytes is too small. Raise it.")
    else:
        yield from _halved_to_fit(path, items[: len(items) // 2], room)
        yield from _halved_to_fit(path, items[len(items) // 2 :], room)
