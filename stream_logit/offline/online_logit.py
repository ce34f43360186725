"""The daemon's learner, for use from Python."""

import io
import os
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stream_logit.base.errors import RecordError, SettingsError
from stream_logit.base.logs import log
from stream_logit.compiled.jit import Floats
from stream_logit.evaluation.measures import probabilities
from stream_logit.evaluation.warnings import about_labels
from stream_logit.files.backup import Backup
from stream_logit.files.columns import Expectation
from stream_logit.model.doubts import warn_of_doubts
from stream_logit.model.frames import (
    Frame,
    Records,
    as_records,
    for_each,
    is_frame,
    warn_if_unmoved,
)
from stream_logit.model.json_codec import encode_json
from stream_logit.model.published import GivenModel, Model, as_model
from stream_logit.model.singles import as_list
from stream_logit.offline.evaluation import without_broker
from stream_logit.offline.learner_file import opened, saved
from stream_logit.records.batch import Batch, Example
from stream_logit.records.messages import Messages
from stream_logit.records.reading import Reading
from stream_logit.runtime.direct_loop import DirectLoop
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.settings.sources import GivenSettings, as_settings

_CHUNK = 2048
_FIRST_REVIEW = 200


class OnlineLogit:
    """An online logistic regression that learns as the daemon does, without a broker.

    `settings` are the daemon's, nested or dotted: `{"model.alpha_floor": 0.01}`.
    """

    def __init__(
        self,
        settings: GivenSettings = None,
        *,
        warm_start: GivenModel = None,
    ) -> None:
        self.settings = without_broker(as_settings(settings))
        # The caller chooses the records, so all of them count.
        publish = self.settings.publish.model_copy(update={"breaker": False})
        self._pipeline = Pipeline(self.settings.model_copy(update={"publish": publish}))
        self._loop = DirectLoop(self._pipeline)
        self._reader = self._loop.reader
        self._warned = set[str]()
        self._next_review = _FIRST_REVIEW
        if warm_start:
            self._pipeline.start_from(as_model(warm_start))

    @property
    def records(self) -> int:
        """The number of records learned."""
        return self._pipeline.learned

    def learn(self, records: Records) -> Floats:
        """Learn the records, and return each one's probability from before it was learned.

        If any record is bad, this raises RecordError and learns none of them.
        """
        given = as_records(records)
        if isinstance(given, Frame):
            given = map(Expectation(self._reader.rules).enveloped, given)
        remaining = iter(given)
        readings: list[Reading] = []
        while chunk := list(islice(remaining, _CHUNK)):
            first = _CHUNK * len(readings)
            messages = Messages.of(list(map(encode_json, chunk)), range(first, first + len(chunk)))
            readings.append(self._pipeline.admit(self._reader.read(messages)))
            for _, offset, reason, message, *_ in readings[-1].rejections:
                raise RecordError(reason, f"record {offset}: {message}")
        logits = [np.empty(0)]
        for reading in readings:
            logits += [outcome.live for outcome in self._loop.learn(reading)]
        if self.records >= self._next_review:
            self._review()
        return probabilities(np.concatenate(logits))

    def _review(self) -> None:
        """Log the daemon's warnings, each once. The next review is when the records double."""
        pipeline = self._pipeline
        self._next_review = 2 * self.records
        found = about_labels(self.records, pipeline.stats.classes[1])
        for each in filter(None, [*pipeline.review.warnings(self._reader), found]):
            if each.field not in self._warned:
                self._warned.add(each.field)
                log.warning("%s", each.message)

    def learn_arrays(
        self, x: ArrayLike, y: ArrayLike, *, names: Sequence[str] | None = None
    ) -> Floats:
        """Learn as `learn` does, from a row of `x` and a label in `y` for each record.

        Names default to a frame's own, or else to x1, x2, …
        """
        frame = Frame(x) if is_frame(x) else None
        labels = np.asarray(y)
        shape = np.shape(x := np.asarray(x)) if frame is None else (len(frame), len(frame.names))
        if len(shape) != 2 or labels.shape != shape[:1]:
            raise SettingsError(
                f"x needs a row for each label, but x is {shape} and y is {labels.shape}."
            )
        width = shape[1]
        label = self.settings.records.label
        if names is None:
            numbered = [f"x{n + 1}" for n in range(width)]
            names = frame.names if frame is not None and frame.has_names else numbered
        keys = list(names)
        if len({*keys, label}) != width + 1 or len(keys) != width:
            raise SettingsError(f"names must be {width} different names, and none {label!r}.")
        if frame is not None:
            frame.names = keys
        rows = map(as_list, np.asarray(x)) if frame is None else frame.rows()
        enveloped = Expectation(self._reader.rules).enveloped
        return self.learn(
            enveloped(dict(zip(keys, row, strict=True)) | {label: value})
            for row, value in zip(rows, labels.tolist(), strict=True)
        )

    def probability(self, record: Mapping[str, Any]) -> float:
        """Score a record with the live model. It needs no label, and nothing is learned."""
        return self._probabilities([self._example(record)])[0]

    def probabilities(self, records: Records) -> list[float]:
        """Score records, or a data frame's rows, with the live model."""
        chances = self._probabilities(for_each(self._example, records))
        if is_frame(records):
            warn_of_doubts(self.live_model().doubts(records))  # type: ignore[arg-type]
        warn_if_unmoved(records, chances, self.probability)
        return chances

    def _example(self, record: Mapping[str, Any]) -> Example:
        rules = self._reader.rules
        found = rules.read(rules.to_score(record)).features
        return Example(0, 0.0, {name.encode(): value for name, value in found.items()})

    def _probabilities(self, examples: list[Example]) -> list[float]:
        return list(probabilities(self._pipeline.score(Batch.of(examples))).tolist())

    def model(self) -> Model:
        """Return the model that the daemon would publish now: the mix that does best frozen."""
        pipeline = self._pipeline
        if pipeline.learner.keeps_a_cycle:  # a copy learns what is held, as the daemon would now
            pipeline = Pipeline(self.settings)
            pipeline.restore(self._pipeline.save())
            pipeline.end_burst()
        return pipeline.publishable().to_model(self.settings, {})

    def live_model(self) -> Model:
        """Return the weights behind `probability` as a model, those of rare values included."""
        return self._pipeline.live().to_unpublished_model(self.settings, {})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the learner with all it needs to go on learning, as plain arrays and JSON."""
        saved(self._pipeline, self.settings).save(Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Load a file from `save`, or from `stream-logit export` for a daemon with one shard."""
        learner = cls.__new__(cls)
        learner._open(Backup.load(Path(path)), str(path))
        return learner

    def _open(self, backup: Backup, source: str) -> None:
        settings, state = opened(backup, source)
        OnlineLogit.__init__(self, settings)
        self._pipeline.restore(state)

    def __getstate__(self) -> bytes:
        """Pickle the learner in the format of `save`, so that later releases can unpickle it."""
        saved(self._pipeline, self.settings).write(buffer := io.BytesIO())
        return buffer.getvalue()

    def __setstate__(self, data: bytes) -> None:
        self._open(Backup.read(io.BytesIO(data), "The pickle"), "The pickle")
