"""What a command does to the leader's state. The daemon and the command line both go by this."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from stream_logit.base.errors import StreamLogitError, UnavailableError, quoted
from stream_logit.model.published import Model
from stream_logit.publishing.history.index import Answer, Command, Index, Kept
from stream_logit.publishing.history.savepoint import Savepoint
from stream_logit.publishing.release_count import OWED, ReleaseCount
from stream_logit.publishing.republishing import (
    about_differences,
    discloses_too_much,
    has_another_envelope,
    published_anew,
)
from stream_logit.publishing.versions import Pin, VersionsState
from stream_logit.runtime.command_counts import ACCEPT, FORGET_SCORES, with_signals
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.runtime.ports import Checkpoint
from stream_logit.runtime.promotion import promoted, refuse_during_a_break
from stream_logit.runtime.rollback import rolled_back
from stream_logit.runtime.shard_stats import Mark, ShardStats
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import champion_settings, lineup_of
from stream_logit.sharding.roles import LEADER
from stream_logit.state.codec import State
from stream_logit.state.common import Origin, Rollback, epoch_of, offsets_of
from stream_logit.state.part import OnRollback


class Change(NamedTuple):
    """The result of a command: the new state, a model to publish if any, and the answer's text."""

    state: State
    model: Model | None
    text: str


class Executor:
    """Works out the checkpoint that carries out a command, such as a rollback or a pin.

    `served` is the newest published model, and `load` fetches the savepoint of a kept version.
    """

    def __init__(
        self,
        settings: Settings,
        state: State,
        served: Model | None,
        load: Callable[[Kept], Savepoint],
        now: float,
    ) -> None:
        self._of_all_models = settings
        self._settings = champion_settings(settings, state)
        self._state = state
        self._served = served
        self._load = load
        self._now = now
        self._versions = state.get(VersionsState)

    def answer(
        self, offset: int, command: Command | None, index: Index, *, awaits_file: bool = False
    ) -> Checkpoint:
        """Return the checkpoint that carries out the command and records its answer.

        A command that cannot be carried out changes nothing but the index.
        """
        try:
            if command is None:
                raise StreamLogitError("The command is not one that this release knows.")
            carry_out = {
                "rollback": self._roll_back,
                "pin": self._pin,
                "unpin": self._unpin,
                "accept": self._accept,
                "promote": self._promote,
            }
            state, model, text = carry_out[command.kind](command, index)
        except UnavailableError:
            raise
        except StreamLogitError as refusal:
            answer = Answer(offset=offset, is_done=False, text=str(refusal))
            return Checkpoint({}, index=index.with_answer(answer))
        if command.kind == "rollback":
            index = index.back_at(command.version or 0)
        if model:
            state = _reset_for_version(state, model)
        stats = ShardStats.of(state, self._of_all_models)
        stats.mark(Mark(self._now, command.kind, text), state.get(VersionsState).pin)
        state = stats.next_checkpoint(state)
        answer = Answer(offset=offset, is_done=True, text=text, awaits_file=awaits_file)
        index = index.with_answer(answer)
        return Checkpoint({LEADER: state}, model, offsets=offsets_of(state), index=index)

    def _roll_back(self, command: Command, index: Index) -> Change:
        kept = index.version(command.version or 0)
        if command.topic_id != self._state.get(Origin).topic_id:
            raise StreamLogitError("The input topic is not the one that the model last read.")
        savepoint = self._fitting(kept)
        rollback = Rollback(epoch_of(self._state) + 1, kept.records, command.offsets)
        state = rolled_back(self._of_all_models, LEADER, self._state, savepoint.state, rollback)
        text = f"Rolled back to {kept}"
        if (champion := lineup_of(state).champion) != lineup_of(self._state).champion:
            text += f", which makes {champion} the champion again"
        if pin := self._versions.pin:
            return Change(state, None, f"{text}. Version {pin.version} stays pinned.")
        model = self._published_anew(savepoint)
        return Change(state, model, _about_publishing(text, savepoint.model, model))

    def _pin(self, command: Command, index: Index) -> Change:
        served = self._served
        if not (served or command.version):
            raise StreamLogitError("No model has been published, so there is none to pin.")
        if served and command.version in (None, served.version):
            is_kept = any(kept.version == command.version for kept in index.kept)
            if not (is_kept and discloses_too_much(served, self._settings)):
                return self._pin_served(served)
        kept = index.version(command.version or 0)
        savepoint = self._fitting(kept)
        model = self._published_anew(savepoint)
        if savepoint.model.paths and not model.paths:
            raise StreamLogitError(
                f"Today's settings leave out every field of version {kept.version}, so it would "
                "give all records one score. Choose a later version."
            )
        text = _about_publishing(f"Pinned {kept}", savepoint.model, model)
        return Change(self._with_pin(Pin(kept.version, self._now)), model, text)

    def _pin_served(self, served: Model) -> Change:
        state = self._with_pin(self._versions.pin or Pin(served.version, self._now))
        text = f"Pinned version {served.version}"
        if not has_another_envelope(served, self._settings):
            return Change(state, None, f"{text}.")
        model = published_anew(served, self._settings, self._next_version, self._now)
        return Change(state, model, _about_publishing(text, served, model))

    def _unpin(self, command: Command, index: Index) -> Change:
        pin = self._versions.pin
        if not pin:
            return Change(self._state, None, "No version was pinned.")
        state = owing_a_release(with_signals(self._with_pin(None), FORGET_SCORES))
        return Change(state, None, f"Unpinned version {pin.version}.")

    def _accept(self, command: Command, index: Index) -> Change:
        state = owing_a_release(with_signals(self._state, ACCEPT, FORGET_SCORES))
        return Change(state, None, "Accepted the data as it is now.")

    def _promote(self, command: Command, index: Index) -> Change:
        lineup = lineup_of(self._state)
        name = command.challenger or ""
        if name == lineup.champion or name not in self._of_all_models.model_names:
            raise StreamLogitError(f"No challenger {quoted(name)} runs beside {lineup.champion}.")
        refuse_during_a_break(self._state)
        state = promoted(self._of_all_models, self._state, name)
        text = f"Promoted {name}, and {lineup.champion} goes on as a challenger."
        if pin := self._versions.pin:
            text += f" Version {pin.version} stays pinned."
        return Change(owing_a_release(with_signals(state, FORGET_SCORES)), None, text)

    def _with_pin(self, pin: Pin | None) -> State:
        return self._state.with_parts(replace(self._versions, pin=pin))

    def _fitting(self, kept: Kept) -> Savepoint:
        """Load a savepoint, and refuse it if it was learned with other fixed settings.

        The history outlives a reset, after which the label may mean something else.
        """
        savepoint = self._load(kept)
        fixed = self._state.get(Origin).fixed_settings
        for key, value in savepoint.state.get(Origin).fixed_settings.items():
            if fixed[key] != value and key not in ("kafka.topic", "model.shards"):
                raise StreamLogitError(
                    f"Version {kept.version} was learned with {key} {value!r}, which is now "
                    f"{fixed[key]!r}. Choose a later version."
                )
        return savepoint

    def _published_anew(self, savepoint: Savepoint) -> Model:
        """Return the savepoint's model as the next version.

        What would no longer be published, such as a field ignored since, does not come back.
        """
        settings = champion_settings(self._of_all_models, savepoint.state)
        model = savepoint.model
        if discloses_too_much(model, settings):
            pipeline = Pipeline(settings)
            pipeline.restore(savepoint.state)
            stripped = pipeline.publishable().to_model(settings, {})
            model = stripped.model_copy(update={"records": model.records, "offsets": model.offsets})
        return published_anew(model, settings, self._next_version, self._now)

    @property
    def _next_version(self) -> int:
        return max(self._versions.newest, self._served.version if self._served else 0) + 1


def _about_publishing(done: str, kept: Model, anew: Model) -> str:
    return f"{done}, and published it as version {anew.version}.{about_differences(kept, anew)}"


def _reset_for_version(state: State, model: Model) -> State:
    """Note a model that a command publishes, and drop the parts that a rollback resets."""
    state = with_signals(state.only(OnRollback.KEEP, OnRollback.RESTORE), FORGET_SCORES)
    return state.with_parts(replace(state.get(VersionsState), newest=model.version))


def owing_a_release(state: State) -> State:
    """Mark the state so that a new version is released even if nothing more is learned."""
    versions = state.get(VersionsState)
    admitting_same = replace(versions, published_records=versions.published_records - 1)
    return state.with_parts(admitting_same, ReleaseCount(OWED))
