"""The `records` settings that say how a record is read, as a scorer sees them."""

from typing import Literal, Protocol

USUAL_MISSING = ("", "NA", "N/A", "null", "NaN", "?")


class FieldOptions(Protocol):
    """The members of `FieldSettings`, for code that must run without pydantic."""

    root: str | None
    label: str
    positive: str | None
    negative: str | None
    absent_label: Literal["negative", "positive"] | None
    weight: str | None
    ignore: tuple[str, ...]
    categorical: tuple[str, ...]
    numeric: tuple[str, ...]
    text: tuple[str, ...]
    sparse: tuple[str, ...]
    vectors: tuple[str, ...]
    encoded: tuple[str, ...]
    missing: tuple[str, ...]
