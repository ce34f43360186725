"""What each feature of a record adds to the logit. This is the definition of a score."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Protocol, TypedDict

from .features import MAX_FEATURES, TIMES, Feature, too_many_pairs
from .ranges import Ranges
from .trees import Tree, TreeInput, walk

_RAW_LIMIT = 1e100
_Features = Mapping[Feature, float]


class NumericWeight(TypedDict):
    """A number's weight, center and scale, as the model's JSON holds them."""

    weight: float
    center: float
    scale: float


class Weights(Protocol):
    """The parts of a published model that a score depends on."""

    clip: float | None
    numeric: dict[str, NumericWeight]
    categorical: dict[str, dict[str, float]]
    text: dict[str, dict[str, float]]
    bins: dict[str, dict[str, float]]
    crosses: dict[str, dict[str, float]]
    tree_inputs: list[TreeInput]
    trees: list[Tree]


class Contributions:
    """Works out the terms of a model's logit, the intercept aside."""

    def __init__(self, model: Weights) -> None:
        self._numeric = model.numeric
        self._bins = model.bins
        self._crosses = model.crosses
        self._tokens = {"categorical": model.categorical, "text": model.text}
        self._clip = math.inf if model.clip is None else model.clip
        self._inputs = [Feature(*each) for each in model.tree_inputs]
        self._trees = model.trees
        self._ranges: dict[str, Ranges] = {}

    def of(self, features: _Features) -> Iterator[tuple[Feature | str, float]]:
        """Yield what each feature, bin, pair and tree input of one record adds to the logit."""
        clip = self._clip
        for feature, value in features.items():
            kind, path, token = feature
            if kind != "numeric":
                yield feature, self._tokens[kind].get(path, {}).get(token, 0.0)
                continue
            if term := self._numeric.get(path):
                x = (max(-_RAW_LIMIT, min(value, _RAW_LIMIT)) - term["center"]) / term["scale"]
                yield feature, term["weight"] * max(-clip, min(x, clip))
            if weights := self._bins.get(path):
                if path not in self._ranges:
                    self._ranges[path] = Ranges(weights)
                for name in self._ranges[path].holding(value):
                    yield Feature("bins", path, name), weights[name]
        if self._crosses:
            yield from self._of_pairs(features)
        yield from walk(self._inputs, self._trees, features)

    def _of_pairs(self, features: _Features) -> Iterator[tuple[Feature, float]]:
        held = defaultdict(list)
        room = MAX_FEATURES - len(features)
        for kind, path, token in features:
            if kind == "categorical":
                held[path].append(token)
        for fields, weights in self._crosses.items():
            firsts, seconds = (held.get(path, ()) for path in fields.split(TIMES))
            if (room := room - len(firsts) * len(seconds)) < 0:
                raise too_many_pairs()
            for pair in map(TIMES.join, product(firsts, seconds)):
                yield Feature("crosses", fields, pair), weights.get(pair, 0.0)
