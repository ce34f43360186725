"""Scores records with a published stream-logit model. The names below are the whole public API.

`base` and `model` hold the daemon's own modules, so both read and score a record alike.
"""

from .base.errors import RecordError, SettingsError, StreamLogitError, UnavailableError
from .follower import ModelFollower
from .published import Model

__all__ = [
    "Model",
    "ModelFollower",
    "RecordError",
    "SettingsError",
    "StreamLogitError",
    "UnavailableError",
]
