"""The fields that `--keep` copies from a record to its result."""

from collections.abc import Iterable, Mapping
from typing import Any

from stream_logit.model.features import RecordRules

_ABSENT = object()


def kept_from(document: Any, rules: RecordRules, paths: Iterable[str]) -> dict[str, Any]:
    """Return the value at each of these paths.

    A path that the record lacks is looked for in its envelope. It gives None if in neither.
    """
    record = rules.to_score(document)
    return {path: _first_found(path, record, document) for path in paths}


def _first_found(path: str, *places: Any) -> Any:
    values = (_at(place, path) for place in places)
    return next((value for value in values if value is not _ABSENT), None)


def _at(value: Any, path: str) -> Any:
    """Return the value at a dotted path, or `_ABSENT`. A key may itself hold dots."""
    if isinstance(value, list):
        value = {str(position): item for position, item in enumerate(value)}
    if not isinstance(value, Mapping):
        return _ABSENT
    if path in value:
        return value[path]
    key = next((key for key in value if path.startswith(f"{key}.")), None)
    return _ABSENT if key is None else _at(value[key], path[len(key) + 1 :])
