"""What makes a model readable, and the errors for one that is not."""

from collections.abc import Iterable, Sequence

from ..base.errors import StreamLogitError, quoted
from .features import TIMES
from .needs import KNOWN_NEEDS
from .ranges import bounds_of

MODEL_FORMAT = 1
FORMAT_WITH_NEEDS = 2
# This module is in two distributions, and an error names the one that is running.
_DISTRIBUTION = __name__.partition(".")[0].replace("_", "-")


def check_readable(stated_format: int, needs: Iterable[str], source: str) -> None:
    """Raise an error that names the format, or the first need, which this release lacks."""
    if stated_format not in (MODEL_FORMAT, FORMAT_WITH_NEEDS):
        raise StreamLogitError(
            f"{source} holds model format {stated_format}, and this release reads formats "
            f"{MODEL_FORMAT} and {FORMAT_WITH_NEEDS}. Upgrade {_DISTRIBUTION}."
        )
    if unknown := [need for need in needs if need not in KNOWN_NEEDS]:
        raise StreamLogitError(
            f"{source} holds a model that needs {quoted(unknown[0])}, which this release "
            f"lacks. Upgrade {_DISTRIBUTION}."
        )


def check_whole(parts: int, source: str) -> None:
    """Raise an error if a model says that it is one of several parts."""
    if parts != 1:
        raise StreamLogitError(
            f"{source} is only one of a model's {parts} parts. "
            "Get the whole with: stream-logit show --json"
        )


def not_a_model(source: str, place: Sequence[object], problem: str) -> StreamLogitError:
    """Build the error for a malformed model. `place` holds the keys that lead to the fault."""
    where = f"{quoted('.'.join(map(str, place)))}: " if place else ""
    return StreamLogitError(
        f"{source} is not a stream-logit model ({where}{problem}). "
        "Models come from --model-out, publish.directory or show --json."
    )


def checked_range(name: str) -> str:
    """Return a bin's name. Raises ValueError unless it is a range."""
    bounds_of(name)
    return name


def checked_cross(fields: str) -> str:
    """Return a cross's name. Raises ValueError unless it names two fields."""
    if len(paths := fields.split(TIMES)) != 2 or paths[0] == paths[1]:
        raise ValueError(f"a cross is of two different fields, with {TIMES!r} between them")
    return fields
