"""One shard's checkpoints in Kafka, as its owner reads and writes them."""

from dataclasses import replace
from functools import partial

from stream_logit.daemon.context import Context, Held
from stream_logit.daemon.subscription import Subscriptions
from stream_logit.kafka.input import continuity
from stream_logit.kafka.store.transactions import Store
from stream_logit.publishing.history.index import Index
from stream_logit.runtime.ports import Checkpoint
from stream_logit.state.codec import State
from stream_logit.state.common import Origin, SavedSettings


class ShardStore:
    """Implements `CheckpointStore` for a shard of the daemon.

    It stamps each checkpoint with the settings and the topics that it rests on, and commits it as a
    member of the consumer group.
    """

    def __init__(
        self, context: Context, shard: int, store: Store, subscriptions: Subscriptions
    ) -> None:
        self._context = context
        self._shard = shard
        self._store = store
        self._subscriptions = subscriptions
        self.last_state = State()

    @property
    def index(self) -> Index | None:
        return self._store.history.index if self._store.history else None

    def is_ours(self) -> bool:
        return self._shard in self._context.group.shards

    def _stamped(self, state: State) -> State:
        """Return the state with the present settings and topic ids."""
        settings = self._context.settings
        events, labels = self._subscriptions
        label_topic_id = labels.topic.id if labels else None
        origin = Origin(continuity.fixed_settings(settings), events.topic.id, label_topic_id)
        return state.with_parts(origin, SavedSettings(continuity.saved_settings(settings)))

    def commit(self, checkpoint: Checkpoint) -> None:
        states = {shard: each and self._stamped(each) for shard, each in checkpoint.states.items()}
        topic_ids = {each.name: each.topic.id for each in self._subscriptions.present}
        if savepoint := checkpoint.savepoint:
            savepoint = savepoint._replace(state=self._stamped(savepoint.state))
        membership = partial(self._context.group.membership, self._shard)
        membership()  # raises if the shard has moved, before anything is sent
        whole = replace(checkpoint, states=states, topic_ids=topic_ids, savepoint=savepoint)
        self._store.commit(whole, membership)
        if state := states.get(self._shard):
            self.hold(state)
        if checkpoint.offsets and checkpoint.offsets != self._subscriptions.events.first_offsets:
            self._note_progress()
        if self.index:
            self._context.monitor.note_kept_versions(len(self.index.kept))

    def hold(self, state: State) -> None:
        """Keep a committed state in memory, to write it back if the state topic is deleted."""
        self.last_state = state
        topic_id = self._store.topic_ids[self._context.settings.state_topic]
        self._context.hold(self._shard, Held(state, topic_id))

    def _note_progress(self) -> None:
        """Clear a refusal by Kafka, which only a checkpoint with new records shows to be over."""
        worker = f"shard {self._shard}"
        if self._context.workers.refusals.pop(worker, 0):
            self._context.monitor.trouble(worker, None)
