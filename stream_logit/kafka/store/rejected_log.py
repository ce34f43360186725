"""Rejected records, each with its place and its reason."""

import time
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any

from stream_logit.kafka.client import seams
from stream_logit.kafka.client.packing import pack, sized, varint
from stream_logit.records.reading import Rejection
from stream_logit.settings.schema import Settings

_OFFSET, _BYTES, _MESSAGE = sized(b"offset"), sized(b"bytes"), sized(b"message")


def send_rejections(
    producer: Any, settings: Settings, rejections: Sequence[Rejection], max_bytes: int
) -> Iterator[Any]:
    """What to wait for. A copy is cut to fit the topic."""
    now = repeat(time.time_ns() // 1_000_000)
    for batch in pack(_contents(settings, rejections, max_bytes), now, max_bytes):
        yield seams.send_packed(producer, settings.rejected_topic, 0, batch)


def _contents(
    settings: Settings, rejections: Sequence[Rejection], max_bytes: int
) -> Iterator[bytes]:
    """The headers are topic, partition, offset, reason, bytes and, with the payload, message."""
    keep = settings.rejected.keep_payload

    @cache
    def around_offset(topic: str | None, partition: int, reason: str) -> tuple[bytes, bytes]:
        before = _header("topic", topic or settings.input_topic) + _header("partition", partition)
        return varint(5 + keep) + before + _OFFSET, _header("reason", reason) + _BYTES

    for partition, offset, reason, message, payload, topic in rejections:
        before, after = around_offset(topic, partition, reason)
        headers = before + sized(b"%d" % offset) + after + sized(b"%d" % len(payload))
        if keep:
            headers += _MESSAGE + sized(message.encode())
        copy = payload[: max(max_bytes - len(headers), 0)] if keep else b""
        yield sized(b"%d:%d" % (partition, offset)) + sized(copy) + headers


def _header(name: str, value: object) -> bytes:
    return sized(name.encode()) + sized(str(value).encode())
