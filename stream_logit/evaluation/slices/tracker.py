"""One shard's slices: their recent records, and the warnings about those that have gone bad."""

import threading
from dataclasses import dataclass

import numpy as np

from stream_logit.base.errors import quoted_name
from stream_logit.compiled.jit import Bytes, Floats, Ints, Keys, Table
from stream_logit.compiled.words import padded
from stream_logit.evaluation.slices.coding import follow, measure_losses, name_column
from stream_logit.evaluation.slices.judging import index_cells
from stream_logit.evaluation.slices.quality import SlicedRecords
from stream_logit.evaluation.slices.table import ALL, CODES, NAME_BYTES, SLICE, Ring, SliceTables
from stream_logit.evaluation.tracker import Findings, Scored, Tracker
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.learning.disclosure import Disclosure
from stream_logit.records.names import Names
from stream_logit.settings.schema import Settings
from stream_logit.state.part import OnRollback, Part

SLICE_KIND = "slice"
_LONGEST_RING = 100_000
_BLOCK_RECORDS = 1000  # of all shards
_LEAST_BLOCK_RECORDS = 250
_MOST_RESTING_SHARDS = _BLOCK_RECORDS // _LEAST_BLOCK_RECORDS
_MOST_WARNINGS = 5
_MOST_NAMED_VALUES = 3
_RECORDS_TO_WAIT = 1000  # before a field is taken not to come


@dataclass(frozen=True)
class SlicesState(Part):
    """The `SliceTables`, with only the `cells` in use, and the ring with only such columns."""

    name = "slices"
    on_rollback = OnRollback.RESET

    read_as: int
    fields: tuple[str, ...]
    cells: Ints
    names: Bytes
    slices: Floats
    sums: Floats
    field_keys: Keys
    turned_away: Floats
    refused_keys: Keys
    progress: Ints
    labels: Bytes
    logits: Table
    codes: Bytes


class SliceTracker(Tracker[SlicesState]):
    """Follows the fields of `metrics.slices`, and others that have few values.

    The shard's thread writes it, and any may call `recent`. A state that was saved under another
    `read_as` is dropped, since it may name a field that is now left out.
    """

    state_type = SlicesState

    def __init__(self, settings: Settings, read_as: int = 0) -> None:
        self._fields = tuple(dict.fromkeys(settings.metrics.slices))
        self._disclosure = Disclosure(settings.publish)
        self._read_as = read_as
        self._size = min(settings.metrics.window, _LONGEST_RING)
        self._block_size = max(_BLOCK_RECORDS // settings.model.shards, _LEAST_BLOCK_RECORDS)
        self._may_rest = not self._fields and settings.model.shards <= _MOST_RESTING_SHARDS
        self._lock = threading.Lock()
        self.forget()

    def forget(self) -> None:
        """Begin anew, without a record or a warning."""
        with self._lock:
            self._tables = SliceTables.empty(self._block_size, may_rest=self._may_rest)
            self._ring = Ring.empty(self._size)
            self._bad: list[DataWarning] = []
            for path in map(str.encode, self._fields):
                name_column(self._tables, padded([path]), len(path))

    def hold(self, records: int) -> None:
        """Begin anew with room for so many records, as for a whole file."""
        self._size = records
        self._may_rest = False
        self.forget()

    @property
    def _seen(self) -> int:
        return int(self._tables.progress["seen"][0])

    def track(self, scored: Scored) -> Findings:
        labels = scored.batch.labels
        published = scored.published
        losses = np.empty((2, len(labels)))
        measure_losses(scored.live, labels, scored.shift, losses[0])
        if published is None:
            published = np.full(len(labels), np.nan)
            losses[1] = losses[0]
        else:
            measure_losses(published, labels, scored.shift, losses[1])
        before = self.warnings()
        with self._lock:
            follow(self._tables, self._ring, scored.batch, published, losses)
        if self._tables.progress["has_news"][0]:
            self._note_the_bad()
        return Findings(warnings=[each for each in self.warnings() if each not in before])

    def warnings(self) -> list[DataWarning]:
        if self._seen < _RECORDS_TO_WAIT:
            return self._bad
        lengths = self._tables.slices["name_length"].reshape(-1, CODES)
        unmatched = (path for column, path in enumerate(self._fields) if not lengths[column].any())
        return [*self._bad, *map(_about_unmatched, unmatched)]

    def _note_the_bad(self) -> None:
        """Write a warning for each field that has bad slices, the largest first."""
        tables = self._tables
        tables.progress["has_news"] = 0
        records = tables.slices["records"]
        least = self._disclosure.least_common(records[ALL:])
        cells = np.flatnonzero(tables.slices["is_bad"])
        values: dict[str, list[str]] = {}
        for cell in cells[np.argsort(-records[cells], kind="stable")].tolist():
            _, path, value = tables.feature(cell)
            if records[cell] >= least:
                values.setdefault(path, []).append(value)
        self._bad = [_about_bad(*each) for each in values.items()][:_MOST_WARNINGS]

    def recent(self, records: int) -> SlicedRecords:
        """Return a copy of those of the last so many records that a version has scored."""
        with self._lock:
            tables = self._tables
            ring = self._ring
            numbers = np.arange(max(0, self._seen - min(records, self._size)), self._seen)
            numbers = numbers[~np.isnan(ring.logits[numbers % self._size])]
            rows = numbers % self._size
            cells = tables.cells_in_use()
            return SlicedRecords(
                labels=ring.labels[rows],
                logits=ring.logits[rows].astype(np.float64),
                codes=ring.codes[rows],
                numbers=numbers,
                born=np.where(tables.slices["name_length"], tables.slices["born"], np.inf),
                names={cell: tables.name(cell) for cell in cells},
                bad={cell for cell in cells if tables.slices["is_bad"][cell]},
            )

    def save(self) -> SlicesState:
        tables = self._tables
        cells = np.array([ALL, *tables.cells_in_use()])
        starts = cells * NAME_BYTES
        lengths = tables.slices["name_length"][cells].astype(np.int64)
        held = slice(self._seen)
        return SlicesState(
            read_as=self._read_as,
            fields=self._fields,
            cells=cells,
            names=Names(tables.names, starts, starts + lengths).compact().data,
            slices=tables.slices[cells, None].view(np.float64),
            sums=tables.sums[cells],
            field_keys=tables.field_keys.copy(),
            turned_away=tables.turned_away.copy(),
            refused_keys=tables.refused_keys.copy(),
            progress=tables.progress.view(np.int64).copy(),
            labels=self._ring.labels[held].copy(),
            logits=self._ring.logits[held].copy(),
            codes=self._ring.codes[held, : cells[-1] // CODES + 1].copy(),
        )

    def restore(self, saved: SlicesState) -> None:
        tables = self._tables
        progress = saved.progress.view(tables.progress.dtype)
        is_alike = saved.read_as == self._read_as and saved.fields == self._fields
        if not is_alike or len(saved.labels) != min(progress["seen"][0], self._size):
            return
        tables.progress[:] = progress
        tables.progress["block_size"] = self._block_size
        tables.progress["may_rest"] = self._may_rest
        tables.slices[saved.cells] = saved.slices.view(SLICE)[:, 0]
        tables.sums[saved.cells] = saved.sums
        tables.field_keys[:] = saved.field_keys
        tables.turned_away[:] = saved.turned_away
        tables.refused_keys[:] = saved.refused_keys
        lengths = tables.slices["name_length"][saved.cells].astype(np.int64)
        names = Names.packed(saved.names.copy(), lengths).take(slice(1, None))
        tables.keys[saved.cells[1:]] = names.keys()
        for cell, name in zip(saved.cells[1:].tolist(), names.each(), strict=True):
            tables.names[cell * NAME_BYTES :][: len(name)] = np.frombuffer(name, np.uint8)
        index_cells(tables)
        rows, columns = saved.codes.shape
        self._ring.labels[:rows] = saved.labels
        self._ring.logits[:rows] = saved.logits
        self._ring.codes[:rows, :columns] = saved.codes
        self._note_the_bad()


def _about_bad(path: str, values: list[str]) -> DataWarning:
    named = " or ".join(map(quoted_name, sorted(values[:_MOST_NAMED_VALUES])))
    more = ", and for more of its values" * (len(values) > _MOST_NAMED_VALUES)
    return DataWarning(
        SLICE_KIND,
        path,
        f"The model is worse than guessing where {quoted_name(path)} is {named}{more}, though not "
        "on the other records. Check the labels and the fields of those records upstream. If they "
        "do follow another rule, try model.crosses or model.trees.",
    )


def _about_unmatched(path: str) -> DataWarning:
    return DataWarning(
        "slices",
        path,
        f"metrics.slices lists {quoted_name(path)}, which has matched no field of categories. "
        "Check its spelling. A field that is ignored, personal or in records.numeric has none.",
    )
