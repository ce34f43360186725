"""Watches what is read and learned, for the warnings in `advice`."""

from collections.abc import Iterator
from itertools import islice

from stream_logit.learning.learner import Learner
from stream_logit.learning.trees.grove import Grove
from stream_logit.quality.advice import (
    LARGEST,
    SMALLEST,
    Advice,
    about_features,
    about_magnitude,
    about_overlong,
    about_sentinels,
)
from stream_logit.quality.reading_advice import about_reading
from stream_logit.quality.term_advice import about_terms
from stream_logit.records.reader import Reader

_LEAST_USES = 20  # before that, one wild value passes for a number's usual size
_MOST_NAMED = 20


class Review:
    def __init__(self, learner: Learner, grove: Grove | None) -> None:
        self._learner, self._grove = learner, grove

    def advice(self, reader: Reader) -> list[Advice]:
        held = self._learner.vocabulary
        found = about_features(held.names(), held.uses(), held.evictions > 0, reader.rules)
        found += filter(None, self._about_numbers())
        found += about_terms(self._learner, self._grove)
        return found + about_overlong(reader.overlong_fields) + about_reading(reader)

    def _about_numbers(self) -> Iterator[Advice | None]:
        scaler, held, numbers = (
            self._learner.scaler,
            self._learner.vocabulary,
            self._learner.numbers(),
        )
        names = held.names()

        def path(slot: int) -> str:
            return next(names.take(slice(slot, slot + 1)).each())[1:].decode()

        for slot, sentinels in islice(scaler.sentinels(numbers), _MOST_NAMED):
            yield about_sentinels(path(slot), sentinels)
        numbers = numbers[held.uses()[numbers] >= _LEAST_USES]
        sizes = scaler.magnitudes(numbers)
        odd = (sizes > 0) & (sizes <= SMALLEST) | (sizes >= LARGEST)
        for slot, size in islice(zip(numbers[odd], sizes[odd], strict=True), _MOST_NAMED):
            yield about_magnitude(path(slot), size)
