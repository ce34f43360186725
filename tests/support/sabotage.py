"""Run inside a daemon before it starts, to make it fail at a chosen moment."""

import os
import signal
import uuid

from stream_logit.kafka.store import transactions as store
from stream_logit.kafka.store.transactions import Store

STEPS = ["_begin", "_send_states", "_send_model", "_send_rejections", "_confirm_sends"]
STEPS += ["_confirm_topic", "_send_offsets", "_end"]


def _at_commit(number, act):
    """Calls `act` before the `number`th commit that holds a model."""
    commit, seen = Store.commit, []

    def counted(self, checkpoint, membership):
        seen.extend([True] if checkpoint.model else [])
        if checkpoint.model and len(seen) == number:
            act(self)
        commit(self, checkpoint, membership)

    Store.commit = counted


def die_after_step(step):
    def arm(self):
        usual = getattr(self, step)

        def fatal(*arguments):
            usual(*arguments)
            self._producer.flush()
            os.kill(os.getpid(), signal.SIGKILL)

        setattr(self, step, fatal)

    _at_commit(2, arm)


def freeze_before_commit(*, transactional_id=True, generation=True):
    """Stops until SIGCONT, with a checkpoint in hand. Either fence can be turned off."""
    if not transactional_id:
        store.transactional_id = lambda *_: uuid.uuid4().hex
    if not generation:
        send = Store._send_offsets
        Store._send_offsets = lambda self, held, _: send(
            self, held, lambda: self._settings.model_name
        )
    store.discard = lambda _: None  # else its own tidying up might beat the fences to it
    _at_commit(2, lambda _: signal.raise_signal(signal.SIGSTOP))
