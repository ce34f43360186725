"""Reads a weights topic. This is the only user of confluent-kafka."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from .base.errors import SettingsError, StreamLogitError, UnavailableError
from .model.assembler import VersionAssembler
from .model.following import TOPIC_CHECK_SECONDS

_ANSWER_SECONDS = 15
_POLL_SECONDS = 0.2
_DEFAULTS = {
    "bootstrap.servers": "localhost:9092",
    "client.id": "stream-logit-scorer",
    "log_level": 0,  # a failure is logged once, by the follower
}
# These win over the application's own properties, which may be those of its other consumers.
_READING = {
    "group.id": "stream-logit-scorer",  # the library demands one; it is never joined
    "auto.offset.reset": "error",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
}
# What waiting cannot cure, and what to do about it.
_FIXES = {
    KafkaError._AUTHENTICATION: "Check the sasl properties in client.",
    KafkaError._SSL: "Check security.protocol and the ssl properties in client.",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Grant this user Read on the topic.",
    KafkaError.TOPIC_EXCEPTION: "Check the topic's name.",
}


class WeightsTopic:
    """A weights topic, and the properties with which to reach it."""

    def __init__(
        self, topic: str, servers: str | Sequence[str] | None, client: Mapping[str, Any]
    ) -> None:
        """Check the properties, without connecting. Raises SettingsError for a bad one."""
        self._topic = topic
        self._properties: dict[str, Any] = {**_DEFAULTS, **client}
        if servers:
            listed = servers if isinstance(servers, str) else ",".join(servers)
            self._properties["bootstrap.servers"] = listed
        try:
            Consumer(self._properties | _READING | {"bootstrap.servers": ""}).close()
        except (KafkaException, TypeError, ValueError) as error:
            cause = error.args[0].str() if isinstance(error, KafkaException) else error
            raise SettingsError(
                f"Bad property in client ({cause}). "
                "It takes confluent-kafka's names, such as security.protocol."
            ) from None

    def follow(
        self, name: str | None, stop: threading.Event, take: Callable[[VersionAssembler], None]
    ) -> None:
        """Read the topic from its start until `stop` is set, or raise a StreamLogitError.

        `take` is called after each poll, once everything that was already there has been read. It
        keeps to the model `name`, or else to the one that the topic holds by then.
        """
        try:
            with closing(_Connection(self._topic, self._properties, stop)) as connection:
                reader = VersionAssembler(self._topic, name)
                while not stop.is_set():
                    connection.check_topic_if_due()
                    connection.read_into(reader)
                    if connection.is_caught_up:
                        reader.name = reader.name or reader.last_writer
                        take(reader)
        except KafkaException as error:
            raise self._in_words(error.args[0]) from None

    def _in_words(self, error: KafkaError) -> StreamLogitError:
        """Turn the library's error into one that gives the cause and the fix."""
        if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return UnavailableError(f"The topic {self._topic} does not exist yet.")
        servers = self._properties["bootstrap.servers"]
        failure = f"Cannot read {self._topic} from Kafka at {servers} ({error.str()})."
        if fix := _FIXES.get(error.code()):
            return StreamLogitError(f"{failure} {fix}")
        return UnavailableError(
            f"{failure} Check that it is running, its address, and security.protocol in client."
        )


class _Connection:
    """One reading of a topic from its start. Its methods raise KafkaException."""

    def __init__(self, topic: str, properties: dict[str, Any], stop: threading.Event) -> None:
        self._topic = topic
        self._stop = stop
        self._topic_id: str | None = None
        self._next_check = time.monotonic()
        self.is_caught_up = False
        # The library reports these through a callback. One that held `self` would keep the admin
        # client's connections open, since those close only when the client is freed.
        self._failures: list[KafkaError] = []
        properties = properties | {"error_cb": self._failures.append}
        self._admin = AdminClient(properties)
        self._consumer = Consumer(properties | _READING)
        self._consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])

    def close(self) -> None:
        self._consumer.close()
        del self._admin

    def read_into(self, reader: VersionAssembler) -> None:
        """Wait briefly for a message, and give it to the reader."""
        message = self._consumer.poll(_POLL_SECONDS)
        self._raise_failures()
        if message is None:
            return
        error = message.error()
        if error is None:
            reader.add_message(message.key(), message.value(), dict(message.headers() or ()))
        elif error.code() == KafkaError._PARTITION_EOF:
            self.is_caught_up = True
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # no group is needed
            raise KafkaException(error)

    def check_topic_if_due(self) -> None:
        """Raise an error if the topic is gone, or has been made again since the first check."""
        if time.monotonic() < self._next_check:
            return
        topics = TopicCollection([self._topic])
        answer = self._admin.describe_topics(topics, request_timeout=_ANSWER_SECONDS)[self._topic]
        self._admin.poll(0)
        while not answer.done():
            if self._stop.is_set():
                return
            self._admin.poll(0.02)
            self._raise_failures()
        topic_id = str(answer.result().topic_id)
        if self._topic_id not in (None, topic_id):
            raise UnavailableError(f"The topic {self._topic} was deleted.")
        self._topic_id = topic_id
        self._next_check = time.monotonic() + TOPIC_CHECK_SECONDS

    def _raise_failures(self) -> None:
        """Raise what the library has reported, unless it can go on with another broker."""
        reported = self._failures.copy()
        self._failures.clear()
        for error in reported:
            if error.code() in _FIXES or error.code() == KafkaError._ALL_BROKERS_DOWN:
                raise KafkaException(error)
