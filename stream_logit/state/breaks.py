"""The part that a shard's state has while its feed may be broken."""

from dataclasses import dataclass

from stream_logit.state.codec import State
from stream_logit.state.nested import Nested
from stream_logit.state.part import OnRollback, Part


@dataclass(frozen=True)
class Break(Part):
    """A sign of a broken feed that began at record `since`, and the savepoint from before it.

    The savepoint is as of `learned` records and `offsets`. No savepoint
    has this part, so a rollback drops it.
    """

    name = "break"
    on_rollback = OnRollback.RESTORE

    reason: str
    advice: str
    is_tripped: bool
    since: int
    learned: int
    offsets: dict[int, int]
    savepoint: Nested


def before_the_break(state: State) -> State:
    """Return a state without what it has learned from a feed that may be broken."""
    broken = state.find(Break)
    if not broken:
        return state
    return state.only(OnRollback.KEEP).with_all_of(broken.savepoint.state())
