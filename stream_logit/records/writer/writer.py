"""Runs a decoder's kernel over messages, and collects what it wrote."""

import mmap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_logit.base.errors import RecordError
from stream_logit.compiled.jit import Ints
from stream_logit.compiled.words import SLACK
from stream_logit.model.features import RecordRules
from stream_logit.records.batch import Batch
from stream_logit.records.names import Names
from stream_logit.records.noticed import Noticed
from stream_logit.records.writer import state as s
from stream_logit.records.writer.field_table import FieldTable
from stream_logit.records.writer.text import letters

_MAX_ROUNDS = 12
_FULL_TABLE = s.MAX_ENTRIES * 3 // 4  # the rest is for what later rounds find inside new fields


class Written(NamedTuple):
    """What the writer made of some messages, which are given by their positions.

    The batch has the messages `kept`. The `slow` ones are left to the library.
    """

    batch: Batch
    kept: Ints
    slow: Ints
    errors: dict[int, RecordError]


class Writer:
    """Owns the state that decoders' kernels write features to, and turns it into batches."""

    def __init__(self, rules: RecordRules, noticed: Noticed, *, bare: bool = False) -> None:
        # NumPy would ask for huge pages, and each part that is touched would take 2 MB.
        memory = mmap.mmap(-1, s.STATE.itemsize, mmap.MAP_PRIVATE)
        self.state = state = np.frombuffer(memory, s.STATE)[0]
        self._table = FieldTable(state, rules, noticed, bare=bare)
        state["absent_label"] = -1 if rules.labels.absent is None else rules.labels.absent
        state["omitted_label"] = -1 if rules.omitted_label is None else rules.omitted_label
        if rules.settings.text or rules.reads_strings_as_words:
            state["letters"] = letters()
        state["shortens_floats"] = rules.goes_by_spelling
        texts = [text.encode() for text in rules.missing.texts if text]
        state["missing_text_count"] = len(texts)
        state["missing_texts"][: len(texts)] = Names.of(texts).keys()
        state["missing_number_count"] = len(rules.missing.numbers)
        state["missing_numbers"][: len(rules.missing.numbers)] = list(rules.missing.numbers)
        for text in (*texts, b"true", b"True", b"false", b"False"):
            state["special_starts"][min(len(text), 31)] |= np.uint64(1 << text[0] % 64)

    def forget_fields(self) -> None:
        """Decide anew on each field and label that comes."""
        self._table.clear()

    def write(self, count: int, run: Callable[[int, int], int]) -> Written:
        """Run a decoder's kernel over `count` messages, and return what became of them.

        `run(first, stop)` writes those messages, and returns the first that it did not reach.
        """
        batches: list[Batch] = []
        errors: dict[int, RecordError] = {}
        outcomes = np.empty(count, np.int64)
        first = 0
        while first < count:
            stop = self._write_piece(first, min(count, first + s.MAX_MESSAGES), run)
            outcomes[first:stop] = piece = self.state["outcomes"][: stop - first]
            if len(rejected := np.flatnonzero(piece >= 0)):
                causes = map(self._table.errors.__getitem__, piece[rejected].tolist())
                errors |= dict(zip((rejected + first).tolist(), causes, strict=True))
            batches.append(self._drain())
            first = stop
        batch = batches[0] if len(batches) == 1 else Batch.join(batches)
        kept = np.flatnonzero(outcomes == s.TAKEN)
        slow = np.flatnonzero(outcomes == s.LEFT)
        return Written(batch, kept, slow, errors)

    def _write_piece(self, first: int, stop: int, run: Callable[[int, int], int]) -> int:
        state = self.state
        if state["entry_count"] > _FULL_TABLE:
            self._table.clear()
        state["first_message"] = first
        state["entry_limit"] = _FULL_TABLE
        for _ in range(_MAX_ROUNDS):  # each round uncovers one more level of new fields
            state["record_count"] = state["value_count"] = state["name_bytes"] = 0
            self._table.forget_left_out()
            stop = run(first, stop)
            if not self._table.decide_new():
                break
            state["entry_limit"] = s.MAX_ENTRIES
        self._table.note_left_out()
        return stop

    def _drain(self) -> Batch:
        state = self.state
        records = state["record_count"]
        values = state["value_count"]
        bounds = state["name_bounds"][: values + 1].copy()
        return Batch(
            state["labels"][:records].copy(),
            state["weights"][:records].copy(),
            state["bounds"][: records + 1].copy(),
            state["values"][:values].copy(),
            state["keys"][:values].copy(),
            Names(state["names"][: state["name_bytes"] + SLACK].copy(), bounds[:-1], bounds[1:]),
        )
