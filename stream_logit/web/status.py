"""What the page is drawn from. It is the page's own, not a public format."""

from typing import Any

from stream_logit.observe.monitor import Monitor
from stream_logit.observe.verdict import verdict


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
        "history": monitor.history.since(since),
    }
