"""What a promotion does to a shard's state: the champion and one challenger change places."""

from stream_logit.base.errors import StreamLogitError
from stream_logit.evaluation.health.watch import HealthState
from stream_logit.evaluation.trackers import TRACKERS
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import Lineup, SavedChallenger, digest_of, lineup_of
from stream_logit.state.breaks import Break
from stream_logit.state.codec import State
from stream_logit.state.nested import Nested
from stream_logit.state.part import OnRollback, Part


def refuse_during_a_break(state: State) -> None:
    """Raise if a shard's breaker holds, since its challengers have learned what it holds back."""
    if broken := state.find(Break):
        raise StreamLogitError(
            f"The feed may be broken, since {broken.reason}. Wait until it is mended, or accept "
            "the change."
        )


def promoted(settings: Settings, state: State, name: str) -> State:
    """Return the state with this challenger at its top, and the former champion among the others.

    The trackers are about the data, so they stay at the top. In a shard that lacks the
    challenger, it goes on from the former champion's weights.
    """
    lineup = lineup_of(state)
    about_the_data: list[type[Part]] = [Break, *(tracker.state_type for tracker in TRACKERS)]
    former = state.only(OnRollback.RESTORE).without(*about_the_data)
    if settings.of_model(name).features != settings.of_model(lineup.champion).features:
        state = state.without(HealthState)  # or a field that is only now read would seem new
    others = dict(lineup.challengers)
    new = others.pop(name, None)
    digest = digest_of(settings.of_model(lineup.champion))
    others[lineup.champion] = SavedChallenger(digest, Nested.of(former))
    staying = state.only(OnRollback.KEEP).with_parts(*filter(None, map(state.find, about_the_data)))
    return staying.with_all_of(new.learned.state() if new else former).with_parts(
        Lineup(name, others)
    )
