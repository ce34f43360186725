"""What each change means, and what to do about it."""

from collections.abc import Callable
from typing import get_args

import numpy as np

from stream_logit.base.errors import quoted_name
from stream_logit.compiled.jit import Floats
from stream_logit.evaluation.health.diagnosis import Samples
from stream_logit.evaluation.health.table import (
    CHANGED,
    LEAK,
    LEAST_CATEGORY,
    MISSING,
    FieldTables,
)
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.settings.schema import ChangeKind

HEALTH_KINDS: tuple[str, ...] = get_args(ChangeKind)
# Gives the text of a sampled category, or None unless it is common enough to be named.
Speller = Callable[[float], str | None]
_LEAST_SHARE = 0.1


def percent(share: float) -> str:
    """Format a share with about two digits, and with more near 100%."""
    if 0.995 <= share < 1:
        return f"{100 * share:.2f}".rstrip("0").rstrip(".") + "%"
    return f"{100 * share:.0f}%" if share >= 0.095 else f"{float(f'{100 * share:.2g}'):g}%"


def describe(
    fields: FieldTables, row: int, column: int, record: int | None, spell: Speller
) -> DataWarning:
    """Write the warning for one row and column of the tables.

    `record` is where it was noticed, if that means something to the reader.
    """
    was = percent(fields.usual[row]["share"])
    now = percent(float(fields.now[row, column]))
    when = f" by record {record:,}" if record else ""
    if row == 0:
        text = (
            f"The share of positives jumped from {was} to about {now}{when}, and the probabilities "
            "follow it. Unless that is expected, check how labels are made and sampled upstream."
        )
        return DataWarning("label_rate", "", text)
    path = fields.path(row).decode()
    field = quoted_name(path)
    if column == LEAK:
        text = (
            f"{field} alone gives the label in {now} of the records{when}, so it probably leaks it "
            "and the figures flatter. Unless it is known at the time of prediction, list it in "
            "records.ignore."
        )
        return DataWarning("leak", path, text)
    if column == MISSING:
        text = (
            f"{field} went from {was} of the records to {now}{when}: it is null, absent or "
            "renamed, and the model goes without it. Check the producer."
        )
        return DataWarning("field_missing", path, text)
    if column == CHANGED:
        kind, text = _about_values(Samples.of(fields, row), when, spell)
        return DataWarning(kind, path, f"{field} {text}")
    text = (
        f"{field} is new{when}: it went from {was} of the records to {now}, and is being learned. "
        "If it is a renamed field, restore the name. If it is not known at the time of prediction, "
        "list it in records.ignore."
    )
    return DataWarning("field_new", path, text)


def _about_values(samples: Samples, when: str, spell: Speller) -> tuple[str, str]:
    """Return the kind of a change in a field's values, and what to say after the field's name."""
    if (value := samples.stuck_value()) is not None:
        shown = _shown(value, spell) or "one value"
        return "field_stuck", (
            f"got stuck at {shown}{when}, so it no longer tells the records apart. Check the "
            "producer. If that value means unknown, add it to records.missing."
        )
    if factor := samples.unit_factor():
        times = float(f"{max(factor, 1 / factor):.2g}")
        return "field_rescaled", (
            f"became about {times:,.6g} times {'larger' if factor > 1 else 'smaller'}{when}, and "
            "so did its spread, as when a unit changes. Its weight no longer fits. Restore the "
            "unit, or send it under a new name."
        )
    if samples.has_categories:
        return "field_categories", (
            f"got another set of values{when}: {_about_categories(samples, spell)}. Unless that is "
            "expected, check the producer. A value that is respelt is learned from nothing."
        )
    before = _middle(samples.past, samples.past_share)
    after = _middle(samples.recent, samples.recent_share)
    return "field_moved", (
        f"moved{when}: its values were mostly {before}, and are now mostly {after}. The model "
        "follows. Unless that is expected, check the producer."
    )


def _about_categories(samples: Samples, spell: Speller) -> str:
    new = samples.new_values()
    lost = samples.lost_values()
    clauses = [
        (len(new) / max(len(samples.recent), 1), "hold new ones", new),
        (len(lost) / max(len(samples.past), 1), "used to hold ones that are gone", lost),
    ]
    least = min(_LEAST_SHARE, max(share for share, _, _ in clauses))
    return "; ".join(
        f"about {percent(share)} of the records {what}{_example(values, spell)}"
        for share, what, values in clauses
        if share >= least
    )


def _example(values: Floats, spell: Speller) -> str:
    """Return a phrase that quotes the commonest value, if it is a category that may be named."""
    distinct, counts = np.unique(values, return_counts=True)
    commonest = float(distinct[counts.argmax()]) if len(values) else 0.0
    shown = _shown(commonest, spell) if commonest >= LEAST_CATEGORY else None
    return f", such as {shown}" if shown else ""


def _shown(value: float, spell: Speller) -> str | None:
    if value < LEAST_CATEGORY:
        return f"{value:.15g}"
    text = spell(value)
    return text and quoted_name(text)


def _middle(nonzero: Floats, nonzero_share: float) -> str:
    """Describe the middle half of some numbers, rounded so that no record's value is quoted."""
    if nonzero_share < 0.5 or not len(nonzero):
        return f"0 ({percent(1 - nonzero_share)} of the records)"
    low, high = (f"{float(f'{each:.3g}'):g}" for each in np.quantile(nonzero, [0.25, 0.75]))
    return f"about {low}" if low == high else f"from {low} to {high}"
