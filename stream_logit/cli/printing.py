"""Results on standard output."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import pydantic_core
from rich.cells import cell_len

from stream_logit.base.errors import JOINERS
from stream_logit.model.features import Feature
from stream_logit.model.published import Model

if TYPE_CHECKING:
    from stream_logit.evaluation.comparison import Comparison


def print_json(value: object) -> None:
    sys.stdout.write(pydantic_core.to_json(value, inf_nan_mode="null").decode() + "\n")


def printable(text: str, limit: int = 60) -> str:
    """Shorten text and escape what is unprintable, so that user data cannot act on the terminal."""
    shown = "".join(c if c.isprintable() or c in JOINERS else repr(c)[1:-1] for c in text[:limit])
    return shown + "…" * (len(text) > limit)


def number(value: float | None, layout: str = ".4f") -> str:
    """Format a number, or a dash for None and NaN."""
    return "–" if value is None or math.isnan(value) else format(value, layout)


def print_table(rows: Iterable[Sequence[str]], align: str) -> None:
    """Print rows in aligned columns. `align` has < or > for each column."""
    rows = list(rows)
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for cell, width, side in zip(row, widths, align, strict=True):
            gap = " " * (width - cell_len(cell))
            cells.append(gap + cell if side == ">" else cell + gap)
        print("  " + "  ".join(cells).rstrip())


def print_weights(weights: Iterable[tuple[str, float]]) -> None:
    print_table([(f"{weight:+.4f}", printable(name, 600)) for name, weight in weights], "><")


def print_comparisons(found: "Sequence[Comparison]") -> None:
    """Print each model's log loss, and in words how it compares with the champion."""
    rows = [("log loss", ""), *((number(each.log_loss), str(each)) for each in found)]
    print_table(rows, "><")


def print_trees(model: Model) -> None:
    """Print how many trees the model has, if any, and the features they split on most."""
    if model.trees:
        asked = Counter(model.tree_inputs[split.input] for tree in model.trees for split in tree)
        most = ", ".join(printable(str(Feature(*each)), 40) for each, _ in asked.most_common(5))
        print(f"\n{len(model.trees)} trees add to these weights. They ask most about {most}.")
