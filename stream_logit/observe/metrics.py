"""Prometheus metrics, all drawn from one view of the daemon."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from stream_logit.base.errors import REJECTION_REASONS
from stream_logit.evaluation.comparison import VERDICTS
from stream_logit.evaluation.evidence import GRADES
from stream_logit.evaluation.health.wording import HEALTH_KINDS
from stream_logit.evaluation.join_warnings import JOIN_KINDS
from stream_logit.evaluation.warnings import WARNING_KINDS
from stream_logit.evaluation.window import MODELS, class_weights
from stream_logit.observe.activity import readiness
from stream_logit.observe.monitor import Monitor
from stream_logit.observe.view import View
from stream_logit.runtime.shard_stats import OUTCOMES
from stream_logit.source.join.tally import (
    DELAY_BOUNDS,
    EVENT_OUTCOMES,
    LABEL_OUTCOMES,
    JoinStatus,
    Tally,
)

_CLASSES = ("negative", "positive")
_MEASURES = {
    "accuracy": "Share of right predictions",
    "log_loss": "Mean log loss",
    "auc": "Area under the ROC curve",
    "average_precision": "Average precision",
    "precision": "Precision",
    "recall": "Recall",
    "calibration_ratio": "Predicted positives divided by actual positives",
}
_EVENTS = {
    "drift_events_total": ("drift", "Rises of the loss that the drift detector found."),
    "checkpoints_total": ("checkpoint", "Checkpoints committed."),
    "checkpoint_failures_total": ("failed_checkpoint", "Checkpoints that failed."),
    "publish_held_total": ("held_back", "Models that the publish gate held back."),
    "publish_file_errors_total": ("file_error", "Failures to write to publish.directory."),
    "slow_path_records_total": (
        "slow_record",
        "Messages that the compiled path left to a library.",
    ),
    "lost_records_total": ("lost_record", "Records that Kafka deleted before they were read."),
}
_OF_A_SLICE = {
    "log_loss": "The published model's log loss",
    "baseline_log_loss": "Log loss of predicting the slice's own base rate",
    "auc": "The published model's area under the ROC curve",
    "calibration_ratio": "Predicted positives divided by actual positives",
    "records": "Records",
}
_OF_A_CHALLENGER = {
    "champion": "1 for the model that is published.",
    "records": "Records on which it is compared with the champion.",
    "log_loss": "Its log loss on those records.",
    "difference": "That less the champion's; below 0 is better.",
    "low": "The lower bound of that difference.",
    "high": "The upper bound of that difference.",
    "rejected": "Records that the champion read, and it could not.",
}
_PREDICT_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
# Name, help, label names, and the value: a number, or numbers by label values.
Row = tuple[str, str, str, float | Mapping[Any, float]]


class MetricsCollector(Collector):
    """Builds the Prometheus metrics from a fresh view at each scrape."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        view = self._monitor.view()
        name = self._monitor.settings.model_name
        for section in (
            _counts(view),
            _quality(view),
            _slices(self._monitor),
            _verdict(view),
            _challengers(view),
            _learner(view),
            _published(view),
            _going_back(view),
            _health(view),
            _join(view),
            _trackers(view),
        ):
            for metric, text, labels, values in section:
                kind = CounterMetricFamily if metric.endswith("_total") else GaugeMetricFamily
                family = kind(f"stream_logit_{metric}", text, labels=["name", *labels.split()])
                for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
                    keys = key if isinstance(key, tuple) else (key,)
                    family.add_metric([name, *map(str, keys)], value)
                yield family
        if view.settings.join.topic:
            yield _delays(view.totals.join, name)


class PredictMetrics:
    """Counts and times the requests to `/predict`."""

    def __init__(self, name: str, registry: CollectorRegistry) -> None:
        own: dict[str, Any] = {"namespace": "stream_logit_predict", "registry": registry}
        self._name = name
        self._requests = Counter("requests", "Requests to /predict.", ["name", "code"], **own)
        self._records = Counter("records", "Records that they scored.", ["name"], **own).labels(
            name
        )
        seconds = Histogram("seconds", "Time to answer.", ["name"], buckets=_PREDICT_SECONDS, **own)
        self._seconds = seconds.labels(name)
        self._requests.labels(name, 200)

    def scored(self, records: int) -> None:
        self._records.inc(records)

    def answered(self, status: int, seconds: float) -> None:
        self._requests.labels(self._name, status).inc()
        self._seconds.observe(seconds)


def _counts(view: View) -> Iterator[Row]:
    totals = view.totals
    outcomes = {outcome: totals.records[outcome] for outcome in OUTCOMES}
    yield "records_total", "Records read by this process.", "outcome", outcomes
    reasons = {reason: totals.reasons[reason] for reason in REJECTION_REASONS}
    yield "rejected_total", "Records rejected by this process.", "reason", reasons
    predictions = {
        (model, actual, predicted): totals.predictions[m, a, p]
        for m, model in enumerate(MODELS)
        for a, actual in enumerate(_CLASSES)
        for p, predicted in enumerate(_CLASSES)
    }
    yield "predictions_total", "Records scored.", "model actual predicted", predictions
    yield "loss_total", "Summed log loss.", "model", dict(zip(MODELS, totals.losses, strict=True))
    for metric, (event, text) in _EVENTS.items():
        yield metric, text, "", totals.events[event]
    yield "checkpoint_seconds_total", "Time that they took.", "", totals.checkpoint_seconds
    yield "phase_seconds_total", "Time of the shards' loops.", "phase", totals.phase_seconds
    saved = {(s, o): counts[o] for s, counts in view.checkpointed.items() for o in OUTCOMES}
    yield "checkpointed_records", "Records since the model began.", "shard outcome", saved
    whole = {outcome: view.model_stats.counts[outcome] for outcome in OUTCOMES}
    yield "model_records", "Records of all shards since the model began.", "outcome", whole


def _quality(view: View) -> Iterator[Row]:
    for measure, text in _MEASURES.items():
        values = {model: view.quality.measures[model][measure] for model in MODELS}
        yield measure, f"{text}, over metrics.window.", "model", values
    baselines = view.quality.baselines
    guesses = {kind: baselines[kind] for kind in ("majority", "previous_label")}
    yield "baseline_accuracy", "Accuracy without a model.", "kind", guesses
    yield "baseline_log_loss", "Log loss of predicting the base rate.", "", baselines["log_loss"]
    classes = dict(zip(_CLASSES, view.quality.classes, strict=True))
    yield "window_records", "Records behind the windowed gauges.", "actual", classes


def _slices(monitor: Monitor) -> Iterator[Row]:
    named = monitor.settings.metrics.slices
    if not named:
        return
    slices = [each for each in monitor.slices() if each.field in named]
    for measure, text in _OF_A_SLICE.items():
        values = {(each.field, each.value): getattr(each, measure) for each in slices}
        yield f"slice_{measure}", f"{text}, in one slice of metrics.window.", "field value", values


def _verdict(view: View) -> Iterator[Row]:
    evidence = view.judged.evidence
    is_unknown = view.is_loading or view.model_stats.breaker
    grades = {grade: math.nan if is_unknown else grade == evidence.grade for grade in GRADES}
    yield "verdict", "1 for how the published model compares with guessing.", "verdict", grades
    classes = dict(zip(_CLASSES, evidence.counts, strict=True))
    yield "verdict_records", "Records behind the verdict.", "actual", classes
    losses = evidence.log_losses(class_weights(view.settings.model.negative_sample_rate))
    by_model = dict(zip(("published", "baseline"), losses, strict=True))
    yield "verdict_log_loss", "Log loss on those records.", "model", by_model


def _challengers(view: View) -> Iterator[Row]:
    found = view.model_stats.comparisons
    if not found:
        return
    for figure, text in _OF_A_CHALLENGER.items():
        values = {each.name: getattr(each, figure) for each in found}
        yield f"challenger_{figure}", text, "challenger", values
    verdicts = {(each.name, one): one == each.verdict for each in found[1:] for one in VERDICTS}
    text = "1 for how it compares with the champion."
    yield "challenger_verdict", text, "challenger verdict", verdicts


def _learner(view: View) -> Iterator[Row]:
    shard = view.first_shard
    yield "alpha", "The step now.", "", shard.alpha
    yield "alpha_floor", "The floor in effect.", "", shard.floor
    yield "features", "Features held.", "", shard.features
    yield "features_evicted_total", "Features that made room for new ones.", "", shard.evictions
    losses = {lane.name: lane.log_loss for lane in shard.lanes}
    yield "lane_log_loss", "Recent log loss of each lane.", "lane", losses
    shares = {(lane.name, "live"): lane.live_share for lane in shard.lanes}
    shares |= {(lane.name, "published"): lane.published_share for lane in shard.lanes}
    yield "lane_share", "Share of each lane in a model's mix.", "lane model", shares


def _published(view: View) -> Iterator[Row]:
    served = view.served
    version, records = (served.model.version, served.model.records) if served else (0, 0)
    yield "published_version", "The newest version; 0 before the first.", "", version
    yield "published_records", "Records that the newest version had learned.", "", records
    when = served.timestamp if served else math.nan
    yield "published_timestamp_seconds", "When it was published.", "", when
    closed = any(each.condition.objection for each in view.model_stats.shards.values())
    yield "publish_gate_closed", "1 while the gate holds models back.", "", closed
    waiting = view.model_stats.is_version_waiting
    yield "publish_waiting", "1 while the model has changed too little to go out.", "", waiting
    weights = dict(reversed(served.strongest)) if served else {}
    yield "weight", "The twenty strongest published weights.", "feature", weights


def _going_back(view: View) -> Iterator[Row]:
    version, since = view.model_stats.pin or (0, math.nan)
    yield "pinned_version", "The version that is pinned; 0 if none is.", "", version
    yield "pinned_timestamp_seconds", "Since when.", "", since
    last = max(
        (mark.time for mark in view.model_stats.marks if mark.kind == "rollback"), default=math.nan
    )
    yield "rollback_timestamp_seconds", "When the last rollback was.", "", last
    yield "history_versions", "Versions kept to go back to.", "", view.kept_versions


def _health(view: View) -> Iterator[Row]:
    last = view.totals.last_record_time
    yield "last_record_timestamp_seconds", "When this process last read a record.", "", last
    yield "consumer_lag_records", "Offsets not yet read.", "partition", view.lag
    yield "kafka_up", "1 while Kafka answers.", "", view.kafka_up
    yield "ready", "1 while /readyz answers 200.", "", readiness(view).ready
    yield "standby", "1 while other instances own every shard.", "", view.standby
    yield "shards", "Shards that this process owns.", "", len(view.shards)
    yield "stalled_shards", "Shards whose records wait in vain.", "", len(view.stalled)
    kinds = [warning.kind for warning in view.warnings]
    known = (*HEALTH_KINDS, *WARNING_KINDS, *JOIN_KINDS)  # these have a series even at 0
    warnings = {kind: kinds.count(kind) for kind in (*known, *kinds)}
    yield "warnings", "Standing warnings about the data.", "kind", warnings


def _join(view: View) -> Iterator[Row]:
    if not view.settings.join.topic:
        return
    tally = view.totals.join
    now = view.join or JoinStatus()
    events = {outcome: tally.events[outcome] for outcome in EVENT_OUTCOMES}
    yield "join_events_total", "Events whose window has closed.", "outcome", events
    labels = {outcome: tally.labels[outcome] for outcome in LABEL_OUTCOMES}
    yield "join_labels_total", "Labels whose fate is known.", "outcome", labels
    yield "join_labels_held", "Labels in memory.", "", now.held
    yield "join_labels_full", "1 while join.max_labels pauses the learning.", "", now.is_full
    yield "join_labels_silent", "1 while a lack of labels holds the learning.", "", now.is_silent
    yield "join_events_overdue", "Events that a hold keeps from being learned.", "", now.overdue
    yield (
        "join_match_ratio",
        "Share of recent events that got a label.",
        "",
        view.recent_join.match_ratio,
    )
    text = "When the oldest waiting event is due."
    yield "join_next_close_timestamp_seconds", text, "", now.next_close


def _trackers(view: View) -> Iterator[Row]:
    by_shard: dict[tuple[str, str], dict[int, float]] = {}
    for shard, summary in view.model_stats.shards.items():
        for gauge in summary.gauges:
            by_shard.setdefault((gauge.name, gauge.help), {})[shard] = gauge.value
    for (name, text), values in by_shard.items():
        yield name, text, "shard", values


def _delays(tally: Tally, name: str) -> Metric:
    text = "From an event to the label that matched it."
    bounds = [*map(str, DELAY_BOUNDS), "+Inf"]
    family = HistogramMetricFamily("stream_logit_join_delay_seconds", text, labels=["name"])
    buckets = list(zip(bounds, tally.delays.cumsum().tolist(), strict=True))
    family.add_metric([name], buckets, tally.delay_seconds)
    return family
