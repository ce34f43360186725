"""Reads how the challengers stand from the checkpoints, and says what a promotion would do."""

from stream_logit.admin.saved import last_state, no_checkpoint
from stream_logit.base.errors import StreamLogitError, quoted
from stream_logit.evaluation.comparison import Comparison, compare
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.input import continuity
from stream_logit.kafka.store.weights_log import read_weights
from stream_logit.publishing.versions import VersionsState
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.runtime.promotion import refuse_during_a_break
from stream_logit.runtime.shard_stats import StatsState
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import lineup_of
from stream_logit.sharding.roles import LEADER
from stream_logit.state.codec import State
from stream_logit.state.part import OnRollback

_NAMED_FIELDS = 10


class Standings:
    """The last checkpoints of a model's shards, for what they say of its challengers."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        topic = cluster.topic(settings.state_topic)
        shards = range(topic.partitions if topic else 0)
        found = [last_state(cluster, settings, shard) for shard in shards]
        leader = found[LEADER] if found else None
        if not leader:
            raise no_checkpoint(settings)
        self._cluster = cluster
        self._leader = leader
        self._states = [state for state in found if state]
        self._settings = continuity.with_saved_settings(settings, leader)
        self.champion = lineup_of(leader).champion

    def comparisons(self) -> list[Comparison]:
        """Return the champion, and each challenger against it."""
        summaries = [state.get(StatsState).summary for state in self._states]
        if summaries[LEADER].champion != self.champion:  # no daemon has run since the promotion
            return compare(self.champion, [{}])
        return compare(self.champion, [summary.comparisons for summary in summaries])

    def promotion_plan(self, name: str) -> str:
        """Describe a promotion for the user to confirm, or raise if there can be none."""
        self._check_promotion(name)
        sentences = self._about_the_new_model(name)
        sentences += [str(each) for each in self.comparisons() if each.name == name]
        sentences.append(f"This makes {name} the champion, and {self.champion} a challenger.")
        if pin := self._leader.get(VersionsState).pin:
            sentences.append(f"Version {pin.version} is served until unpin.")
        return " ".join(sentences)

    def _check_promotion(self, name: str) -> None:
        for state in self._states:
            known = continuity.with_saved_settings(self._settings, state).model_names
            if name not in known:
                raise StreamLogitError(
                    f"No model {quoted(name)} is in the daemon's settings; there are "
                    f"{', '.join(known)}. Add it to challengers, and restart every instance."
                )
            refuse_during_a_break(state)

    def _about_the_new_model(self, name: str) -> list[str]:
        """Say what the model needs of scorers, and which fields it has, beyond the served one."""
        settings = self._settings.of_model(name)
        pipeline = Pipeline(settings)
        pipeline.restore(self._state_of(name))
        model = pipeline.publishable().to_model(settings, {})
        served = read_weights(self._cluster, settings.weights_topic, settings.model_name).model()
        sentences = []
        if needs := sorted(set(model.needs) - set(served.needs if served else ())):
            sentences.append(
                f"{name} needs a scorer that knows format {model.format} with "
                f"{' and '.join(needs)}, which the served model does not use. Upgrade any older "
                "scorer first."
            )
        if served and (fields := sorted(model.paths - served.paths)):
            more = " and more" * (len(fields) > _NAMED_FIELDS)
            named = ", ".join(map(quoted, fields[:_NAMED_FIELDS]))
            sentences.append(f"It also has weights for {named}{more}, which are not yet published.")
        return sentences

    def _state_of(self, name: str) -> State:
        """Return a challenger's state, or the champion's if it is to start as a copy of that."""
        saved = lineup_of(self._leader).challengers.get(name)
        if not saved:
            return self._leader
        return self._leader.only(OnRollback.KEEP).with_all_of(saved.learned.state())
