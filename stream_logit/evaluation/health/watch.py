"""The standing warnings about one shard's fields and labels."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_logit.base.errors import quoted_name
from stream_logit.compiled.jit import Bytes, Floats, Ints
from stream_logit.compiled.words import padded
from stream_logit.evaluation.health.sampling import admit_path, tally
from stream_logit.evaluation.health.table import (
    BLOCK_RECORDS,
    CATEGORY_BITS,
    CHANGED,
    LEAK,
    LEAST_CATEGORY,
    MISSING,
    NEW,
    USUAL,
    FieldTables,
)
from stream_logit.evaluation.health.votes import HONEST
from stream_logit.evaluation.health.wording import HEALTH_KINDS, Speller, describe
from stream_logit.evaluation.tracker import Findings, Scored, Tracker, Trouble
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.learning.disclosure import Disclosure
from stream_logit.learning.vocabulary import Vocabulary
from stream_logit.model.features import Feature
from stream_logit.records.batch import Batch
from stream_logit.records.names import Names
from stream_logit.records.personal.rules import RULES_VERSION, LearningRules
from stream_logit.settings.schema import Settings
from stream_logit.state.part import OnRollback, Part

_LEAST_BLOCK_RECORDS = 500
_BLOCK_RECORDS_OF_ALL_SHARDS = 2500
_LIKELY_LEAK = 0.5  # as a suspicion
# A change becomes the new normal once it has lasted both. By records alone, a fast stream would
# clear a warning before anyone had seen it.
NORMAL_AFTER_RECORDS = 20_000
NORMAL_AFTER_SECONDS = 3600
_MOST_OF_A_KIND = 10
_READINGS = ("numeric", "categorical", "text")
_LEAST_LABEL_CHANGES = 60
_PASSES = 4
_Key = tuple[bytes | None, int]  # a field's path, or None for the label, and a column


def _unspelt(sampled: float) -> None:
    return None


class _Raised(NamedTuple):
    """A standing warning, with the record and the time at which it was raised."""

    warning: DataWarning
    record: int
    time: float

    @property
    def is_change(self) -> bool:
        """Whether it can become the new normal, as a leak never does."""
        return self.warning.kind != "leak"

    def has_lasted(self, record: int, now: float | None) -> bool:
        is_old = now is None or now - self.time >= NORMAL_AFTER_SECONDS
        return self.is_change and is_old and record - self.record >= NORMAL_AFTER_RECORDS


class _SavedWarning(NamedTuple):
    """A standing warning, with its place in the saved tables."""

    row: int
    column: int
    raised: _Raised


@dataclass(frozen=True)
class HealthState(Part):
    """The rows in use of the `FieldTables`, as plain numbers, and the standing warnings."""

    name = "field_health"
    on_rollback = OnRollback.RESTORE

    rules_version: int
    paths: Bytes
    usual: Floats
    suspicion: Floats
    now: Floats
    block: Floats
    by_class: Floats
    cells: Bytes
    progress: Ints
    warnings: list[_SavedWarning]
    past: Floats | None = None
    recent: Floats | None = None
    min_frequency: int = 0


class FieldWatch(Tracker[HealthState]):
    """Watches one shard's fields and labels, and keeps the warnings about changes in them."""

    state_type = HealthState

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        shared = _BLOCK_RECORDS_OF_ALL_SHARDS // settings.model.shards
        self._fields = FieldTables.empty(min(max(shared, _LEAST_BLOCK_RECORDS), BLOCK_RECORDS))
        self._raised: dict[_Key, _Raised] = {}

    def track(self, scored: Scored) -> Findings:
        spell = partial(_spelt, scored.learner.vocabulary, Disclosure(self._settings.publish))
        return self.watch(scored.batch, scored.learned_before, scored.now, spell)

    def warnings(self) -> list[DataWarning]:
        return _capped([each.warning for each in self._raised.values()])

    def watch(
        self, batch: Batch, learned: int, now: float | None, spell: Speller = _unspelt
    ) -> Findings:
        """Tally a batch, and return what it raises. Without `now`, only records count."""
        fields = self._fields
        done = 0
        raised = []
        breaks = []
        while done < batch.size:
            done = tally(fields, batch, done)
            if fields.progress["has_news"][0]:
                raised += self._take_news(learned + done, now or 0.0, spell)
                if (trouble := self.trouble()) and trouble.is_break:
                    breaks.append(trouble._replace(age=trouble.age + batch.size - done))
        standing = self._raised.items()
        if lasting := [key for key, each in standing if each.has_lasted(learned + done, now)]:
            self._take_as_normal(lasting)
        return Findings(warnings=_capped(raised), breaks=breaks)

    def trouble(self) -> Trouble | None:
        """Return a leak that has appeared: in a new field, or in one that used to tell less."""
        fields = self._fields
        rows = int(fields.progress["rows"][0])
        is_new = fields.usual["foretold"][1:rows] < HONEST
        suspicions = (fields.suspicion[1:rows, LEAK] + fields.standing[1:rows, LEAK]) * is_new
        if suspicions.max(initial=0) < _LIKELY_LEAK:
            return None
        row = int(suspicions.argmax()) + 1
        is_plain = bool(fields.standing[row, LEAK])
        field = quoted_name(fields.path(row).decode())
        reason = f"{field} {'has begun' if is_plain else 'seems'} to give the label away"
        advice = "Unless it is known at the time of prediction, list it in records.ignore."
        return Trouble(reason, self.unproven_records(), is_plain, advice)

    def unproven_records(self) -> int:
        progress = self._fields.progress[0]
        return int(progress["records"] - progress["leak_free_until"])

    def accept(self) -> None:
        """Take each standing change as normal. A leak keeps its warning, but is no longer new."""
        fields = self._fields
        fields.usual["foretold"][fields.suspicion[:, LEAK] > 0] = 1
        self._take_as_normal([key for key, each in self._raised.items() if each.is_change])

    def _flags(self) -> dict[_Key, int]:
        """Return the row of each standing warning, by path and column, since rows move."""
        found = np.argwhere(self._fields.standing).tolist()
        return {(self._fields.path(row) if row else None, column): row for row, column in found}

    def _take_news(self, record: int, now: float, spell: Speller) -> list[DataWarning]:
        flags = self._flags()
        self._fields.progress["has_news"] = 0
        shown = record if self._settings.model.shards == 1 else None  # a shard counts its own
        new = {
            key: _Raised(describe(self._fields, row, key[1], shown, spell), record, now)
            for key, row in flags.items()
            if key not in self._raised
        }
        self._raised = {key: each for key, each in self._raised.items() if key in flags} | new
        return [each.warning for each in new.values()]

    def _take_as_normal(self, keys: list[_Key]) -> None:
        """Clear these warnings, and learn anew what is usual for their fields."""
        fields = self._fields
        rows = self._flags()
        for key in keys:
            row = rows[key]
            column = key[1]
            usual = fields.usual[row]
            if row and column in (MISSING, NEW):
                usual["share"] = usual["last_share"] = fields.now[row, column]
            elif row == 0 or column == CHANGED:
                usual["blocks"] = usual["past_values"] = usual["next_value"] = 0
            fields.suspicion[row, column] = fields.standing[row, column] = 0
            del self._raised[key]

    def save(self) -> HealthState:
        fields = self._fields
        rows = int(fields.progress["rows"][0])
        return HealthState(
            rules_version=RULES_VERSION,
            paths=padded(map(fields.path, range(rows))),
            usual=fields.usual[:rows, None].view(np.float64).copy(),
            suspicion=fields.suspicion[:rows].copy(),
            now=fields.now[:rows].copy(),
            block=fields.block[:rows, None].view(np.float64).copy(),
            by_class=fields.by_class[:rows].view(np.float64).copy(),
            cells=fields.cells[:rows].copy(),
            progress=fields.progress.view(np.int64).copy(),
            warnings=[
                _SavedWarning(row, column, self._raised[path, column])
                for (path, column), row in self._flags().items()
            ],
            past=fields.past[:rows].copy(),
            recent=fields.recent[:rows].copy(),
            min_frequency=self._settings.publish.min_frequency,
        )

    def restore(self, saved: HealthState) -> None:
        """Load the saved figures, without the fields that are now left out.

        State saved under other rules is ignored, since other fields were usual then.
        """
        if saved.rules_version != RULES_VERSION or saved.past is None or saved.recent is None:
            return
        fields = self._fields
        new_rows = self._admit_saved_fields(saved)
        kept = list(new_rows)
        fields.usual[: len(kept), None].view(np.float64)[:] = saved.usual[kept]
        fields.suspicion[: len(kept)] = saved.suspicion[kept]
        fields.now[: len(kept)] = saved.now[kept]
        fields.block[: len(kept), None].view(np.float64)[:] = saved.block[kept]
        fields.by_class[: len(kept)].view(np.float64)[:] = saved.by_class[kept]
        fields.past[: len(kept)] = saved.past[kept]
        fields.recent[: len(kept)] = saved.recent[kept]
        fields.cells[: len(kept)] = saved.cells[kept]
        fields.progress.view(np.int64)[:] = saved.progress
        fields.progress["rows"] = len(kept)
        may_quote = saved.min_frequency >= self._settings.publish.min_frequency
        for old_row, column, raised in saved.warnings:
            # One that may quote too rare a value is raised again, in other words.
            if (row := new_rows.get(old_row)) is not None and (may_quote or column != CHANGED):
                fields.standing[row, column] = True
                self._raised[fields.path(row) if row else None, column] = raised

    def _admit_saved_fields(self, saved: HealthState) -> dict[int, int]:
        """Give a row to each saved field that is still read, and return the new rows by the old."""
        rules = LearningRules(self._settings.features)
        lengths = saved.usual.view(USUAL)["path_length"][:, 0].astype(np.int64)
        paths = Names.packed(saved.paths.copy(), lengths).each()
        new_rows = {0: 0}
        for old_row, path in enumerate(paths):
            if old_row and any(rules.learns_field(kind, path.decode()) for kind in _READINGS):
                new_rows[old_row] = admit_path(self._fields, padded([path]), len(path))
        return new_rows


def _spelt(vocabulary: Vocabulary, disclosure: Disclosure, sampled: float) -> str | None:
    """Return the text of a sampled category, if enough records have had it."""
    hashed = np.uint64(sampled / LEAST_CATEGORY - 1)
    counts = vocabulary.counts()
    is_it = vocabulary.keys() >> np.uint64(64 - CATEGORY_BITS) == hashed
    slots = np.flatnonzero(is_it & (counts >= disclosure.least_common(counts)))
    return next(
        (Feature.decode(name).token for name in vocabulary.names().take(slots).each()), None
    )


def leaks_in(sample: Batch) -> list[DataWarning]:
    """Return warnings for the fields that give the label away in a sample.

    The sample must be in its own order. It is one block, which is voted on several times over.
    """
    if np.count_nonzero(np.diff(sample.labels)) < _LEAST_LABEL_CHANGES:
        return []
    fields = FieldTables.empty(sample.size)
    for _ in range(_PASSES):
        tally(fields, sample, 0)
    rows = np.flatnonzero(fields.standing[1:, LEAK]) + 1
    return _capped([describe(fields, row, LEAK, None, _unspelt) for row in rows.tolist()])


def _capped(warnings: list[DataWarning]) -> list[DataWarning]:
    """Limit the warnings of each kind, since a renamed parent changes all its fields at once."""
    counts = Counter[str]()
    kept = []
    for each in sorted(warnings, key=lambda each: HEALTH_KINDS.index(each.kind)):
        counts[each.kind] += 1
        if counts[each.kind] <= _MOST_OF_A_KIND:
            kept.append(each)
    more = {kind: count - _MOST_OF_A_KIND for kind, count in counts.items()}
    rest = "{:,} more fields have the warning {}, and are not named."
    return kept + [DataWarning(kind, "", rest.format(n, kind)) for kind, n in more.items() if n > 0]
