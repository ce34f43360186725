"""The interface of everything that watches scored records."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stream_logit.compiled.jit import Floats
from stream_logit.evaluation.drift_report import DriftEvent
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.learning.learner import Learner
from stream_logit.learning.past_weights import PastWeights
from stream_logit.records.batch import Batch
from stream_logit.settings.schema import Settings
from stream_logit.state.part import AnyPart, Stateful


@dataclass(frozen=True)
class Scored:
    """A batch that has just been scored and learned. Each logit is from before its record was."""

    batch: Batch  # as it was read, without what the transforms add
    learned_before: int  # the shard's count of records before this batch
    now: float | None  # None in a file, where no time passes
    live: Floats
    published: Floats | None  # None while no version is served
    steady: Floats  # of a lane with small steps, which does not hide a change by following it
    shift: float  # what `live` and `published` have had added, for sampled negatives
    learner: Learner  # only to be read
    past: Sequence[PastWeights]  # the last two, oldest first


class Trouble(NamedTuple):
    """A sign that the feed is broken, since `age` records ago.

    It holds versions back. Once it is plain, it `is_break`, and trips the breaker.
    """

    reason: str  # a clause, such as "labels have collapsed"
    age: int
    is_break: bool = False
    advice: str = ""


class Findings(NamedTuple):
    """What a tracker has newly found in a batch, even if it was over by the batch's end."""

    drifts: Sequence[DriftEvent] = ()
    warnings: Sequence[DataWarning] = ()
    breaks: Sequence[Trouble] = ()


class Gauge(NamedTuple):
    """A figure for /metrics, where it is `stream_logit_<name>` with the label `shard`."""

    name: str
    help: str
    value: float


class Tracker(Stateful[AnyPart]):
    """Looks at one shard's scored records, and changes nothing but itself.

    Its warnings and gauges are checkpointed with the shard's stats, so every instance shows them.
    """

    @abstractmethod
    def __init__(self, settings: Settings) -> None: ...

    @abstractmethod
    def track(self, scored: Scored) -> Findings:
        """Take in a batch, which may be empty, and return what is new in it."""

    def warnings(self) -> list[DataWarning]:
        """Return the warnings that stand now, for the page and /metrics."""
        return []

    def gauges(self) -> list[Gauge]:
        """Return the figures that stand now, for /metrics."""
        return []

    def trouble(self) -> Trouble | None:
        """Return the sign of a broken feed that stands now, for the breaker."""
        return None

    def unproven_records(self) -> int:
        """Return how many of the last records may yet turn out to have been broken."""
        return 0

    def accept(self) -> None:
        """Take the data as it is now for what is usual."""
