"""What the shards know of each other: their latest checkpoints."""

from dataclasses import dataclass

from stream_logit.compiled.jit import Floats
from stream_logit.learning.learner import Learner
from stream_logit.learning.learner_state import LearnerState
from stream_logit.learning.merge import Share
from stream_logit.learning.mixer import MixerState
from stream_logit.learning.snapshot import Snapshot
from stream_logit.settings.challengers import MAIN
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import champion_settings, lineup_of, state_of_challenger
from stream_logit.state.breaks import Break, before_the_break
from stream_logit.state.codec import State
from stream_logit.state.common import Counts, epoch_of, offsets_of


@dataclass(frozen=True)
class Contribution:
    """One shard's checkpoint, with its model in the form that is averaged.

    While the shard's feed may be broken, that is its model from before.
    """

    state: State
    snapshot: Snapshot
    uses: Floats
    shifts: Floats

    @staticmethod
    def of(state: State, settings: Settings) -> "Contribution":
        """Rebuild a shard's contribution from its checkpoint alone."""
        settings = champion_settings(settings, state)
        sound = before_the_break(state)
        room = max(sound.get(LearnerState).features + 1, settings.model.max_features)
        roomy = settings.model.model_copy(update={"max_features": room})
        learner = Learner(roomy, settings.features)
        sound.restore_into(learner.stateful_parts)
        has_lanes = settings.model.alpha_floor == "auto"
        snapshot = learner.freeze(sound.get(MixerState).shares if has_lanes else None)
        return Contribution(state, snapshot, learner.vocabulary.uses(), learner.recent_shifts())

    @property
    def learned(self) -> int:
        return self.state.get(Counts).learned

    @property
    def learned_from(self) -> tuple[int, dict[int, int]]:
        """The count of records and the offsets that the model has got to."""
        if broken := self.state.find(Break):
            return broken.learned, broken.offsets
        return self.learned, offsets_of(self.state)

    @property
    def epoch(self) -> int:
        return epoch_of(self.state)

    @property
    def is_empty(self) -> bool:
        """Whether the model holds nothing to average with."""
        return not self.uses[0] > 0

    def share(self, weight: float) -> Share:
        """Return this model as an input to `merge`, with the given weight."""
        return Share(self.snapshot, self.uses, self.shifts, weight)


Peers = dict[int, Contribution]


def contributions_of(state: State, settings: Settings) -> dict[str, Contribution]:
    """Rebuild the contribution of each model in a shard's checkpoint, by name."""
    found = {lineup_of(state).champion: Contribution.of(state, settings)}
    for name in settings.model_names:
        of_model = settings.of_model(name)
        if own := state_of_challenger(state, name, of_model):
            found[name] = Contribution.of(own, of_model)
    return found


class Exchange:
    """Holds each shard's latest checkpoint and its contribution to `main`, for one process.

    Each challenger has an exchange of its own within it. Values are replaced whole, so threads
    share it without a lock.
    """

    def __init__(self) -> None:
        self._latest: Peers = {}
        self._of_challengers: dict[str, Exchange] = {}
        self._checkpoints: dict[int, State] = {}

    def of_model(self, name: str) -> "Exchange":
        return self if name == MAIN else self._of_challengers.setdefault(name, Exchange())

    def offer_all(self, shard: int, state: State, contributions: dict[str, Contribution]) -> None:
        """Store a shard's checkpoint, and the contribution of each of its models."""
        held = self._checkpoints.get(shard)
        if held is None or state.get(Counts).serial >= held.get(Counts).serial:
            self._checkpoints[shard] = state
        for name, contribution in contributions.items():
            self.of_model(name).offer(shard, contribution)

    def checkpoint_of(self, shard: int) -> State | None:
        return self._checkpoints.get(shard)

    def offer(self, shard: int, contribution: Contribution) -> None:
        """Store a shard's contribution, unless a later one is already held."""
        held = self._latest.get(shard)
        if held is None or (contribution.epoch, contribution.learned) >= (held.epoch, held.learned):
            self._latest[shard] = contribution

    def peers_of(self, shard: int, epoch: int) -> Peers:
        """Return the contributions of the other shards that are in the given epoch."""
        latest = self._latest.copy().items()
        return {peer: each for peer, each in latest if peer != shard and each.epoch == epoch}
