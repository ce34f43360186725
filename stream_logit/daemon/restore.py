"""What a shard starts from: its last checkpoint and the published model, as Kafka holds them."""

import threading
from typing import NamedTuple

from stream_logit.base.logs import log
from stream_logit.daemon import takeover
from stream_logit.daemon.context import Context
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.store.transactions import Store
from stream_logit.model.published import Model
from stream_logit.publishing.republishing import is_outdated
from stream_logit.publishing.versions import VersionsState
from stream_logit.runtime.commands import owing_a_release
from stream_logit.sharding.lineup import champion_settings
from stream_logit.sharding.roles import LEADER
from stream_logit.state.codec import State
from stream_logit.state.migrations import lacks_sample_rate, with_sample_rate

_OUTDATED_PIN = (
    "Version %d stays pinned as it is, though today's settings read other fields. To serve it "
    "under those, run: stream-logit pin %d"
)


class Start(NamedTuple):
    """What a shard starts from.

    `checkpoint` is the last one as it was read, and `state` is that made ready to go on from. New
    versions must be numbered above `highest_version`. `unpublished` is a model that is served here
    and missing from the weights topic.
    """

    checkpoint: State | None
    state: State | None
    highest_version: int
    unpublished: Model | None


def load_start(
    context: Context, cluster: Cluster, store: Store, shard: int, stop: threading.Event
) -> Start:
    """Read a shard's last checkpoint. If that is lost though a model was published, wait for it."""
    reader = store.load_state(shard)
    checkpoint = reader.state()
    if checkpoint:
        takeover.check_fit(context, shard, checkpoint)
        takeover.log_differences(checkpoint, shard, context.settings, owns=True)

    highest_in_topic = 0
    if shard == LEADER or not checkpoint or lacks_sample_rate(checkpoint):
        highest_in_topic = _serve_newest(context, store)
    served = context.serving.model
    highest_version = max(highest_in_topic, context.serving.version)
    unpublished = served if shard == LEADER and not highest_in_topic else None

    if not checkpoint:
        if not reader.was_reset and takeover.has_lost_its_state(context, shard, served):
            takeover.wait_for_state(context, cluster, shard, stop)
        if shard == LEADER:
            highest_version = max(highest_version, store.last_noted_version())
        return Start(None, None, highest_version, unpublished)

    state = checkpoint
    if shard == LEADER and (newest := state.get(VersionsState).newest):
        if unpublished and unpublished.version < newest:  # it may not go out, as versions only rise
            unpublished = None
            served = None
        if not served or is_outdated(served, champion_settings(context.settings, state)):
            state = owing_a_release(state)
            if served and (pin := state.get(VersionsState).pin):
                log.warning(_OUTDATED_PIN, pin.version, pin.version)
    if served:
        state = with_sample_rate(state, served.settings)
    return Start(checkpoint, state, highest_version, unpublished)


def _serve_newest(context: Context, store: Store) -> int:
    """Serve the weights topic's model if it is newer. Return the highest version in that topic."""
    weights = store.load_weights()
    if weights.whole_version > context.serving.version and (model := weights.model()):
        context.serving.offer(model)
    return weights.highest_version
