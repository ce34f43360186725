"""One shard on Kafka, from taking it over until giving it up."""

import gc
import threading
from contextlib import ExitStack

from stream_logit.base.clock import Clock
from stream_logit.base.errors import UnavailableError
from stream_logit.base.logs import log
from stream_logit.daemon import takeover
from stream_logit.daemon.command_handler import CommandHandler
from stream_logit.daemon.context import Context
from stream_logit.daemon.restore import load_start
from stream_logit.daemon.retention import longest_safe_wait
from stream_logit.daemon.shard_store import ShardStore
from stream_logit.daemon.subscription import Subscriptions
from stream_logit.daemon.warm_start import NOT_USED, StartingModel
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.input import continuity
from stream_logit.kafka.store.topics import own_topics, topic_limits
from stream_logit.kafka.store.transactions import Store
from stream_logit.model.published import Model
from stream_logit.publishing.history.savepoint import Savepoint, state_of_served
from stream_logit.publishing.publisher import Release
from stream_logit.publishing.versions import VersionsState
from stream_logit.runtime.challengers import Challengers
from stream_logit.runtime.checkpointer import Checkpointer
from stream_logit.runtime.loop import Loop
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.runtime.ports import Checkpoint
from stream_logit.runtime.shard_status import ShardStatus
from stream_logit.sharding.lineup import champion_settings, lineup_of
from stream_logit.source.intake import Intake
from stream_logit.state.codec import State
from stream_logit.state.common import Counts, Origin, SavedSettings, offsets_of
from stream_logit.state.part import OnRollback

NO_LAST_CHECKPOINT = "Shard %d: no last checkpoint. Its next owner reads those records again."


def own_shard(context: Context, shard: int, stop: threading.Event) -> None:
    """Run a shard until `stop` is set, starting it again after each outage.

    Each new start drops all that is in memory, and restores the last checkpoint.
    """

    def one_assignment() -> None:
        context.monitor.set_shard(shard, ShardStatus())
        with ExitStack() as clients:
            ShardOwner(context, shard, stop, clients).run()

    try:
        if not context.workers.keep_trying(f"shard {shard}", one_assignment, stop):
            log.warning(NO_LAST_CHECKPOINT, shard)
    finally:
        context.monitor.set_shard(shard, None)


class ShardOwner:
    """One assignment of a shard: it fences the former owner, builds the loop, and turns it.

    `clients` closes the connections to Kafka when the assignment ends.
    """

    def __init__(
        self, context: Context, shard: int, stop: threading.Event, clients: ExitStack
    ) -> None:
        settings = context.settings
        self._context = context
        self._shard = shard
        self._stop = stop
        cluster = clients.enter_context(Cluster(context.clients))
        self._subscriptions = Subscriptions.open(context, cluster, shard)
        self._longest_wait = longest_safe_wait(cluster, settings)
        held = context.held.get(shard)
        if held and held.topic_id != own_topics(cluster, settings)[settings.state_topic]:
            raise UnavailableError(f"The topic {settings.state_topic} was deleted.")

        # The order matters: the former owner is fenced before its last checkpoint is read.
        self._kafka = Store(cluster, settings, topic_limits(cluster, settings), shard)
        clients.enter_context(self._kafka)
        self._store = ShardStore(context, shard, self._kafka, self._subscriptions)
        self._inputs = clients.enter_context(ExitStack())
        start = load_start(context, cluster, self._kafka, shard, stop)
        if start.checkpoint:
            self._store.hold(start.checkpoint)
        self._highest_version = start.highest_version
        self._unpublished = start.unpublished
        self._has_loop = False
        self._first_version: Model | None = None  # of a warm start
        self._commands = CommandHandler(context, cluster, shard, self._kafka)
        if start.checkpoint and takeover.differences(start.checkpoint, settings):
            self._keep_the_served_version(start.checkpoint)
        given = self._starting_model(start.state)
        self._build_loop(start.state, given)
        if start.state:
            learned = start.state.get(Counts).learned
            log.info("Shard %d: restored, %s records learned.", shard, f"{learned:,}")

    def run(self) -> None:
        """Turn the loop and handle commands until stopped, then take a last checkpoint."""
        context = self._context
        if self._unpublished:
            self._store.commit(Checkpoint({}, self._unpublished))
            log.warning("Published version %d in the new topic.", self._unpublished.version)
        self._checkpoint_the_start()
        if self._first_version:
            self._store.commit(Checkpoint({}, self._first_version))
            context.serving.offer(self._first_version)
        self._tell_of_the_file()
        worker = f"shard {self._shard}"
        if not context.workers.refusals[worker]:  # else only a checkpoint shows that it is over
            context.monitor.trouble(worker, None)
        seen_topics = self._kafka.topic_ids
        while not self._stop.is_set():
            if seen_topics != context.own_topics:
                seen_topics = context.own_topics
                self._kafka.confirm_same(self._kafka.topic_ids)
            if self._commands.are_waiting(self._loop.champion):
                self._carry_out_a_command()
                continue
            for subscription in self._subscriptions.present:
                subscription.follow()
            self._loop.turn()
        if self._store.is_ours():  # else the new owner reads the rest again
            self._checkpoint(release=True)

    def _keep_the_served_version(self, state: State) -> None:
        """Put the served version into the history, before other settings change the model."""
        served = self._context.serving.model
        index = self._store.index
        if not (served and index and self._context.settings.history.every_seconds):
            return
        is_kept = any(
            kept.version >= served.version or kept.records == served.records for kept in index.kept
        )
        if not is_kept and served.records == state.get(VersionsState).published_records:
            before = continuity.with_saved_settings(self._context.settings, state)
            savepoint = Savepoint(
                state_of_served(state, served, champion_settings(before, state)), served
            )
            self._store.commit(Checkpoint({}, savepoint=savepoint))
            log.info("Kept version %d in the history, before the new settings.", served.version)

    def _starting_model(self, state: State | None) -> StartingModel | None:
        """Return the model of `--warm-start` if the shard is to start from it now."""
        context = self._context
        if not context.warm_start:
            return None
        given = StartingModel(context.warm_start, context.settings)
        if given.applies_to(state):
            return given
        if state and given.has_begun(state):
            log.info("The model has started from --warm-start before, and goes on.")
        else:
            context.monitor.show_notice("warm_start", NOT_USED)
        return None

    def _tell_of_the_file(self) -> None:
        if word := self._commands.word_on_the_file():
            self._store.commit(word)

    def _checkpoint(self, *, release: bool) -> None:
        self._loop.checkpoint(release=release)
        self._loop.await_checkpoint()

    def _checkpoint_the_start(self) -> None:
        """Save where reading begins, which settles `kafka.start`, and make any owed release."""
        self._checkpoint(release=self._loop.champion.publisher.counter.is_owed)

    def _carry_out_a_command(self) -> None:
        """Between two checkpoints, commit a command's change, and go on from the changed state."""
        self._checkpoint(release=False)
        if not self._commands.look_for_a_change():
            return
        state = self._commit_the_change(self._checkpoint_everything())
        if not self._has_loop:
            self._build_loop(state)
            self._checkpoint_the_start()
        self._tell_of_the_file()

    def _checkpoint_everything(self) -> State:
        """Commit the state even if nothing is new, and return the copy that is held anyway."""
        self._checkpointer.start(Release(), even_without_news=True)
        self._loop.await_checkpoint()
        return self._store.last_state

    def _commit_the_change(self, state: State) -> State:
        """Commit what the waiting command makes of the state, and return that.

        The loop is dropped, unless the command is refused before it has loaded a savepoint.
        """
        change = self._commands.next_change(state, before_loading=self._drop_the_loop)
        if self._shard in change.states:
            self._drop_the_loop()
        self._store.commit(change)
        self._commands.report(change)
        return change.states.get(self._shard) or state

    def _drop_the_loop(self) -> None:
        """Free the loop's memory, to make room for a savepoint and for the next loop."""
        if self._has_loop:
            self._has_loop = False
            self._inputs.close()  # a fetch that is under way refers to the loop
            del self._loop, self._checkpointer
            gc.collect()

    def _build_loop(self, state: State | None, given: StartingModel | None = None) -> None:
        """Build the loop and all its parts from a committed state, or anew if there is none.

        With a `given` model, the weights are that model's, whatever the state holds.
        """
        context = self._context
        monitor = context.monitor
        clock = Clock()
        pipeline = self._build_pipeline(state, given, clock)
        challengers = Challengers(pipeline, context.settings, clock)
        challengers.start(None if given else state)
        if state and pipeline.role.has_peers and not given:
            context.exchange.offer_all(self._shard, state, challengers.contributions(state))
        start = given.start if given else continuity.start_of(context.settings)
        inputs = self._subscriptions.resume(state, start, self._inputs)
        monitor.count("lost_record", inputs.lost_events)
        monitor.count("lost_record", inputs.lost_labels if pipeline.role.publishes else 0)
        intake = Intake(
            pipeline.settings, inputs.events, pipeline.role, clock, inputs.labels, monitor.flooded
        )
        if inputs.state:
            inputs.state.restore_into(intake.stateful_parts)
        if given:
            intake.overlap.restore(given.overlap_with(self._subscriptions.events))
        is_saved = state and not given and self._is_up_to_date(state)
        saved_offsets = offsets_of(state) if state and is_saved else None
        self._checkpointer = Checkpointer(
            intake,
            pipeline,
            self._store,
            monitor,
            clock,
            saved_offsets=saved_offsets,
            challengers=challengers,
            longest_wait=self._longest_wait,
        )
        self._loop = Loop(
            intake, pipeline, monitor, clock, self._checkpointer, self._stop.is_set, challengers
        )
        self._has_loop = True

    def _build_pipeline(
        self, state: State | None, given: StartingModel | None, clock: Clock
    ) -> Pipeline:
        context = self._context
        shard = self._shard
        settings = champion_settings(context.settings, state)
        name = lineup_of(state).champion
        pipeline = Pipeline(settings, shard, context.exchange, context.serving, clock, name)
        kept = [each.version for each in self._store.index.kept] if self._store.index else []
        if state:
            pipeline.restore(state.only(OnRollback.KEEP) if given else state)
            context.monitor.checkpointed(shard, state, None)
        else:
            self._log_a_new_model(kept)
        pipeline.publisher.versions.number_after(max([self._highest_version, *kept]))
        if given:
            self._start_from(given, pipeline)
        return pipeline

    def _start_from(self, given: StartingModel, pipeline: Pipeline) -> None:
        """Take a model's weights, and in the leader have it published at once."""
        pipeline.start_from(given.model)
        log.info("Shard %d: starting from %d given weights.", self._shard, given.model.size)
        versions = pipeline.publisher.versions
        if pipeline.role.publishes and not versions.pin:
            self._first_version = given.as_version(versions.newest + 1)
            if self._first_version:
                versions.number_after(self._first_version.version)
            else:
                pipeline.publisher.owe_a_release()

    def _log_a_new_model(self, kept_versions: list[int]) -> None:
        log.info("Shard %d: no checkpoint, so starting a new model.", self._shard)
        if kept_versions:
            log.warning(
                "The history holds an earlier model, up to version %d. To go on from that, run: "
                "stream-logit rollback --to %d",
                kept_versions[-1],
                kept_versions[-1],
            )

    def _is_up_to_date(self, state: State) -> bool:
        """Return whether a state was saved under the present settings, and from the same topic."""
        saved = state.find(SavedSettings)
        if not saved or saved.values != continuity.saved_settings(self._context.settings):
            return False
        return state.get(Origin).topic_id == self._subscriptions.events.topic.id
