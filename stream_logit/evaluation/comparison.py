"""Whether a challenger is better than the champion, from their losses on the same records.

Labels come in runs and data drifts, so records are not independent. The interval rests on the means
of long blocks of records instead, and is widened by how much neighbouring blocks agree.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes, Floats
from stream_logit.evaluation.evidence import Evidence
from stream_logit.evaluation.measures import ratio

VERDICTS = ("better", "worse", "same", "undecided")
_FIRST_BLOCK_RECORDS = 256  # of all shards
_LEAST_BLOCK_RECORDS = 64
_LARGE_BLOCK_RECORDS = 8192
_ENOUGH_OF_A_CLASS = 50  # in a large block
_LEAST_BLOCKS = 12
_MOST_BLOCKS = 32
_LEAST_OF_A_CLASS = 50
_DEVIATIONS = 3.0  # far more than for one look, since one may look after every record
_MOST_CORRELATION = 0.9
_IDENTICAL = 1e-9
_NEGLIGIBLE = 0.005  # of the champion's loss


class LossSums(NamedTuple):
    """Sums over some records. In `weight` and the losses, a sampled negative counts for more."""

    records: int = 0
    positives: int = 0
    weight: float = 0.0
    champion: float = 0.0
    challenger: float = 0.0

    @staticmethod
    def of(
        labels: Bytes, champion: Floats, challenger: Floats, class_weights: Floats
    ) -> "LossSums":
        """Sum up some records, given each model's logits."""
        positives = int(np.count_nonzero(labels))
        weight = float(class_weights @ [len(labels) - positives, positives])
        mean_losses = (
            Evidence.of(logits, labels).log_losses(class_weights)[0]
            for logits in (champion, challenger)
        )
        return LossSums(len(labels), positives, weight, *(weight * loss for loss in mean_losses))

    def plus(self, other: "LossSums") -> "LossSums":
        return LossSums._make(ours + theirs for ours, theirs in zip(self, other, strict=True))


class PairedLosses(NamedTuple):
    """One shard's evidence on one challenger, in blocks of `block_size` records, oldest first.

    `against` is a digest of the champion. The last block is not yet full.
    """

    against: int
    block_size: int
    blocks: tuple[LossSums, ...] = (LossSums(),)
    rejected: int = 0
    failure: str | None = None

    @staticmethod
    def none(against: int, shards: int) -> "PairedLosses":
        return PairedLosses(against, max(_FIRST_BLOCK_RECORDS // shards, _LEAST_BLOCK_RECORDS))

    @property
    def room(self) -> int:
        """How many more records the last block takes."""
        return self.block_size - self.blocks[-1].records

    def with_records(self, added: LossSums, version_records: float) -> "PairedLosses":
        """Add records that fit into the last block. Blocks double in size, and then the old go.

        They grow until each is large, and longer than one version is in use.
        """
        blocks = (*self.blocks[:-1], self.blocks[-1].plus(added))
        if added.records < self.room:
            return self._replace(blocks=blocks)
        if len(blocks) < _MOST_BLOCKS:
            return self._replace(blocks=(*blocks, LossSums()))
        positives = sum(block.positives for block in blocks) / len(blocks)
        has_both = min(positives, self.block_size - positives) >= _ENOUGH_OF_A_CLASS
        if has_both and self.block_size >= max(_LARGE_BLOCK_RECORDS, version_records):
            return self._replace(blocks=(*blocks[1:], LossSums()))
        doubled = map(LossSums.plus, blocks[::2], blocks[1::2])
        return self._replace(block_size=2 * self.block_size, blocks=(*doubled, LossSums()))


class Comparison(NamedTuple):
    """One model against the champion. `difference` is its log loss less the champion's.

    `low` and `high` bound that, or are NaN while there are too few records. `rejected` counts the
    records that only this model could not read. `course` has the difference block by block, as a
    share of the champion's loss, each with the count of records until then.
    """

    name: str
    champion: bool
    records: int
    log_loss: float
    difference: float
    low: float
    high: float
    verdict: str
    rejected: int = 0
    failure: str | None = None
    course: Sequence[tuple[int, float]] = ()

    def share(self, difference: float) -> float:
        """Return a difference as a share of the champion's loss on the same records."""
        return ratio(difference, self.log_loss - self.difference)

    def __str__(self) -> str:
        if self.champion:
            return f"{self.name} is the champion."
        if self.failure:
            return f"{self.name} has stopped until the next start. {self.failure}"
        text = f"{self.name} {self._standing()}, over {self.records:,} records."
        if self.records and abs(self.difference) < _IDENTICAL:
            text += " It scores exactly as the champion does, so check its fields' spelling."
        if self.rejected:
            share = self.rejected / (self.rejected + self.records)
            text += f" It would have rejected {self.rejected:,} more ({share:.1%})."
        return text

    def _standing(self) -> str:
        change, low, high = map(self.share, (self.difference, self.low, self.high))
        if math.isnan(low):
            return "is undecided so far"
        if self.verdict == "better":
            return f"is better by {-change:.1%} ({-high:.1%} to {-low:.1%})"
        if self.verdict == "worse":
            return f"is worse by {change:.1%} ({low:.1%} to {high:.1%})"
        if self.verdict == "same":
            return f"is as good as the champion, to within {_NEGLIGIBLE:.1%}"
        return f"is undecided, from {-low:.1%} better to {high:.1%} worse"

    def as_json(self) -> dict[str, object]:
        return {key: value for key, value in self._asdict().items() if key != "course"}


def compare(champion: str, shards: Sequence[Mapping[str, PairedLosses]]) -> list[Comparison]:
    """Compare each challenger of the first shard with the champion, which is listed first."""
    found = []
    for name, first in shards[0].items():
        alike = [own[name] for own in shards if name in own and own[name].against == first.against]
        found.append(_compared(name, alike))
    longest = max(found, key=lambda each: each.records, default=None)
    records = longest.records if longest else 0
    loss = longest.log_loss - longest.difference if longest else math.nan
    return [Comparison(champion, True, records, loss, 0.0, 0.0, 0.0, "same"), *found]


def _compared(name: str, shards: list[PairedLosses]) -> Comparison:
    total = LossSums._make(
        np.sum([block for own in shards for block in own.blocks], axis=0).tolist()
    )
    difference = ratio(total.challenger - total.champion, total.weight)
    champions = ratio(total.champion, total.weight)
    records, _, weights, champion, challenger = _side_by_side(shards).T
    differences = (challenger - champion) / weights
    has_both = min(total.positives, total.records - total.positives) >= _LEAST_OF_A_CLASS
    margin = _margin(differences) if has_both and len(records) >= _LEAST_BLOCKS else math.nan
    counts = records.cumsum().astype(int).tolist()
    return Comparison(
        name=name,
        champion=False,
        records=int(total.records),
        log_loss=champions + difference,
        difference=difference,
        low=difference - margin,
        high=difference + margin,
        verdict=_verdict(difference, margin, champions),
        rejected=sum(own.rejected for own in shards),
        failure=next((own.failure for own in shards if own.failure), None),
        course=list(zip(counts, (differences / (champions or 1)).tolist(), strict=True)),
    )


def _side_by_side(shards: list[PairedLosses]) -> Floats:
    """Add up the shards' full blocks by their place in time, since they met the same versions."""
    count = max(len(own.blocks) for own in shards) - 1
    sums = np.zeros((count + 1, len(LossSums._fields)))
    for own in shards:
        running = np.cumsum([LossSums(), *own.blocks[:-1]], axis=0)
        places = np.linspace(0, len(running) - 1, count + 1)
        for column in range(sums.shape[1]):
            sums[:, column] += np.interp(places, range(len(running)), running[:, column])
    return np.diff(sums, axis=0)


def _margin(differences: Floats) -> float:
    """Return half the width of the interval around the mean of the blocks' differences."""
    count = len(differences)
    centered = differences - differences.mean()
    squares = float(centered @ centered)
    if not squares:
        return 0.0
    # The estimate from few blocks is too low by about this much.
    correlation = float(centered[1:] @ centered[:-1]) / squares + 1 / count
    correlation = min(max(correlation, 0.0), _MOST_CORRELATION)
    independent = count * (1 - correlation) / (1 + correlation)
    students = _DEVIATIONS * (1 + (_DEVIATIONS**2 + 1) / (4 * (count - 1)))
    return students * math.sqrt(squares / (count - 1) / independent)


def _verdict(difference: float, margin: float, champions_loss: float) -> str:
    if abs(difference) + margin <= _NEGLIGIBLE * champions_loss:
        return "same"
    if abs(difference) > margin:
        return "better" if difference < 0 else "worse"
    return "undecided"
