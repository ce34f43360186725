"""Rejected records, each with its place and its reason."""

from collections.abc import Iterator, Sequence
from typing import Any

from stream_logit.records.reading import Rejection
from stream_logit.settings.schema import Settings


def send_rejections(
    producer: Any, settings: Settings, rejections: Sequence[Rejection], max_bytes: int
) -> Iterator[Any]:
    """What to wait for. A copy is cut to fit the topic."""
    for partition, offset, reason, message, payload, topic in rejections:
        facts = {"topic": topic or settings.input_topic, "partition": partition, "offset": offset}
        facts |= {"reason": reason, "bytes": len(payload)}
        if settings.rejected.keep_payload:
            facts["message"] = message
        headers = [(name, str(fact).encode()) for name, fact in facts.items()]
        room = max_bytes - sum(len(value) for _, value in headers)
        copy = payload[: max(room, 0)] if settings.rejected.keep_payload else b""
        yield producer.send(
            settings.rejected_topic, copy, b"%d:%d" % (partition, offset), headers, 0
        )
