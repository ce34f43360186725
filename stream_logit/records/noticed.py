"""What either path of the reader has met that deserves a warning. Each list is bounded."""

from collections import Counter
from collections.abc import Mapping

from stream_logit.model.features import MAX_NAME_BYTES, RecordRules, Role
from stream_logit.model.naming import LEAST_COMMON, field_of
from stream_logit.model.vectors import INDEX_KEYS, VALUE_KEYS
from stream_logit.records.personal.shapes import masked

_MAX_FIELDS = 20
_MAX_PERSONAL_FIELDS = 100
_MAX_LABELS = 6
_MAX_COUNTED = 10_000


class Noticed:
    """Collects the fields and labels that the reader should warn about."""

    def __init__(self, rules: RecordRules) -> None:
        self._rules = rules
        self.overlong: set[str] = set()
        self.personal: dict[str, str] = {}  # by field, what was left out of it
        self.negatives: list[str] = []
        self.vectors: set[str] = set()
        self.has_personal_keys = False
        self._counts = Counter[str]()
        self._halves: dict[str, set[bool]] = {}

    @property
    def has_lasting_findings(self) -> bool:
        """Whether it holds something that the compiled path notes only when it first meets it."""
        return bool(self.vectors or self.has_personal_keys or len(self.negatives) > 1)

    def forget(self) -> None:
        """Forget what is worth a warning, so that only what comes again is noticed again."""
        self.overlong.clear()
        self.personal.clear()
        if self.has_lasting_findings:
            self.negatives.clear()
            self.vectors.clear()
            self._halves.clear()
            self.has_personal_keys = False

    def personal_keys(self, by_path: Mapping[str, str]) -> None:
        """Note the fields from which members were left out for their keys."""
        self.has_personal_keys = True
        self.personal_values(by_path)

    def overlong_values(self, path: str, count: int = 1) -> None:
        """Note that values of this field were left out because their names are too long."""
        field = field_of(path[:MAX_NAME_BYTES])
        if len(self.overlong) < _MAX_FIELDS and self._may_name(field, count):
            self.overlong.add(field)

    def personal_values(self, by_path: Mapping[str, str], count: int = 1) -> None:
        """Note the fields from which personal data was left out, and what it was."""
        for path, what in by_path.items():
            field = field_of(path[:MAX_NAME_BYTES])
            if len(self.personal) < _MAX_PERSONAL_FIELDS and self._may_name(field, count):
                self.personal.setdefault(field, what)

    def _may_name(self, field: str, count: int) -> bool:
        """Count the field, and return whether a warning may name it.

        A nested field is named only once it has recurred, since its key may be a user's name.
        """
        if len(self._counts) > _MAX_COUNTED:
            self._counts.clear()
        self._counts[field] += count
        return "." not in field or self._counts[field] >= LEAST_COMMON

    def negative_label(self, value: object) -> None:
        """Note a label that is negative only by not being the positive one."""
        if len(self.negatives) < _MAX_LABELS:
            said = self._rules.labels.presumed_negative(value)
            shown = said and masked(said).text[:MAX_NAME_BYTES].strip()
            if shown is not None and shown not in self.negatives:
                self.negatives.append(shown)

    def list_of_numbers(self, path: str) -> None:
        """Note a list of numbers. Lists of indices and values side by side suggest a vector."""
        parent, _, key = path.rpartition(".")
        if not parent or key not in INDEX_KEYS + VALUE_KEYS or len(parent) > MAX_NAME_BYTES:
            return
        if len(self._halves) < _MAX_FIELDS and self._rules.role(path) in (Role.AUTO, Role.NUMERIC):
            self._halves.setdefault(parent, set())
        if parent in self._halves:
            self._halves[parent].add(key in INDEX_KEYS)
            if len(self._halves[parent]) == 2:
                self.vectors.add(field_of(parent))
