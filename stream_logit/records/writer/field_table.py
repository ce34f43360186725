"""Decides, by `RecordRules`, what the writer does with each field and value that it has noted."""

import struct
from typing import Any

import numpy as np

from stream_logit.base.errors import RecordError
from stream_logit.model.features import MAX_NAME_BYTES, Found, RecordRules, Role
from stream_logit.model.json_codec import CUT_OFF_FAULT, not_json
from stream_logit.model.paths import DELETED
from stream_logit.records.names import Names
from stream_logit.records.noticed import Noticed
from stream_logit.records.personal.rules import BY_NAME, LearningRules, Privacy
from stream_logit.records.personal.shapes import SHAPE_NAMES
from stream_logit.records.writer import state as s
from stream_logit.records.writer.fields import CUT_OFF, FIRST_FREE, NO_LABEL, NO_ROOT, TOP
from stream_logit.records.writer.state import WriterState

_ACTIONS = {
    Role.AUTO: s.AUTO,
    Role.IGNORE: s.SKIP,
    Role.TEXT: s.TEXT,
    Role.CATEGORICAL: s.CATEGORICAL,
    Role.NUMERIC: s.NUMERIC,
    Role.LABEL: s.LABEL,
    Role.WEIGHT: s.WEIGHT,
}
# An entry's action, path, depth within the record, twin, and whether it holds encoded JSON.
_Decision = tuple[int, str, int, int, bool]


class FieldTable:
    """The Python side of the writer's table of fields, which decides what each new entry means.

    `errors` has the rejection that an entry stands for. With `bare`, a message is its record, and
    one that has an envelope after all is left to the library.
    """

    def __init__(
        self, state: WriterState, rules: RecordRules, noticed: Noticed, *, bare: bool
    ) -> None:
        self._is_bare = bare
        self._state = state
        self._rules = rules
        self._noticed = noticed
        label = rules.settings.label
        self._like_label = {label.lower(), label.split(".")[0].lower()}
        self._reset()

    def clear(self) -> None:
        """Forget all entries but the fixed ones."""
        self._state["places"] = 0
        self._reset()

    def _reset(self) -> None:
        state = self._state
        rules = self._rules
        state["generation"] += 1
        state["entry_count"] = FIRST_FREE
        state["hint_count"] = 0
        top = s.ENVELOPE if rules.root and not self._is_bare else s.RECORD
        actions = [s.UNUSUAL, s.SKIP, top] + [s.SKIP] * 3
        state["entries"]["action"][:FIRST_FREE] = actions
        state["entries"]["twin"][:FIRST_FREE] = range(FIRST_FREE)
        state["entries"]["follower"][TOP] = 0
        self._decided: list[_Decision] = [(action, "", 0, 0, False) for action in actions]
        self._twins: dict[str | int, int] = {}
        self._path_bytes = 0
        self.errors = {NO_ROOT: rules.missing_root(), NO_LABEL: rules.missing_label({})}
        self.errors[CUT_OFF] = not_json(CUT_OFF_FAULT)

    def decide_new(self) -> bool:
        """Decides on the entries that the last round added. True if there were any."""
        state = self._state
        first = len(self._decided)
        if state["entry_count"] == first:
            return False
        new = state["entries"][first : state["entry_count"]]
        sources = state["sources"][: state["source_bytes"]].tobytes()
        state["source_bytes"] = 0
        columns = (
            new[name].tolist() for name in ("parent", "source", "source_at", "source_length")
        )
        for field, (parent, source, at, length) in enumerate(zip(*columns, strict=True), first):
            if source == s.KEY:
                decision = self._decide_key(field, parent, sources[at : at + length].decode())
            elif source == s.POSITION:
                decision = self._decide_position(field, parent, at)
            elif source == s.LISTED:
                within, path, depth, _, _ = self._decided[parent]
                decision = s.TEXT if within == s.TEXT else s.CATEGORICAL, path, depth, field, False
            else:
                value = _value(source, at, sources[at : at + length] if length else b"")
                decision = self._decide_value(field, parent, value), "", 0, field, False
            self._decided.append(decision)
        self._store(new, self._decided[first:])
        return True

    def note_left_out(self) -> None:
        """Reports the values that the writer has left out, as too long or as personal."""
        if not self._state["any_left_out"]:
            return
        entries = self._state["entries"][: len(self._decided)]
        for field in np.flatnonzero(entries["overlong"]).tolist():
            self._noticed.overlong_values(self._decided[field][1], int(entries["overlong"][field]))
        for field in np.flatnonzero(entries["personal"]).tolist():
            what = SHAPE_NAMES.get(int(entries["shape"][field]), BY_NAME)
            count = int(entries["personal"][field])
            self._noticed.personal_values({self._decided[field][1]: what}, count)

    def forget_left_out(self) -> None:
        """Reset the counts of left-out values before a round, which may read messages again."""
        if self._state["any_left_out"]:
            entries = self._state["entries"][: len(self._decided)]
            entries["overlong"] = entries["personal"] = self._state["any_left_out"] = 0

    def _decide_key(self, field: int, parent: int, key: str) -> _Decision:
        rules = self._rules
        (within, outer, depth, _, _) = self._decided[parent]
        if self._is_bare and parent == TOP and self._leads_to_the_root(key):
            return s.UNUSUAL, "", 0, field, False
        if within == s.ENVELOPE:
            place = key if parent == TOP else f"{outer}.{key}"
            if not self._leads_to_the_root(place):
                return s.SKIP, "", 0, field, False
            action = s.RECORD if place == rules.settings.root else s.ENVELOPE
            # As twins, two keys of one envelope that both lead along the root go to the library.
            twin = self._twins.setdefault(parent, field)
            return action, place, 0, twin, rules.is_encoded_envelope(place)
        path = key if within == s.RECORD else f"{outer}.{key}"
        if path == DELETED and rules.skips_deletes:
            return s.DELETE_MARK, path, 1, field, False
        found = Found()
        if not rules.admits_key(found, path, key):
            self._noticed.personal_keys(found.personal)
            return s.SKIP, "", depth + 1, field, False
        if within == s.RECORD and len(key) < MAX_NAME_BYTES // 4 and rules.is_ordinary(key):
            decision = s.AUTO, key, depth + 1, self._twins.setdefault(key, field), False
        else:
            decision = self._decide_path(field, path, depth + 1)
        action = decision[0]
        if key.strip().lower() in self._like_label and action != s.LABEL:
            self._add_hint(field, path)
            if action == s.SKIP:  # so that it is seen
                return s.PASSAGE, path, depth + 1, decision[3], False
        return decision

    def _leads_to_the_root(self, place: str) -> bool:
        return f"{self._rules.settings.root}.".startswith(f"{place}.")

    def _decide_position(self, field: int, parent: int, position: int) -> _Decision:
        within, outer, depth, _, _ = self._decided[parent]
        if position == 0 and within != s.VECTOR:
            self._noticed.list_of_numbers(outer)
        return self._decide_path(field, f"{outer}.{position}", depth + 1)

    def _decide_path(self, field: int, path: str, depth: int) -> _Decision:
        rules = self._rules
        action = _ACTIONS[rules.role(path)]
        if action == s.SKIP:
            if not rules.holds_wanted(path):
                return s.SKIP, "", depth, field, False
            action = s.PASSAGE
        elif action == s.NUMERIC and rules.is_vector(path):
            action = s.VECTOR
        if len(path.encode()) >= MAX_NAME_BYTES:
            return s.UNUSUAL, "", depth, field, False
        return action, path, depth, self._twins.setdefault(path, field), rules.is_encoded(path)

    def _decide_value(self, field: int, parent: int, value: Any) -> int:
        rules = self._rules
        (within, path, _, _, _) = self._decided[parent]
        try:
            if within == s.DELETE_MARK:
                return s.DELETES if rules.is_delete(value) else s.SKIP
            if within == s.LABEL:
                if rules.label(value, {path: value}):
                    return s.POSITIVE
                self._noticed.negative_label(value)
                return s.NEGATIVE
            if within == s.WEIGHT:
                return s.SKIP if rules.weight(value) == 1 else s.UNUSUAL
            rules.add_value(Found(), path, Role.NUMERIC, value)
        except RecordError as error:
            self.errors[field] = error.with_traceback(None)
            return s.REJECTED
        return s.UNUSUAL

    def _add_hint(self, field: int, path: str) -> None:
        """Note a field that is named like the label, since it may explain why a record has none."""
        record: Any = None
        for key in reversed(path.split(".")):
            record = {key: record}
        state = self._state
        error = self._rules.missing_label(record)
        if str(error) != str(self.errors[NO_LABEL]) and state["hint_count"] < s.MAX_HINTS:
            self.errors[field] = error
            state["hints"][state["hint_count"]] = field
            state["hint_count"] += 1

    def _store(self, new: Any, decisions: list[_Decision]) -> None:
        actions, paths, new["depth"], new["twin"], new["encoded"] = zip(*decisions, strict=True)
        new["action"] = actions
        action = new["action"]
        alone = new["source"] != s.LISTED
        rules = self._rules
        if isinstance(rules, LearningRules):
            new["privacy"] = list(map(rules.privacy, paths))
        is_learned = new["privacy"] != Privacy.NONE
        is_auto = action == s.AUTO
        is_in_auto_list = ~alone & (self._state["entries"]["action"][new["parent"]] == s.AUTO)
        new["whole_too"] = is_auto & is_learned & rules.reads_numbers_as_categories
        new["words_too"] = (is_auto | is_in_auto_list) & rules.reads_strings_as_words
        if not rules.missing.numbers:
            new["plain_numbers"] = (is_auto | (action == s.NUMERIC)) & is_learned
        takes_words = (is_auto | (action == s.CATEGORICAL)) & is_learned
        new["plain_words"] = takes_words & alone & ~new["encoded"]
        names = Names.of([b"n%s\xff" % path.encode()[: MAX_NAME_BYTES - 1] for path in paths])
        names = names._replace(ends=names.ends - 1)
        new["number_start"] = names.data[names.starts[:, None] + np.arange(8)].view("<u8")[:, 0]
        new["number_key"] = names.keys()
        names.data[names.starts] = ord("t")
        new["word_key"] = names.keys()
        names.data[names.starts] = ord("c")
        new["category_key"] = names.keys()
        new["name_at"] = self._path_bytes + names.starts
        new["name_length"] = names.lengths()
        self._state["paths"][self._path_bytes :][: len(names.data)] = names.data
        self._path_bytes += int(names.ends[-1]) + 1


def _value(source: int, number: int, text: bytes) -> object:
    if source == s.A_NUMBER:
        return struct.unpack("d", struct.pack("q", number))[0]
    if source == s.A_TEXT:
        return text.decode()
    return None if source == s.A_NULL else bool(number) if source == s.A_BOOLEAN else number
