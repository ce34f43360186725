"""A published model, read from its JSON."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from . import json_library
from .base.errors import StreamLogitError
from .base.field_options import USUAL_MISSING, FieldOptions
from .members import MemberError, checked_field_options, checked_format, checked_members
from .model.contributions import NumericWeight
from .model.format import check_readable, check_whole, not_a_model
from .model.scorer import Scorer, merged_weights
from .model.trees import Tree, TreeInput, check_inputs


@dataclass
class ModelFieldOptions:
    """A model's `settings.records`, with the default for each one that it leaves out."""

    root: str | None = None
    label: str = "label"
    positive: str | None = None
    negative: str | None = None
    absent_label: Literal["negative", "positive"] | None = None
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    sparse: tuple[str, ...] = ()
    vectors: tuple[str, ...] = ()
    encoded: tuple[str, ...] = ()
    missing: tuple[str, ...] = USUAL_MISSING


@dataclass(frozen=True, kw_only=True, repr=False)
class Model(Scorer):
    """A published model, which scores records. Get one from `load`, `from_json` or `from_parts`.

    It never changes, and threads may share it.
    """

    format: int
    needs: list[str] = field(default_factory=list)
    name: str = "model"
    version: int = 1
    records: int = 0
    part: int = 0
    parts: int = 1
    time: str | None = None
    offsets: dict[str, int] = field(default_factory=dict)
    quality: dict[str, dict[str, float | None]] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    intercept: float
    clip: float | None = None
    numeric: dict[str, NumericWeight] = field(default_factory=dict)
    categorical: dict[str, dict[str, float]] = field(default_factory=dict)
    text: dict[str, dict[str, float]] = field(default_factory=dict)
    bins: dict[str, dict[str, float]] = field(default_factory=dict)
    crosses: dict[str, dict[str, float]] = field(default_factory=dict)
    tree_inputs: list[TreeInput] = field(default_factory=list)
    trees: list[Tree] = field(default_factory=list)
    field_means: dict[str, dict[str, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        checked_field_options(self.settings)
        if self.parts == 1:  # a part's trees may ask for another part's inputs
            check_inputs(self.tree_inputs, self.trees)

    def __repr__(self) -> str:
        return f"<Model {self.name!r}, version {self.version}, {self.size:,} features>"

    def __getstate__(self) -> dict[str, Any]:
        """Return the members without the cached helpers, which cannot be pickled."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def from_json(cls, data: bytes | str, source: str = "The text") -> Self:
        """Parse a whole model, or raise a StreamLogitError that calls the data `source`."""
        model = cls._parse(data, source)
        check_whole(model.parts, source)
        return model

    @classmethod
    def from_parts(cls, parts: Iterable[bytes | str], source: str = "The list") -> Self:
        """Join the JSON of all the parts of one version, given in any order."""
        parsed = sorted((cls._parse(part, source) for part in parts), key=lambda each: each.part)
        numbers = [(each.part, each.parts) for each in parsed]
        versions = {(each.name, each.version) for each in parsed}
        if len(versions) != 1 or numbers != [(at, len(parsed)) for at in range(len(parsed))]:
            raise StreamLogitError(
                f"{source} does not hold exactly the parts of one version of a model. "
                "Give each part of one version once."
            )
        with _refusing_faults(source):
            return replace(parsed[0], parts=1, **merged_weights(parsed))

    @classmethod
    def _parse(cls, data: bytes | str, source: str) -> Self:
        """Parse a model, or one of its parts."""
        with _refusing_faults(source):
            document = json_library.parse(data.encode() if isinstance(data, str) else data)
            stated = checked_format(document)
            check_readable(stated["format"], stated.get("needs", []), source)
            return cls(**stated, **checked_members(document))

    def _field_options(self, also_categorical: tuple[str, ...]) -> FieldOptions:
        options = ModelFieldOptions(**checked_field_options(self.settings))
        return replace(options, categorical=(*options.categorical, *also_categorical))


@contextmanager
def _refusing_faults(source: str) -> Iterator[None]:
    """Turn a failed check into the error that says where the model is malformed."""
    try:
        yield
    except ValueError as error:
        place = error.place if isinstance(error, MemberError) else ()
        raise not_a_model(source, place, str(error)) from None
