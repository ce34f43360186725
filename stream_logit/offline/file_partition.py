"""A file as a topic of one partition."""

from collections.abc import Iterator

from stream_logit.files.rows import Chunk
from stream_logit.records.messages import Messages


class FilePartition:
    """The engine's `Partitions`. Its end is not known before it is reached."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks, self._is_read = chunks, False
        self.positions = {0: 0}

    def fetch(self, seconds: float) -> None: ...

    def take(self, partition: int) -> Messages | None:
        if not (chunk := next(self._chunks, None)):
            self._is_read = True
            return None
        self.positions[0] = chunk.lines[-1] + 1
        return Messages.of(chunk.values, chunk.lines)

    def end(self, partition: int) -> int | None:
        return self.positions[0] if self._is_read else None

    def pause(self, partition: int) -> None: ...
