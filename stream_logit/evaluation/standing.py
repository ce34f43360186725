"""The warnings of reviews, each of which stands until its cause has been gone for a while."""

from collections.abc import Sequence
from typing import NamedTuple

from stream_logit.evaluation.warnings import DataWarning

_MOST_WARNINGS = 150
_MOST_REMEMBERED = 300
_TIMEOUT = 2500  # records
_RETURNING = 4  # times the gap after which a warning came back
_ABOUT_SETTINGS = ("bins", "crosses", "trees")  # each review knows whether these hold


class Sighting(NamedTuple):
    """The shard's record at which a warning's cause was last seen, and how long that counts."""

    kind: str
    field: str
    record: int
    timeout: int


class Standing(NamedTuple):
    """The warnings that stand, and the sightings of those and of some that have cleared."""

    warnings: list[DataWarning]
    sightings: list[Sighting]

    def after(self, found: Sequence[DataWarning], record: int) -> "Standing":
        """Return what stands once a review has found these.

        A cause that is rare would come and go, so a warning that comes back stands for longer.
        """
        warnings = {(each.kind, each.field): each for each in self.warnings}
        sightings = {(each.kind, each.field): each for each in self.sightings}
        for warning in found:
            key = (warning.kind, warning.field)
            timeout = 0 if warning.kind in _ABOUT_SETTINGS else _TIMEOUT
            if timeout and (last := sightings.pop(key, None)):
                has_returned = key not in warnings
                timeout = max(last.timeout, _RETURNING * (record - last.record) * has_returned)
            sightings[key] = Sighting(*key, record, timeout)
            warnings.setdefault(key, warning)
        found_now = {(each.kind, each.field) for each in found}

        def stands(key: tuple[str, str]) -> bool:
            last = sightings.get(key)
            return key in found_now or bool(last and 0 <= record - last.record < last.timeout)

        standing = [warning for key, warning in warnings.items() if stands(key)]
        return Standing(standing[:_MOST_WARNINGS], list(sightings.values())[-_MOST_REMEMBERED:])
