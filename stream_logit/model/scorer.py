"""Scoring with a published model's weights: what every Python `Model` can do."""

import heapq
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..base.errors import StreamLogitError
from ..base.field_options import FieldOptions
from .contributions import Contributions, NumericWeight
from .doubts import Doubt, Doubts, first_for_each_field, warn_of_doubts
from .features import TIMES, TOKEN_KINDS, Feature, RecordRules
from .format import check_whole
from .frames import Records, for_each, is_frame, warn_if_unmoved
from .json_codec import decode_json
from .paths import DELETED
from .trees import Tree, TreeInput

AVERAGES = "(field averages)"
TREE_LISTS = ("tree_inputs", "trees")
Record = Mapping[str, Any] | bytes  # bytes are a message in JSON


class Scorer(ABC):
    """Scores and explains records. A subclass parses a model's JSON, and holds its members."""

    if TYPE_CHECKING:  # or pydantic would put these first in the JSON that a subclass writes
        needs: list[str]
        name: str
        version: int
        parts: int
        intercept: float
        clip: float | None
        numeric: dict[str, NumericWeight]
        categorical: dict[str, dict[str, float]]
        text: dict[str, dict[str, float]]
        bins: dict[str, dict[str, float]]
        crosses: dict[str, dict[str, float]]
        tree_inputs: list[TreeInput]
        trees: list[Tree]
        field_means: dict[str, dict[str, float]]

    @classmethod
    @abstractmethod
    def from_json(cls, data: bytes | str, source: str = "The text") -> Self:
        """Parse a model, or raise a StreamLogitError that calls the data `source`."""

    @abstractmethod
    def _field_options(self, also_categorical: tuple[str, ...]) -> FieldOptions:
        """Return the model's `settings.records`, with these paths added to `categorical`."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model from a file. Raises StreamLogitError unless it holds a whole model."""
        try:
            data = Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
        except OSError as error:
            raise StreamLogitError(f"Cannot read the model {path}: {error.strerror}.") from None
        model = cls.from_json(data, str(path))
        check_whole(model.parts, str(path))
        return model

    def _paths(self) -> Iterator[str]:
        crossed = (path for fields in self.crosses for path in fields.split(TIMES))
        asked = (path for _, path, _ in self.tree_inputs)
        return chain(self.numeric, self.categorical, self.text, self.bins, crossed, asked)

    @property
    def paths(self) -> frozenset[str]:
        """The paths of the fields that the model reads."""
        return frozenset(self._paths())

    def token_weights(self) -> Iterator[tuple[str, str, dict[str, float]]]:
        """Yield the kind, the path and the weights of each field that is no number."""
        for kind in TOKEN_KINDS:
            for path, weights in getattr(self, kind).items():
                yield kind, path, weights

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.numeric) + sum(len(weights) for _, _, weights in self.token_weights())

    def strongest(self, count: int = 20) -> list[tuple[str, float]]:
        """List feature names and effects, largest in size first.

        A number's effect is its weight, and a value's is its weight less its field's average.
        """
        numbers = ((path, term["weight"]) for path, term in self.numeric.items())
        found = heapq.nlargest(count, numbers, key=lambda pair: abs(pair[1]))
        for kind, path, weights in self.token_weights():
            if mean := self._mean_of(kind, path):
                weights = {token: weight - mean for token, weight in weights.items()}
            least = min(heapq.nlargest(count, map(abs, weights.values())), default=0)
            strong = [pair for pair in weights.items() if abs(pair[1]) >= least]
            if len(strong) > count:
                strong = heapq.nlargest(count, strong, key=lambda pair: abs(pair[1]))
            found += [(str(Feature(kind, path, token)), weight) for token, weight in strong]
        return heapq.nlargest(count, found, key=lambda pair: abs(pair[1]))

    def _mean_of(self, kind: str, path: str) -> float:
        return self.field_means.get(kind, {}).get(path, 0.0)

    @cached_property
    def rules(self) -> RecordRules:
        """The rules by which this model reads a record."""
        # A model that has weights for the mark of a delete goes on using them.
        also_categorical = (DELETED,) if DELETED in self.categorical else ()
        return RecordRules(self._field_options(also_categorical), self.needs)

    def logit(self, record: Record) -> float:
        """Return a record's log odds. It may be in its envelope or bare, and needs no label."""
        return self._logit_of(self._features(record))

    def _features(self, record: Record) -> dict[Feature, float]:
        document = decode_json(record) if isinstance(record, bytes) else record
        return self.rules.read(self.rules.to_score(document)).features

    def _logit_of(self, features: Mapping[Feature, float]) -> float:
        logit = self.intercept
        for _, added in self._contributions.of(features):
            logit += added
        return logit

    @cached_property
    def _contributions(self) -> Contributions:
        return Contributions(self)

    def explain(self, record: Record) -> list[tuple[str, float]]:
        """List a record's features and what each adds, largest in size first.

        A value is shown against its field's average, and one pair holds those averages. Together
        with the intercept, they sum to the logit.
        """
        named = []
        averages = 0.0
        for feature, added in self._contributions.of(self._features(record)):
            if added:
                mean = self._mean_of(*feature[:2]) if isinstance(feature, Feature) else 0.0
                named.append((str(feature), added - mean))
                averages += mean
        if averages:
            named.append((AVERAGES, averages))
        return sorted(named, key=lambda pair: -abs(pair[1]))

    def reasons(self, record: Record, count: int) -> tuple[list[tuple[str, float]], float]:
        """Return so many of a record's strongest features, and the sum of the rest of `explain`."""
        pairs = self.explain(record)
        features = [pair for pair in pairs if pair[0] != AVERAGES]
        rest = [*features[count:], *(pair for pair in pairs if pair[0] == AVERAGES)]
        return features[:count], math.fsum(added for _, added in rest)

    def probability(self, record: Record) -> float:
        """Return the probability that the record is positive.

        Raises RecordError for a record that the daemon would reject, its label aside.
        """
        return _sigmoid(self.logit(record))

    def probabilities(self, records: Records) -> list[float]:
        """Return each record's probability. For a frame, also log each column's first doubt."""
        if is_frame(records):
            assessed = for_each(self.assess, records)
            warn_of_doubts(first_for_each_field(doubts for _, doubts in assessed))
            chances = [chance for chance, _ in assessed]
        else:
            chances = for_each(self.probability, records)
        warn_if_unmoved(records, chances, self.probability)
        return chances

    def doubts(self, record: Record) -> list[Doubt]:
        """List the fields that are scored, but probably not as meant.

        Raises as `probability` does.
        """
        if is_frame(record):
            return first_for_each_field(for_each(self.doubts, record))
        return self._doubts.about(self._features(record))

    def assess(self, record: Record) -> tuple[float, list[Doubt]]:
        """Return `probability` and `doubts`, from one reading of the record."""
        features = self._features(record)
        return _sigmoid(self._logit_of(features)), self._doubts.about(features)

    @cached_property
    def _doubts(self) -> Doubts:
        spreads = {path: (term["center"], term["scale"]) for path, term in self.numeric.items()}
        return Doubts(spreads, self.categorical, self.text)


def merged_weights(parts: Sequence[Scorer]) -> dict[str, Any]:
    """Merge the weights and trees of a model's parts, given in order, by their member's name."""
    whole: dict[str, Any] = {kind: {} for kind in ("numeric", *TOKEN_KINDS)}
    whole |= {kind: [] for kind in TREE_LISTS}
    for part in parts:
        whole["numeric"].update(part.numeric)
        for kind, path, weights in part.token_weights():
            whole[kind].setdefault(path, {}).update(weights)
        for kind in TREE_LISTS:
            whole[kind] += getattr(part, kind)
    return whole


def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(min(-logit, 700)))
