"""Gives a command such as a rollback or a pin, and waits until it has taken effect."""

import time
from contextlib import suppress
from dataclasses import replace

from stream_logit.admin.saved import all_shards, last_manifest, settled, waiting_between
from stream_logit.base.errors import StreamLogitError, UnavailableError
from stream_logit.base.logs import log
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.input import continuity
from stream_logit.kafka.store.history_log import HistoryLog
from stream_logit.kafka.store.topics import find_history, prepare_history
from stream_logit.model.directory import write_to_directory
from stream_logit.model.published import Model
from stream_logit.publishing.gate import GateState
from stream_logit.publishing.history.index import Answer, Command, Index, Kept
from stream_logit.publishing.release_count import ReleaseCount
from stream_logit.publishing.versions import Pin, VersionsState
from stream_logit.runtime.commands import Executor
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import lineup_of
from stream_logit.sharding.roles import LEADER
from stream_logit.state.breaks import Break
from stream_logit.state.codec import State
from stream_logit.state.common import Counts, epoch_of, offsets_of

_TIMEOUT_SECONDS = 120
_PAUSE_SECONDS = 0.1
_RELEASING = ("unpin", "accept", "promote")


def read_history(cluster: Cluster, settings: Settings) -> HistoryLog:
    """Read a model's history topic. Raise if it does not exist."""
    topic = find_history(cluster, settings)
    if topic is None:
        raise StreamLogitError(
            f"There is no topic {settings.history_topic}. Check --name, and the daemon's log: it "
            "creates that topic when it starts."
        )
    return HistoryLog(cluster, settings, topic).read()


class Operator:
    """Sends commands to a model, and waits for their effect.

    It goes by the settings that the model was last checkpointed with.
    """

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster = cluster
        self._leader = last_manifest(cluster, settings, LEADER)
        self._settings = continuity.with_saved_settings(settings, self._leader)
        self._history = HistoryLog(
            cluster, self._settings, prepare_history(cluster, settings)
        ).read()
        self._file_problem: str | None = None

    @property
    def index(self) -> Index:
        return self._history.index

    @property
    def pin(self) -> Pin | None:
        return self._leader.get(VersionsState).pin

    @property
    def newest(self) -> int:
        """The newest version number, by the leader's last checkpoint."""
        return self._leader.get(VersionsState).newest

    def trouble(self) -> str | None:
        """Return why the breaker holds versions back in any shard, if it does."""
        breaks = (state.find(Break) for state in self._of_every_shard())
        return next((each.reason for each in breaks if each), None)

    def rollback_command(self, kept: Kept, resume_at: int) -> Command:
        """Build the command to roll back to `kept`. `resume_at` is as for `Cluster.offsets`."""
        name = self._settings.input_topic
        topic = self._cluster.existing_topic(name)
        offsets = continuity.offsets_at(self._cluster, name, topic, resume_at)
        return Command(kind="rollback", version=kept.version, offsets=offsets, topic_id=topic.id)

    def rollback_plan(self, kept: Kept, command: Command) -> str:
        """Describe what the rollback would do, for the user to confirm."""
        shards = self._of_every_shard()
        read = {p: offset for state in shards for p, offset in offsets_of(state).items()}
        learned = sum(state.get(Counts).learned for state in shards)
        plan = f"This restores {kept}: {kept.records:,} records learned, against {learned:,} now."
        if self.pin:
            plan += f" Version {self.pin.version} stays pinned, and is served until unpin."
        else:
            plan += " It is published as a new version."
        passed = waiting_between(read, command.offsets)
        again = waiting_between(command.offsets, read)
        plan += f" About {passed:,} records that wait are passed over." * bool(passed)
        return plan + (
            f" About {again:,} records are read again."
            if again
            else " No record is read again; --resume-from TIME would learn the good ones since."
        )

    def _of_every_shard(self) -> list[State]:
        found = [self._leader]
        for shard in range(1, self._settings.model.shards):
            with suppress(StreamLogitError):  # it has had no owner yet
                found.append(last_manifest(self._cluster, self._settings, shard))
        return found

    def give(self, command: Command) -> str:
        """Send a command, wait for its effect, and return text on what was done.

        Where no daemon runs, this process carries it out.
        """
        offset = self._history.give(command)
        try:
            return self._see_through(command, offset)
        except KeyboardInterrupt:
            raise StreamLogitError(
                f"The {command.kind} was already sent, and will still be carried out. Another "
                "command can undo it afterwards."
            ) from None

    def _see_through(self, command: Command, offset: int) -> str:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not (answer := self._answer_to(offset)):
            if time.monotonic() > deadline:
                raise StreamLogitError(
                    f"No instance has answered in {_TIMEOUT_SECONDS} s. The command stays in "
                    f"{self._history.topic.name}, and will be carried out. See /readyz and the log "
                    "of the instance that owns shard 0, which may be of a release without commands."
                )
            if self._is_running():
                time.sleep(_PAUSE_SECONDS)
            else:
                with suppress(UnavailableError):  # a daemon has just started, or another command
                    self._carry_out()
        if not answer.is_done:
            raise StreamLogitError(f"{answer.text} Nothing was changed.")
        while answer.awaits_file and self._is_running() and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)
            answer = self._answer_to(offset) or answer
        while not (has_spread := self._has_spread(command)) and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)
        if not has_spread:
            log.warning("A shard has not followed yet. It has no say in the model until it does.")
        done = answer.text + self._about_the_release(command)
        if problem := answer.file_problem or self._file_problem:
            raise StreamLogitError(f"{done} But publish.directory does not have it. {problem}")
        if answer.awaits_file:
            log.warning("The daemon has not said that publish.directory is written.")
        return done

    def _is_running(self) -> bool:
        return bool(self._cluster.group_members(self._settings.model_name))

    def _answer_to(self, offset: int) -> Answer | None:
        return next(
            (each for each in self._history.read().index.answers if each.offset == offset), None
        )

    def _has_spread(self, command: Command) -> bool:
        """Return whether the command has taken full effect, or no daemon runs to finish it.

        Followers take it up in their own time, and some commands end in a release.
        """
        self._leader = last_manifest(self._cluster, self._settings, LEADER)
        places = {(epoch_of(state), lineup_of(state).champion) for state in self._of_every_shard()}
        is_owed = command.kind in _RELEASING and self._leader.get(ReleaseCount).is_owed
        is_held = command.kind == "accept" and self._is_held_for_a_break()
        return (len(places) == 1 and not is_owed and not is_held) or not self._is_running()

    def _is_held_for_a_break(self) -> bool:
        gate = self._leader.find(GateState)
        return bool(gate and gate.trouble)

    def _about_the_release(self, command: Command) -> str:
        if command.kind not in _RELEASING or self.pin:
            return ""
        if self._leader.get(ReleaseCount).is_owed:
            return " The daemon publishes its own model when it starts."
        held = " The breaker still holds new ones back." * self._is_held_for_a_break()
        return f" The newest version is {self.newest}.{held}"

    def _carry_out(self) -> None:
        """Carry out all waiting commands in order, each in one transaction with every shard."""
        settings = self._settings
        with all_shards(self._cluster, settings, may_run=True) as (store, load):
            states = {shard: load(shard) for shard in range(settings.model.shards)}
            served = store.load_weights().model()
            store.use_history(self._history.read(settled=True))
            for offset, command in self._history.waiting.items():
                leader = states[LEADER]
                if leader is None:
                    raise StreamLogitError("The model has been reset meanwhile.")
                executor = Executor(settings, leader, served, self._history.load, time.time())
                change = executor.answer(offset, command, self._history.index)
                if change.states:  # else it was refused, and only its answer is written
                    states = settled(states | change.states, settings)
                    change = replace(change, states=states)
                served = change.model or served
                store.commit(change, lambda: settings.model_name)
                if change.model and not settings.publish.directory:
                    log.info("No daemon runs. Its publish.directory follows when it starts.")
                elif change.model:
                    self._write_file(change.model)

    def _write_file(self, model: Model) -> None:
        try:
            write_to_directory(self._settings, model)
            self._file_problem = None
        except StreamLogitError as error:
            self._file_problem = f"{error} The daemon writes it when it starts."
