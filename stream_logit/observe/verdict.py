"""Whether the published model can be trusted, in plain sentences."""

import math

from stream_logit.evaluation.evidence import LEAST_OF_A_CLASS
from stream_logit.evaluation.health.wording import percent
from stream_logit.evaluation.slices.tracker import SLICE_KIND
from stream_logit.evaluation.window import Quality, class_weights
from stream_logit.observe.activity import Fact, activity, holding
from stream_logit.observe.view import View

_CATCHING_UP_RECORDS = 5000
_CATCHING_UP_VERSIONS = 3
_VISIBLE_LEAD = 0.02
# Records of the rarer class in the window.
_ROUGH_BELOW = 50
_WANTED = 100
_BY_GRADE = {
    "better": ("good", "The published model beats guessing"),
    "no_better": ("bad", "The published model is no better than guessing"),
    "unclear": ("warning", "The published model is not clearly better than guessing"),
    "too_few": ("neutral", "Too few records to judge the published model"),
}


def facts(view: View) -> list[Fact]:
    """Return the activity, any hold and the verdict, the most severe first. None hides another."""
    found = filter(None, [holding(view), activity(view), verdict(view)])
    return sorted(found, key=lambda each: -each.weight)


def verdict(view: View) -> Fact:
    """Say whether the published model beats guessing, allowing for leaks, drift and changes."""
    if view.is_loading:
        return Fact("neutral", "Looking for the model's last checkpoint", "")
    if not view.served:
        return Fact("neutral", "No model is published yet", "")
    if view.model_stats.breaker:
        return Fact("warning", "The published model cannot be judged on a broken feed", "")
    grade = view.judged.evidence.grade
    level, headline = _BY_GRADE[grade]
    kinds = {each.kind for each in view.model_stats.changes} - {"slices"}
    if "leak" in kinds and level != "bad":
        level = "warning"
        headline = "The figures cannot be trusted: a field gives the label away"
    elif level == "bad" and view.model_stats.doubts_the_feed:
        level = "warning"
        headline = "The figures are bad, but the feed may be broken"
    elif grade != "better" and _is_catching_up(view):
        level = "warning"
        headline = "The data drifted, and the model is catching up"
    elif kinds and level != "bad":
        what = "it is bad on some records" if SLICE_KIND in kinds else "the data has changed"
        headline = f"{headline}, {'but' if level == 'good' else 'and'} {what}"
        level = "warning"
    elif grade == "no_better" and _leads_its_baseline(view.quality):
        headline = "The published model's probabilities are no better than guessing"
    return Fact(level, headline, _grounds(view))


def _is_catching_up(view: View) -> bool:
    """Return whether a drift is so recent that the model, or its versions, cannot have followed."""
    since_drift = view.judged.since_drift
    if since_drift is None:
        return False
    drifts = view.model_stats.drifts
    last_record = view.model_stats.last_record_time or 0
    seconds = last_record - drifts[-1][1].time if drifts else math.inf
    is_pending = seconds < _CATCHING_UP_VERSIONS * view.checkpoint_seconds
    return since_drift < _CATCHING_UP_RECORDS or (is_pending and not view.model_stats.pin)


def _leads_its_baseline(quality: Quality) -> bool:
    guesses = {
        "accuracy": quality.baselines["majority"],
        "average_precision": quality.baselines["positive_rate"],
        "auc": 0.5,
    }
    return quality.measures["published"][quality.lead] > guesses[quality.lead] + _VISIBLE_LEAD


def _grounds(view: View) -> str:
    quality, evidence, since_drift = view.judged
    negatives, positives = evidence.counts
    records = f"the last {evidence.records:,} records"
    records += " since the drift" * (since_drift is not None)
    if evidence.grade == "too_few":
        rarer = "positives" if positives <= negatives else "negatives"
        text = f"It has scored {evidence.records:,} records"
        text += " since the drift" * (since_drift is not None)
        text += f", with {min(evidence.counts)} {rarer}. "
        text += f"A verdict takes {LEAST_OF_A_CLASS} of each class."
        if view.settings.join.topic:
            return f"{text} A version is judged on the events that happen after it, a window later."
        return (
            f"{text} A version is judged on the records that come after it: send more, or judge "
            "a file with stream-logit evaluate."
        )
    weights = class_weights(view.settings.model.negative_sample_rate)
    loss, guess = (f"{each:#.3g}" for each in evidence.log_losses(weights))
    text = f"On {records} ({positives:,} positive) its log loss is {loss}"
    text += f", against {guess} for guessing"
    text += ", which may be chance." if evidence.grade == "unclear" else "."
    return f"{text} {leading_figure(quality)}" if quality.records == evidence.records else text


def leading_figure(quality: Quality) -> str:
    """Compare the published model with its baseline, by the measure that suits the classes."""
    value = quality.measures["published"][quality.lead]
    baselines = quality.baselines
    if quality.lead == "average_precision":
        rate = percent(baselines["positive_rate"])
        return f"Its average precision is {percent(value)}, against {rate}."
    if quality.lead == "auc":
        return f"Its AUC is {value:.3f}, against 0.5."
    return f"It was right {value:.1%} of the time, against {baselines['majority']:.1%}."


def about_the_window(view: View) -> str | None:
    """Suggest a larger `metrics.window` if it is full, but holds too few of one class."""
    window = view.settings.metrics.window
    quality = view.quality
    rarer = min(quality.classes)
    of_all = view.model_stats.classes
    if view.model_stats.doubts_the_feed:
        return None
    if quality.records < window or rarer >= _ROUGH_BELOW or not min(of_all):
        return None
    name = "positives" if quality.classes[1] == rarer else "negatives"
    rate = (
        rarer / window if rarer >= LEAST_OF_A_CLASS else min(min(of_all) / sum(of_all), 10 / window)
    )
    wanted = min(float(f"{_WANTED / rate:.1g}"), 1e7)
    return (
        f"metrics.window holds only {rarer} {name}, so the figures and charts below are rough. "
        f"Set it to about {wanted:,.0f}. The verdict looks further back where it can."
    )
