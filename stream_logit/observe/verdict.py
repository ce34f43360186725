"""One plain sentence on how things stand, and whether the daemon is ready."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

from stream_logit.observe.view import View

# Whether /readyz answers 200 in each.
STATES = dict.fromkeys(("learning", "standby", "labels_silent"), True)
STATES |= dict.fromkeys(("starting", "kafka_down", "retrying", "rejecting", "paused"), False)
_IDLE_SECONDS = 60
_RECENT_DRIFT_SECONDS = 20
_LEAST_JUDGED = 200


class Verdict(NamedTuple):
    """`level` is good, neutral, warning or bad."""

    state: str
    level: str
    headline: str
    detail: str

    @property
    def ready(self) -> bool:
        return STATES[self.state]


def join_hold(view: View) -> tuple[str, str] | None:
    """Why events whose windows have ended are not being learned: a headline and its detail."""
    join, settings = view.join, view.join_settings
    if join and join.is_full:
        return "Paused: one window holds too many labels", (
            f"{join.held:,} are held, and none is dropped. Raise join.max_labels, or shorten "
            "join.window, and restart."
        )
    if not (join and join.is_silent):
        return None
    anyway = "To take those events as unlabeled, set join.on_silence to continue."
    if lack := _lack_of_labels(view):
        return "No label yet, so learning is on hold", f"Events are due. {lack} {anyway}"
    return "Labels have stopped, so learning is on hold", (
        f"Events go on after the last label in {settings.topic} for far longer than is plausible. "
        f"Check its producer. {anyway}"
    )


def _lack_of_labels(view: View) -> str:
    """Empty once this process has had a label that it could use."""
    labels, topic = view.totals.join.labels, view.join_settings.topic
    if (view.join and view.join.held) or labels.total() > labels["rejected"]:
        return ""
    if labels["rejected"]:
        return f"Every label in {topic} was rejected: check join.label_id and join.label_time."
    return f"No label has come in {topic}: check join.topic and its producer."


def operating_verdict(view: View) -> Verdict:
    """Holds nothing from the records, as `/readyz` needs no token."""
    shards = view.shards.values()
    if view.problems:
        state = "retrying" if view.kafka_up else "kafka_down"
        headline = "Waiting to try again" if view.kafka_up else "Kafka cannot be reached"
        return Verdict(state, "bad", headline, view.problems[0])
    if not view.has_joined or any(shard.beat is None for shard in shards):
        doing = "Restoring the last checkpoint." if shards else "Joining the consumer group."
        return Verdict("starting", "neutral", "Starting", doing)
    for shard in shards:
        if shard.paused:
            advice = "Fix the records settings and restart, or set rejected.on_flood to continue."
            headline = "Paused before records that cannot be read"
            return Verdict("paused", "bad", headline, f"{shard.flood}. {advice}")
        if shard.flood:
            detail = f"{shard.flood}. Check the producer and the records settings."
            return Verdict("rejecting", "bad", "Most records are being rejected", detail)
    if view.join and (hold := join_hold(view)):
        return Verdict("paused" if view.join.is_full else "labels_silent", "bad", *hold)
    if view.standby:
        detail = "Another instance is learning. This one serves its model, and can take over."
        return Verdict("standby", "neutral", "Standing by", detail)
    return Verdict("learning", "good", "Learning", "")


def verdict(view: View) -> Verdict:
    operating = operating_verdict(view)
    if operating.state != "learning":
        return operating
    level, headline, detail = _learning(view)
    return operating._replace(level=level, headline=headline, detail=detail)


def _learning(view: View) -> tuple[str, str, str]:
    quiet = view.time - view.totals.last_record_time
    next_close = view.join.next_close if view.join else math.nan
    has_waiting_events = not math.isnan(next_close)
    if math.isnan(quiet) and has_waiting_events:
        return "neutral", *_before_a_window_closes(view, next_close)
    if math.isnan(quiet):
        return "neutral", "Waiting for records", "Nothing has arrived since this daemon started."
    if objection := view.first_shard.objection:
        return "warning", "The gate is holding back a new model", f"The reason: {objection}."
    measures, baselines = view.quality.measures["published"], view.quality.baselines
    if sum(map(sum, view.quality.confusion["published"])) < _LEAST_JUDGED:
        what = "Too few records have met the published model to judge it."
        if view.join_settings.topic:
            what += " A version is judged on the events that happen after it, a window later."
        return "neutral", "Learning", what if view.served else "No model is published yet."
    detail = (
        f"On the last {view.quality.records:,} records the published model was right "
        f"{measures['accuracy']:.1%} of the time, against {baselines['majority']:.1%} for always "
        f"guessing the commoner label. Its log loss is {measures['log_loss']:.3f}, against "
        f"{baselines['log_loss']:.3f}."
    )
    beats = measures["log_loss"] < baselines["log_loss"]
    if quiet > _IDLE_SECONDS and not has_waiting_events:
        minutes = round(quiet / 60)
        return "neutral", f"Idle: no record for {minutes:,} minute{'s' * (minutes != 1)}", detail
    if view.drifts and view.time - view.drifts[-1].time < _RECENT_DRIFT_SECONDS:
        if beats:
            return "good", "The data drifted, and the published model beats guessing", detail
        return "warning", "The data drifted, and the model is catching up", detail
    if beats:
        return "good", "Learning, and the published model beats guessing", detail
    return "bad", "The published model is no better than guessing", detail


def _before_a_window_closes(view: View, next_close: float) -> tuple[str, str]:
    settings, which = view.join_settings, "next" if view.served else "first"
    detail = f"Each event waits {settings.window} for its label, and {settings.grace} of grace. "
    if next_close > view.time:
        when = datetime.fromtimestamp(next_close, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        detail += f"The {which} is learned at {when}."
    else:
        detail += f"The {which} is learned as soon as the labels up to that time are in."
    return f"Waiting for the {which} window to close", f"{detail} {_lack_of_labels(view)}".strip()
