"""JSON in and out. Every other format becomes JSON first, so all are read by the same rules."""

import base64
import codecs
import re
from collections.abc import Mapping
from typing import Any

from .. import json_library
from ..base.errors import RecordError, quoted
from .singles import as_list

MAX_MESSAGE_BYTES = 1 << 20
MAX_DEPTH = 32
REGISTRY_PREFIX_BYTES = 5
CUT_OFF_FAULT = "it starts with { and does not end with }, as if it were cut off"
_CONTROL = re.compile(rb"[\0-\x08]")
_PLAIN_TYPES = frozenset((str, int, float, bool, type(None), dict, list))


def check_size(payload: bytes, limit: int = MAX_MESSAGE_BYTES) -> None:
    """Raise RecordError if the payload has more than `limit` bytes."""
    if len(payload) > limit:
        raise RecordError(
            "too_large", f"the message has {len(payload):,} bytes; the limit is 1 MiB"
        )


def has_registry_prefix(payload: bytes) -> bool:
    return payload[:1] == b"\0" and len(payload) >= REGISTRY_PREFIX_BYTES


def decode_json(payload: bytes, limit: int = MAX_MESSAGE_BYTES) -> Any:
    """Parse a message, after any Schema Registry prefix or byte order mark.

    Raises RecordError if it is too large, nested too deeply, or not JSON.
    """
    check_size(payload, limit)
    prefixed = has_registry_prefix(payload)
    body = payload[REGISTRY_PREFIX_BYTES:] if prefixed else payload.removeprefix(codecs.BOM_UTF8)
    if body[:1] == b"{" and body.rstrip()[-1:] != b"}":  # seen without the cost of parsing
        fault = CUT_OFF_FAULT
    else:
        try:
            document = json_library.parse(body)
        except ValueError as error:
            fault = str(error)
        else:
            if body.count(b"{") + body.count(b"[") > MAX_DEPTH and _depth(document) > MAX_DEPTH:
                raise too_deep()
            return document
    if "recursion limit" in fault:
        raise too_deep()
    if not payload:
        raise RecordError("undecodable", "the message is empty")
    raise not_json(fault, prefixed or _CONTROL.search(body, 0, 64) is not None)


def not_json(fault: str, looks_binary: bool = False) -> RecordError:
    """Build the error for a message that is not JSON."""
    hint = "; if it is Avro or Protobuf, set records.format" if looks_binary else ""
    return RecordError("undecodable", f"the message is not valid UTF-8 JSON ({fault}){hint}")


def decode_inner(path: str, text: str) -> Any:
    """Parse JSON that is held in a string, as it is or in either alphabet of base64."""
    payload = text.encode(errors="replace")
    try:
        return decode_json(payload)
    except RecordError as error:
        if error.reason != "undecodable":
            raise
    try:
        letters = b"".join(payload.split()).rstrip(b"=")
        return decode_json(base64.b64decode(letters + b"=" * (-len(letters) % 4), b"-_", True))
    except (ValueError, RecordError):
        field = f"{quoted(path)} is in records.encoded, but holds"
        wanted = "neither JSON nor JSON in base64"
        message = f"{field} {quoted(text)}, which is {wanted}"
        raise RecordError("undecodable", message, f"{field} {wanted}") from None


def encode_json(value: object, *, strict: bool = False) -> bytes:
    """Write a value as JSON.

    Decimals become decimal strings, times ISO 8601 strings, and bytes base64.

    If `strict`, NaN and infinity become null, since JSON has no word for them.
    """
    try:
        return json_library.write(value, _unwrap, strict=strict)
    except ValueError as error:
        for key, item in value.items() if isinstance(value, Mapping) else ():
            _check_writable(key, item)
        raise RecordError("undecodable", f"the record cannot be written as JSON: {error}") from None


def _check_writable(name: object, value: object) -> None:
    try:
        json_library.write(value, _unwrap)
    except ValueError:
        raise RecordError(
            "undecodable",
            f"{quoted(name)} holds a {type(value).__name__}, which cannot be written as JSON; "
            "give None, a number or text, or hand over the whole frame",
        ) from None


def plain(value: Any, path: str = "value") -> Any:
    """Return the value as it would come back from JSON."""
    return value if type(value) in _PLAIN_TYPES else decode_json(encode_json({path: value}))[path]


def too_deep() -> RecordError:
    """Build the error for a record that is nested too deeply."""
    return RecordError("too_large", f"the record is nested over {MAX_DEPTH} levels deep")


def _unwrap(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy arrays and scalars
        return as_list(value)
    raise ValueError(f"unsupported type {type(value).__name__}")


def _depth(document: Any) -> int:
    depth = 0
    level = [document]
    while level := [value for value in level if isinstance(value, dict | list)]:
        depth += 1
        level = [
            item
            for value in level
            for item in (value.values() if isinstance(value, dict) else value)
        ]
    return depth
