"""What either path of the reader has met that deserves a warning. Each list is bounded."""

from stream_logit.model.features import MAX_NAME_BYTES, RecordRules, Role
from stream_logit.model.vectors import INDEX_KEYS, VALUE_KEYS

_MAX_FIELDS = 20
_MAX_LABELS = 6


class Noticed:
    def __init__(self, rules: RecordRules) -> None:
        self._rules = rules
        self.overlong: set[str] = set()
        self.negatives: list[str] = []
        self.vectors: set[str] = set()
        self._halves: dict[str, set[bool]] = {}

    def overlong_value(self, path: str) -> None:
        if len(self.overlong) < _MAX_FIELDS:
            self.overlong.add(path[:MAX_NAME_BYTES])

    def negative_label(self, value: object) -> None:
        if len(self.negatives) < _MAX_LABELS:
            said = self._rules.labels.presumed_negative(value)
            if said is not None and said[:MAX_NAME_BYTES] not in self.negatives:
                self.negatives.append(said[:MAX_NAME_BYTES])

    def list_of_numbers(self, path: str) -> None:
        parent, _, key = path.rpartition(".")
        if not parent or key not in INDEX_KEYS + VALUE_KEYS or len(parent) > MAX_NAME_BYTES:
            return
        if len(self._halves) < _MAX_FIELDS and self._rules.role(path) in (Role.AUTO, Role.NUMERIC):
            self._halves.setdefault(parent, set())
        if parent in self._halves:
            self._halves[parent].add(key in INDEX_KEYS)
            if len(self._halves[parent]) == 2:
                self.vectors.add(parent)
