"""When a release is due by the clock, or because a backlog is about to end."""

from stream_logit.base.clock import Clock
from stream_logit.base.trigger import NOT_DUE, Progress
from stream_logit.settings.schema import PublishSettings

_AHEAD_OF_RELEASE = 0.2  # of the interval
_LEAST_BACKLOG = 400
_CLOSING_RECORDS = 2500


class Timer:
    """Counts down to the next timed release or checkpoint."""

    def __init__(self, settings: PublishSettings, clock: Clock) -> None:
        self._interval = settings.interval
        self._clock = clock
        self.restart()

    def restart(self) -> None:
        self._started = self._clock.monotonic()
        self._due = self._started + self._interval

    @property
    def seconds_left(self) -> float:
        return self._due - self._clock.monotonic()

    def lead_the_next_release(self) -> None:
        """Reschedule to shortly before the leader's next release, which then finds fresh weights.

        Call it when the leader has just released.
        """
        in_time = self._clock.monotonic() + (1 - _AHEAD_OF_RELEASE) * self._interval
        self._due = min(in_time, self._started + 2 * self._interval)


class Backlog:
    """Schedules two releases shortly before the end of a backlog, however fast it is read.

    The records after them evaluate the lanes for the last version, and give the published figures.
    With rare positives they are too few for a verdict, so the first version comes earlier still. A
    backlog is more records waiting than this publishing interval and the last have brought.
    """

    def __init__(self, settings: PublishSettings) -> None:
        by_count = settings.every_records and settings.every_records <= _CLOSING_RECORDS
        self._is_on = settings.every_seconds is not None and not by_count
        self._marks: list[int] = []  # records that will still be waiting at each release
        self._largest = self._this_interval = self._last_interval = 0

    def begin_interval(self) -> None:
        self._last_interval = self._this_interval
        self._this_interval = 0

    def note(self, waiting: int, arrived: int, to_judge: int) -> None:
        """Update the marks at which to release, given how many records are waiting.

        `arrived` are among those waiting. `to_judge` records should be left over to evaluate the
        first version.
        """
        usual = max(_LEAST_BACKLOG, self._this_interval + self._last_interval)
        if self._is_on and waiting > (self._largest if self._marks else usual):
            step = min(_CLOSING_RECORDS, waiting // 4)
            self._marks = [step, 2 * step]
            self._largest = waiting
        if len(self._marks) > 1:
            early = min(to_judge, self._largest // 2)
            self._marks[2:] = [early] if 1.5 * self._marks[1] < early < waiting else []
        self._this_interval += arrived

    @property
    def is_absent(self) -> bool:
        """Whether versions go by the clock, and no backlog is being read."""
        return self._is_on and not self._marks

    def records_until_due(self, progress: Progress) -> int:
        """Return how many records may be learned before the next mark."""
        return progress.waiting - self._marks[-1] if self._marks else NOT_DUE

    def pass_marks(self, waiting: int) -> bool:
        """Drop the marks that have been reached, and return whether there were any."""
        ahead = [mark for mark in self._marks if mark < waiting]
        reached = ahead != self._marks
        self._marks = ahead
        return reached
