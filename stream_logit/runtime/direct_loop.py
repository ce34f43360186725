"""The loop for a model that is handed its records, with no topic behind it."""

from stream_logit.base.clock import Clock
from stream_logit.records.reading import Reading
from stream_logit.runtime.loop import Loop
from stream_logit.runtime.memory import MemoryPartitions
from stream_logit.runtime.pipeline import Outcome, Pipeline
from stream_logit.runtime.ports import Observer
from stream_logit.source.intake import Intake


class DirectLoop(Observer):
    """Takes readings through the daemon's loop, and returns their outcomes.

    It releases by `publish.every_records` only, and saves nothing.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        clock = Clock()
        intake = Intake(pipeline.settings, MemoryPartitions(), pipeline.role, clock)
        self.reader = intake.reader
        self._loop = Loop(intake, pipeline, self, clock)
        self._outcomes: list[Outcome] = []

    def learn(self, reading: Reading) -> list[Outcome]:
        """Score and learn a reading, and return the outcome of each piece."""
        self._loop.learn(reading)
        outcomes = self._outcomes
        self._outcomes = []
        return outcomes

    def record(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
