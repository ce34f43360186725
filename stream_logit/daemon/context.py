"""What the threads of one daemon share."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_logit.base.errors import RefusedError, StreamLogitError, UnavailableError
from stream_logit.base.logs import log
from stream_logit.base.state import State
from stream_logit.engine.account import serial_of
from stream_logit.engine.exchange import Exchange
from stream_logit.kafka.client.clients import Clients
from stream_logit.kafka.client.cluster import Topic
from stream_logit.kafka.client.group import Group
from stream_logit.model.published import Model
from stream_logit.observe.monitor import Monitor
from stream_logit.settings.schema import Settings

# Longer than a heartbeat, so that a fenced owner learns whether the shard is still its own.
_RETRY_SECONDS = 1.5
_MOST_REFUSALS = 3


class Held(NamedTuple):
    """A shard's last checkpoint, and the id of the state topic that it is in.

    One that was only read may not be the very last, so its writer goes first.
    """

    state: State
    topic_id: str | None
    looks_to_wait: int = 0


@dataclass
class Context:
    settings: Settings
    clients: Clients
    monitor: Monitor
    group: Group
    fail: Callable[[BaseException], None]
    warm_start: Model | None = None
    topics: dict[str, Topic | None] = field(default_factory=dict)  # those read, as last seen
    last_ends: dict[str, dict[int, int]] = field(default_factory=dict)  # by topic id
    own_topics: dict[str, str | None] = field(default_factory=dict)  # their ids, as last seen
    held: dict[int, Held] = field(default_factory=dict)
    refusals: Counter[str] = field(default_factory=Counter)  # in a row, by who met them
    history_id: str | None = None  # of the topic that the leader has open
    history_news: threading.Event = field(default_factory=threading.Event)

    _holding: threading.Lock = field(default_factory=threading.Lock)

    def hold(self, shard: int, new: Held | None, instead_of: Held | None = None) -> None:
        """One that was only read takes the place only of an earlier one."""
        with self._holding:
            old = self.held.get(shard)
            if instead_of and old is not instead_of:
                return
            if not new:
                self.held.pop(shard, None)
            elif (
                instead_of
                or not (old and new.looks_to_wait)
                or serial_of(new.state) > serial_of(old.state)
            ):
                self.held[shard] = new

    @property
    def exchange(self) -> Exchange:
        return self.monitor.exchange

    def keep_trying(self, name: str, work: Callable[[], None], stop: threading.Event) -> bool:
        """Repeats `work` while it meets outages. True if it came to its end."""
        while not stop.is_set():
            try:
                work()
                self.monitor.trouble(name, None)
                return True
            except UnavailableError as error:
                self.refusals[name] += isinstance(error, RefusedError)
                if self.refusals[name] >= _MOST_REFUSALS:
                    raise StreamLogitError(str(error)) from None
                if not stop.is_set():
                    log.debug("%s: %s", name, error)
                    self.monitor.trouble(name, str(error))
                stop.wait(_RETRY_SECONDS)
        self.monitor.trouble(name, None, recovered=False)
        return False

    def start_thread(self, name: str, work: Callable[[], object]) -> threading.Thread:
        """An error in it ends the daemon. It never keeps the process alive."""

        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.fail(error)

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread
