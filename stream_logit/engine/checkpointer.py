"""Commits a shard's checkpoints in the background, one at a time, while it goes on learning."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from stream_logit.base.clock import Clock
from stream_logit.base.errors import UnavailableError
from stream_logit.base.logs import log
from stream_logit.engine.candidate import Candidate
from stream_logit.engine.exchange import Contribution
from stream_logit.engine.join.stage import Join
from stream_logit.engine.pipeline import Pipeline, Release
from stream_logit.engine.ports import Checkpoint, Observer, Store
from stream_logit.records.reading import Rejection
from stream_logit.settings.schema import Settings

Runner = Callable[[Callable[[], None]], None]
_MAX_HELD_REJECTIONS, _MAX_HELD_BYTES = 50_000, 16 << 20


def in_a_thread(work: Callable[[], None]) -> None:
    """Not a pool: a commit can block for ever, and must not keep the process alive."""
    threading.Thread(target=work, name="checkpoint", daemon=True).start()


class Checkpointer:
    """`saved_offsets` are those of the last checkpoint, if it is of this topic."""

    def __init__(
        self,
        settings: Settings,
        pipeline: Pipeline,
        store: Store,
        observer: Observer,
        clock: Clock,
        run: Runner = in_a_thread,
    ) -> None:
        self._settings, self._pipeline, self._store = settings, pipeline, store
        self._observer, self._clock, self._run = observer, clock, run
        self.saved_offsets: dict[int, int] | None = None
        self._rejections: list[Rejection] = []
        self._rejected_bytes, self._deadline = 0, 0.0
        self._running: Future[None] | None = None

    def keep(self, rejections: list[Rejection]) -> None:
        self._rejections += rejections
        self._rejected_bytes += sum(len(each.payload) for each in rejections)

    @property
    def is_crowded(self) -> bool:
        too_many = len(self._rejections) > _MAX_HELD_REJECTIONS
        return too_many or self._rejected_bytes > _MAX_HELD_BYTES

    def is_free(self, wait_seconds: float = 0) -> bool:
        """Raises whatever made the last checkpoint fail, or makes waiting for it pointless."""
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

    def start(self, release: Release, join: Join | None) -> bool:
        """Once it is free. False if there is nothing new to keep."""
        pipeline, started = self._pipeline, self._clock.monotonic()
        has_news = release.is_news or self._rejections or pipeline.account.has_news
        if not has_news and pipeline.offsets == self.saved_offsets:
            return False
        state, self.saved_offsets = pipeline.save(), dict(pipeline.offsets)
        state = state | join.save() if join else state
        state = state | self._observer.charts() if pipeline.role.publishes else state
        checkpoint = Checkpoint(
            {pipeline.role.shard: state}, None, self._rejections, self.saved_offsets
        )
        offer = pipeline.publisher.contribution(state) if pipeline.role.has_peers else None
        self._rejections, self._rejected_bytes = [], 0
        self._running, self._deadline = Future(), started + checkpoint.patience_seconds
        self._run(
            partial(self._commit, self._running, checkpoint, release.candidate, offer, started)
        )
        return True

    def _commit(
        self,
        done: Future[None],
        checkpoint: Checkpoint,
        candidate: Candidate | None,
        offer: Contribution | None,
        started: float,
    ) -> None:
        role, observer = self._pipeline.role, self._observer
        try:
            model = None
            if candidate:
                model = candidate.to_compact_model(self._settings, observer.measures(), self._clock)
            self._store.commit(replace(checkpoint, model=model))
            # Only now is any of it a fact that others may act on.
            if offer:
                role.exchange.offer(role.shard, offer)
            if candidate and model:
                observer.published(model)
                role.exchange.served.offer(model, candidate.snapshot)
                log.debug("Published version %d, after %d records.", model.version, model.records)
            state = checkpoint.states[role.shard]
            assert state
            observer.checkpointed(role.shard, state, self._clock.monotonic() - started)
            done.set_result(None)
        except Exception as error:
            observer.count("failed_checkpoint")
            done.set_exception(error)
