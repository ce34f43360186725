"""Online logistic regression on a Kafka topic. The names below are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

from stream_logit.base.errors import RecordError, SettingsError, StreamLogitError, UnavailableError

if TYPE_CHECKING:
    from stream_logit.kafka.store.follower import ModelFollower
    from stream_logit.model.published import Model
    from stream_logit.offline.classifier import StreamLogitClassifier as StreamLogitClassifier
    from stream_logit.offline.evaluation import Evaluation, evaluate
    from stream_logit.offline.fitting import Fit, fit
    from stream_logit.offline.online_logit import OnlineLogit
    from stream_logit.settings.schema import Settings
    from stream_logit.settings.sources import load_settings

# Without StreamLogitClassifier, or `import *` would need scikit-learn.
__all__ = [
    "Evaluation",
    "Fit",
    "Model",
    "ModelFollower",
    "OnlineLogit",
    "RecordError",
    "Settings",
    "SettingsError",
    "StreamLogitError",
    "UnavailableError",
    "evaluate",
    "fit",
    "load_settings",
]

# Imported on first use, so that a program that only scores never loads Numba.
_HOMES = {
    "Evaluation": "offline.evaluation",
    "Fit": "offline.fitting",
    "Model": "model.published",
    "ModelFollower": "kafka.store.follower",
    "OnlineLogit": "offline.online_logit",
    "Settings": "settings.schema",
    "StreamLogitClassifier": "offline.classifier",
    "evaluate": "offline.evaluation",
    "fit": "offline.fitting",
    "load_settings": "settings.sources",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
