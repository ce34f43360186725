"""A state within a part of another."""

from dataclasses import dataclass
from typing import Any

from stream_logit.state.codec import Arrays, State, Stored
from stream_logit.state.migrations import open_state


@dataclass(frozen=True)
class Nested:
    """A state as it is stored, with its format, so that it is migrated like any other."""

    format: int
    facts: dict[str, Any]
    arrays: Arrays

    @staticmethod
    def of(state: State) -> "Nested":
        stored = state.stored()
        return Nested(stored.format, stored.facts, stored.arrays)

    def state(self) -> State:
        return open_state(Stored(self.facts, self.arrays, self.format))
