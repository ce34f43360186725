"""How the commands that only the leader is given reach every shard."""

from collections import Counter
from dataclasses import dataclass, field, replace

from stream_logit.state.codec import State
from stream_logit.state.part import OnRollback, Part, Stateful

ACCEPT = "accept"  # take the data as it is now for what is usual
FORGET_SCORES = "forget_scores"  # since another model is served


@dataclass(frozen=True)
class CommandCounts(Part):
    """How often each signal was `given`, which the leader counts, and `followed` by this shard."""

    name = "command_counts"
    on_rollback = OnRollback.KEEP

    given: dict[str, int] = field(default_factory=dict)
    followed: dict[str, int] = field(default_factory=dict)


def with_signals(leader: State, *signals: str) -> State:
    """Return the leader's state with these signals given to all shards."""
    counts = leader.find(CommandCounts) or CommandCounts()
    given = Counter(counts.given) + Counter(signals)
    return leader.with_parts(replace(counts, given=dict(given)))


class CommandFollower(Stateful[CommandCounts]):
    """Tells one shard of each signal once."""

    state_type = CommandCounts

    def __init__(self) -> None:
        self._counts = CommandCounts()

    def take_signals(self, leader: State | None) -> set[str]:
        """Return the signals that are new in the leader's checkpoint, or else in this shard's."""
        given = ((leader and leader.find(CommandCounts)) or self._counts).given
        followed = self._counts.followed
        new = {signal for signal, count in given.items() if count > followed.get(signal, 0)}
        if new:
            self._counts = replace(self._counts, followed=dict(given))
        return new

    def save(self) -> CommandCounts:
        return self._counts

    def restore(self, saved: CommandCounts) -> None:
        self._counts = saved
