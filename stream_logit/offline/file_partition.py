"""A file as a topic of one partition."""

from collections.abc import Iterable

from stream_logit.files.rows import Row, in_chunks
from stream_logit.records.messages import Messages


class FilePartition:
    """The engine's `Partitions`. Its end is not known before it is reached."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._chunks = in_chunks(rows)
        self.positions, self.is_read = {0: 0}, False

    def fetch(self, seconds: float) -> None: ...

    def take(self, partition: int) -> Messages | None:
        if not (chunk := next(self._chunks, None)):
            self.is_read = True
            return None
        lines, values = zip(*chunk, strict=True)
        self.positions[0] = lines[-1] + 1
        return Messages.of(values, lines)

    def end(self, partition: int) -> int | None:
        return self.positions[0] if self.is_read else None

    def pause(self, partition: int) -> None: ...
