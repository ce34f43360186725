"""Warnings about `model.bins`, `model.crosses` and `model.trees`."""

from collections.abc import Iterator

import numpy as np

from stream_logit.base.errors import quoted_name
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.features.bins import MOST_BINNED
from stream_logit.features.crosses import MOST_CROSSED
from stream_logit.features.fields import ChosenFields
from stream_logit.learning.learner import Learner
from stream_logit.learning.trees.trainer import TreeTrainer
from stream_logit.model.paths import covering

_RECORDS_TO_WAIT = 200  # records, before a field is taken not to come
_NO_NUMBER = "which has matched no number. Check its spelling; categories and words have no bins."
_NO_CATEGORY = (
    "which has matched no field of categories. Check its spelling, and list a field of numeric "
    "codes in records.categorical."
)


def about_transforms(learner: Learner, tree_trainer: TreeTrainer | None) -> Iterator[DataWarning]:
    """Warn of bins or crosses that match nothing or hit their limit, and of failing trees."""
    settings = learner.settings
    transforms = learner.transforms
    if transforms.bins and transforms.records_seen >= _RECORDS_TO_WAIT:
        yield from _about("bins", settings.bins, transforms.bins.fields, MOST_BINNED, _NO_NUMBER)
    if transforms.crosses and transforms.records_seen >= _RECORDS_TO_WAIT:
        patterns = tuple(dict.fromkeys(side for pair in settings.crosses for side in pair))
        found = list(
            _about("crosses", patterns, transforms.crosses.fields, MOST_CROSSED, _NO_CATEGORY)
        )
        if not (found or np.any(transforms.crosses.table)):
            message = "model.crosses pairs no two different fields. A field is not its own pair."
            found.append(DataWarning("crosses", "model.crosses", message))
        yield from found
    if tree_trainer and tree_trainer.has_failed:
        message = "Growing trees has failed; the log says why. It is tried again."
        yield DataWarning("trees", "model.trees", message)


def _about(
    name: str, patterns: tuple[str, ...], fields: ChosenFields, most: int, unmatched: str
) -> Iterator[DataWarning]:
    if fields.is_full:
        limit = f"model.{name} has reached its limit of {most:,} fields, and leaves out any more."
        yield DataWarning(name, f"model.{name}", f"{limit} Name the fields that matter.")
        return
    for pattern in patterns:
        if pattern != "*" and not any(map(covering([pattern]), fields.numbers)):
            yield DataWarning(
                name, pattern, f"model.{name} lists {quoted_name(pattern)}, {unmatched}"
            )
