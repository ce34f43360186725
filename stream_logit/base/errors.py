"""Failures that are expected: each is one message that names the cause and the fix."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Persian and other scripts spell ordinary words with these, and they cannot act on a terminal.
JOINERS = "\u200c\u200d"
_JOINERS = {ascii(joiner)[1:-1]: joiner for joiner in JOINERS}
_ESCAPED_JOINER = re.compile(r"\\u200[cd]|\\\\")
_LONGEST_NAME = 600


class StreamLogitError(Exception):
    """Base of every error this package raises on purpose."""

    exit_code = 1


class SettingsError(StreamLogitError):
    """A setting or an argument is wrong."""

    exit_code = 2


class UnavailableError(StreamLogitError):
    """A service cannot be reached now; trying again later may work."""


class RefusedError(UnavailableError):
    """A service refuses what it is sent. One more try may fit its limits; waiting will not."""


class RecordError(StreamLogitError):
    """One record cannot be read. `reason` is one of `REJECTION_REASONS`.

    A message that quotes one of the record's values comes with a `public` one that does not.
    """

    def __init__(self, reason: str, message: str, public: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.public = public or message


# What each means, and where to look, in words that quote no record. Their order is stored.
REJECTION_REASONS = {
    "undecodable": "the message cannot be decoded; check the producer and records.format",
    "not_an_object": "the message is a list or a single value; send one object in each",
    "missing_root": "the message lacks the envelope's field; check records.root",
    "missing_label": "the record has no label; check records.label, or set records.absent_label",
    "bad_label": "the label is of neither class; check records.positive and records.negative",
    "bad_weight": "the weight is not a number from 0 to 1,000,000; check records.weight",
    "bad_number": "a number is infinite or malformed; check records.numeric and records.vectors",
    "too_large": "the record is too large or too deep; list its bulky fields in records.ignore",
    "unknown_schema": "the schema is unknown, or of another format; check records.registry.url",
    "missing_id": "the message has no id to join by; check join.id and join.label_id",
    "bad_time": "the time is missing, unclear or wild; check records.time and its time_format",
    "missing_key": "the message has no key, which a compacted output needs; give it one",
}


def quoted(value: object, limit: int = 80) -> str:
    """Format a user's value for a message: escaped, on one line and short."""
    text = repr(value[: limit + 1] if isinstance(value, str | bytes) else value)
    text = _ESCAPED_JOINER.sub(lambda found: _JOINERS.get(found[0], found[0]), text)
    return text if len(text) <= limit else text[:limit] + "…"


def quoted_name(name: str) -> str:
    """Format a field's or a feature's name whole, since siblings may differ only at the end."""
    return quoted(name, _LONGEST_NAME)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into an error that says what to install."""
    try:
        yield
    except ImportError as error:
        raise StreamLogitError(
            f"This needs the '{extra}' extra ({error.name} is not installed). "
            f"In a clone of stream-logit, run: pip install '.[{extra}]'"
        ) from None
