"""A sentinel's weight, as the learner holds it and as a model publishes it.

To a scorer, -999 is a number at the clip. Learning it so would tie the number's weight to the
sentinel's, and both would settle slowly. So the learner leaves the number out for that value, and
the published weight of the sentinel also cancels what a scorer adds for the number.
"""

import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from stream_logit.learning.sentinels import RAW_LIMIT
from stream_logit.model.contributions import NumericWeight
from stream_logit.model.features import EXACT_INTEGERS, Feature
from stream_logit.model.paths import PathRules, Role
from stream_logit.model.published import Model
from stream_logit.model.ranges import range_names

_ByPath = Mapping[str, list[float]]


def cancel_sentinels(members: dict[str, Any], sentinels: _ByPath, clip: float) -> None:
    """Make each sentinel's own weight cancel what a scorer adds for its number.

    It changes the members of a model that is being published, and lists the sentinels in it.
    """
    members["far_values"] = {
        path: own for path, own in sentinels.items() if path in members["numeric"]
    }
    for (kind, path, token), added in _added(members["numeric"], members["far_values"], clip):
        weights = members[kind][path] = dict(members[kind].get(path, {}).items())
        weights[token] = weights.get(token, 0.0) - added


def as_learned(model: Model, rules: PathRules) -> Model:
    """Undo `cancel_sentinels`. A number is dropped if the rules leave its sentinels no weight."""
    if not model.far_values:
        return model
    plain = model.with_plain_dicts()
    members = deepcopy({"categorical": plain.categorical, "bins": plain.bins})
    clip = math.inf if model.clip is None else model.clip
    for (kind, path, token), added in _added(model.numeric, model.far_values, clip):
        weights = members[kind].get(path, {})
        if kind == "bins":
            weights.pop(token, None)
        elif token in weights:
            weights[token] += added
    unfit = {path for path in model.far_values if rules.role(path) is Role.NUMERIC}
    numeric = {path: term for path, term in model.numeric.items() if path not in unfit}
    return model.model_copy(update=members | {"numeric": numeric, "far_values": {}})


def _added(
    numeric: Mapping[str, NumericWeight], sentinels: _ByPath, clip: float
) -> Iterator[tuple[Feature, float]]:
    """Yield each sentinel's own feature, and what a scorer adds for its number."""
    for path in filter(numeric.__contains__, sentinels):
        term = numeric[path]
        for value in sentinels[path]:
            x = (value - term["center"]) / term["scale"]
            yield _own_feature(path, value), term["weight"] * max(-clip, min(x, clip))


def _own_feature(path: str, value: float) -> Feature:
    """Return a sentinel's feature: a whole number's category, or a bin for this value alone."""
    is_listed = path.rpartition(".")[2].isdigit()  # an item's category is its whole list's
    if value.is_integer() and abs(value) < EXACT_INTEGERS and not is_listed:
        return Feature("categorical", path, str(int(value)))
    low = -math.inf if value == -RAW_LIMIT else value
    high = math.inf if value == RAW_LIMIT else math.nextafter(value, math.inf)
    return Feature("bins", path, range_names([low, high])[1])
