"""Any supported file as JSON messages, streamed. From here on a file is read as a topic is."""

import codecs
import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple, cast

from rich.console import Console
from rich.progress import Progress

from stream_logit.base.errors import StreamLogitError, needs_extra
from stream_logit.files.columns import Expectation
from stream_logit.files.delimited import read_delimited
from stream_logit.model.json_codec import MAX_MESSAGE_BYTES, encode_json

STANDARD_INPUT = Path("-")
_JSON_LINES = {".jsonl", ".ndjson", ".json"}
_CHUNK_ROWS, _CHUNK_BYTES = 2048, 512 << 10


class Row(NamedTuple):
    """`line` is the row's number in Parquet."""

    line: int
    json: bytes


def name_of(file: Path) -> str:
    return "Standard input" if file == STANDARD_INPUT else str(file)


def read_rows(file: Path, expected: Expectation, *, quiet: bool = False) -> Iterator[Row]:
    source, empty = name_of(file), True
    console = Console(stderr=True)
    hidden = quiet or not console.is_terminal
    try:
        with ExitStack() as stack:
            bar = Progress(console=console, transient=True, redirect_stdout=False, disable=hidden)
            task = stack.enter_context(bar).add_task("Reading", total=None)
            raw = (
                sys.stdin.buffer if file == STANDARD_INPUT else stack.enter_context(file.open("rb"))
            )
            size = file.stat().st_size if file != STANDARD_INPUT and file.is_file() else 0

            def report(share: float) -> None:
                bar.update(task, total=1, completed=share)

            stream, suffixes = cast(io.BufferedReader, raw), {s.lower() for s in file.suffixes}
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = cast(io.BufferedReader, gzip.GzipFile(fileobj=raw))
            start = stream.peek(64).removeprefix(codecs.BOM_UTF8).lstrip()
            if start.startswith(b"PAR1") or ".parquet" in suffixes:
                seekable = stream if stream is raw and size else _spooled(stream, stack)
                rows, size = _parquet_rows(seekable, source, expected, report, quiet), 0
            elif (
                start.startswith(b"{")
                or suffixes & _JSON_LINES
                or start[:1] + start[1:].lstrip()[:1] == b"[{"
            ):
                rows = _json_rows(stream, source, start)
            else:
                table = read_delimited(stream, source, expected, quiet=quiet)
                rows = (Row(line, encode_json(expected.enveloped(row))) for line, row in table)
            for count, row in enumerate(rows):
                if size and count % 1024 == 0:
                    report(raw.tell() / size)
                empty = False
                yield row
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise StreamLogitError(f"{source} is a damaged or cut-off gzip file ({error}).") from None
    except OSError as error:
        raise StreamLogitError(f"Cannot read {source}: {error.strerror or error}.") from None
    if empty:
        raise StreamLogitError(f"{source} holds no rows.")


def in_chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += len(row.json)
        if len(chunk) == _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Parquet keeps its table of contents at the end."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def _parquet_rows(
    stream: IO[bytes],
    source: str,
    expected: Expectation,
    report: Callable[[float], None],
    quiet: bool,
) -> Iterator[Row]:
    with needs_extra("parquet"):
        from stream_logit.files.parquet import read_parquet
    for number, row in read_parquet(stream, source, expected, report, quiet=quiet):
        yield Row(number, encode_json(expected.enveloped(row)))


def _json_rows(stream: IO[bytes], source: str, start: bytes) -> Iterator[Row]:
    """An overlong line is cut just past the limit, and so is rejected like any such message."""
    if start.startswith(b"[") or start.partition(b"\n")[0].strip() == b"{":
        raise StreamLogitError(
            f"{source} is a JSON list or indented JSON, but JSON Lines is needed: one object on "
            "each line. jq -c '.[]' converts a list, and jq -c . indented objects."
        )
    for number, line in enumerate(iter(lambda: stream.readline(MAX_MESSAGE_BYTES + 3), b""), 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(MAX_MESSAGE_BYTES)
        if value := line.removeprefix(codecs.BOM_UTF8).strip():
            yield Row(number, value)
