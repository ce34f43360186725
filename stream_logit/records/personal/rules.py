"""How a record is read for learning: as a scorer reads it, less its personal data."""

from collections.abc import Collection
from enum import IntEnum
from functools import lru_cache

from stream_logit.model.features import (
    MAX_NAME_BYTES,
    SECOND_READINGS,
    TIMES,
    Feature,
    Found,
    RecordRules,
)
from stream_logit.model.naming import field_of
from stream_logit.model.paths import Role, glob_regex, prefixes
from stream_logit.records.personal.digits import NO_SHAPE
from stream_logit.records.personal.field_names import is_personal_name, names_a_version
from stream_logit.records.personal.shapes import SHAPE_NAMES, masked
from stream_logit.settings.records import FieldSettings

# Raise it when records come to give other features, so that saved models are looked through.
RULES_VERSION = 2
BY_NAME = "personal data, to go by its name"
_SHORTEST_PERSONAL = len("1::1")


class Privacy(IntEnum):
    """Which of a field's values are learned."""

    ALL = 0
    SCREENED = 1  # those without a personal shape
    VERSIONS = 2  # those too, and any that look like IP addresses
    NONE = 3


class LearningRules(RecordRules):
    """Leaves out personal fields, values and keys, and lists them in `Found.personal`.

    A scorer needs no such rules, since the model has no weight for what was left out.
    """

    settings: FieldSettings

    def __init__(
        self,
        settings: FieldSettings,
        readings: Collection[str] = SECOND_READINGS,
        omitted_label: int | None = None,
    ) -> None:
        super().__init__(settings, readings, omitted_label)
        listed = (*settings.categorical, *settings.text, *settings.numeric)
        # A glob such as `*` or `user.*` does not show that its writer thought of this field.
        self._named = [glob_regex(each) for each in listed if "*" not in each.rpartition(".")[2]]
        self.learns_field = lru_cache(maxsize=16_384)(self._learns_field)
        self._cached_privacy = lru_cache(maxsize=16_384)(self._privacy)

    def privacy(self, path: str) -> Privacy:
        """Return which of this field's values are learned."""
        return self._cached_privacy(path) if len(path) <= MAX_NAME_BYTES else Privacy.SCREENED

    def _privacy(self, path: str) -> Privacy:
        if self._is_named(path):
            return Privacy.ALL
        if is_personal_name(path):
            return Privacy.NONE
        return Privacy.VERSIONS if names_a_version(path) else Privacy.SCREENED

    def _is_named(self, path: str) -> bool:
        return any(glob.fullmatch(path) or glob.fullmatch(field_of(path)) for glob in self._named)

    def admits_key(self, found: Found, path: str, key: str) -> bool:
        """Whether the member is read. A map's key that is personal, such as an address, is not."""
        shape = _shape_in(key)
        if shape == NO_SHAPE:
            return True
        parent = path.removesuffix(key).removesuffix(".")
        is_feature = self.role(path) not in (Role.IGNORE, Role.LABEL, Role.WEIGHT)
        if not is_feature or self.holds_wanted(path) or any(map(self._is_named, (path, parent))):
            return True
        found.personal[parent] = f"{SHAPE_NAMES[shape]} as its keys"
        return False

    def screened(self, found: Found, path: str, text: str) -> str | None:
        """Return the text with personal values masked, or None if the whole field is personal."""
        privacy = self.privacy(path)
        if privacy is Privacy.NONE and text not in ("true", "false"):
            found.personal[path] = BY_NAME
            return None
        if privacy in (Privacy.ALL, Privacy.NONE) or len(text) < _SHORTEST_PERSONAL:
            return text
        rest, shape = masked(text, finds_ips=privacy is Privacy.SCREENED)
        if shape != NO_SHAPE:
            found.personal.setdefault(path, SHAPE_NAMES[shape])
        return rest

    def _learns_field(self, kind: str, path: str) -> bool:
        """Whether a field that was learned under other rules still gives features of this kind."""
        if not self.gives(kind, path):
            return False
        if self.privacy(path) is Privacy.NONE and kind not in ("categorical", "text"):
            return False
        return _shape_in(path) == NO_SHAPE or any(map(self._is_named, prefixes(path)))

    def learns(self, feature: Feature) -> bool:
        """Whether records still give this feature, by `learns_field` and by its value."""
        kind, path, token = feature
        if kind == "crosses":
            sides = zip(path.split(TIMES), token.split(TIMES, 1), strict=False)
            return all(self.learns(Feature("categorical", *side)) for side in sides)
        if not self.learns_field(kind, path):
            return False
        return kind == "bins" or self.screened(Found(), path, token) == token


def _shape_in(text: str) -> int:
    is_plain = len(text) < _SHORTEST_PERSONAL or text.isalpha()
    return NO_SHAPE if is_plain else masked(text).shape
