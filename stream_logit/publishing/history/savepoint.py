"""Savepoints: what the history stores for each version that a rollback can return to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes
from stream_logit.learning.learner import Learner
from stream_logit.learning.learner_state import LearnerState
from stream_logit.learning.sentinel_weights import as_learned
from stream_logit.learning.snapshot import Snapshot
from stream_logit.model.parts import whole_json
from stream_logit.model.published import Model
from stream_logit.publishing.candidate import Candidate
from stream_logit.publishing.history.index import Kept
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import lineup_of, without_challengers
from stream_logit.state.breaks import Break, before_the_break
from stream_logit.state.codec import State
from stream_logit.state.common import Counts
from stream_logit.state.part import OnRollback, Part


@dataclass(frozen=True)
class _PublishedModel(Part):
    """A savepoint's model, which the history stores as one more part."""

    name = "published_model"
    on_rollback = OnRollback.RESTORE

    json: Bytes


class Savepoint(NamedTuple):
    """A published version, with the parts that a rollback restores. One serves all shards.

    `warnings` and `drifts` are only for its entry in the index.
    """

    state: State
    model: Model
    warnings: Sequence[str] = ()
    drifts: int = 0

    def listed(self) -> Kept:
        """Return this savepoint's entry for the index."""
        model = self.model
        assert model.time
        return Kept(
            version=model.version,
            time=datetime.fromisoformat(model.time).timestamp(),
            records=model.records,
            features=model.size,
            quality=model.quality,
            warnings=list(self.warnings),
            drifts=self.drifts,
        )

    def packed(self) -> State:
        """Return the state and the model as one `State`, which `unpacked` splits again."""
        json = np.frombuffer(whole_json(self.model), np.uint8)
        return self.state.with_parts(_PublishedModel(json))

    @staticmethod
    def unpacked(state: State) -> "Savepoint":
        model = Model.from_json(state.get(_PublishedModel).json.tobytes(), "The history")
        return Savepoint(state.without(_PublishedModel), model)


def state_of_candidate(state: State, candidate: Candidate, settings: Settings) -> State:
    """Return the state to keep for a candidate that is being published.

    The mean of several shards, or a model that passed the gate, differs from the learner's own
    weights. The candidate's weights then replace them.
    """
    state = before_the_break(state)
    learned = _to_keep(state)
    if candidate.uses is None or state.get(LearnerState).is_settling:
        return learned
    learner = Learner(settings.model, settings.features)
    state.restore_into(learner.stateful_parts)
    learner.take_features(candidate.snapshot, candidate.uses, learner.steps)
    return learned.with_all_of(State.saved_by(learner.stateful_parts))


def state_of_served(state: State, model: Model, settings: Settings) -> State:
    """Return the state to keep for a version from before a restart, which has no candidate.

    If the learner differs from that model, the saved learner is warm-started from the model.
    """
    records = (state.find(Break) or state.get(Counts)).learned
    state = before_the_break(state)
    learned = _to_keep(state)
    if settings.model.shards == 1 and model.records == records:
        return learned
    learner = Learner(settings.model, settings.features)
    start = Snapshot.served(as_learned(model, learner.rules), settings.model)
    learner.start_from(start, state.get(LearnerState).steps)
    return learned.with_all_of(State.saved_by(learner.stateful_parts))


def _to_keep(state: State) -> State:
    """Return the parts that a rollback restores, with the name of the model that they are of."""
    return without_challengers(state.only(OnRollback.RESTORE), lineup_of(state).champion)
