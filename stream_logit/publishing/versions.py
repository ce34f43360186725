"""Version numbers, and the pin that stops new ones."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stream_logit.publishing.candidate import Candidate
from stream_logit.state.breaks import Break
from stream_logit.state.part import OnRollback, Part, Stateful


class Pin(NamedTuple):
    """The version that is pinned, and since when."""

    version: int
    since: float


@dataclass(frozen=True)
class VersionsState(Part):
    """The newest version's number and counts of records, and the pin if there is one."""

    name = "versions"
    on_rollback = OnRollback.KEEP

    newest: int
    published_records: int
    pin: Pin | None
    learned_by_shard: dict[int, int] = field(default_factory=dict)


class Versions(Stateful[VersionsState]):
    """Numbers the candidates that are published. Only a command sets or lifts the pin."""

    state_type = VersionsState

    def __init__(self) -> None:
        self.newest = 0
        self.published_records = 0
        self._learned_by_shard: dict[int, int] = {}
        self.pin: Pin | None = None

    def admits(self, candidate: Candidate) -> bool:
        """Return whether a candidate may be the next version: it is newer, and none is pinned."""
        return not self.pin and candidate.records > self.published_records

    def is_last_before(self, shard: int, broken: Break) -> bool:
        """Return whether the newest version is the best to be had from before a shard's break."""
        learned = self.learned_by(shard)
        return broken.learned <= learned <= max(broken.since, broken.learned)

    def learned_by(self, shard: int) -> int:
        """Return how many of a shard's records the newest version has learned."""
        return self._learned_by_shard.get(shard, 0)

    def number(self, candidate: Candidate) -> Candidate:
        """Make a candidate the next version, and return it with its number."""
        self.newest += 1
        self.published_records = candidate.records
        self._learned_by_shard = candidate.learned_by_shard
        return replace(candidate, version=self.newest)

    def number_after(self, version: int) -> None:
        """Make sure that the next version's number is higher than this one."""
        self.newest = max(self.newest, version)

    def admit_same_records(self) -> None:
        """Let weights that changed without new records be the next version."""
        self.published_records -= 1

    def save(self) -> VersionsState:
        return VersionsState(self.newest, self.published_records, self.pin, self._learned_by_shard)

    def restore(self, saved: VersionsState) -> None:
        self.newest = saved.newest
        self.published_records = saved.published_records
        self.pin = saved.pin
        self._learned_by_shard = saved.learned_by_shard
