"""How much a shard may write unasked: a little for each second, and a share of what it reads."""

from stream_logit.base.clock import Clock

_BYTES_A_SECOND = 5000
_SHARE_OF_INPUT = 0.4


class WriteBudget:
    """A debt in bytes, which writing adds to, and time and input pay off."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._debt = 0.0
        self._as_of = clock.monotonic()

    @property
    def debt(self) -> float:
        seconds = self._clock.monotonic() - self._as_of
        return max(0.0, self._debt - _BYTES_A_SECOND * seconds)

    def earn(self, input_bytes: int) -> None:
        self._debt -= _SHARE_OF_INPUT * input_bytes

    def spend(self, written_bytes: float, *, forgiven_over: float) -> None:
        """Add a write to the debt, which is first cut to `forgiven_over`."""
        self._debt = min(self.debt, forgiven_over) + written_bytes
        self._as_of = self._clock.monotonic()
