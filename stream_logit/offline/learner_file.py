"""An `OnlineLogit` as a backup of one shard, which also holds its settings."""

from functools import reduce

from pydantic_core import to_jsonable_python

from stream_logit.base.errors import StreamLogitError
from stream_logit.files.backup import Backup
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.settings.records import FieldSettings
from stream_logit.settings.schema import Settings
from stream_logit.settings.sources import every_setting, validate_settings
from stream_logit.sharding.lineup import champion_settings
from stream_logit.state.codec import State
from stream_logit.state.common import SavedSettings

# Those that shape a learner. None is a secret.
_OWN = {"name", "records.time", *(f"records.{name}" for name in FieldSettings.model_fields)}
_OWN |= {key for key, _ in every_setting() if key.startswith(("model.", "metrics.", "publish."))}
_OWN -= {"publish.directory", "publish.topic"}


def saved(pipeline: Pipeline, settings: Settings) -> Backup:
    """Make a backup of a learner's state and settings."""
    values = {key: reduce(getattr, key.split("."), settings) for key in sorted(_OWN)}
    state = pipeline.save().with_parts(SavedSettings(to_jsonable_python(values)))
    if pipeline.trees:
        state = state.with_parts(pipeline.trees.save_whole())
    return Backup([state], None)


def opened(backup: Backup, source: str) -> tuple[Settings, State]:
    """Return the settings and state in a backup. Raise unless it holds exactly one learner."""
    if len(backup.states) != 1 or not backup.states[0].find(SavedSettings):
        raise StreamLogitError(
            f"{source} is not one learner with its settings. Start from its published model: "
            "OnlineLogit(settings, warm_start=model)."
        )
    (state,) = backup.states
    values = state.get(SavedSettings).values
    keys = (_OWN | {"challengers"}) & values.keys()
    return champion_settings(validate_settings({key: values[key] for key in keys}), state), state
