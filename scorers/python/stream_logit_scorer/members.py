"""Checks the members of a model's JSON, so that a damaged model fails as it is loaded."""

import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

from .model.format import checked_cross, checked_range
from .model.trees import Split, checked_tree

# Returns a JSON value as the model holds it, or raises ValueError.
Check = Callable[[Any], Any]


class MemberError(ValueError):
    """A fault inside a model's JSON. `place` holds the keys that lead to it."""

    def __init__(self, place: tuple[object, ...], problem: str) -> None:
        super().__init__(problem)
        self.place = place


def _checked_at(key: object, check: Check, value: object) -> Any:
    """Check the value under a key, and add that key to the place of any fault."""
    try:
        return check(value)
    except ValueError as error:
        inner = error.place if isinstance(error, MemberError) else ()
        raise MemberError((key, *inner), str(error)) from None


def _of_type(kind: type, described: str) -> Check:
    def check(value: object) -> object:
        if type(value) is not kind:
            raise ValueError(f"must be {described}")
        return value

    return check


_text = _of_type(str, "a string")
_whole = _of_type(int, "a whole number")
_truth = _of_type(bool, "true or false")
_list = _of_type(list, "a list")
_object = _of_type(dict, "an object")


def _number(value: Any) -> float:
    if type(value) not in (float, int) or not abs(value) <= sys.float_info.max:
        raise ValueError("must be a finite number")
    return float(value)


def _positive(value: object) -> float:
    number = _number(value)
    if number <= 0:
        raise ValueError("must be above 0")
    return number


def _one_of(*choices: str) -> Check:
    def check(value: object) -> object:
        if value not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return value

    return check


def _or_null(check: Check) -> Check:
    return lambda value: None if value is None else check(value)


def _list_of(check: Check) -> Check:
    return lambda value: [_checked_at(at, check, item) for at, item in enumerate(_list(value))]


def _row_of(*checks: Check) -> Check:
    """Check a list that has one item for each of these checks, and make it a tuple."""

    def check(value: Any) -> tuple[Any, ...]:
        if len(_list(value)) != len(checks):
            raise ValueError(f"must have {len(checks)} items")
        return tuple(_checked_at(at, checks[at], item) for at, item in enumerate(value))

    return check


def _map_of(check: Check, check_key: Check = str) -> Check:
    """Check an object whose values are all alike."""
    return lambda value: {
        check_key(key): _checked_at(key, check, item) for key, item in _object(value).items()
    }


def _object_with(checks: Mapping[str, Check], required: Collection[str] = ()) -> Check:
    """Check these members of an object, and leave out any others."""

    def check(value: Any) -> dict[str, Any]:
        given = _object(value)
        for name in required:
            if name not in given:
                raise MemberError((name,), "is missing")
        present = (name for name in checks if name in given)
        return {name: _checked_at(name, checks[name], given[name]) for name in present}

    return check


def _texts(value: object) -> tuple[str, ...]:
    return tuple(_list_of(_text)(value))


def _tree(value: object) -> list[Split]:
    split = _row_of(_whole, _number, _truth, _number, _whole, _number, _whole)
    return checked_tree([Split(*row) for row in _list_of(split)(value)])


_NUMERIC_WEIGHT = {"weight": _number, "center": _number, "scale": _positive}
_weights_by_field = _map_of(_map_of(_number))
_field_options = _object_with(
    {
        "root": _or_null(_text),
        "label": _text,
        "positive": _or_null(_text),
        "negative": _or_null(_text),
        "absent_label": _or_null(_one_of("negative", "positive")),
        "weight": _or_null(_text),
        "ignore": _texts,
        "categorical": _texts,
        "numeric": _texts,
        "text": _texts,
        "sparse": _texts,
        "vectors": _texts,
        "encoded": _texts,
        "missing": _texts,
    }
)

# These say whether the rest can be read, so they are checked first.
checked_format = _object_with({"format": _whole, "needs": _list_of(_text)}, required=["format"])

checked_members = _object_with(
    {
        "name": _text,
        "version": _whole,
        "records": _whole,
        "part": _whole,
        "parts": _whole,
        "time": _or_null(_text),
        "offsets": _map_of(_whole),
        "quality": _map_of(_map_of(_or_null(_number))),
        "settings": _object,
        "intercept": _number,
        "clip": _or_null(_positive),
        "numeric": _map_of(_object_with(_NUMERIC_WEIGHT, required=_NUMERIC_WEIGHT)),
        "categorical": _weights_by_field,
        "text": _weights_by_field,
        "bins": _map_of(_map_of(_number, checked_range)),
        "crosses": _map_of(_map_of(_number), checked_cross),
        "tree_inputs": _list_of(_row_of(_one_of("numeric", "categorical", "text"), _text, _text)),
        "trees": _list_of(_tree),
        "field_means": _weights_by_field,
    },
    required=["intercept"],
)


def checked_field_options(settings: Mapping[str, Any]) -> Any:
    """Check the members of `settings.records` that say how a record is read."""
    return _checked_at("settings.records", _field_options, settings.get("records", {}))
