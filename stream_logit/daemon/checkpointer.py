"""Commits a shard's checkpoints in the background, one at a time, while it goes on learning."""

import threading
import time
from concurrent.futures import Future
from dataclasses import replace

from stream_logit.base.errors import UnavailableError
from stream_logit.base.state import State
from stream_logit.daemon.context import Context
from stream_logit.engine.exchange import Contribution
from stream_logit.engine.publisher import Candidate
from stream_logit.kafka.store.transactions import Checkpoint, Store
from stream_logit.observe.publication import publish_here

OUTCOMES = ("learned", "rejected", "skipped")


def counts_of(state: State) -> dict[str, int]:
    return {outcome: state.facts[outcome] for outcome in OUTCOMES}


class Checkpointer:
    def __init__(self, context: Context, store: Store, shard: int) -> None:
        self._context, self._store, self._shard = context, store, shard
        self._running: Future[None] | None = None
        self._started = self._deadline = 0.0

    def start(
        self,
        checkpoint: Checkpoint,
        candidate: Candidate | None,
        offer: Contribution | None,
        started: float,
    ) -> None:
        """`started` is when the shard began to copy its state."""
        self._running, self._started = Future(), started
        self._deadline = started + checkpoint.patience_seconds
        work = (self._running, checkpoint, candidate, offer)
        # Not a pool: a commit can block for ever, and must not keep the process alive.
        threading.Thread(target=self._commit, args=work, name="checkpoint", daemon=True).start()

    def is_free(self, wait_seconds: float = 0) -> bool:
        """Raises whatever made the last checkpoint fail."""
        if self._running:
            try:
                self._running.result(wait_seconds)
            except TimeoutError:
                if time.monotonic() < self._deadline:
                    return False
                self._context.monitor.count("failed_checkpoint")
                raise UnavailableError("Kafka did not confirm a checkpoint in time.") from None
            self._running = None
        return True

    def _commit(
        self,
        done: Future[None],
        checkpoint: Checkpoint,
        candidate: Candidate | None,
        offer: Contribution | None,
    ) -> None:
        context, shard, monitor = self._context, self._shard, self._context.monitor
        try:
            model = None
            if candidate:
                model = candidate.to_model(context.settings, monitor.quality().measures)
            context.group.membership(shard)
            self._store.commit(
                replace(checkpoint, model=model), lambda: context.group.membership(shard)
            )
            # Only now is any of it a fact that others may act on.
            if offer:
                context.exchange.offer(shard, offer)
            if candidate and model:
                context.exchange.served = candidate.snapshot
                publish_here(monitor, model)
            state = checkpoint.states[shard]
            assert state
            monitor.checkpointed(shard, counts_of(state), time.monotonic() - self._started)
            done.set_result(None)
        except Exception as error:
            monitor.count("failed_checkpoint")
            done.set_exception(error)
