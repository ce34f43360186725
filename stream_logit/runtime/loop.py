"""The main loop: read, cut into pieces, let each model process them, release, checkpoint.

The daemon, `evaluate`, `OnlineLogit` and the demo all run it.
"""

from collections.abc import Callable

from stream_logit.base.clock import Clock
from stream_logit.base.logs import log
from stream_logit.base.trigger import Progress, Trigger
from stream_logit.evaluation.evidence import ENOUGH_OF_A_CLASS
from stream_logit.publishing.publisher import Release
from stream_logit.records.reading import Reading
from stream_logit.runtime.challengers import Challengers
from stream_logit.runtime.checkpointer import Checkpointer
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.runtime.ports import Observer
from stream_logit.runtime.reporter import Reporter
from stream_logit.runtime.schedule import Backlog, Timer
from stream_logit.source.intake import Intake
from stream_logit.source.join.stage import Join
from stream_logit.source.source import SchemaOutageError

_WAIT_SECONDS = 0.5
_LEADERS_WAIT_SECONDS = 0.05  # short, since the followers' records count towards its releases
_FIRST_VERSION_RECORDS = 1000
_PAUSE_SECONDS = 5  # without a record, after which a batch job is taken to have ended


class Loop:
    """Runs one shard: it feeds its models, and decides when to release and when to checkpoint.

    Only the champion is observed and published, and only it says where a piece ends. Without a
    checkpointer nothing is saved.
    """

    def __init__(
        self,
        intake: Intake,
        champion: Pipeline,
        observer: Observer,
        clock: Clock,
        checkpointer: Checkpointer | None = None,
        is_stopping: Callable[[], bool] = lambda: False,
        challengers: Challengers | None = None,
    ) -> None:
        self.intake = intake
        self.champion = champion
        self._challengers = challengers or Challengers(champion)
        self._observer = observer
        self._clock = clock
        self._checkpointer = checkpointer
        self._is_stopping = is_stopping
        self._publish = self.champion.settings.publish
        self._reporter = Reporter(intake, self.champion, observer, clock)
        self._timer = Timer(self._publish, clock)
        self._backlog = Backlog(self._publish)
        self._last_read = clock.monotonic()
        self._lacks_schemas = False
        self._round = 0
        self._has_released_early = False

    def turn(self) -> bool:
        """Take the next messages through every step. Return False if there were none."""
        self._reporter.report()
        reading = self._next_reading()
        join = self.intake.join
        if join:
            self._note_rejected_labels(join)
        elif reading:
            waiting = self.intake.source.behind
            self._backlog.note(waiting, reading.messages.size, self._records_for_a_verdict())
        if reading:
            self.learn(reading)
            self._last_read = self._clock.monotonic()
        else:
            self._use_the_pause()
        self._checkpoint_if_due()
        return reading is not None or bool(join and join.has_progressed)

    def learn(self, reading: Reading) -> None:
        """Learn a reading in pieces, each of which ends where something is due."""
        champion = self.champion
        rest: Reading | None = self.intake.without_repeated_rejections(champion.admit(reading))
        offsets = self.intake.source.offsets
        while rest and rest.messages.size and not self._is_stopping():
            champion.catch_up(offsets)
            if self._checkpointer:
                champion.review.note_progress(champion.learned)
            piece, rest = rest.split(self._records_until_due(rest))
            outcome = champion.process(piece)
            self._challengers.learn(outcome, offsets, self._clock.now())
            self.intake.settle(piece)
            self._reporter.record(outcome)
            if self._checkpointer:
                self._checkpointer.note_learned(piece)
            if champion.breaker.is_mended:
                self._undo_the_break()
                rest = rest and champion.admit(rest)
            self._checkpoint_if_due()
            now = self._clock.now()
            champion.publisher.take_shadow_snapshot_if_due(champion.learned, offsets, now)

    def _undo_the_break(self) -> None:
        """Roll the champion back. The challengers have learned the break too, so they copy it."""
        undone = self.champion.undo_the_break(self.intake.source.offsets)
        self._challengers.start()
        if self._checkpointer:
            log.info("The feed is mended. Going on without the last %s records.", f"{undone:,}")

    def _records_until_due(self, rest: Reading) -> int:
        """Return the size of the next piece: the records until the first trigger, at least one."""
        times = self.champion.publisher.event_time.times_of(rest)
        progress = Progress(self.champion.learned, self.intake.source.behind, times)
        triggers: list[Trigger] = [self._backlog, *self.champion.triggers]
        return max(1, min(trigger.records_until_due(progress) for trigger in triggers))

    def _checkpoint_if_due(self) -> None:
        """Release by count, by the timer or near a backlog's end; or save held rejections."""
        checkpointer = self._checkpointer
        publisher = self.champion.publisher
        peers = self.champion.role.peers()
        if self._round != publisher.round:
            self._round = publisher.round
            self._timer.lead_the_next_release()
        is_free = bool(checkpointer and checkpointer.is_free())
        is_urgent = self.champion.is_release_urgent or publisher.gate.has_reopened(peers)
        is_urgent |= publisher.is_waiting and publisher.is_release_needed
        is_backlog_ending = self._backlog.pass_marks(self.intake.source.behind)
        if publisher.counter.is_due(self.champion.learned) or is_urgent:
            self.checkpoint(release=True)
            self._timer.restart()
        elif is_free and self._timer.seconds_left <= 0:
            self._checkpoint_unless_it_can_wait()
            self._timer.restart()
            self._backlog.begin_interval()
        elif self._is_first_version_due():
            self._has_released_early = True
            self.checkpoint(release=True)
        elif is_backlog_ending:
            self._checkpoint_unless_it_can_wait()
        elif checkpointer and checkpointer.is_crowded:
            self.checkpoint(release=False)
        self._reporter.lap("checkpoint")

    def _checkpoint_unless_it_can_wait(self) -> None:
        """Take a checkpoint that the clock or a backlog calls for, or else send a heartbeat."""
        self.await_checkpoint()
        if self._checkpointer and self._checkpointer.can_wait():
            self.champion.publisher.put_off_release(self.champion.learned)
            self._reporter.review()
            self._reporter.update_stats()
            self._checkpointer.start_heartbeat()
        else:
            self.checkpoint(release=self._publish.every_seconds is not None)

    def _is_first_version_due(self) -> bool:
        """Return whether enough has been learned for a first version, ahead of the timer.

        A file that is fed within one interval would otherwise leave no record to judge it on.
        """
        if self._has_released_early or self.intake.join or not self._backlog.is_absent:
            return False
        needed = self._records_for_a_verdict()
        return bool(needed) and self.champion.learned >= max(needed, _FIRST_VERSION_RECORDS)

    def checkpoint(self, *, release: bool) -> None:
        """Wait for the running commit, release if asked to, and start the next checkpoint."""
        self.await_checkpoint()
        released = self._release() if release else Release()
        if self._checkpointer:
            self._reporter.update_stats()
            self._checkpointer.start(released)
            self._reporter.review()

    def await_checkpoint(self) -> None:
        """Block until no commit is running, and keep reporting to the observer meanwhile."""
        while self._checkpointer and not self._checkpointer.is_free(_WAIT_SECONDS):
            self._reporter.lap("checkpoint")
            self._reporter.report()

    def _release(self) -> Release:
        """Release the champion, and freeze the challengers with it."""
        gate = self.champion.publisher.gate
        was_closed = gate.reason is not None
        offsets = self.intake.source.offsets
        release = self.champion.release(offsets)
        self._challengers.freeze_with_the_champion(offsets)
        if self._checkpointer:
            self._observer.count("held_back", release.is_held_back)
            if gate.reason and not was_closed:
                holder = "breaker" if gate.trouble else "gate"
                log.warning("The %s is holding back the new model: %s.", holder, gate.reason)
            elif was_closed and not gate.reason:
                log.info("The gate is open again.")
        return release

    def _next_reading(self) -> Reading | None:
        """Wait for the next messages and read them, or return None if there are none yet.

        A Schema Registry outage is waited out, so that no good record is rejected.
        """
        source = f"schemas for shard {self.champion.role.shard}"
        try:
            has_come = self.intake.wait(self._seconds_to_wait())
            self._reporter.lap("fetch")
            reading = self.intake.read() if has_come else None
        except SchemaOutageError as error:
            self._observer.trouble(source, str(error))
            self._lacks_schemas = True
            self._clock.sleep(1)
            return None
        if self._lacks_schemas:
            self._observer.trouble(source, None)
            self._lacks_schemas = False
        self._reporter.lap("read")
        return reading

    def _seconds_to_wait(self) -> float:
        role = self.champion.role
        awaits_followers = role.publishes and role.has_peers and self.champion.has_news
        longest = _LEADERS_WAIT_SECONDS if awaits_followers else _WAIT_SECONDS
        return min(longest, max(0.01, self._timer.seconds_left))

    def _use_the_pause(self) -> None:
        has_job_ended = self._clock.monotonic() - self._last_read >= _PAUSE_SECONDS
        self.champion.follow_commands()
        self.champion.use_the_pause(has_job_ended=has_job_ended)
        self._challengers.use_the_pause(has_job_ended=has_job_ended)
        if self.champion.breaker.is_mended:
            self._undo_the_break()

    def _records_for_a_verdict(self) -> int:
        """Return how many records a first version needs for a verdict; 0 once there is one."""
        if self.champion.publisher.versions.newest or self.champion.serving.newest:
            return 0
        classes = self.champion.stats.classes
        return ENOUGH_OF_A_CLASS * sum(classes) // max(min(classes), 1)

    def _note_rejected_labels(self, join: Join) -> None:
        rejections = join.take_rejections()
        self.champion.stats.reject_labels(rejections, self._clock.now())
        self._observer.rejected_labels(rejections)
        if self._checkpointer:
            self._checkpointer.keep(rejections)
