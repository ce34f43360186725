"""The codec: typed parts to plain JSON and arrays, and back. It never uses pickle."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter, ValidationError

from stream_logit.base.errors import StreamLogitError
from stream_logit.state.part import AnyPart, OnRollback, Part, Stateful

STATE_FORMAT = 3
Arrays = dict[str, NDArray[Any]]


class Stored(NamedTuple):
    """A state as a topic or a file holds it: facts that fit in JSON, and named arrays.

    In the present format, `facts` has an entry for each part. An array's name is its path, such as
    `learner.scaler.running`.
    """

    facts: dict[str, Any]
    arrays: Arrays
    format: int = STATE_FORMAT


class EncodedPart(NamedTuple):
    """A part's fields as plain values and arrays, and what a rollback does to it."""

    on_rollback: OnRollback
    fields: dict[str, Any]


class State:
    """One shard's saved state: its parts, each under its name. It never changes.

    A part is decoded when it is first asked for. So a state that was read without its arrays still
    gives the parts that have none.
    """

    def __init__(self, parts: Mapping[str, EncodedPart] | None = None) -> None:
        self._parts = dict(parts or {})
        self._decoded: dict[type[Part], Any] = {}

    @staticmethod
    def saved_by(owners: Iterable[Stateful[Any]]) -> "State":
        """Collect the present state of these objects."""
        saved = (owner.save() for owner in owners)
        return State().with_parts(*filter(None, saved))

    def restore_into(self, owners: Iterable[Stateful[Any]]) -> None:
        """Give each object its part, in order. One whose part is missing is left as it is."""
        for owner in owners:
            if saved := self.find(owner.state_type):
                owner.restore(saved)

    def find(self, kind: type[AnyPart]) -> AnyPart | None:
        """Return the part of this type, or None if the state has none."""
        return self.get(kind) if kind.name in self._parts else None

    def get(self, kind: type[AnyPart]) -> AnyPart:
        """Return the part of this type, which the state must have."""
        if kind not in self._decoded:
            self._decoded[kind] = self._decode(kind)
        part: AnyPart = self._decoded[kind]
        return part

    def _decode(self, kind: Any) -> Any:
        try:
            (part,) = _validator(kind).validate_python((self._parts[kind.name].fields,))
        except (KeyError, ValidationError):
            raise StreamLogitError(
                f"The part {kind.name} of the saved state is missing or damaged. Import a backup, "
                "or reset the model."
            ) from None
        return part

    def with_parts(self, *parts: Part) -> "State":
        """Return a copy in which these parts are added, or replace those of the same name."""
        encoded = {part.name: EncodedPart(part.on_rollback, _plain(part)) for part in parts}
        return State(self._parts | encoded)

    def with_all_of(self, other: "State") -> "State":
        """Return a copy with every part of another state, as `with_parts` does."""
        return State(self._parts | other._parts)

    def without(self, *kinds: type[Part]) -> "State":
        """Return a copy without the parts of these types."""
        names = {kind.name for kind in kinds}
        return State({name: part for name, part in self._parts.items() if name not in names})

    def only(self, *treatments: OnRollback) -> "State":
        """Return a copy with just the parts that a rollback treats in one of these ways."""
        parts = self._parts.items()
        return State({name: part for name, part in parts if part.on_rollback in treatments})

    @property
    def size(self) -> int:
        """The bytes in all its arrays."""
        return sum(array.nbytes for array in self.stored().arrays.values())

    def stored(self) -> Stored:
        """Lay the state out in the present format."""
        facts = {}
        arrays: Arrays = {}
        for name, part in self._parts.items():
            plain = _without_arrays(part.fields, name, arrays)
            facts[name] = {"on_rollback": part.on_rollback, "fields": plain}
        return Stored(facts, arrays)

    @staticmethod
    def from_stored(stored: Stored) -> "State":
        """Read what `stored` wrote. For a state of any format, use `migrations.open_state`."""
        plain = {name: part["fields"] for name, part in stored.facts.items()}
        for path, array in stored.arrays.items():
            plain = _with_array(plain, [unquote(key) for key in path.split(".")], array)
        return State(
            {
                name: EncodedPart(OnRollback(part["on_rollback"]), plain[name])
                for name, part in stored.facts.items()
            }
        )


@cache
def _validator(kind: type[Part]) -> TypeAdapter[Any]:
    # Pydantic takes a configuration for a dataclass only by way of a type around it.
    wrapped: Any = tuple.__class_getitem__(kind)
    return TypeAdapter(wrapped, config=ConfigDict(arbitrary_types_allowed=True))


def _plain(value: Any) -> Any:
    """Copy a value into dicts, lists and Python's own numbers. Arrays stay as they are."""
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _without_arrays(plain: dict[str, Any], path: str, arrays: Arrays) -> dict[str, Any]:
    """Return a copy of nested dicts without their arrays, and put those in `arrays` by path."""
    rest = {}
    for key, value in plain.items():
        escaped = key.replace("%", "%25").replace(".", "%2E")  # a key may be a field's path
        if isinstance(value, np.ndarray):
            arrays[f"{path}.{escaped}"] = value
        elif isinstance(value, dict):
            rest[key] = _without_arrays(value, f"{path}.{escaped}", arrays)
        else:
            rest[key] = value
    return rest


def _with_array(plain: dict[str, Any], path: list[str], array: NDArray[Any]) -> dict[str, Any]:
    """Return a copy of nested dicts with an array put at a path."""
    key, *deeper = path
    return plain | {key: _with_array(plain[key], deeper, array) if deeper else array}
