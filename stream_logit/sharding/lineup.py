"""The models in a shard's state: the champion at its top, and the challengers in one part."""

import zlib
from dataclasses import dataclass, field

from stream_logit.base.errors import SettingsError
from stream_logit.settings.challengers import MAIN
from stream_logit.settings.schema import Settings
from stream_logit.state.codec import State
from stream_logit.state.nested import Nested
from stream_logit.state.part import OnRollback, Part


@dataclass(frozen=True)
class SavedChallenger:
    """What a challenger has learned, and a digest of the settings that it learned under."""

    digest: int
    learned: Nested


@dataclass(frozen=True)
class Lineup(Part):
    """The champion's name, and the other models. A state without this part has only `main`."""

    name = "lineup"
    on_rollback = OnRollback.KEEP

    champion: str = MAIN
    challengers: dict[str, SavedChallenger] = field(default_factory=dict)


def lineup_of(state: State | None) -> Lineup:
    return (state and state.find(Lineup)) or Lineup()


def champion_settings(settings: Settings, state: State | None) -> Settings:
    """Return the settings of the model at a state's top.

    Settings that lack it stay as they are: they are those of one model already, or the state is a
    savepoint of a challenger that has since been removed.
    """
    champion = lineup_of(state).champion
    return settings.of_model(champion) if champion in settings.model_names else settings


def check_champion(settings: Settings, state: State) -> None:
    """Raise if the settings lack a state's champion."""
    champion = lineup_of(state).champion
    if champion not in settings.model_names:
        raise SettingsError(
            f"The champion of {settings.model_name} is {champion}, which these settings lack. Put "
            f"it back under challengers, or go back to the settings at the top with: stream-logit "
            f"promote {MAIN}, with the same flags as this command"
        )


def digest_of(settings: Settings) -> int:
    """Return a digest of how one model reads and learns."""
    texts = (settings.features.fields().model_dump_json(), settings.model.model_dump_json())
    return zlib.crc32(" ".join(texts).encode())


def state_of_challenger(state: State, name: str, settings: Settings) -> State | None:
    """Return a challenger's state as if it were the champion's, if it has one for these settings.

    The counts and offsets are those of the shard, since all models learn the same records.
    """
    saved = lineup_of(state).challengers.get(name)
    if not saved or saved.digest != digest_of(settings):
        return None
    return state.only(OnRollback.KEEP).with_all_of(saved.learned.state())


def without_challengers(state: State, champion: str) -> State:
    """Name a state's champion, and drop the challengers, which then start as copies of it."""
    return state.without(Lineup) if champion == MAIN else state.with_parts(Lineup(champion))
