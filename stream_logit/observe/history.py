"""The page's time series: each second for a quarter of an hour, and each minute for a day.

The leader's checkpoints carry them, so they survive a restart and a failover.
"""

import math
import threading
from dataclasses import dataclass

import numpy as np

from stream_logit.compiled.jit import Floats
from stream_logit.evaluation.window import MODELS
from stream_logit.observe.view import View
from stream_logit.state.part import OnRollback, Part

Point = dict[str, float]
_MEASURES = ("accuracy", "log_loss", "average_precision", "auc", "calibration_ratio")
_BASELINES = ("majority", "previous_label", "log_loss", "positive_rate")
_LOCAL = ("learned", "lag", "alpha", "floor")
_COLUMNS = (
    "time",
    *(f"{model}_{measure}" for model in MODELS for measure in _MEASURES),
    *(f"baseline_{name}" for name in _BASELINES),
    *_LOCAL,
    "match_rate",
)
_FINE = 1  # second
_COARSE = 60  # seconds
_POINTS = {_FINE: 900, _COARSE: 1440}
_SAVED_TOGETHER = 60  # points, so that a checkpoint sends only the newest


@dataclass(frozen=True)
class ChartsState(Part):
    """The pieces of the rings that hold any point, by step and then by place in the ring."""

    name = "charts"
    on_rollback = OnRollback.KEEP

    columns: tuple[str, ...]
    rings: dict[int, dict[int, Floats]]


class History:
    """Holds the charts' points in two rings, one by the second and one by the minute."""

    def __init__(self, started: float) -> None:
        """Start with empty rings. A point's place in its ring follows from its time."""
        self._started = started
        self._lock = threading.Lock()
        self._rings = {step: np.zeros((size, len(_COLUMNS))) for step, size in _POINTS.items()}

    def add(self, view: View) -> None:
        quality = view.quality
        shard = view.first_shard
        is_learning = shard.features > 0
        lag = view.total_lag
        point = [
            view.time,
            *(quality.measures[model][measure] for model in MODELS for measure in _MEASURES),
            *(quality.baselines[name] for name in _BASELINES),
            view.totals.records["learned"],
            math.nan if lag is None else lag,
            *((shard.alpha, shard.floor) if is_learning else (math.nan, math.nan)),
            view.recent_join.match_ratio,
        ]
        with self._lock:
            for step in self._rings:
                self._forget_after(step, view.time)
                self._put(step, np.array([point]))

    def _forget_after(self, step: int, time: float) -> None:
        """Drop the points that lie in the future, as after this host's clock was set back."""
        ring = self._rings[step]
        ring[ring[:, 0] > time] = 0

    def _put(self, step: int, points: Floats) -> None:
        """Write points into a ring. A step that already has a point keeps it."""
        ring = self._rings[step]
        steps = (points[:, 0] // step).astype(np.int64)
        is_newer = steps > ring[steps % len(ring), 0] // step
        ring[steps[is_newer] % len(ring)] = points[is_newer]

    def since(self, time: float, now: float) -> list[Point]:
        """Return the points after `time`, oldest first, at the finest step that is still held."""
        with self._lock:
            fine, coarse = (
                ring[ring[:, 0] > max(time, now - step * len(ring))]
                for step, ring in self._rings.items()
            )
        points = np.concatenate([coarse[coarse[:, 0] <= now - _POINTS[_FINE]], fine])
        return [
            dict(zip(_COLUMNS, row, strict=True)) for row in points[points[:, 0].argsort()].tolist()
        ]

    def save(self) -> ChartsState:
        rings = {}
        with self._lock:
            for step, ring in self._rings.items():
                pieces = enumerate(np.split(ring, len(ring) // _SAVED_TOGETHER))
                rings[step] = {place: piece.copy() for place, piece in pieces if piece[:, 0].any()}
        return ChartsState(_COLUMNS, rings)

    def adopt(self, saved: ChartsState, *, as_own: bool) -> None:
        """Load a checkpoint's points from before this process started.

        Unless `as_own`, the columns that belong to one instance, such as rate and lag, are left
        out.
        """
        wanted = [
            name for name in _COLUMNS if name in saved.columns and (as_own or name not in _LOCAL)
        ]
        ours = [_COLUMNS.index(name) for name in wanted]
        theirs = [saved.columns.index(name) for name in wanted]
        for step, pieces in saved.rings.items():
            for piece in pieces.values():
                earlier = piece[(piece[:, 0] > 0) & (piece[:, 0] < self._started)]
                points = np.full((len(earlier), len(_COLUMNS)), math.nan)
                points[:, ours] = earlier[:, theirs]
                with self._lock:
                    self._put(step, points)
