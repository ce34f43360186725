"""What a scorer must be able to do, beyond format 1, to read a model rightly."""

import re
from collections.abc import Iterable

from ..base.field_options import FieldOptions
from .features import (
    NUMBERS_AS_CATEGORIES,
    SECOND_READINGS,
    STRINGS_AS_WORDS,
    TIMES,
)
from .paths import PathRules, Role
from .spellings import MISSING, NUMBER

BEYOND_LINEAR = ("bins", "crosses", "trees")
KNOWN_NEEDS = ("encoded", "exact_paths", "missing", "vectors", *SECOND_READINGS, *BEYOND_LINEAR)
_NUMBER_LINE = re.compile(f"^({NUMBER.pattern})$", re.MULTILINE)


def needs_of(settings: FieldOptions, paths: Iterable[str]) -> list[str]:
    """List the needs that these settings give a model.

    `paths` are the fields that the model has weights for.
    """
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


def second_readings_in(
    tokens: Iterable[tuple[str, str, Iterable[str]]], settings: FieldOptions
) -> set[str]:
    """Find the second readings that give some of these tokens.

    The tokens come by field, with their kind and path.
    """
    rules = PathRules(settings)
    readings = set()
    for kind, path, own in _with_crosses_apart(tokens):
        if rules.role(path) is not Role.AUTO:
            continue
        if kind == "text":
            readings.add(STRINGS_AS_WORDS)
        is_undecided = kind == "categorical" and NUMBERS_AS_CATEGORIES not in readings
        if is_undecided and _NUMBER_LINE.search("\n".join(own)):
            readings.add(NUMBERS_AS_CATEGORIES)
    return readings


def _with_crosses_apart(
    tokens: Iterable[tuple[str, str, Iterable[str]]],
) -> Iterable[tuple[str, str, Iterable[str]]]:
    for kind, path, own in tokens:
        if kind != "crosses":
            yield kind, path, own
            continue
        first, second = path.split(TIMES)
        yield "categorical", first, (pair.partition(TIMES)[0] for pair in own)
        yield "categorical", second, (pair.rpartition(TIMES)[2] for pair in own)
