"""Whole versions of a model, out of the messages of its weights topic."""

import re
from collections.abc import Mapping
from typing import Any

from ..base.errors import StreamLogitError

_NAME = re.compile(rb'"name": ?"([^"]*)"')  # a model's first such member is its own name


class VersionAssembler:
    """Collects the newest version of a model from the weights topic's messages, given in order.

    Only all the parts of one version make a model. With a `name`, other models are passed over.
    Without one, the model is that of `last_writer`, the name in the last message.
    """

    def __init__(self, topic: str, name: str | None = None) -> None:
        self.topic = topic
        self.name = name
        self.last_writer: str | None = None
        self.most_parts = 0
        self._forget_versions()

    def _forget_versions(self) -> None:
        self._coming: dict[bytes | None, bytes] = {}
        self.whole_parts: list[bytes] = []
        self.highest_version = 0
        self.whole_version = 0

    def add_message(
        self, key: bytes | None, value: bytes | None, headers: Mapping[str, Any]
    ) -> None:
        """Take in the topic's next message. Raises StreamLogitError if it is not a model's."""
        if value is None:
            return
        try:
            version = int(headers["version"])
            parts = int(headers["parts"])
        except (KeyError, TypeError, ValueError):
            raise StreamLogitError(
                f"The topic {self.topic} holds messages that are not stream-logit models. "
                "Check publish.topic."
            ) from None
        self.most_parts = max(self.most_parts, parts)
        found = _NAME.search(value)
        writer = found[1].decode(errors="replace") if found else None
        if not self.name and writer != self.last_writer:
            self._forget_versions()
        self.last_writer = writer
        if self.name and writer != self.name:
            return
        if version > self.highest_version:
            self.highest_version = version
            self._coming = {}
        if version == self.highest_version:
            self._coming[key] = value
            if len(self._coming) == parts:
                self.whole_version = version
                self.whole_parts = list(self._coming.values())


def about_another_writer(topic: str, reader: VersionAssembler) -> str | None:
    """Say so if the last model in a topic is not the one that its reader keeps to."""
    if reader.last_writer in (None, reader.name):
        return None
    return (
        f"The topic {topic} now holds the model {reader.last_writer}, which is passed over for "
        f"{reader.name}. Give each model its own publish.topic, or restart to follow the new one."
    )
