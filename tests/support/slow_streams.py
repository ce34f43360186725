"""Plays hours of a slow stream to a large model on a fake clock, and counts what it writes."""

import gzip
import json
from collections import Counter

import numpy as np
import zstandard

from stream_logit.kafka.store.state_log import StateWriter
from stream_logit.kafka.store.weights_log import WeightsWriter
from stream_logit.publishing.history.index import Index
from stream_logit.state.common import Position
from tests.support import streams
from tests.support.engine import Rig

TICK = 10  # seconds
_MESSAGE_LIMIT = 1 << 20


def compact(record):
    return json.dumps(record, separators=(",", ":")).encode()


def drifting_clicks(count, seed):
    """Clicks whose labels follow the counts ever less, and from the middle on other categories."""
    records = streams.clicks(count, seed)
    draw = np.random.default_rng([seed, 1])
    for n, record in enumerate(records):
        share = n / count
        fields = range(1, 9) if share < 0.5 else range(3, 11)
        codes = np.array([int(record[f"C{k}"], 16) for k in fields])
        counts = np.log1p([record["I1"], record["I2"], record["I3"]]).sum() - 6.3
        logit = (1 - 2 * share) * counts / 3 + np.sin(codes).sum() / 2 - 1.2
        record["label"] = int(draw.random() < 1 / (1 + np.exp(-logit)))
    return records


class CountingStore:
    """Counts the bytes of each topic's messages, as the daemon's own writers make and pack them."""

    def __init__(self, settings):
        self.index = Index()
        self.written = Counter()
        self.versions = 0
        self._settings = settings
        self._state = StateWriter({}, _MESSAGE_LIMIT)
        self._weights = WeightsWriter(0, _MESSAGE_LIMIT)

    def is_ours(self):
        return True

    def commit(self, checkpoint):
        for state in checkpoint.states.values():
            messages = self._state.messages(state.stored())
            self.written["state"] += sum(len(key) + len(value or b"") for key, value in messages)
        if checkpoint.heartbeat:
            self.written["state"] += len(self._state.heartbeat_message(checkpoint.heartbeat)[1])
        if checkpoint.model:
            self.versions += 1
            parts = (value or b"" for _, value, _ in self._weights.messages(checkpoint.model))
            self.written["weights"] += sum(len(gzip.compress(part, 1)) for part in parts)
        if savepoint := checkpoint.savepoint:
            blocks = StateWriter({}, _MESSAGE_LIMIT).messages(savepoint.packed().stored())
            self.written["history"] += sum(len(zstandard.compress(block, 1)) for _, block in blocks)
            self.index = self.index.with_kept(savepoint.listed(), self._settings.history)


def trained_state(features, records):
    rig = Rig({"model.max_features": features})
    return rig.send(streams.clicks(records)).idle().state


def serving(state, features, settings=None, **options):
    """A rig that has restored the state and published it, and reads a new topic."""
    state = state.with_parts(Position({}))
    rig = Rig({"model.max_features": features} | (settings or {}), state=state, **options)
    rig.pipeline.publisher.owe_a_release()
    rig.loop.checkpoint(release=True)
    return rig


def play(rig, records, a_tick):
    """Send so many records every ten seconds, and return the published model's log loss."""
    for first in range(0, len(records), a_tick):
        rig.send(map(compact, records[first : first + a_tick])).idle(TICK)
    return _published_loss(rig)


def play_with_a_version_each_tick(state, features, records, a_tick):
    """The same loss, from releases that are never written."""
    rig = serving(state, features, saves=False)
    for first in range(0, len(records), a_tick):
        rig.send(records[first : first + a_tick]).drain().loop.checkpoint(release=True)
    return _published_loss(rig)


def _published_loss(rig):
    scored = [each for each in rig.monitor.outcomes if each.published is not None]
    logits = np.concatenate([each.published for each in scored])
    labels = np.concatenate([each.labels for each in scored])
    return np.logaddexp(0, np.where(labels, -logits, logits)).mean()
