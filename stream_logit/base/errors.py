"""Failures that are expected: each is one message that names the cause and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager


class StreamLogitError(Exception):
    """Base of every error this package raises on purpose."""

    exit_code = 1


class SettingsError(StreamLogitError):
    """A setting or an argument is wrong."""

    exit_code = 2


class UnavailableError(StreamLogitError):
    """A service cannot be reached now; trying again later may work."""


class RecordError(StreamLogitError):
    """One record cannot be read. `reason` is one of `REJECTION_REASONS`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


REJECTION_REASONS = (
    "undecodable",
    "not_an_object",
    "missing_root",
    "missing_label",
    "bad_label",
    "bad_weight",
    "bad_number",
    "too_large",
    "unknown_schema",
    "missing_id",
    "bad_time",
)


def quoted(value: object, limit: int = 80) -> str:
    """A user's value for a message: escaped, on one line and short."""
    text = repr(value[: limit + 1] if isinstance(value, str | bytes) else value)
    return text if len(text) <= limit else text[:limit] + "…"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the import of an optional dependency."""
    try:
        yield
    except ImportError as error:
        raise StreamLogitError(
            f"This needs the '{extra}' extra ({error.name} is not installed). "
            f"In a clone of stream-logit, run: pip install '.[{extra}]'"
        ) from None
