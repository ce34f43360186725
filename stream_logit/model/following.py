"""What a `ModelFollower` does, whichever Kafka client it reads with."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, Self, TypeVar

from ..base.errors import StreamLogitError, UnavailableError
from ..base.logs import log
from .assembler import VersionAssembler, about_another_writer
from .frames import Records
from .scorer import Record, Scorer

TOPIC_CHECK_SECONDS = 10  # between two looks at whether the topic has been deleted
_Model = TypeVar("_Model", bound=Scorer)


class Follower(ABC, Generic[_Model]):
    """Holds the newest whole version of a topic, which a subclass reads in a thread."""

    def __init__(self, topic: str) -> None:
        """Start the thread. So a subclass calls this last."""
        self._topic = topic
        self._version = 0
        self._model: _Model | None = None
        self.error: StreamLogitError | None = None
        self._changed = threading.Condition()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="ModelFollower", daemon=True)
        self._thread.start()

    @abstractmethod
    def _follow(self, name: str | None) -> None:
        """Read the topic from its start until `_stop` is set, or raise a StreamLogitError.

        Keep to the model `name`, if one is given. Once caught up, call `_take` after each poll.
        """

    @abstractmethod
    def _model_from(self, parts: Sequence[bytes], source: str) -> _Model:
        """Build a model from the JSON of all the parts of one version."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop following. The last model stays at hand."""
        self._stop.set()
        self._thread.join(5)

    @property
    def model(self) -> _Model | None:
        """The newest model, or None before the first has arrived.

        A model never changes, so hold on to it to score with one version.
        """
        return self._model

    def wait(self, version: int = 1, timeout: float | None = 30) -> _Model:
        """Return the model once it has reached `version`.

        Raise after `timeout` seconds, or at once on an error that waiting cannot cure.
        """

        def reached() -> bool:
            return self._model is not None and self._model.version >= version

        def hopeless() -> bool:
            return self.error is not None and not isinstance(self.error, UnavailableError)

        with self._changed:
            self._changed.wait_for(lambda: reached() or hopeless(), timeout)
        if self._model and reached():
            return self._model
        raise self.error or UnavailableError(f"{self._topic} holds no version {version} yet.")

    def probability(self, record: Record) -> float:
        """Score a record with the newest model, waiting for the first one if need be."""
        return (self._model or self.wait()).probability(record)

    def probabilities(self, records: Records) -> list[float]:
        """Score records, all with the same version of the model."""
        return (self._model or self.wait()).probabilities(records)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._version = 0
                name = self._model.name if self._model else None
                self._follow(name)
            except StreamLogitError as error:
                self._note(error)
                self._stop.wait(1)

    def _note(self, error: StreamLogitError) -> None:
        if self.error is None:
            log.warning("%s Trying again.", error)
        with self._changed:
            self.error = error
            self._changed.notify_all()

    def _take(self, reader: VersionAssembler) -> None:
        """Swap in the reader's whole version, if it is a new one."""
        model = None
        if reader.whole_version > self._version:
            model = self._model_from(reader.whole_parts, f"The topic {self._topic}")
        with self._changed:
            self._model = model or self._model
            self._version = reader.whole_version
            if problem := about_another_writer(self._topic, reader):
                self._note(UnavailableError(problem))
            else:
                self.error = None
            self._changed.notify_all()
