"""Sparse vectors, in the forms that they are written in."""

import re
from typing import Any

from ..base.errors import RecordError, quoted
from .json_codec import decode_json

INDEX_KEYS = ("indices", "indexes", "index", "idx", "ids", "keys")
VALUE_KEYS = ("values", "value", "vals", "val", "data", "weights")
_PAIR = re.compile(r"([^\s:,{}]+):([^\s:,{}]+)")
_PAIRS = re.compile(r"\s*\{?(?:[^\s:,{}]++:[^\s:,{}]++[\s,]*+)*+(\}(/[0-9]+)?)?\s*")


def vector_entries(path: str, vector: Any) -> Any:
    """Return a vector's values by index, or as a list where it is written out in full."""
    if isinstance(vector, str):
        vector = _parsed(path, vector)
    if isinstance(vector, dict):
        indices = _member(vector, INDEX_KEYS)
        values = _member(vector, VALUE_KEYS)
        if indices is not None:
            return _paired(path, indices, [] if values is None else values)
        if isinstance(values, list):
            return values
        # Protobuf's JSON leaves out the lists of a vector of zeros.
        entries = {key: value for key, value in vector.items() if key not in ("type", "size")}
        if not any(isinstance(value, dict | list) for value in entries.values()):
            return entries
    elif isinstance(vector, list):
        if not any(isinstance(item, dict | list) for item in vector):
            return vector
        if len(vector) == 3 and isinstance(vector[0], int | float):  # size, indices, values
            return _paired(path, vector[1], vector[2])
        if all(isinstance(item, dict) for item in vector):
            vector = [[_member(item, INDEX_KEYS), _member(item, VALUE_KEYS)] for item in vector]
        if all(isinstance(item, list) and len(item) == 2 for item in vector):
            return _paired(path, [item[0] for item in vector], [item[1] for item in vector])
    raise _refusal(path, f"holds {quoted(vector)}, which is not indices and values")


def _parsed(path: str, text: str) -> Any:
    """Parse a vector that is written as text.

    It may be `0:1.5 4:2` as in LIBSVM, `{0:1.5,4:2}/8` as in pgvector, or Spark's
    `(8,[0,4],[1.5,2])`.
    """
    if '"' not in text and _PAIRS.fullmatch(text):
        return [list(pair) for pair in _PAIR.findall(text)]
    try:
        return decode_json(text.replace("(", "[").replace(")", "]").encode(errors="replace"))
    except RecordError:
        raise _refusal(path, f"holds {quoted(text)}, which is not indices and values") from None


def _member(vector: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((vector[key] for key in keys if key in vector), None)


def _paired(path: str, indices: Any, values: Any) -> dict[str, Any]:
    if not (isinstance(indices, list) and isinstance(values, list)) or len(indices) != len(values):
        raise _refusal(path, "its indices and values are not two lists of one length")
    entries = {_name(path, index): value for index, value in zip(indices, values, strict=True)}
    if len(entries) != len(indices):
        raise _refusal(path, "it gives an index twice")
    if any(isinstance(value, dict | list) for value in values):
        raise _refusal(path, "its values are not all numbers")
    return entries


def _name(path: str, index: Any) -> str:
    if isinstance(index, list) and len(index) == 1:  # as TensorFlow writes it
        index = index[0]
    if isinstance(index, float) and index.is_integer():
        index = int(index)
    if type(index) not in (int, str):
        raise _refusal(path, f"has the index {quoted(index)}")
    return str(index)


def _refusal(path: str, problem: str) -> RecordError:
    field = f"{quoted(path)} is in records.vectors, but"
    return RecordError("bad_number", f"{field} {problem}", f"{field} is not indices and values")
