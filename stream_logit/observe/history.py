"""The page's time series: each second for a quarter of an hour, and each minute for a day."""

import math
from collections import deque

from stream_logit.observe.view import View

Point = dict[str, float]
_FINE_POINTS, _COARSE_POINTS, _COARSE_SECONDS = 900, 1440, 60


class History:
    def __init__(self) -> None:
        self._fine: deque[Point] = deque(maxlen=_FINE_POINTS)
        self._coarse: deque[Point] = deque(maxlen=_COARSE_POINTS)

    def add(self, view: View) -> None:
        point = {
            "time": view.time,
            "learned": view.totals.records["learned"],
            "lag": sum(view.lag.values()) if view.lag else math.nan,
            "alpha": view.first_shard.alpha if view.quality.records else math.nan,
            "floor": view.first_shard.floor if view.quality.records else math.nan,
        }
        for name in ("majority", "previous_label", "log_loss"):
            point[f"baseline_{name}"] = view.quality.baselines[name]
        for model, measures in view.quality.measures.items():
            point |= {f"{model}_{name}": measures[name] for name in ("accuracy", "log_loss")}
        if view.join_settings.topic:
            events = view.totals.join.events
            point |= {"matched": events["matched"], "closed": events.total()}
        if not self._coarse or view.time - self._coarse[-1]["time"] >= _COARSE_SECONDS:
            self._coarse.append(point)
        self._fine.append(point)

    def since(self, time: float) -> list[Point]:
        fine, coarse = list(self._fine), list(self._coarse)
        older = [point for point in coarse if fine and point["time"] < fine[0]["time"]]
        return [point for point in older + fine if point["time"] > time]
