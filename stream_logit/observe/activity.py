"""What is being done with the topic, and whether this instance is ready."""

import math
from typing import NamedTuple

from stream_logit.base.errors import REJECTION_REASONS
from stream_logit.evaluation.join_warnings import CHECK_THE_IDS
from stream_logit.observe.view import Stall, View
from stream_logit.publishing.history.index import moment
from stream_logit.runtime.shard_stats import ShardSummary
from stream_logit.source.flood import Flood
from stream_logit.source.join.tally import JoinStatus

# Whether /readyz answers 200 in each.
STATES = dict.fromkeys(("learning", "standby", "labels_silent"), True)
STATES |= dict.fromkeys(("starting", "stopping", "kafka_down", "retrying"), False)
STATES |= dict.fromkeys(("rejecting", "paused"), False)
LEVELS = ("neutral", "good", "warning", "bad")
READ_AGAIN = (
    "Rejected records stay in the topic. Once a setting is corrected, stop the daemon, and "
    "stream-logit replay reads them again."
)
_IDLE_SECONDS = 10
_LEAST_REJECTED = 5  # messages
_UNANSWERED_SECONDS = 5
_MANY = 0.05  # of the last messages


class Fact(NamedTuple):
    """A statement for the operator, with one of `LEVELS` as its severity."""

    level: str
    headline: str
    detail: str

    @property
    def weight(self) -> int:
        """The severity as a number. Higher is worse."""
        return LEVELS.index(self.level)


class Readiness(NamedTuple):
    """An instance's state, which is one of `STATES`, and the fact that explains it."""

    state: str
    fact: Fact

    @property
    def ready(self) -> bool:
        return STATES[self.state]


def readiness(view: View) -> Readiness:
    """Work out this instance's state. It quotes no record, as `/readyz` needs no token."""
    shards = view.shards.values()
    if view.is_stopping:
        return Readiness("stopping", Fact("neutral", "Stopping", "Taking a last checkpoint."))
    if view.problems:
        state = "retrying" if view.kafka_up else "kafka_down"
        headline = "Waiting to try again" if view.kafka_up else "Kafka cannot be reached"
        return Readiness(state, Fact("bad", headline, view.problems[0]))
    if not view.has_joined or any(shard.beat is None for shard in shards):
        doing = "Restoring the last checkpoint." if shards else "Joining the consumer group."
        return Readiness("starting", Fact("neutral", "Starting", doing))
    for shard in shards:
        if shard.condition.paused:
            return Readiness("paused", _paused(shard.condition.paused))
        if shard.flood:
            return Readiness("rejecting", _rejecting(shard.flood))
    if view.join and (hold := join_hold(view, view.join)):
        return Readiness("paused" if view.join.is_full else "labels_silent", hold)
    if view.standby:
        detail = "Other instances own every shard. This one serves their model, and can take over."
        return Readiness("standby", Fact("neutral", "Standing by", detail))
    return Readiness("learning", Fact("neutral", "Learning", ""))


def activity(view: View) -> Fact:
    """Describe what all shards are doing, or their worst trouble.

    If this instance is starting, stopping or retrying, it describes that instead.
    """
    state, own = readiness(view)
    if state in ("starting", "stopping", "kafka_down", "retrying"):
        return own
    if view.unanswered_seconds > _UNANSWERED_SECONDS:
        detail = f"A request has waited for {_span(view.unanswered_seconds)}. Check the brokers."
        return Fact("warning", "Kafka is not answering", detail)
    troubles = [
        _on_shard(view, shard, found)
        for shard, entries in view.model_stats.shards.items()
        if (found := _trouble(view, shard, entries))
    ]
    troubles += [
        _on_shard(view, shard, _stalled(stall))
        for shard, stall in view.stalled.items()
        if not (
            shard in view.model_stats.shards and view.model_stats.shards[shard].condition.blocker
        )
    ]
    if troubles:
        return max(troubles, key=lambda each: each.weight)
    headline, detail = _progress(view)
    if state == "standby":
        news = "Another instance is learning" if headline == "Learning" else headline
        return own._replace(detail=f"{news}. This instance serves the model, and can take over.")
    return Fact("neutral", headline, detail)


def _on_shard(view: View, shard: int, fact: Fact) -> Fact:
    elsewhere = "" if shard in view.shards else "another instance"
    if view.settings.model.shards > 1:
        return fact._replace(
            headline=f"{fact.headline} (shard {shard}{elsewhere and ', on '}{elsewhere})"
        )
    return fact._replace(headline=f"{fact.headline} (on {elsewhere})") if elsewhere else fact


def _trouble(view: View, shard: int, entries: ShardSummary) -> Fact | None:
    paused, blocker, join, *_ = entries.condition
    if paused:
        return _paused(paused)
    if join and (hold := join_hold(view, join)):
        return hold
    recent = entries.rejecting
    if recent and recent.rejected >= max(min(_LEAST_REJECTED, recent.of), _MANY * recent.of):
        return _rejecting(recent)
    if blocker:
        return Fact(
            "warning",
            "Waiting before records that cannot be read",
            "With rejected.on_flood: pause, they are held until readable ones outnumber them. "
            f"The first is {_explained(blocker.reason)}",
        )
    return None


def holding(view: View) -> Fact | None:
    """Say why no new version is published, if the breaker, a pin or the gate is the cause."""
    stats = view.model_stats
    if breaker := stats.breaker:
        pinned = f" Version {stats.pin.version} stays pinned." if stats.pin else ""
        headline = "The feed is broken, so the model from before is served"
        return Fact("bad", headline, breaker.message + pinned)
    if pin := stats.pin:
        return Fact(
            "warning",
            f"Version {pin.version} is pinned",
            f"It was pinned at {moment(pin.since)}. Learning goes on, and nothing new is "
            "published until stream-logit unpin. A good model looks bad for as long as the data "
            "is wrong.",
        )
    for shard, summary in stats.shards.items():
        if objection := summary.condition.objection:
            holder = "breaker" if summary.condition.doubts_the_feed else "gate"
            headline = f"The {holder} is holding back a new model"
            return _on_shard(view, shard, Fact("warning", headline, f"The reason: {objection}."))
    return None


def _stalled(stall: Stall) -> Fact:
    return Fact(
        "bad",
        "Records wait, and are not being learned",
        f"{stall.records:,} wait, and there has been no checkpoint for {_span(stall.seconds)}. "
        "Look at the owner's /readyz and its log.",
    )


def _explained(reason: str) -> str:
    return f"{reason}: {REJECTION_REASONS[reason]}."


def _paused(flood: Flood) -> Fact:
    return Fact(
        "bad",
        "Paused before records that cannot be read",
        f"{flood}: {REJECTION_REASONS[flood.reason]}. Then restart, or set rejected.on_flood to "
        "continue.",
    )


def _rejecting(recent: Flood) -> Fact:
    share = recent.rejected / recent.of
    detail = f"{recent}: {REJECTION_REASONS[recent.reason]}. {READ_AGAIN}"
    if share > 0.5:
        how_many = "All" if share == 1 else "Most"
        return Fact("bad", f"{how_many} records are being rejected", detail)
    return Fact("warning", f"{share:.0%} of the records are being rejected", detail)


def join_hold(view: View, join: JoinStatus) -> Fact | None:
    """Explain why events whose windows have ended are not being learned, if that is so."""
    if join.is_mismatched:
        return Fact(
            "bad",
            "Labels match no event, so nothing is learned",
            f"Events are not taken as negative meanwhile. {CHECK_THE_IDS}",
        )
    if join.is_full:
        return Fact(
            "bad",
            "Paused: one window holds too many labels",
            f"{join.held:,} are held, and none is dropped. Raise join.max_labels, or shorten "
            "join.window, and restart.",
        )
    if not join.is_silent:
        return None
    if join.rejecting:
        return Fact(
            "bad",
            "Labels are being rejected, so learning is on hold",
            f"{_about_rejected_labels(view, join.rejecting)} Once a setting is corrected, they are "
            "read again.",
        )
    anyway = "To take those events as unlabeled, set join.on_silence to continue."
    if lack := _lack_of_labels(view):
        return Fact(
            "bad", "No label yet, so learning is on hold", f"Events are due. {lack} {anyway}"
        )
    return Fact(
        "bad",
        "Labels have stopped, so learning is on hold",
        f"Events go on after the last label in {view.settings.join.topic} for far longer than is "
        f"plausible. Check its producer. {anyway}",
    )


def _about_rejected_labels(view: View, reason: str) -> str:
    own_settings = {
        "bad_time": " For labels, those are join.label_time and join.label_time_format."
    }
    rejected = (
        f"The last labels in {view.settings.join.topic} were rejected for {_explained(reason)}"
    )
    return rejected + own_settings.get(reason, "")


def _lack_of_labels(view: View) -> str:
    """Explain why no usable label comes. Empty if they do, or without a join."""
    join = view.model_stats.join
    if join and join.rejecting:
        return _about_rejected_labels(view, join.rejecting)
    labels = view.recent_join.labels
    if not join or join.held or labels.total() > labels["rejected"] or view.model_stats.classes[1]:
        return ""
    return f"No label has come in {view.settings.join.topic}: check join.topic and its producer."


def _progress(view: View) -> tuple[str, str]:
    last = view.model_stats.last_record_time
    joins = [e.condition.join for e in view.model_stats.shards.values()]
    # What other instances have learned is known only from their checkpoints.
    delay = 0 if len(view.shards) == view.settings.model.shards else view.checkpoint_seconds
    if last and view.time - last <= _IDLE_SECONDS + delay:
        return "Learning", ""
    closes = [join.next_close for join in joins if join and not math.isnan(join.next_close)]
    if closes:
        return _before_a_window_closes(view, min(closes))
    if last:
        return f"Idle: no record for {_span(view.time - last)}", ""
    if view.model_stats.counts:
        return "Idle: no record since this daemon started", ""
    return "Waiting for records", f"Nothing has arrived in {view.settings.kafka.topic} yet."


def _span(seconds: float) -> str:
    units = ((86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))
    size, unit = next((each for each in units if seconds >= 2 * each[0]), units[-1])
    return f"{seconds // size:,.0f} {unit}"


def _before_a_window_closes(view: View, next_close: float) -> tuple[str, str]:
    settings = view.settings.join
    which = "next" if view.model_stats.counts else "first"
    detail = f"Each event waits {settings.window} for its label, and {settings.grace} of grace. "
    if next_close > view.time:
        detail += f"The {which} is learned at {moment(next_close)}."
    else:
        detail += f"The {which} is learned as soon as the labels up to that time are in."
    return f"Waiting for the {which} window to close", f"{detail} {_lack_of_labels(view)}".strip()
