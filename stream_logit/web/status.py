"""What the page is drawn from. It is the page's own, not a public format."""

from typing import Any

from stream_logit.base.errors import REJECTION_REASONS
from stream_logit.observe.activity import READ_AGAIN
from stream_logit.observe.monitor import Monitor
from stream_logit.observe.verdict import about_the_window, facts, verdict
from stream_logit.observe.view import View
from stream_logit.publishing.breaker import BREAKER
from stream_logit.sharding.roles import LEADER
from stream_logit.source.join.tally import DELAY_BOUNDS, EVENT_OUTCOMES, LABEL_OUTCOMES

_SHOWN_SLICES = 10


def page_status(monitor: Monitor, since: float) -> dict[str, Any]:
    """Build the JSON that the page polls, with the chart history after the time `since`."""
    view = monitor.view()
    settings = monitor.settings
    served = view.served
    model_stats = view.model_stats
    shard = view.first_shard
    leading, other, *further = facts(view)
    slices = monitor.slices()
    in_the_banner = (BREAKER, "label_rate") if model_stats.breaker else ()
    blockers = [each.condition.blocker for each in model_stats.shards.values()]
    return {
        "time": view.time,
        "name": settings.model_name,
        "topic": settings.kafka.topic,
        "shards": {"owned": sorted(view.shards), "of": settings.model.shards},
        "verdict": leading._asdict(),
        "also": other._asdict(),
        "further": further[0]._asdict() if further else None,
        "isLoading": view.is_loading,
        "pin": model_stats.pin and model_stats.pin.version,
        "isTripped": bool(model_stats.breaker),
        "qualityLevel": verdict(view).level,
        "warnings": [
            *(each.message for each in view.warnings if each.kind not in in_the_banner),
            *filter(None, [about_the_window(view)]),
        ],
        "records": model_stats.counts if LEADER in model_stats.shards else None,
        "reasons": [
            (why, n, REJECTION_REASONS[why]) for why, n in model_stats.reasons.most_common()
        ],
        "readAgain": READ_AGAIN,
        "rejections": [
            *(each._asdict() | {"isHeld": True} for each in blockers if each),
            *(each._asdict() for each in model_stats.rejections),
        ],
        "drifts": [drift._asdict() | {"shard": shard} for shard, drift in model_stats.drifts],
        "marks": [mark._asdict() for mark in model_stats.marks],
        "driftCount": model_stats.drift_count,
        "quality": view.quality._asdict() | {"lead": view.quality.lead},
        "slices": [each._asdict() for each in slices[:_SHOWN_SLICES]],
        "models": [each._asdict() | {"text": str(each)} for each in model_stats.comparisons],
        "sliceCount": len(slices),
        "threshold": settings.metrics.threshold,
        "negativeSampleRate": settings.model.negative_sample_rate,
        "lanes": [lane._asdict() for lane in shard.lanes if shard.features > 0],
        "floor": shard.floor if shard.features > 0 else None,
        "lag": view.total_lag,
        "published": served
        and {
            "version": served.model.version,
            "records": served.model.records,
            "time": served.timestamp,
            "isUnchanged": model_stats.is_version_waiting,
            "strongest": served.strongest[:12],
        },
        "join": _join(view) if settings.join.topic else None,
        "history": monitor.history.since(since, view.time),
    }


def _join(view: View) -> dict[str, Any]:
    """Build the join's part of the status.

    Each of `delays` is an upper bound in seconds, and a count. The last bound is the window.
    """
    settings = view.settings.join
    tally = view.recent_join
    status = view.model_stats.join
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
        "now": status and status._asdict(),
    }
