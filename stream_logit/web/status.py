"""What the page is drawn from. It is the page's own, not a public format."""

from typing import Any

from stream_logit.engine.join.tally import DELAY_BOUNDS, EVENT_OUTCOMES, LABEL_OUTCOMES
from stream_logit.observe.monitor import Monitor
from stream_logit.observe.verdict import verdict
from stream_logit.observe.view import View


def page_status(monitor: Monitor, since: float) -> dict[str, Any]:
    view, settings = monitor.view(), monitor.settings
    served = view.served
    return {
        "time": view.time,
        "name": settings.model_name,
        "topic": settings.kafka.topic,
        "shards": {"owned": sorted(view.shards), "of": settings.model.shards},
        "verdict": verdict(view)._asdict(),
        "warnings": [advice.message for advice in view.advice],
        "records": view.totals.records,
        "reasons": view.totals.reasons,
        "rejections": [rejection._asdict() for rejection in reversed(view.rejections)],
        "drifts": [drift._asdict() for drift in view.drifts],
        "driftCount": view.totals.events["drift"],
        "quality": view.quality._asdict(),
        "lanes": [lane._asdict() for lane in view.first_shard.lanes],
        "floor": view.first_shard.floor,
        "features": view.first_shard.features,
        "lag": sum(view.lag.values()) if view.lag else None,
        "published": served
        and {
            "version": served.model.version,
            "records": served.model.records,
            "time": served.timestamp,
            "strongest": served.strongest[:12],
        },
        "join": _join(view) if settings.join.topic else None,
        "history": monitor.history.since(since),
    }


def _join(view: View) -> dict[str, Any]:
    """Each of `delays` is an upper bound in seconds, and a count. The last bound is the window."""
    settings, tally = view.join_settings, view.totals.join
    window = settings.window_ms / 1000
    bounds = [*DELAY_BOUNDS[: DELAY_BOUNDS.searchsorted(window)].tolist(), window]
    return {
        "topic": settings.topic,
        "window": settings.window,
        "grace": settings.grace,
        "maxLabels": settings.max_labels,
        "events": {outcome: tally.events[outcome] for outcome in EVENT_OUTCOMES},
        "labels": {outcome: tally.labels[outcome] for outcome in LABEL_OUTCOMES},
        "delays": list(zip(bounds, tally.delays.tolist(), strict=False)),
        "now": view.join and view.join._asdict(),
    }
