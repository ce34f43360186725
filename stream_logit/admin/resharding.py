"""Converts saved states to another number of shards."""

from dataclasses import replace

from stream_logit.base.errors import StreamLogitError
from stream_logit.learning.learner_state import LearnerState
from stream_logit.learning.merge import merge
from stream_logit.publishing.release_count import ReleaseCount
from stream_logit.publishing.shadows import ShadowState
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.settings.schema import Settings
from stream_logit.sharding.exchange import Contribution
from stream_logit.sharding.lineup import lineup_of, without_challengers
from stream_logit.state.breaks import before_the_break
from stream_logit.state.codec import State
from stream_logit.state.common import Counts
from stream_logit.state.part import OnRollback


def reshard(states: list[State], settings: Settings) -> list[State]:
    """Merge the states, and split them into `model.shards` new ones.

    Every new shard starts from the mean of the old ones, with an even share of the counts. All
    begin in epoch 0, since no former shard is left to tell them from.
    """
    states = list(map(before_the_break, states))
    learners = [state.get(LearnerState) for state in states]
    if any(learner.is_settling for learner in learners):
        raise StreamLogitError(
            "The model has only just been warm-started. Let each shard learn 200 records, and "
            "export again; or warm-start a new model with the new model.shards."
        )
    shards = settings.model.shards
    largest = max(states, key=lambda state: state.get(Counts).learned)
    pipeline = Pipeline(settings)
    # Only what it learned, or one shard's stats would count for each.
    pipeline.restore(largest.only(OnRollback.RESTORE))
    old = [_with_all_learned(state, settings) for state in states]
    if shares := [each.share(each.learned) for each in old if not each.is_empty]:
        merged, uses = merge(shares, settings.model.max_features)
        steps = sum(learner.steps for learner in learners) // shards
        pipeline.learner.take_features(merged, uses, steps)
    leaders = pipeline.save()
    pipeline.learner.vocabulary.forget_counts()  # the leader has them for all
    followers = pipeline.save()

    new = []
    for shard in range(shards):
        counts = _even_share([state.get(Counts) for state in states], shard, shards)
        state = followers if shard else leaders
        state = state.without(ShadowState).with_parts(counts, ReleaseCount(counts.learned))
        new.append(without_challengers(state, lineup_of(states[0]).champion))
    return new


def _with_all_learned(state: State, settings: Settings) -> Contribution:
    """Return a shard's model once it has learned the records that it holds back.

    It learns them as it is restored, if it neither shuffles nor is in bursts.
    """
    unshuffled = settings.model.model_copy(update={"shuffle": False})
    state = state.with_parts(replace(state.get(LearnerState), is_in_bursts=False))
    return Contribution.of(state, settings.model_copy(update={"model": unshuffled}))


def _even_share(counts: list[Counts], shard: int, shards: int) -> Counts:
    return Counts(
        learned=(sum(each.learned for each in counts) + shard) // shards,
        rejected=(sum(each.rejected for each in counts) + shard) // shards,
        skipped=(sum(each.skipped for each in counts) + shard) // shards,
        serial=1,
    )
