"""Handles what restarts a shard from another state: a command, or following one."""

import time
from collections.abc import Callable
from contextlib import suppress

from stream_logit.base.errors import StreamLogitError, UnavailableError
from stream_logit.base.logs import log
from stream_logit.daemon.context import Context
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.store.history_log import HistoryLog
from stream_logit.kafka.store.state_log import DamagedStateError
from stream_logit.kafka.store.topics import prepare_history
from stream_logit.kafka.store.transactions import Store, read_state
from stream_logit.publishing.history.index import Kept
from stream_logit.publishing.history.savepoint import Savepoint
from stream_logit.runtime.commands import Executor
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.runtime.ports import Checkpoint
from stream_logit.runtime.rollback import following
from stream_logit.sharding.lineup import lineup_of
from stream_logit.sharding.roles import LEADER
from stream_logit.state.codec import State
from stream_logit.state.common import epoch_of


class CommandHandler:
    """Turns commands into checkpoints on the leader, and follows them on other shards."""

    def __init__(self, context: Context, cluster: Cluster, shard: int, store: Store) -> None:
        self._context = context
        self._cluster = cluster
        self._shard = shard
        self._store = store
        if shard == LEADER:
            self._open_history()

    def _open_history(self) -> None:
        """Open and read the history topic. If that is refused, warn and run without a history."""
        settings = self._context.settings
        monitor = self._context.monitor
        try:
            topic = prepare_history(self._cluster, settings)
            history = HistoryLog(self._cluster, settings, topic).read(settled=True)
        except UnavailableError:
            raise
        except StreamLogitError as error:
            text = f"Running without a history, so rollback and pin do not work. {error}"
            self._store.use_history(None)
            self._context.note_history(None)
            monitor.note_kept_versions(0)
            monitor.show_notice("no_history", text)
        else:
            self._store.use_history(history)
            self._context.note_history(topic.id)
            monitor.note_kept_versions(len(history.index.kept))
            monitor.show_notice("no_history", None)

    def are_waiting(self, champion: Pipeline) -> bool:
        """Return whether there may be a command to answer, or one of the leader's to follow."""
        if self._shard != LEADER:
            leader = self._context.exchange.checkpoint_of(LEADER)
            name = lineup_of(leader).champion
            if not leader or name not in self._context.settings.model_names:
                return False
            return champion.role.epoch < epoch_of(leader) or champion.name != name
        history = self._store.history
        return self._context.history_news.is_set() or bool(history and history.waiting)

    def look_for_a_change(self) -> bool:
        """Read the history anew, and return whether there is a command to answer or to follow."""
        if self._shard != LEADER:
            return True
        self._context.history_news.clear()
        before = self._store.history
        self._open_history()
        if not (history := self._store.history):
            return False
        if before and before.topic == history.topic and before.index != history.index:
            raise UnavailableError("Another process has changed the model.")
        return bool(history.waiting)

    def next_change(self, state: State, before_loading: Callable[[], None]) -> Checkpoint:
        """Return the checkpoint that answers the next command, or follows the leader's.

        Call it between two checkpoints, with the state of the last one, once one was found.
        It calls `before_loading` if it needs a savepoint.
        """
        settings = self._context.settings
        if self._shard != LEADER:
            followed = following(settings, self._shard, state, self._leader())
            return Checkpoint({self._shard: followed})
        history = self._store.history
        assert history
        offset, command = next(iter(history.waiting.items()))

        def load(kept: Kept) -> Savepoint:
            before_loading()
            return history.load(kept)

        executor = Executor(settings, state, self._context.serving.model, load, time.time())
        has_file = settings.publish.directory is not None
        return executor.answer(offset, command, history.index, awaits_file=has_file)

    def word_on_the_file(self) -> Checkpoint | None:
        """Return the checkpoint that tells a waiting command whether the file is written."""
        history = self._store.history
        if not (history and history.index.awaits_file):
            return None
        return Checkpoint({}, index=history.index.with_file_tried(self._context.model_file.problem))

    def _leader(self) -> State:
        with suppress(DamagedStateError):  # torn by compaction
            topic = self._context.settings.state_topic
            if state := read_state(self._cluster, topic, LEADER, settled=True).state():
                return state
        raise UnavailableError("The checkpoint of shard 0 could not be read whole.")

    def report(self, change: Checkpoint) -> None:
        """Log a change that has been committed, and serve its model if it has one."""
        if change.model:
            self._context.serving.offer(change.model)
        if not change.index:
            log.info("Shard %d: following the rollback or the promotion.", self._shard)
        elif (answer := change.index.answers[-1]).is_done:
            log.warning("%s", answer.text)
        else:
            log.error("A command was refused. %s", answer.text)
