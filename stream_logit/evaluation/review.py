"""Gathers the warnings about what a shard has read and learned."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from stream_logit.compiled.jit import Flags, Floats
from stream_logit.evaluation.reading_warnings import about_reading
from stream_logit.evaluation.transform_warnings import about_transforms
from stream_logit.evaluation.value_warnings import about_values
from stream_logit.evaluation.warnings import (
    LARGEST,
    SMALLEST,
    DataWarning,
    about_magnitude,
    about_overlong,
    about_sentinel,
)
from stream_logit.learning.disclosure import Disclosure
from stream_logit.learning.learner import Learner
from stream_logit.learning.trees.trainer import TreeTrainer
from stream_logit.model.features import Feature
from stream_logit.records.reader import Reader

_LEAST_VALUES = 20  # before that, one wild value passes for a number's usual size
_MOST_NAMED = 20
_SPAN = 2500  # records
_FEATURES_A_RECORD = 8  # that a span may copy


class Review:
    """Inspects the reader, the learner and the tree trainer for things to warn of.

    It looks at all that was ever learned, unless `note_progress` keeps it to the recent records.
    """

    def __init__(
        self, learner: Learner, tree_trainer: TreeTrainer | None, disclosure: Disclosure
    ) -> None:
        self._learner = learner
        self._tree_trainer = tree_trainer
        self._disclosure = disclosure
        self._past_counts = deque[Floats](maxlen=2)  # at the start of the last two spans
        self._span_end = 0
        self._sentinel_visits: dict[tuple[int, float], int] = {}

    def note_progress(self, learned: int) -> None:
        """Begin a new span of records if it is time to. Features count as recent for two."""
        if learned >= self._span_end:
            counts = self._learner.vocabulary.counts()
            self._past_counts.append(counts)
            self._span_end = learned + max(_SPAN, len(counts) // _FEATURES_A_RECORD)

    def warnings(self, reader: Reader) -> list[DataWarning]:
        vocabulary = self._learner.vocabulary
        counts = vocabulary.counts()
        least_common = self._disclosure.least_common(counts)
        is_recent = self._are_recent(counts)
        is_common = counts >= max(least_common, _LEAST_VALUES)
        return [
            *about_reading(reader),
            *about_values(vocabulary.names(), counts, is_recent, least_common, reader.rules),
            *filter(None, self._about_magnitudes(is_common & is_recent)),
            *self._about_sentinels(least_common),
            *about_transforms(self._learner, self._tree_trainer),
            *about_overlong(reader.noticed.overlong),
        ]

    def _are_recent(self, counts: Floats) -> Flags:
        is_recent = np.ones(len(counts), np.bool_)
        if self._past_counts:
            past = self._past_counts[0]
            is_recent[: len(past)] = counts[: len(past)] != past
        return is_recent

    def _about_sentinels(self, least_common: float) -> Iterator[DataWarning]:
        found = self._learner.scaler.sentinels(self._learner.numbers(), with_weights=False)
        before = self._sentinel_visits
        self._sentinel_visits = {(slot, value): visits for slot, value, visits in found}
        come_again = (each for each in found if each.records != before.get(each[:2]))
        common = [each for each in come_again if each.records >= least_common][:_MOST_NAMED]
        slots = np.array([each.slot for each in common], np.int64)
        names = self._learner.vocabulary.names().take(slots).each()
        for name, sentinel in zip(names, common, strict=True):
            yield about_sentinel(Feature.decode(name).path, sentinel.value)

    def _about_magnitudes(self, is_common: Flags) -> Iterator[DataWarning | None]:
        numbers = self._learner.numbers()
        numbers = numbers[is_common[numbers]]
        sizes = self._learner.scaler.magnitudes(numbers)
        is_odd = (sizes > 0) & (sizes <= SMALLEST) | (sizes >= LARGEST)
        odd = np.flatnonzero(is_odd)[:_MOST_NAMED]
        names = self._learner.vocabulary.names().take(numbers[odd]).each()
        for name, size in zip(names, sizes[odd], strict=True):
            yield about_magnitude(Feature.decode(name).path, size)
