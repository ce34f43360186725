"""What a row's readings add to its logit: clauses L1 to L5."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from stream_logit.model.published import Model
from stream_logit.sql.dialects import Dialect, case
from stream_logit.sql.fields import Field
from stream_logit.sql.words import each_word

READINGS = "stream_logit_readings"  # the step that holds each field's readings
TIMES = " × "  # between a cross's two fields, and between its two categories
_RAW_LIMIT = 1e100
_MOST_IN_A_CASE = 8  # weights; more are joined
_MOST_JOINS = 48  # hundreds, as all pairs of fields give, take a database too long
_Bin = tuple[float, float, float]  # low, high and weight


class Terms:
    """The terms of a model's logit, none of which is ever NULL, and the joins that they need."""

    def __init__(self, model: Model, dialect: Dialect, fields: Mapping[str, Field]) -> None:
        self.joins: list[str] = []
        self._model = model
        self._dialect = dialect
        self._fields = fields
        self._has_word: dict[tuple[str, str], str] = {}
        self.terms = [dialect.number(model.intercept)]
        self.terms += map(self._of_number, model.numeric)
        self.terms += map(self._of_bins, model.bins)
        self.terms += self._of_tokens()
        self.terms += [self._of_words(path) for path in fields if self._words_of(path)]
        # The trees come last, since they ask the joins of words for what a phrase holds.
        self.terms += [self._of_split(tree, 0) for tree in model.trees]

    def _of_number(self, path: str) -> str:
        constant = self._dialect.number
        number = self._fields[path].number
        term = self._model.numeric[path]
        centered = f"{limited(self._dialect, number, _RAW_LIMIT)} - {constant(term['center'])}"
        standard = f"({centered}) / {constant(term['scale'])}"
        if self._model.clip is not None:
            standard = limited(self._dialect, standard, self._model.clip)
        added = f"{constant(term['weight'])} * ({standard})"
        return case((f"{number} IS NULL", "0"), otherwise=added)

    def _of_bins(self, path: str) -> str:
        bins = []
        for name, weight in self._model.bins[path].items():
            low, high = name[1:-1].split(", ")
            bins.append((float(low), float(high), weight))
        lows = sorted({-math.inf, *(edge for each in bins for edge in each[:2])} - {math.inf})
        number = self._fields[path].number
        return case((f"{number} IS NULL", "0"), otherwise=self._search(number, lows, bins))

    def _search(self, number: str, lows: Sequence[float], bins: Sequence[_Bin]) -> str:
        """Find a number's stretch by halving. Within a stretch, the same bins hold every value."""
        if len(lows) == 1:
            held = [weight for low, high, weight in bins if low <= lows[0] < high]
            return self._dialect.number(sum(held))
        half = len(lows) // 2
        is_below = f"{number} < {self._dialect.number(lows[half])}"
        below = self._search(number, lows[:half], bins)
        return case((is_below, below), otherwise=self._search(number, lows[half:], bins))

    def _of_tokens(self) -> list[str]:
        """Write the terms of all categories and crosses."""
        model = self._model
        lookups = [(self._fields[path].category, own) for path, own in model.categorical.items()]
        lookups += [(self._pair(name), own) for name, own in model.crosses.items()]
        small = [each for each in lookups if 0 < len(each[1]) <= _MOST_IN_A_CASE]
        large = [each for each in lookups if len(each[1]) > _MOST_IN_A_CASE]
        terms = [self._in_a_case(*each) for each in small]
        if len(large) > _MOST_JOINS:
            return [*terms, self._in_one_lookup(large)]
        return terms + [self._in_a_join(*each) for each in large]

    def _pair(self, cross: str) -> str:
        first, second = (self._fields[path].category for path in cross.split(TIMES))
        return f"({first} || {self._dialect.text(TIMES)} || {second})"

    def _in_a_case(self, token: str, weights: Mapping[str, float]) -> str:
        sql = self._dialect
        branches = [(f"{token} = {sql.text(k)}", sql.number(w)) for k, w in weights.items()]
        return case(*branches, otherwise="0")

    def _in_a_join(self, token: str, weights: Mapping[str, float]) -> str:
        alias = self._join(self._dialect.table_of(weights), token)
        return f"coalesce({alias}.weight, 0)"

    def _in_one_lookup(self, lookups: Sequence[tuple[str, Mapping[str, float]]]) -> str:
        """Look tokens up in one vocabulary, where a prefix tells whose each is."""
        tokens = []
        merged = {}
        for at, (token, weights) in enumerate(lookups):
            tokens.append(f"'{at}:' || {token}")
            merged.update({f"{at}:{name}": weight for name, weight in weights.items()})
        return f"coalesce({self._dialect.sum_of(tokens, merged)}, 0)"

    def _join(self, table: str, token: str) -> str:
        """Join a table that has at most one row for each token, and return its name."""
        alias = f"weights_{len(self.joins)}"
        self.joins.append(f"LEFT JOIN {table} AS {alias} ON {alias}.token = {token}")
        return alias

    def _words_of(self, path: str) -> dict[str, float]:
        """Return a field's weights for words, with 0 for one that only the trees ask for."""
        return dict.fromkeys(self._asked_words(path), 0.0) | self._model.text.get(path, {})

    def _asked_words(self, path: str) -> list[str]:
        inputs = self._model.tree_inputs
        return [word for kind, asked, word in inputs if (kind, asked) == ("text", path)]

    def _of_words(self, path: str) -> str:
        """Join what each distinct phrase adds, and which of the trees' words it holds."""
        sql = self._dialect
        phrase = self._fields[path].phrase
        weights = self._words_of(path)
        asked = self._asked_words(path)
        columns = ["phrase AS token", "sum(weight) AS weight"]
        for at, word in enumerate(asked):
            columns.append(f"max({case((f'word = {sql.text(word)}', '1'))}) AS has_{at}")
        phrases = f"(SELECT DISTINCT {phrase} AS phrase FROM {READINGS}) AS phrases"
        words = (
            f"SELECT DISTINCT phrase, {each_word(sql, 'phrase', weights)} AS word FROM {phrases}"
        )
        known = f"({words}) AS words JOIN {sql.table_of(weights)} AS known ON known.token = word"
        alias = self._join(f"(SELECT {', '.join(columns)} FROM {known} GROUP BY phrase)", phrase)
        for at, word in enumerate(asked):
            self._has_word[path, word] = f"{alias}.has_{at}"
        return f"coalesce({alias}.weight, 0)"

    def _of_split(self, tree: Sequence[Sequence[Any]], at: int, so_far: float = 0.0) -> str:
        """Write a tree from one split on. Each leaf has the sum of the weights on the way to it."""
        which, threshold, absent_is_low, low_weight, low_next, high_weight, high_next = tree[at]
        low = self._of_branch(tree, low_next, so_far + low_weight)
        high = self._of_branch(tree, high_next, so_far + high_weight)
        value = self._value_of_input(which)
        limit = self._dialect.number(threshold)
        # An absent value passes no test, and so takes the ELSE.
        if absent_is_low:
            return case((f"{value} > {limit}", high), otherwise=low)
        return case((f"{value} <= {limit}", low), otherwise=high)

    def _of_branch(self, tree: Sequence[Sequence[Any]], to: int, so_far: float) -> str:
        return self._of_split(tree, to, so_far) if to else self._dialect.number(so_far)

    def _value_of_input(self, which: int) -> str:
        kind, path, token = self._model.tree_inputs[which]
        if kind == "numeric":
            return self._fields[path].number
        if kind == "text":
            return self._has_word[path, token]
        return case((f"{self._fields[path].category} = {self._dialect.text(token)}", "1"))


def limited(dialect: Dialect, number: str, limit: float) -> str:
    """Limit a number, which must not be NULL, to this size."""
    return f"greatest({dialect.number(-limit)}, least({number}, {dialect.number(limit)}))"
