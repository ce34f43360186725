"""Scores many unlabelled messages on the compiled path, falling back to `Model` for the rest."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_logit.base.errors import RecordError
from stream_logit.compiled.jit import Floats, Slots
from stream_logit.evaluation.measures import probabilities
from stream_logit.learning.snapshot import Snapshot
from stream_logit.model.features import MAX_NAME_BYTES
from stream_logit.model.json_codec import MAX_MESSAGE_BYTES, decode_json
from stream_logit.model.paths import DELETED
from stream_logit.model.published import Model
from stream_logit.records.batch import Batch
from stream_logit.records.messages import Messages
from stream_logit.records.reader import Reader, ScoringReader
from stream_logit.records.reading import Reading
from stream_logit.settings.records import RecordSettings

_ANY_LABEL = {"positive": "1", "negative": None, "absent_label": "negative"}


class Scored(NamedTuple):
    """The result of scoring some messages, with one probability for each.

    A message that is rejected, a tombstone or a delete has the probability NaN. `slots` are those
    of the reading's entries in the scorer's snapshot.
    """

    probabilities: Floats
    errors: dict[int, RecordError]
    reading: Reading
    slots: Slots
    unrecognized: int  # records without any feature that has a weight


class BulkScorer:
    """Scores batches of messages with one published model.

    The model says how a record is read, and `encoding` in which format it comes.
    """

    def __init__(
        self,
        model: Model,
        encoding: RecordSettings | None = None,
        former: "BulkScorer | None" = None,
    ) -> None:
        """Reuse the `former` scorer's reader and its schemas, if it reads records the same way."""
        self.model = model
        self.snapshot = Snapshot.of(model)
        fields = vars(model.rules.settings) | _ANY_LABEL
        self._settings = (encoding or RecordSettings()).model_copy(update=fields)
        self.reader: Reader
        if former and (former._settings, former.model.needs) == (self._settings, model.needs):
            self.reader = former.reader
        else:
            self.reader = ScoringReader(self._settings, model.needs)
        inputs = self.snapshot.trees.forest.inputs if self.snapshot.trees else []
        sizes = [self.snapshot.names.lengths().max(), *(len(each.encode()) for each in inputs)]
        self._can_read = max(sizes) <= MAX_NAME_BYTES  # `fit` keeps longer names

    @property
    def reads_plain_json(self) -> bool:
        """Whether messages are JSON that holds no further JSON in strings."""
        return self._settings.format == "json" and not self._settings.encoded

    def warm_up(self) -> None:
        """Build the snapshot's tables ahead of the first call to `score`.

        The reader is left alone, since another thread may be using it.
        """
        self.snapshot.score(Batch.of([]))

    def score(self, messages: Messages) -> Scored:
        """Score each message. Raises UnavailableError while a schema cannot be fetched."""
        reading = self.reader.read(messages)
        chances = np.full(messages.size, np.nan)
        batch = reading.batch
        terms = self.snapshot.terms
        slots = self.snapshot.find(batch.keys)
        chances[reading.kept] = probabilities(self.snapshot.score(batch, slots))
        is_left = terms.too_large(batch) if terms else np.zeros(batch.size, np.bool_)
        errors = {}
        known = np.append(0, np.cumsum(slots != 0))[batch.bounds]
        is_unknown = np.zeros(messages.size, np.bool_)
        is_unknown[reading.kept] = np.diff(known) == 0
        for at in [*reading.rejected.tolist(), *reading.kept[is_left | (not self._can_read)]]:
            try:
                chances[at] = self._by_the_model(messages, at)
                is_unknown[at] = chances[at] == self._chance_of_nothing
            except RecordError as error:
                chances[at] = np.nan
                errors[int(at)] = error.with_traceback(None)
        return Scored(chances, errors, reading, slots, int(is_unknown.sum()))

    def _by_the_model(self, messages: Messages, at: int) -> float:
        """Score one message with the plain `Model`.

        Unlike the reader, it accepts a record with a bad label or weight.
        """
        text = self.reader.to_json(messages.value(at) or b"", messages.headers(at))
        limit = MAX_MESSAGE_BYTES if self._settings.format == "json" else len(text)
        document = decode_json(text, limit)
        rules = self.model.rules
        if rules.is_delete(rules.to_score(document).get(DELETED)):
            return np.nan
        return self.model.probability(document)

    @cached_property
    def _chance_of_nothing(self) -> float:
        return self.model.probability({})
