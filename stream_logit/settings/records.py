"""The `records` settings."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from stream_logit.base.field_options import USUAL_MISSING
from stream_logit.base.times import check_time_format
from stream_logit.settings.registry import RegistrySettings
from stream_logit.settings.section import Section, as_list


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _as_values(value: object) -> object:
    """Turn the setting into a list of texts, as YAML reads `null`, `true` and `-999` otherwise."""
    listed = as_list(value)
    items = listed if isinstance(listed, list | tuple) else [listed]
    return ["null" if item is None else _as_text(item) for item in items]


MAX_MISSING = 256
Patterns = Annotated[tuple[str, ...], BeforeValidator(as_list)]
TimeFormat = Annotated[str, AfterValidator(check_time_format)]
Label = Annotated[str, BeforeValidator(_as_text)]


class FieldSettings(Section):
    """How a decoded record is read. A published model carries these."""

    root: str | None = Field(default=None, min_length=1)
    """Path to the record inside an envelope, such as `payload.after`."""
    label: str = Field(default="label", min_length=1)
    """The field to predict."""
    positive: Label | None = None
    """The positive label. With it, any other label is negative unless `negative` is given."""
    negative: Label | None = None
    """The negative label. With both, any other label is rejected."""
    absent_label: Literal["negative", "positive"] | None = None
    """The class of a record without a label: `negative` or `positive`. Default: it is rejected."""
    weight: str | None = Field(default=None, min_length=1)
    """The field that holds the record's weight."""
    ignore: Patterns = ()
    """Fields to leave out. This and the next three take dotted paths and `*` globs."""
    categorical: Patterns = ()
    """Fields read as categories alone."""
    numeric: Patterns = ()
    """Fields read as numbers alone; anything else in them rejects the record."""
    text: Patterns = ()
    """Fields read as their distinct lower-cased words alone."""
    sparse: Patterns = ()
    """Numbers whose absence means 0, not the mean. Takes paths and globs."""
    vectors: Patterns = ()
    """Sparse vectors, given as `indices` and `values`. Takes paths and globs."""
    encoded: Patterns = ()
    """Paths that hold JSON in a string or in base64, in the record or along `root`."""
    missing: Annotated[
        tuple[str, ...], BeforeValidator(_as_values), Field(max_length=MAX_MISSING)
    ] = USUAL_MISSING
    """The values that mean missing, besides null and empty text. Numbers match in any spelling."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.negative is not None and self.positive is None:
            raise ValueError("records.negative needs records.positive too")
        if self.negative and self.positive and self.negative.lower() == self.positive.lower():
            raise ValueError("records.positive and records.negative must differ")
        if self.weight == self.label:
            raise ValueError("records.weight and records.label must differ")
        listed: dict[str, str] = {}
        for role in ("ignore", "categorical", "numeric", "text"):
            for pattern in getattr(self, role):
                if listed.setdefault(pattern, role) != role:
                    raise ValueError(
                        f"{pattern!r} is in both records.{listed[pattern]} and records.{role}"
                    )
        for pattern in self.vectors:
            if listed.get(pattern, "numeric") != "numeric":
                raise ValueError(
                    f"{pattern!r} is in both records.{listed[pattern]} and records.vectors"
                )
        return self


class RecordSettings(FieldSettings):
    """The `records` section: the field settings, the time field and the message format."""

    time: str | None = Field(default=None, min_length=1)
    """The field with the record's time. Default: Kafka's timestamp."""
    time_format: TimeFormat | None = None
    """A `strptime` format, for times that have more than one meaning, such as `3/1/2026`."""
    format: Literal["json", "avro", "protobuf"] = "json"
    """`json`, `avro` or `protobuf`."""
    schema_file: Path | None = None
    """A local `.avsc`, `.proto` or descriptor set, in place of a registry."""
    bare: bool = False
    """Avro or Protobuf values lack the registry's prefix. Needs `schema_file`."""
    message: str | None = None
    """Which Protobuf message of `schema_file` the values are. Default: the one the prefix names."""
    registry: RegistrySettings = RegistrySettings()

    @model_validator(mode="after")
    def _has_schema(self) -> Self:
        if self.format != "json" and bool(self.schema_file) == bool(self.registry.url):
            raise ValueError(
                f"records.format {self.format} needs one of records.registry.url "
                "and records.schema_file"
            )
        if self.bare and not self.schema_file:
            raise ValueError("records.bare needs records.schema_file")
        return self

    def of_topic(self, topic: str | None) -> Self:
        """Return these settings for reading one topic, whose name helps to find its schemas."""
        return self.model_copy(update={"registry": self.registry.of_topic(topic)})

    def fields(self) -> FieldSettings:
        """Return only the field settings, which a published model carries."""
        return FieldSettings(**{key: getattr(self, key) for key in FieldSettings.model_fields})
