"""The published model as the daemon builds, checks and writes it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from operator import not_
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    model_validator,
)
from typing_extensions import TypedDict

from stream_logit.base.atomic_file import write_atomically
from stream_logit.base.errors import StreamLogitError
from stream_logit.model.contributions import NumericWeight
from stream_logit.model.features import TOKEN_KINDS, Feature
from stream_logit.model.format import (
    FORMAT_WITH_NEEDS,
    MODEL_FORMAT,
    check_readable,
    checked_cross,
    checked_range,
    not_a_model,
)
from stream_logit.model.json_codec import encode_json
from stream_logit.model.needs import BEYOND_LINEAR, needs_of, second_readings_in
from stream_logit.model.scorer import Scorer
from stream_logit.model.trees import Tree, TreeInput, check_inputs, checked_tree
from stream_logit.settings.records import FieldSettings

_DERIVED = ("rules", "_doubts", "_contributions")


class Term(NamedTuple):
    """A feature's weight and, for a number, the center and scale that standardize it."""

    weight: float
    center: float = 0.0
    scale: float = 1.0


class _CheckedNumericWeight(TypedDict):
    """A `NumericWeight` as pydantic checks it."""

    weight: float
    center: float
    scale: Annotated[float, Field(gt=0)]


_Range = Annotated[str, AfterValidator(checked_range)]
_Crossed = Annotated[str, AfterValidator(checked_cross)]
_Tree = Annotated[Tree, AfterValidator(checked_tree)]


class LastRow(BaseModel):
    """Where a model's history ends: the latest time of a row, and how many rows have that time.

    With `is_date` the rows have a date alone, and `time` is the start of that day.
    """

    time: AwareDatetime
    count: int = Field(default=1, ge=1)
    is_date: bool = Field(default=False, exclude_if=not_)


class Model(Scorer, BaseModel):
    """A published model, which scores records and is saved and loaded as JSON.

    `logit = intercept + Σ weight · clamp((x - center) / scale, ±clip) + Σ weights present`.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: int = MODEL_FORMAT
    needs: list[str] = Field(default=[], exclude_if=not_)
    name: str = "model"
    version: int = 1
    records: int = 0
    part: int = 0
    parts: int = 1
    time: str | None = None
    offsets: dict[str, int] = {}
    last_row: LastRow | None = Field(default=None, exclude_if=not_)
    quality: dict[str, dict[str, float | None]] = {}
    settings: dict[str, Any] = {}
    intercept: float
    clip: Annotated[float, Field(gt=0)] | None = None
    numeric: dict[str, _CheckedNumericWeight] = {}
    categorical: dict[str, dict[str, float]] = {}
    text: dict[str, dict[str, float]] = {}
    bins: dict[str, dict[_Range, float]] = Field(default={}, exclude_if=not_)
    crosses: dict[_Crossed, dict[str, float]] = Field(default={}, exclude_if=not_)
    tree_inputs: list[TreeInput] = Field(default=[], exclude_if=not_)
    trees: list[_Tree] = Field(default=[], exclude_if=not_)
    far_values: dict[str, list[float]] = Field(default={}, exclude_if=not_)
    field_means: dict[str, dict[str, float]] = Field(default={}, exclude_if=not_)
    top_features: list[tuple[str, float]] = Field(default=[], exclude_if=not_)

    @model_validator(mode="after")
    def _with_needs(self) -> Self:
        """Check the trees' inputs, and set `needs` and `format` by what the model holds.

        Format 2 is for a model that a scorer of format 1 would misread, and for no other.
        """
        paths = self._paths()
        beyond = [need for need in BEYOND_LINEAR if getattr(self, need)]
        if self.parts == 1:
            check_inputs(self.tree_inputs, self.trees)
        if needs := sorted({*self.needs, *beyond, *needs_of(self._field_settings(), paths)}):
            vars(self).update(format=FORMAT_WITH_NEEDS, needs=needs)
        return self

    def declaring_second_readings(self) -> "Model":
        """Return a copy that needs each second reading which one of its weights comes from."""
        tokens: list[tuple[str, str, Iterable[str]]] = [*self.token_weights()]
        tokens += [(kind, path, [token]) for kind, path, token in self.tree_inputs]
        readings = second_readings_in(tokens, self._field_settings())
        return self.model_copy(update={"needs": [*self.needs, *readings]})

    @property
    def min_frequency(self) -> int:
        """How many records are known to have had each of its categories and words."""
        given = self.settings.get("publish")
        least = given.get("min_frequency") if isinstance(given, dict) else None
        return max(least, 1) if isinstance(least, int) else 1

    @field_serializer("numeric")
    def _numbers_as_dict(
        self, numeric: Mapping[str, NumericWeight]
    ) -> dict[str, _CheckedNumericWeight]:
        """Serialize `numeric` as a dict, since the daemon's own model holds another mapping."""
        return _as_dict(numeric)

    @field_serializer(*TOKEN_KINDS)
    def _as_dicts(self, fields: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
        """Serialize a kind's tokens as dicts, since the daemon's own model holds other mappings."""
        return {path: _as_dict(weights) for path, weights in fields.items()}

    def with_plain_dicts(self) -> Self:
        """Return a copy that holds all its weights in dicts."""
        kinds = {kind: self._as_dicts(getattr(self, kind)) for kind in TOKEN_KINDS}
        return self.model_copy(update=kinds | {"numeric": _as_dict(self.numeric)})

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Copy the model without its cached helpers, and work out the copy's needs again."""
        copy = super().model_copy(update=update, deep=deep)
        for derived in _DERIVED:
            vars(copy).pop(derived, None)
        return copy._with_needs()  # type: ignore[operator,no-any-return]

    def __getstate__(self) -> dict[Any, Any]:
        own = {name: value for name, value in vars(self).items() if name not in _DERIVED}
        return super().__getstate__() | {"__dict__": own}

    @classmethod
    def from_json(cls, data: bytes | str, source: str = "The text") -> Self:
        """Parse a model, or raise a StreamLogitError that calls the data `source`."""
        try:
            stated = _Format.model_validate_json(data)
            check_readable(stated.format, stated.needs, source)
            return cls.model_validate_json(data)
        except ValidationError as error:
            first = error.errors()[0]
            raise not_a_model(source, first["loc"], first["msg"]) from None

    def to_json(self) -> bytes:
        return encode_json(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file as JSON, atomically."""
        write_atomically(Path(path), self.to_json() + b"\n")

    def with_terms(self, terms: Iterable[tuple[Feature, Term]], **changes: Any) -> "Model":
        """Return a copy that holds these weights in place of its own."""
        kinds: dict[str, dict[str, Any]] = {kind: {} for kind in ("numeric", *TOKEN_KINDS)}
        for (kind, path, token), term in terms:
            if kind == "numeric":
                kinds[kind][path] = term._asdict()
            else:
                kinds[kind].setdefault(path, {})[token] = term.weight
        return self.model_copy(update=kinds | changes)

    def terms(self) -> Iterator[tuple[Feature, Term]]:
        """Yield each feature with its weight. The trees are not among them."""
        for path, numbers in self.numeric.items():
            yield Feature("numeric", path), Term(**numbers)
        for kind, path, weights in self.token_weights():
            for token, weight in weights.items():
                yield Feature(kind, path, token), Term(weight)

    def _field_options(self, also_categorical: tuple[str, ...]) -> FieldSettings:
        settings = self._field_settings()
        if not also_categorical:
            return settings
        categorical = (*settings.categorical, *also_categorical)
        return settings.model_copy(update={"categorical": categorical})

    def _field_settings(self) -> FieldSettings:
        given = self.settings.get("records", {})
        try:
            known = {key: given[key] for key in FieldSettings.model_fields if key in given}
            return FieldSettings(**known)
        except (TypeError, ValidationError):
            raise StreamLogitError("The model's settings.records are damaged.") from None


GivenModel = Model | str | os.PathLike[str] | None


def as_model(given: Model | str | os.PathLike[str]) -> Model:
    """Return the model itself, or load it if a path is given."""
    return given if isinstance(given, Model) else Model.load(given)


def _as_dict(weights: Mapping[str, Any]) -> dict[str, Any]:
    return weights if isinstance(weights, dict) else dict(weights.items())


class _Format(BaseModel):
    """The members of a model that say whether this release can read the rest."""

    format: int
    needs: list[str] = []
