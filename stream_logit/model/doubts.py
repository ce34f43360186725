"""Fields of a record that a model scores without error, but probably not as they were meant."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..base.errors import quoted
from ..base.logs import log
from .features import Feature

FAR = 20  # standard deviations
_Weights = Mapping[str, Mapping[str, float]]


class Doubt(NamedTuple):
    """A field that is probably not scored as it was meant, and a message that says why."""

    field: str
    message: str


class Doubts:
    """Compares records with what a model has learned, to find misspelled or mistyped fields."""

    def __init__(
        self,
        spreads: Mapping[str, tuple[float, float]],
        categorical: _Weights,
        text: _Weights,
    ) -> None:
        """Take each number's centre and scale in `spreads`, and the weights of the tokens."""
        self._spreads = spreads
        self._tokens = {"categorical": categorical, "text": text}
        self._fields = {*spreads, *categorical, *text}
        self._spellings: dict[tuple[str, str] | None, dict[str, str]] = {}

    def about(self, features: Mapping[Feature, float]) -> list[Doubt]:
        """List the doubts about a record's features, at most one for each field."""
        found: dict[str, str] = {}
        present = {feature.path for feature in features}
        for feature, value in self._without_twins(features).items():
            if feature.path in self._fields:
                doubt = self._about_value(feature, value)
            else:
                meant = self._respelled(None, self._fields, feature.path)
                doubt = (
                    f"is not a field of the model, which spells it {_shown(meant, feature.path)}"
                    if meant and meant not in present
                    else None
                )
            if doubt:
                found.setdefault(feature.path, doubt)
        return [Doubt(path, f"{quoted(path)} {doubt}") for path, doubt in found.items()]

    def _without_twins(self, features: Mapping[Feature, float]) -> dict[Feature, float]:
        """Keep one reading of each whole number that is both a number and a category.

        It is beyond doubt if the model knows the category, and otherwise is checked as a number.
        """
        left = dict(features)
        for feature in features:
            number = Feature("numeric", feature.path)
            if feature.kind == "categorical" and number in left:
                is_known = feature.token in self._tokens["categorical"].get(feature.path, ())
                del left[number if is_known else feature]
        return left

    def _about_value(self, feature: Feature, value: float) -> str | None:
        kind, path, token = feature
        if kind == "numeric":
            if path not in self._spreads:
                return f"holds the number {value:g}, where the model has categories"
            center, scale = self._spreads[path]
            unmeasured = (center, scale) == (0, 1)  # as without standardizing
            rare_flag = value == 1 and 0 <= center < 1 and scale > 1e-3
            if not (unmeasured or rare_flag) and abs(value - center) > FAR * scale:
                return f"is {value:g}, far outside what was learned ({center:g} ± {scale:g})"
            return None
        known = self._tokens[kind].get(path, {})
        if token in known:
            return None
        if path in self._spreads:
            return f"holds {quoted(token)}, where the model has a number"
        if meant := self._respelled((kind, path), known, token):
            return f"holds {_shown(token, meant)}, which the model spells {_shown(meant, token)}"
        return None

    def _respelled(self, group: tuple[str, str] | None, known: Iterable[str], text: str) -> str:
        if group not in self._spellings:
            self._spellings[group] = {folded(each): each for each in known}
        return self._spellings[group].get(folded(text), "")


def first_for_each_field(by_record: Iterable[Iterable[Doubt]]) -> list[Doubt]:
    first: dict[str, Doubt] = {}
    for doubts in by_record:
        for doubt in doubts:
            first.setdefault(doubt.field, doubt)
    return list(first.values())


def warn_of_doubts(doubts: Iterable[Doubt]) -> None:
    for doubt in doubts:
        log.warning("The frame's column %s.", doubt.message)


def folded(text: str) -> str:
    """Normalize text, so that case, Unicode form, outer spaces and end punctuation do not count."""
    return unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".,;:!")


def _shown(text: str, other: str) -> str:
    """Quote `text`, with escapes if it would otherwise look the same as `other`."""
    alike = unicodedata.normalize("NFKC", text) == unicodedata.normalize("NFKC", other)
    return ascii(text[:80]) if alike else quoted(text)
