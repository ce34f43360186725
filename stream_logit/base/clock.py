"""The time, as something that tests can replace."""

import time


class Clock:
    """`monotonic` is for spans, and `now` for comparing with a record's time. Both in seconds."""

    def monotonic(self) -> float:
        return time.monotonic()

    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
