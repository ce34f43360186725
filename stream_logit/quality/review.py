"""Watches what is read and learned, for the warnings in `advice`."""

from stream_logit.learning.learner import Learner
from stream_logit.quality.advice import Advice, about_features, about_overlong
from stream_logit.records.reader import Reader


class Review:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def advice(self, reader: Reader) -> list[Advice]:
        held = self._learner.vocabulary
        found = about_features(held.names(), held.uses(), held.evictions > 0, reader.rules)
        return found + about_overlong(reader.overlong_fields)
