"""What a rollback does to a shard's state. Each part says whether it is restored, kept or reset.

A rollback is one checkpoint of the leader, in a new *epoch*. Shards of different epochs never
average, and a follower that finds itself in an earlier one starts again from the leader.
"""

from dataclasses import replace

from stream_logit.publishing.evaluator import FrozenModels
from stream_logit.publishing.event_time import EventTimeState
from stream_logit.publishing.gate import GateState
from stream_logit.publishing.release_count import ReleaseCount
from stream_logit.publishing.shadows import ShadowState
from stream_logit.publishing.versions import VersionsState
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.runtime.promotion import promoted
from stream_logit.runtime.shard_stats import ShardStats
from stream_logit.settings.challengers import MAIN
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import champion_settings, lineup_of, without_challengers
from stream_logit.sharding.roles import LEADER
from stream_logit.source.join.stage import JoinState
from stream_logit.state.breaks import before_the_break
from stream_logit.state.codec import State
from stream_logit.state.common import Counts, Position, Rollback, epoch_of
from stream_logit.state.part import OnRollback


def rolled_back(
    settings: Settings, shard: int, present: State, savepoint: State, rollback: Rollback
) -> State:
    """Return a shard's state after a rollback: what it keeps, with what the savepoint learned.

    The savepoint's model becomes the champion.
    """
    champion = lineup_of(savepoint).champion
    champion = champion if champion in settings.model_names else MAIN
    state = without_challengers(present.only(OnRollback.KEEP), champion)
    restored = _restored(champion_settings(settings, state), shard, before_the_break(savepoint))
    state = state.with_all_of(restored)
    state = _with_counts_of(state, rollback, shard, settings.model.shards)
    state = _at_offsets_of(state, rollback, shard, settings.model.shards)
    stats = ShardStats.of(state, settings)
    stats.note_trackers([], [])  # the trackers have gone back too
    return stats.next_checkpoint(state).with_parts(rollback)


def following(settings: Settings, shard: int, state: State, leader: State) -> State:
    """Return a follower's state once it has caught up with the leader's commands."""
    champion = lineup_of(leader).champion
    if epoch_of(state) < epoch_of(leader):
        return rolled_back(settings, shard, state, leader, leader.get(Rollback))
    if lineup_of(state).champion != champion:
        state = promoted(settings, state, champion)
        return ShardStats.of(state, settings).next_checkpoint(state)
    return state


def without_join(state: State) -> State:
    """Drop all that goes by a join's event time, for going on at another place in the events.

    The labels are then read from their start.
    """
    if not state.find(EventTimeState):
        return state.without(JoinState)
    return state.without(JoinState, EventTimeState, FrozenModels, ShadowState, GateState)


def _restored(settings: Settings, shard: int, savepoint: State) -> State:
    """Return the parts that a rollback restores, adapted to the present settings."""
    pipeline = Pipeline(settings)
    pipeline.restore(savepoint.only(OnRollback.RESTORE))
    if shard != LEADER:
        pipeline.learner.vocabulary.forget_counts()  # the leader has them for all
    return pipeline.save().only(OnRollback.RESTORE)


def _with_counts_of(state: State, rollback: Rollback, shard: int, shards: int) -> State:
    """Set the counts of learned records back, with an even share of them for each shard."""
    own_share = (rollback.records + shard) // shards
    return state.with_parts(
        replace(state.get(Counts), learned=own_share),
        replace(state.get(VersionsState), published_records=rollback.records, learned_by_shard={}),
        ReleaseCount(rollback.records if shard == LEADER else own_share),
    )


def _at_offsets_of(state: State, rollback: Rollback, shard: int, shards: int) -> State:
    """Move the input to the rollback's offsets. A join goes on only if no event is read again."""
    before = state.get(Position)
    offsets = {p: offset for p, offset in rollback.offsets.items() if p % shards == shard}
    read = {p: max(offset, before.read_before.get(p, 0)) for p, offset in before.offsets.items()}
    state = state.with_parts(Position(offsets, before.read_before | read))
    join = state.find(JoinState)
    reads_again = any(offset < before.offsets.get(p, 0) for p, offset in offsets.items())
    if not join or reads_again:
        return without_join(state)
    # As at a first start, the labels of events that were passed over are no orphans.
    return state.with_parts(replace(join, counts={}, orphans=None))
