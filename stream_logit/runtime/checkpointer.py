"""Commits a shard's checkpoints in the background, one at a time, while it goes on learning."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

from stream_logit.base.clock import Clock
from stream_logit.base.errors import UnavailableError
from stream_logit.base.logs import log
from stream_logit.publishing.candidate import Candidate
from stream_logit.publishing.history.schedule import SavepointSchedule
from stream_logit.publishing.publisher import Release
from stream_logit.records.reading import Reading, Rejection
from stream_logit.runtime.challengers import Challengers
from stream_logit.runtime.heartbeat import Heartbeat
from stream_logit.runtime.pacing import LONGEST_WAIT_SECONDS, Pacer
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.runtime.ports import Checkpoint, CheckpointStore, Observer
from stream_logit.sharding.exchange import Contribution
from stream_logit.source.intake import Intake
from stream_logit.state.codec import State

Runner = Callable[[Callable[[], None]], None]
_MAX_HELD_REJECTIONS = 50_000
_MAX_HELD_BYTES = 16 << 20


def in_a_thread(work: Callable[[], None]) -> None:
    """Run the work in a new daemon thread.

    A pool will not do: a commit can block for ever, and must not keep the process alive.
    """
    threading.Thread(target=work, name="checkpoint", daemon=True).start()


@dataclass(frozen=True)
class _Commit:
    """All that the checkpoint's thread needs, taken while the shard stood still."""

    checkpoint: Checkpoint
    state: State
    candidate: Candidate | None
    contributions: dict[str, Contribution]
    keeps_a_savepoint: bool
    drift_count: int
    warnings: list[str]
    started: float


class Checkpointer:
    """Builds a shard's checkpoints and commits them in the background, one at a time.

    `saved_offsets` are the offsets of the last checkpoint, or None if there is none for this topic
    and these settings. `longest_wait` is for how many seconds a release may be put off.
    """

    def __init__(
        self,
        intake: Intake,
        pipeline: Pipeline,
        store: CheckpointStore,
        observer: Observer,
        clock: Clock,
        *,
        saved_offsets: dict[int, int] | None = None,
        run: Runner = in_a_thread,
        challengers: Challengers | None = None,
        longest_wait: float = LONGEST_WAIT_SECONDS,
    ) -> None:
        self._intake = intake
        self._pipeline = pipeline
        self._challengers = challengers or Challengers(pipeline)
        self._store = store
        self._observer = observer
        self._clock = clock
        self._saved_offsets = saved_offsets
        self._run = run
        self._savepoints = SavepointSchedule(pipeline.settings, clock)
        self._pacer = Pacer(pipeline, clock, longest_wait)
        self._last_heartbeat: str | None = None
        self._rejections: list[Rejection] = []
        self._rejected_bytes = 0
        self._running: Future[None] | None = None
        self._deadline = 0.0

    def note_learned(self, piece: Reading) -> None:
        """Take note of a piece that the next checkpoint will cover."""
        self.keep(piece.rejections)
        self._pacer.note_learned(piece)
        self._savepoints.note_input(piece.messages.value_bytes)

    def keep(self, rejections: list[Rejection]) -> None:
        """Hold rejected records until the next checkpoint commits them."""
        self._rejections += rejections
        self._rejected_bytes += sum(len(each.payload) for each in rejections)

    @property
    def is_crowded(self) -> bool:
        """Whether so many rejected records are held that a checkpoint should be taken now."""
        too_many = len(self._rejections) > _MAX_HELD_REJECTIONS
        return too_many or self._rejected_bytes > _MAX_HELD_BYTES

    def is_free(self, wait_seconds: float = 0) -> bool:
        """Return whether no commit is running, after waiting up to `wait_seconds` for it.

        Raises the error that made the last checkpoint fail. Raises UnavailableError if waiting is
        pointless, because the shard has moved or the commit has timed out.
        """
        if self._running:
            try:
                self._running.result(wait_seconds)
            except TimeoutError:
                if wait_seconds and not self._store.is_ours():
                    shard = self._pipeline.role.shard
                    raise UnavailableError(
                        f"Shard {shard} has moved to another instance."
                    ) from None
                if self._clock.monotonic() < self._deadline:
                    return False
                self._observer.count("failed_checkpoint")
                raise UnavailableError("Kafka did not confirm a checkpoint in time.") from None
            self._running = None
        return True

    def can_wait(self) -> bool:
        """Return whether a release may be put off. It may not if the user's history needs one."""
        is_asked_for = self._pipeline.settings.history.every_seconds != "auto"
        if is_asked_for and self._savepoints.is_due(self._store.index, has_new_version=True):
            return False
        return self._pacer.allows_waiting()

    def start_heartbeat(self) -> None:
        """Start committing a heartbeat, if it says anything new. Call it once `is_free` is true."""
        heartbeat = Heartbeat(
            shard=self._pipeline.role.shard,
            offsets=self._intake.source.offsets,
            summary=self._pipeline.stats.summary(),
        )
        text = heartbeat.model_dump_json()
        if text != self._last_heartbeat:
            self._last_heartbeat = text
            checkpoint = Checkpoint({}, offsets=heartbeat.offsets, heartbeat=heartbeat)
            self._begin(partial(self._commit_heartbeat, checkpoint, heartbeat), checkpoint)

    def start(self, release: Release, *, even_without_news: bool = False) -> bool:
        """Start committing a checkpoint, or return False if there is nothing new to save.

        Call it only once `is_free` is true.
        """
        pipeline = self._pipeline
        started = self._clock.monotonic()
        offsets = dict(self._intake.source.offsets)
        self._update_savepoint_schedule(release)
        has_new_version = release.candidate is not None
        keeps_a_savepoint = self._savepoints.is_due(
            self._store.index, has_new_version=has_new_version
        )
        has_news = release.is_news or self._rejections or pipeline.stats.has_news
        is_needed = even_without_news or has_news or keeps_a_savepoint
        if not is_needed and offsets == self._saved_offsets:
            return False

        pipeline.stats.begin_checkpoint()
        state = self.state()
        if release.is_news:
            self._pacer.note_release(release, state.size)
        if pipeline.breaker.can_use_a_checkpoint(pipeline.learned):
            pipeline.breaker.keep(state, pipeline.learned, offsets)
        commit = _Commit(
            checkpoint=Checkpoint({pipeline.role.shard: state}, None, self._rejections, offsets),
            state=state,
            candidate=release.candidate,
            contributions=self._challengers.contributions(state) if pipeline.role.has_peers else {},
            keeps_a_savepoint=keeps_a_savepoint,
            drift_count=pipeline.stats.drift_count,
            warnings=pipeline.publisher.gate.warnings,
            started=started,
        )
        self._saved_offsets = offsets
        self._rejections = []
        self._rejected_bytes = 0
        self._begin(partial(self._commit, commit), commit.checkpoint)
        return True

    def _begin(self, commit: Callable[[], None], checkpoint: Checkpoint) -> None:
        self._running = Future()
        self._deadline = self._clock.monotonic() + checkpoint.timeout_seconds
        self._run(partial(self._commit_and_tell, commit, self._running))

    def state(self) -> State:
        """Collect the state of the intake, the models and, if the shard publishes, the charts."""
        state = State.saved_by([*self._intake.stateful_parts, *self._pipeline.stateful_parts])
        state = self._challengers.added_to(state)
        if self._pipeline.role.publishes:
            return state.with_all_of(self._observer.charts())
        return state

    def _update_savepoint_schedule(self, release: Release) -> None:
        """Tell the schedule what has happened since the last checkpoint."""
        pipeline = self._pipeline
        index = self._store.index
        if release.is_news or pipeline.has_news:
            self._savepoints.note_learning()
        elif index and (served := pipeline.publisher.served_as_learned()):
            self._savepoints.note_served(served, index)

    def _commit_and_tell(self, commit: Callable[[], None], done: Future[None]) -> None:
        try:
            commit()
            done.set_result(None)
        except Exception as error:
            self._observer.count("failed_checkpoint")
            done.set_exception(error)

    def _commit_heartbeat(self, checkpoint: Checkpoint, heartbeat: Heartbeat) -> None:
        self._store.commit(checkpoint)
        self._observer.heard(heartbeat)

    def _commit(self, commit: _Commit) -> None:
        """Build the model and the savepoint, commit, and then let the process act on them."""
        settings = self._pipeline.settings
        role = self._pipeline.role
        candidate = commit.candidate
        model = None
        savepoint = None
        if candidate:
            model = candidate.to_compact_model(settings, self._observer.measures(), self._clock)
            self._savepoints.note_version(model, candidate)
        if commit.keeps_a_savepoint:
            savepoint = self._savepoints.take(commit.state, commit.warnings, commit.drift_count)

        self._store.commit(replace(commit.checkpoint, model=model, savepoint=savepoint))

        # Only now is any of it a fact that others may act on.
        if commit.contributions:
            self._pipeline.exchange.offer_all(role.shard, commit.state, commit.contributions)
        if candidate and model:
            self._pipeline.serving.offer(model, candidate.to_serve(settings))
            log.debug("Published version %d, after %d records.", model.version, model.records)
        seconds = self._clock.monotonic() - commit.started
        self._observer.checkpointed(role.shard, commit.state, seconds)
