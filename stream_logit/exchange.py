"""What the shards know of each other: their latest checkpoints, and the model being served."""

from dataclasses import dataclass
from typing import Any

from stream_logit.compiled.jit import Floats
from stream_logit.config import ModelSettings
from stream_logit.learning.learner import Learner
from stream_logit.learning.merge import Share
from stream_logit.learning.mixing import PublishedMix
from stream_logit.learning.snapshot import Snapshot
from stream_logit.state import State

_FADING = 0.5
_LEAST_SAY = 1e-6


@dataclass(frozen=True)
class Contribution:
    """One shard's model as it was checkpointed."""

    snapshot: Snapshot
    uses: Floats
    facts: dict[str, Any]

    @staticmethod
    def of(state: State, settings: ModelSettings) -> "Contribution":
        room = max(len(state.arrays["uses"]), settings.max_features)
        learner = Learner(settings.model_copy(update={"max_features": room}))
        learner.restore(state)
        shares = PublishedMix(state.arrays.get("published_mix")).shares
        snapshot = learner.freeze(shares if settings.alpha_floor == "auto" else None)
        return Contribution(snapshot, learner.vocabulary.uses(), state.facts)

    @property
    def learned(self) -> int:
        return int(self.facts["learned"])


class Exchange:
    """One to a process. Values are replaced whole, so threads share it without a lock."""

    def __init__(self) -> None:
        self.served: Snapshot | None = None
        self._latest: dict[int, Contribution] = {}

    def offer(self, shard: int, contribution: Contribution) -> None:
        held = self._latest.get(shard)
        if held is None or contribution.learned >= held.learned:
            self._latest[shard] = contribution

    def peers_of(self, shard: int) -> dict[int, Contribution]:
        return {peer: latest for peer, latest in self._latest.copy().items() if peer != shard}


class Activity:
    """A shard's say is the records it learned of late, so an idle one holds nobody back."""

    def __init__(self) -> None:
        self._learned: dict[int, int] = {}
        self._recent: dict[int, float] = {}

    def shares(self, contributions: dict[int, Contribution]) -> list[Share]:
        shares = []
        for shard, each in contributions.items():
            new = max(0, each.learned - self._learned.get(shard, 0))
            self._learned[shard] = each.learned
            self._recent[shard] = _FADING * self._recent.get(shard, 0.0) + new
            shares.append(Share(each.snapshot, each.uses, max(self._recent[shard], _LEAST_SAY)))
        return shares
