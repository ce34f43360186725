"""Warnings about data that is read without error, but probably not as its owner meant."""

import math
from typing import NamedTuple

from stream_logit.base.errors import quoted_name
from stream_logit.learning.sentinels import RAW_LIMIT
from stream_logit.model.features import MAX_NAME_BYTES

# The usual sizes of a number that can be learned from.
SMALLEST = 1e-139
LARGEST = RAW_LIMIT / 4
_LEAST_LAG = 0.01  # with rare positives, a few records make a smaller difference in loss


class DataWarning(NamedTuple):
    """A message about the data. `kind` is one of a fixed few, and a field has one of each."""

    kind: str
    field: str
    message: str


WARNING_KINDS = ["personal", "formatted_number", "base64", "infinity", "overlong"]
WARNING_KINDS += ["value_case", "sentinel", "magnitude", "third_label", "sparse_vector"]
WARNING_KINDS += ["one_class", "label_bursts", "published_lags"]
WARNING_KINDS += ["no_history", "model_file", "warm_start"]
WARNING_KINDS += ["bins", "crosses", "trees", "slice", "slices", "breaker", "challenger"]


def about_sentinel(path: str, value: float) -> DataWarning:
    """Warn that a field in `records.numeric` often holds a value that may mean unknown.

    In any other field, a sentinel has a weight of its own.
    """
    shown = f"{value:.15g}" if abs(value) < RAW_LIMIT else f"a number beyond {value:g}"
    return DataWarning(
        "sentinel",
        path,
        f"{quoted_name(path)} often holds {shown}, far from its other values. If that means "
        "unknown, it spoils the field's weight: add it to records.missing, or take the field out "
        "of records.numeric.",
    )


def about_magnitude(path: str, size: float) -> DataWarning | None:
    """Warn if a number's usual `size` is too large or too small to learn from."""
    if size == 0 or SMALLEST < size < LARGEST:
        return None
    problem = f"beyond ±{RAW_LIMIT:g}" if size > 1 else f"as small as {size:.0e}"
    return DataWarning(
        "magnitude",
        path,
        f"{quoted_name(path)} holds numbers {problem}, which the model cannot tell apart. Send "
        "them in another unit or as logarithms, or list it in records.ignore.",
    )


def about_overlong(fields: set[str]) -> list[DataWarning]:
    """Warn of each field that has values too long to be features."""
    return [
        DataWarning(
            "overlong",
            field,
            f"{quoted_name(field)} with its value is over {MAX_NAME_BYTES} bytes, and such values "
            "are left out. List it in records.text to learn from its words, or in records.ignore.",
        )
        for field in sorted(fields)
    ]


def about_labels(records: int, positives: int, *, is_joined: bool = False) -> DataWarning | None:
    """Warn if a thousand records or more have all had the same label."""
    if records < 1000 or 0 < positives < records:
        return None
    if is_joined and not positives:
        text = "No event so far has had a positive label. Check join.id, and the labels' class."
        return DataWarning("one_class", "", text)
    return DataWarning(
        "one_class",
        "",
        f"Every label so far is {'positive' if positives else 'negative'}, so there is nothing "
        "to tell apart. Check records.label and records.positive.",
    )


def about_flattery(
    live: float, published: float, baselines: dict[str, float], unpublished: float = 0.0
) -> DataWarning | None:
    """Warn if the live model does far better than the published one, and name the likely cause.

    `live` and `published` are log losses over the same records. `unpublished` is the share of those
    that came before the first version, and were scored 0.5.
    """
    base = baselines["log_loss"]
    if not (unpublished < 1 and live < base):  # a model that knows nothing cannot go stale
        return None
    published = (published - unpublished * math.log(2)) / (1 - unpublished)
    if not (published > 1.5 * live and published - live > max(0.15 * base, _LEAST_LAG)):
        return None
    start = f"Live log loss ({live:.3f}) is far better than the published model's ({published:.3f})"
    rate = baselines["positive_rate"]
    if 1 - baselines["previous_label"] < 0.5 * 2 * rate * (1 - rate):
        return DataWarning(
            "label_bursts",
            "",
            f"{start}, because labels arrive in bursts of one class and the live model echoes "
            "them. Go by the published figures. If one class comes for over 10,000 records at a "
            "time, mix the labels upstream, or set model.shuffle with a model.window that spans "
            "both.",
        )
    return DataWarning(
        "published_lags",
        "",
        f"{start}: the data changes faster than models are published. Lower "
        "publish.every_seconds, or set publish.every_records.",
    )
