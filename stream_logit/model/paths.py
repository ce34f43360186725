"""What the `records` settings say about a field, given its path."""

import re
from collections.abc import Callable, Iterable
from enum import Enum
from functools import lru_cache, partial
from itertools import accumulate

from ..base.field_options import FieldOptions

MAX_NAME_BYTES = 256
DELETED = "__deleted"  # how Debezium marks a delete once its envelope is flattened


class Role(Enum):
    """How a field is read. With AUTO, no setting names it, and each value's type decides."""

    AUTO = "auto"
    IGNORE = "ignore"
    TEXT = "text"
    CATEGORICAL = "categorical"
    NUMERIC = "numeric"
    LABEL = "label"
    WEIGHT = "weight"


_KINDS_BY_ROLE = {
    Role.AUTO: ("numeric", "bins", "categorical", "text"),
    Role.NUMERIC: ("numeric", "bins"),
    Role.CATEGORICAL: ("categorical",),
    Role.TEXT: ("text",),
}


class PathRules:
    """Matches a field's path against the paths and globs in the `records` settings."""

    def __init__(self, settings: FieldOptions) -> None:
        self.settings = settings
        self.root = settings.root.split(".") if settings.root else []
        listed = [
            (pattern, role)
            for role in (Role.IGNORE, Role.TEXT, Role.CATEGORICAL, Role.NUMERIC)
            for pattern in getattr(settings, role.value)
        ] + [(pattern, Role.NUMERIC) for pattern in settings.vectors]
        self._exact = {DELETED: Role.IGNORE} | dict(listed)
        self._globs = [(glob_regex(pattern), role) for pattern, role in listed if "*" in pattern]
        self._any_glob = _any_of(pattern for pattern, _ in listed if "*" in pattern)
        self._own = {settings.label: Role.LABEL, settings.weight: Role.WEIGHT}
        wanted = [path for path, role in listed if role is not Role.IGNORE and "*" not in path]
        wanted += filter(None, self._own)
        self._holders = {parent for path in wanted for parent in prefixes(path)[:-1]}
        self._is_sparse = covering([*settings.sparse, *settings.vectors])
        self._vectors = list(map(glob_regex, settings.vectors))
        self._encoded = list(map(glob_regex, settings.encoded))
        named = [*self._exact, *filter(None, self._own), *self._holders, *settings.encoded]
        self._any_named = _any_of([*named, "*.*"])
        self._cached_role: Callable[[str], Role] = lru_cache(maxsize=16_384)(self._role)
        self.skips_deletes = self.role(DELETED) is Role.IGNORE

    def role(self, path: str) -> Role:
        """Return how the field at this path is read."""
        return self._cached_role(path) if len(path) <= MAX_NAME_BYTES else self._role(path)

    def _role(self, path: str) -> Role:
        """Work out a field's role, which is its parent's unless it has one of its own.

        Only an exact path leads out of what is ignored, and the globs that it beat stay beaten.
        """
        if path in self._own:
            return self._own[path]
        if "." not in path and len(path) <= MAX_NAME_BYTES and not self._any_glob.fullmatch(path):
            return self._exact.get(path, Role.AUTO)
        role = Role.AUTO
        globs = self._globs
        for prefix in prefixes(path[:MAX_NAME_BYTES]):
            if prefix in self._exact:
                role = self._exact[prefix]
                globs = [
                    (g, r) for g, r in globs if r is not Role.IGNORE or not g.fullmatch(prefix)
                ]
            elif globs and role is not Role.IGNORE:
                role = next((globbed for glob, globbed in globs if glob.fullmatch(prefix)), role)
        return role

    def gives(self, kind: str, path: str) -> bool:
        """Whether the field is read as features of this kind."""
        return kind in _KINDS_BY_ROLE.get(self.role(path), ())

    def is_ordinary(self, key: str) -> bool:
        """Whether no setting speaks of this member of the record. Quick, and may err towards no."""
        return not (self._any_named.fullmatch(key) or (self.root and self._encoded))

    def holds_wanted(self, path: str) -> bool:
        """Whether the label, the weight or a field that is listed by its exact path lies inside."""
        return path in self._holders

    def is_rescued(self, path: str) -> bool:
        """Whether the field is read only because an exact path leads out of what is ignored."""
        ignoring = [glob for glob, role in self._globs if role is Role.IGNORE]
        return self.role(path) is not Role.IGNORE and any(
            self._exact[prefix] is Role.IGNORE
            if prefix in self._exact
            else any(glob.fullmatch(prefix) for glob in ignoring)
            for prefix in prefixes(path)
        )

    def is_sparse(self, path: str) -> bool:
        """Whether the number is 0 when absent: it or a parent is in `sparse` or `vectors`."""
        return self._is_sparse(path)

    def is_vector(self, path: str) -> bool:
        return _first_met_at(path, self._vectors) and self.role(path) is Role.NUMERIC

    def is_encoded(self, path: str) -> bool:
        """Whether a field of the record is in `encoded`, named with or without the root."""
        return bool(self._encoded) and (
            _first_met_at(path, self._encoded)
            or (bool(self.root) and self.is_encoded_envelope(f"{self.settings.root}.{path}"))
        )

    def is_encoded_envelope(self, place: str) -> bool:
        """Whether a place along the root is in `encoded`. `.` is the message itself."""
        return _first_met_at(place, self._encoded)


def prefixes(path: str) -> list[str]:
    """List a path's parents and itself: `a`, `a.b` and `a.b.c` for `a.b.c`."""
    return list(accumulate(path.split("."), "{}.{}".format)) if "." in path else [path]


def glob_regex(pattern: str) -> re.Pattern[str]:
    """Compile a pattern in which `*` stands for any text, dots included."""
    return re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL)


def covering(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a test of whether a path, or a parent of it, matches one of the patterns."""
    return partial(_is_covered, _any_of(patterns))


def _is_covered(globs: re.Pattern[str], path: str) -> bool:
    return any(map(globs.fullmatch, prefixes(path)))


def _first_met_at(path: str, globs: list[re.Pattern[str]]) -> bool:
    """Whether a glob matches the path and none of its parents."""
    return any(
        glob.fullmatch(path) and not any(map(glob.fullmatch, prefixes(path)[:-1])) for glob in globs
    )


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(glob_regex(each).pattern for each in patterns) or "(?!)", re.DOTALL)
