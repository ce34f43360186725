"""Fits a whole file, held in memory, with one of the textbook rules."""

import math
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_logit.base.errors import RecordError, SettingsError, StreamLogitError, needs_extra
from stream_logit.base.logs import log
from stream_logit.compiled.jit import Floats
from stream_logit.evaluation.reading_warnings import about_personal
from stream_logit.evaluation.value_warnings import about_values
from stream_logit.files.columns import Expectation
from stream_logit.files.dataset import Dataset
from stream_logit.files.finding import GivenFiles, find_files
from stream_logit.model.features import Feature
from stream_logit.model.json_codec import decode_json
from stream_logit.model.published import Model, Term
from stream_logit.offline.passed_over import PassedOver
from stream_logit.offline.textbook import USUAL_PASSES, Rule, steps
from stream_logit.records.names import Names
from stream_logit.records.noticed import Noticed
from stream_logit.records.personal.rules import LearningRules
from stream_logit.settings.sources import GivenSettings, as_settings

_MAX_CELLS = 20_000_000
_TRACE_POINTS = 2000
_TRACE_CELLS = 2_000_000


class DesignMatrix(NamedTuple):
    """A file's rows as a dense matrix `x`, with their labels `y`.

    Column 0 of `x` is the constant 1. A missing number is 0.
    """

    features: list[Feature]
    x: Floats
    y: Floats


@dataclass(frozen=True)
class Fit:
    """The result of `fit`: the weights, and a model that scores with them.

    `accuracy` is measured on the rows that were fitted.
    """

    intercept: float
    weights: dict[str, float]
    accuracy: float
    model: Model = field(repr=False)
    _table: DesignMatrix = field(repr=False)
    _trace: dict[int, Floats] = field(repr=False)

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Save a plot of the weights by step; for two features, also the points and boundary."""
        with needs_extra("plot"):
            from stream_logit.offline.plots import plot_fit
        plot_fit(list(self.weights), self._table.x, self._table.y, self._trace, Path(path))


def fit(
    file: GivenFiles,
    rule: Rule = "improved",
    settings: GivenSettings = None,
    *,
    passes: int | None = None,
    seed: int = 0,
    no_header: bool = False,
    decimal_comma: bool = False,
) -> Fit:
    """Fit a logistic regression to a file's raw features with a textbook rule.

    `passes` defaults to the rule's usual number. `seed` sets the row order of the improved rule.
    """
    if rule not in USUAL_PASSES or (passes is not None and passes < 1) or seed < 0:
        raise SettingsError("The rule is batch, plain or improved; passes >= 1; and seed >= 0.")
    chosen = as_settings(settings)
    dataset = Dataset(find_files(file))
    rules = LearningRules(chosen.records.fields(), readings=())
    passes = passes or USUAL_PASSES[rule]
    if rules.settings.weight:
        log.warning("The textbook rules know no record weights, so every row counts once.")
    for name in chosen.model.beyond_linear:
        log.warning("The textbook rules are linear, so model.%s is left out. Use evaluate.", name)
    expected = Expectation(rules, no_header=no_header, decimal_comma=decimal_comma)
    features, x, y = table = _load(dataset, expected)

    count = passes * (1 if rule == "batch" else len(y))
    stride = math.ceil(count / min(_TRACE_POINTS, _TRACE_CELLS / x.shape[1]))
    trace = {0: np.ones(x.shape[1])}
    with np.errstate(all="ignore"):
        for step, weights in enumerate(steps(rule, x, y, passes, seed), 1):
            if step % stride == 0 or step == count:
                trace[step] = weights
        logits = x @ trace[count]
    if not np.isfinite(logits).all():
        raise StreamLogitError(
            f"The numbers in {dataset.name} are too large for the textbook rules, which take "
            "them raw. Scale them, or use evaluate."
        )
    intercept, *slopes = trace[count].tolist()
    model = Model(
        name=chosen.model_name,
        records=len(y),
        time=datetime.now(UTC).isoformat(timespec="milliseconds"),
        settings={"records": rules.settings.model_dump(mode="json")},
        intercept=intercept,
    ).with_terms(zip(features, map(Term, slopes), strict=True))
    named = dict(zip(map(str, features), slopes, strict=True))
    return Fit(intercept, named, float(np.mean((logits > 0) == y)), model, table, trace)


def _load(dataset: Dataset, expected: Expectation) -> DesignMatrix:
    rules = expected.rules
    columns: dict[Feature, int] = {}
    labels = []
    entries = []
    passed_over = PassedOver(dataset.name, dataset.place)
    noticed = Noticed(rules)
    for line, payload in dataset.rows(expected):
        try:
            if (record := rules.unwrap(decode_json(payload))) is None:
                continue
            found = rules.read(record)
            labels.append(rules.label(found.label, record))
        except RecordError as error:
            passed_over.add(line, str(error))
            continue
        noticed.personal_values(found.personal)
        places = [columns.setdefault(feature, len(columns) + 1) for feature in found.features]
        entries.append((places, np.nan_to_num(list(found.features.values()), nan=1.0)))
        if len(labels) * (len(columns) + 1) > _MAX_CELLS:
            raise StreamLogitError(
                f"fit holds rows × features in memory, up to {_MAX_CELLS:,}, and is past "
                f"that at {dataset.place(line)}. Use evaluate, or list ids in records.ignore."
            )
    passed_over.conclude(len(labels))
    x = np.zeros((len(labels), len(columns) + 1))
    x[:, 0] = 1
    for row, (places, values) in zip(x, entries, strict=True):
        row[places] = values
    names = Names.of([b"i", *(feature.encode() for feature in columns)])
    uses = (x != 0).sum(axis=0, dtype=float)
    notices = starmap(about_personal, noticed.personal.items())
    for warning in (*notices, *about_values(names, uses, uses > 0, 1, rules)):
        log.warning("%s", warning.message)
    return DesignMatrix(list(columns), x, np.array(labels, np.float64))
