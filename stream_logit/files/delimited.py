"""CSV and its relatives. The header is the row that holds the label's name."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import IO, Any

from stream_logit.base.errors import StreamLogitError
from stream_logit.base.logs import log
from stream_logit.files.cells import Column, is_number
from stream_logit.files.columns import Expectation
from stream_logit.model.json_codec import MAX_MESSAGE_BYTES

_DELIMITERS = "\t;|, "  # a comma comes late, since it may also be inside numbers
_SAMPLE_LINES = 50


def read_delimited(
    stream: IO[bytes], source: str, expected: Expectation, *, quiet: bool
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row, with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
    text = io.TextIOWrapper(stream, "utf-8-sig", newline="")  # once let go, it closes the stream
    lines = _lines(text, source)
    sample = list(islice(lines, _SAMPLE_LINES))
    delimiter = max(_DELIMITERS, key=lambda each: _fitness(sample, each, expected))
    header, first_line = _find_header(_sample_rows(sample, delimiter), expected)
    rows = _rows(chain(sample[first_line - 1 :], lines), delimiter, source, first_line)
    _, first = next(rows, (0, []))
    if not first:
        return
    if not header:
        rows = chain([(first_line, first)], rows)
    names = first if header else _numbered(len(_trimmed(first)), expected)
    names = expected.names_for(names, source, quiet=quiet)
    if not quiet:
        if any(line.strip(f"{_DELIMITERS}\r\n") for line in sample[: first_line - 1]):
            log.info("%s: the table starts on line %d.", source, first_line)
        if "" in _trimmed(names):
            log.warning(
                "%s: column %d has no name, so it is left out.", source, names.index("") + 1
            )
    role, width = expected.rules.role, len(_trimmed(names))
    columns = [Column(name, role(name), expected.decimal_comma) for name in names]
    for line, cells in rows:
        if header and cells[1:] == first[1:] and cells[0].lstrip("\ufeff") == first[0]:
            continue  # files that were joined repeat their header
        try:
            if len(cells) < width or any(cells[width:]):
                raise ValueError(
                    f"the row has {len(_trimmed(cells))} cells, but the table has {width} columns. "
                    f"Complete the row, or put quotes around a cell that holds {delimiter!r}"
                )
            yield line, {c.name: c.value(v) for c, v in zip(columns, cells, strict=False) if c.name}
        except ValueError as error:
            raise StreamLogitError(f"{source}, line {line}: {error}.") from None


def _lines(text: IO[str], source: str) -> Iterator[str]:
    try:
        while line := text.readline(MAX_MESSAGE_BYTES + 1):
            if len(line) > MAX_MESSAGE_BYTES:
                raise StreamLogitError(f"{source} has a line over 1 MiB, the limit for a record.")
            if "\0" in line:
                raise UnicodeError
            yield line
    except UnicodeError:
        raise StreamLogitError(
            f"{source} is not UTF-8 text. Save it as 'CSV UTF-8', JSON Lines or Parquet."
        ) from None


def _rows(
    lines: Iterable[str], delimiter: str, source: str, first_line: int = 1
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise StreamLogitError(
            f"{source}, line {line}: a quoted cell is not closed properly ({error}). End it with "
            'a quote directly before the separator, and write a quote inside it as "".'
        ) from None


def _sample_rows(sample: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Line by line, so that an odd quote in a title, or a cut-off cell, hides nothing else."""
    rows = []
    for number, line in enumerate(sample, 1):
        with suppress(csv.Error):
            for row in csv.reader([line], delimiter=delimiter, skipinitialspace=True):
                if cells := _trimmed([cell.strip() for cell in row]):
                    rows.append((number, cells))
    return rows


def _fitness(sample: list[str], delimiter: str, expected: Expectation) -> tuple[bool, int]:
    rows = [cells for _, cells in _sample_rows(sample, delimiter) if len(cells) > 1]
    if delimiter == " ":  # only for tables of bare numbers
        rows = [cells for cells in rows if all(map(is_number, cells))]
    widths = Counter(map(len, rows))
    return any(map(expected.marks_header, rows)), max(widths.values(), default=0)


def _find_header(rows: list[tuple[int, list[str]]], expected: Expectation) -> tuple[bool, int]:
    """Whether there is a header, and the table's first line. A lone cell above it is a title."""
    table = [(line, cells) for line, cells in rows if len(cells) > 1] or rows
    if not table or expected.no_header:
        return False, 1
    marked = [(line, cells) for line, cells in table if expected.marks_header(cells)]
    if marked:
        return True, max(marked, key=lambda row: len(row[1]))[0]
    (line, first), later = table[0], [cells[-1] for _, cells in table[1:]]
    is_data = any(map(is_number, first)) and (is_number(first[-1]) or first[-1] in later)
    return not is_data, line


def _numbered(width: int, expected: Expectation) -> list[str]:
    names = [f"x{number}" for number in range(1, width + 1)]
    return names if names[-1] in expected.fields else [*names[:-1], expected.rules.settings.label]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((place for place, cell in enumerate(cells, 1) if cell), default=0)]
