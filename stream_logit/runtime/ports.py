"""The loop's interfaces to the outside: a store for its checkpoints, and an observer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from stream_logit.evaluation.warnings import DataWarning
from stream_logit.model.published import Model
from stream_logit.publishing.history.index import Index
from stream_logit.publishing.history.savepoint import Savepoint
from stream_logit.records.reading import Rejection
from stream_logit.runtime.heartbeat import Heartbeat
from stream_logit.runtime.pipeline import Outcome
from stream_logit.runtime.shard_status import Report
from stream_logit.source.flood import Flood
from stream_logit.source.join.tally import Tally
from stream_logit.state.codec import State

# A client can stall for ever. Giving up is safe: opening a new store settles the outcome.
_TIMEOUT_SECONDS = 30
_SLOWEST_BYTES_A_SECOND = 2e6


@dataclass(frozen=True)
class Checkpoint:
    """Everything that one transaction commits.

    `states` is by shard, and None empties that shard. `topic_ids` are the ids of the topics read.
    `savepoint` is added to the history, and `index` replaces the history's index. A `heartbeat`
    comes in place of a state.
    """

    states: dict[int, State | None]
    model: Model | None = None
    rejections: Sequence[Rejection] = ()
    offsets: dict[int, int] = field(default_factory=dict)
    topic_ids: dict[str, str] = field(default_factory=dict)
    savepoint: Savepoint | None = None
    index: Index | None = None
    heartbeat: Heartbeat | None = None

    @property
    def timeout_seconds(self) -> float:
        """How long the commit may take. It grows with the size of the arrays."""
        states = (*self.states.values(), self.savepoint and self.savepoint.state)
        size = sum(state.size for state in states if state)
        return _TIMEOUT_SECONDS + size / _SLOWEST_BYTES_A_SECOND


class CheckpointStore(Protocol):
    """The place to which one shard commits its checkpoints."""

    @property
    def index(self) -> Index | None:
        """The index of the history, or None if this shard keeps no history."""

    def is_ours(self) -> bool:
        """Return False once the shard has moved to another instance."""

    def commit(self, checkpoint: Checkpoint) -> None:
        """Commit all of the checkpoint or none of it.

        After an error the shard starts again from its last checkpoint.
        """


class Observer:
    """Receives the events of a shard's loop. This base class ignores them all."""

    def record(self, outcome: Outcome) -> None:
        """Take note of a piece of the stream that has been scored and learned."""
        ...

    def rejected_labels(self, rejections: Sequence[Rejection]) -> None: ...

    def count_join(self, tally: Tally) -> None:
        """Take note of what a join has counted since the last call."""

    def report(self, report: Report) -> None:
        """Take note of a shard's status, at each turn of its loop and while the loop waits."""

    def count(self, event: str, times: int = 1) -> None: ...

    def trouble(self, source: str, message: str | None) -> None:
        """Report the problem that `source` has, or clear it with None."""
        ...

    def flooded(self, flood: Flood) -> None: ...

    def warn(self, warnings: Iterable[DataWarning]) -> None: ...

    def checkpointed(self, shard: int, state: State, seconds: float | None) -> None:
        """Take note of a checkpoint. `seconds` is how long it took, or None if it was read."""
        ...

    def heard(self, heartbeat: Heartbeat) -> None:
        """Take note of how far a shard has got since its last checkpoint."""

    def measures(self) -> dict[str, dict[str, float]]:
        """Return the recent quality measures, to be included in a published model."""
        return {}

    def charts(self) -> State:
        """Return the charts' data, to be included in the leader's checkpoint."""
        return State()
