"""The trackers that every model runs."""

from typing import Any

from stream_logit.evaluation.drift import DriftTracker
from stream_logit.evaluation.health.watch import FieldWatch
from stream_logit.evaluation.runs import RunTracker
from stream_logit.evaluation.tracker import Tracker

TRACKERS: list[type[Tracker[Any]]] = [DriftTracker, FieldWatch, RunTracker]
