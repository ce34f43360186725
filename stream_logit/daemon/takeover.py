"""Whether this instance may take a shard up from what Kafka holds."""

import threading

from stream_logit.base.errors import SettingsError, UnavailableError
from stream_logit.base.logs import log
from stream_logit.daemon.agreement import objection_to
from stream_logit.daemon.context import Context
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.input import continuity
from stream_logit.kafka.store.topics import own_topics
from stream_logit.kafka.store.transactions import read_state
from stream_logit.learning.learner_state import LearnerState
from stream_logit.model.published import Model
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import champion_settings, check_champion
from stream_logit.sharding.roles import LEADER
from stream_logit.state.codec import State
from stream_logit.state.common import SavedSettings


def check_fit(context: Context, shard: int, state: State) -> None:
    """Raise an error if this instance's settings cannot go on from a shard's checkpoint."""
    settings = context.settings
    continuity.check_unchanged(state, settings)
    check_champion(settings, state)
    held = context.held.get(LEADER)
    leader = state if shard == LEADER else (held.state if held else None)
    if leader:
        objection = objection_to(leader, settings)
        if not objection:
            context.has_agreed.set()
        elif context.has_agreed.is_set():
            raise objection
    features = state.get(LearnerState).features
    most = champion_settings(settings, state).model.max_features
    if features > most:
        raise SettingsError(
            f"model.max_features is {most:,}, but the model holds "
            f"{features:,} features. It can be raised, but not set below that."
        )


def differences(state: State, settings: Settings) -> list[tuple[str, object, object]]:
    """List each setting that differs from a checkpoint's, with its value here and there."""
    saved = state.find(SavedSettings)
    before = saved.values if saved else {}
    now = continuity.saved_settings(settings)
    return [
        (key, value, before[key]) for key, value in now.items() if before.get(key, value) != value
    ]


def log_differences(state: State, shard: int, settings: Settings, *, owns: bool) -> None:
    """Warn of each setting that differs from the one in the checkpoint."""
    layout = "is now %r, and was %r" if owns else "is %r here, and %r in the checkpoint"
    for difference in differences(state, settings):
        log.warning(f"Shard %d: %s {layout}.", shard, *difference)


def has_lost_its_state(context: Context, shard: int, published: Model | None) -> bool:
    """Return whether the published model shows that this shard should have a checkpoint.

    Call it for a shard whose state partition is empty, and not because of a reset.
    """
    settings = context.settings
    given = context.warm_start
    if not published or published.name != settings.model_name:
        return False
    # Any other --warm-start may have been left on the command line since the model began.
    if given and given.name == published.name and (shard or given.version == published.version):
        return False
    return shard == LEADER or any(
        int(p) % settings.model.shards == shard for p in published.offsets
    )


def wait_for_state(context: Context, cluster: Cluster, shard: int, stop: threading.Event) -> None:
    """Wait for a lost checkpoint to return, then raise UnavailableError to start again.

    A reset, a change of the daemon's topics or `stop` also ends the wait. Another instance may hold
    the checkpoint, so this fences nobody meanwhile.
    """
    settings = context.settings
    topics = own_topics(cluster, context.settings)
    problem = (
        f"{settings.state_topic} holds no checkpoint of shard {shard}, though a model has been "
        "published. That model is served, and a new one will not replace it unasked. Stop the "
        "daemon; then import a backup, run with --warm-start on what show --json prints, or reset. "
        "After a reset, rollback can restore a version that the history has kept."
    )
    context.monitor.trouble(f"shard {shard}", problem)
    while not stop.wait(1) and own_topics(cluster, settings) == topics:
        reader = read_state(cluster, settings.state_topic, shard, facts_only=True)
        if reader.state() or reader.was_reset:
            break
    raise UnavailableError(problem)
