"""One challenger in one shard: a model that learns and is frozen, but is never published."""

from typing import Any

import numpy as np

from stream_logit.base.clock import Clock
from stream_logit.base.trigger import Progress
from stream_logit.compiled.jit import Floats
from stream_logit.evaluation.drift_report import DriftEvent
from stream_logit.evaluation.tracker import Scored
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.records.reading import Reading
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.settings.schema import Settings
from stream_logit.sharding.exchange import Exchange
from stream_logit.sharding.lineup import SavedChallenger, digest_of
from stream_logit.state.codec import State
from stream_logit.state.common import offsets_of
from stream_logit.state.nested import Nested
from stream_logit.state.part import OnRollback, Stateful

_NEVER_HELD = {"every_records": None, "gate": False, "gate_warnings": (), "breaker": False}


class Challenger(Pipeline):
    """A pipeline without trackers, which is frozen whenever the champion is."""

    def __init__(
        self, name: str, settings: Settings, shard: int, exchange: Exchange, clock: Clock | None
    ) -> None:
        publish = settings.publish.model_copy(update=_NEVER_HELD)
        own = settings.model_copy(update={"publish": publish})
        super().__init__(own, shard, exchange, clock=clock, name=name)
        self.publisher.evaluator.keep_released()
        self._digest = digest_of(settings)

    @property
    def stateful_parts(self) -> list[Stateful[Any]]:
        return [*self._learning_parts, self.stats.counter]

    def learn(self, reading: Reading, offsets: dict[int, int], now: float) -> Floats:
        """Learn an admitted reading in pieces. Return the logits of the last release, or NaN."""
        logits = [np.zeros(0)]
        rest: Reading | None = reading
        while rest:
            self.publisher.take_shadow_snapshot_if_due(self.learned, offsets, now)
            self.publisher.fold_back()
            self._follow_the_leader()
            progress = Progress(self.learned, 0, self.publisher.event_time.times_of(rest))
            due = min(trigger.records_until_due(progress) for trigger in self.triggers)
            piece, rest = rest.split(max(1, due))
            released = self.process(piece).released
            logits.append(np.full(piece.batch.size, np.nan) if released is None else released)
        return np.concatenate(logits)

    def _watch(self, piece: Reading, scored: Scored) -> tuple[list[DriftEvent], list[DataWarning]]:
        self.stats.counter.add(piece)
        return [], []

    def restore(self, state: State) -> None:
        self._restore(state, offsets_of(state))

    def saved(self) -> SavedChallenger:
        return SavedChallenger(self._digest, Nested.of(self._save_only(OnRollback.RESTORE)))
