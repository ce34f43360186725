"""What a scorer must be able to do, beyond format 1, to read a model rightly."""

from collections.abc import Iterable

from stream_logit.model.paths import PathRules
from stream_logit.model.spellings import MISSING
from stream_logit.settings.records import FieldSettings

BEYOND_LINEAR = ("bins", "crosses", "trees")
KNOWN_NEEDS = ("encoded", "exact_paths", "missing", "vectors", *BEYOND_LINEAR)


def needs_of(settings: FieldSettings, paths: Iterable[str]) -> list[str]:
    """`paths` are the fields that the model has weights for."""
    listed = (*settings.numeric, *settings.categorical, *settings.text)
    needed = {
        "encoded": settings.encoded,
        "exact_paths": settings.ignore
        and listed
        and any(map(PathRules(settings).is_rescued, (path for path in paths if "." in path))),
        "missing": {"", *settings.missing} != MISSING,
        "vectors": settings.vectors,
    }
    return [need for need, is_needed in needed.items() if is_needed]
