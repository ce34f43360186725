"""Scores a file's rows with a published model, and writes CSV."""

import csv
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from stream_logit.base.errors import RecordError, SettingsError, StreamLogitError, quoted
from stream_logit.base.logs import log
from stream_logit.files.columns import Expectation, has_column, listing
from stream_logit.files.rows import Row, name_of, read_rows
from stream_logit.model.features import MISSING, NUMBER
from stream_logit.model.json_codec import decode_json, encode_json
from stream_logit.model.published import Model
from stream_logit.offline.passed_over import PassedOver

_SAMPLE_ROWS = 200


def predict(
    file: Path,
    model: Model,
    output: TextIO,
    keep: Sequence[str] = (),
    *,
    no_header: bool = False,
    decimal_comma: bool = False,
) -> None:
    """A row that cannot be scored keeps its place, with an empty probability."""
    fields, source = frozenset([*model.numeric, *model.categorical, *model.text]), name_of(file)
    rows = read_rows(file, Expectation(model.rules, False, fields, no_header, decimal_comma))
    sample = list(islice(rows, _SAMPLE_ROWS))
    _check_fields(_columns_of(sample, model), fields, keep, source)
    writer, passed_over, scored = csv.writer(output, lineterminator="\n"), PassedOver(source), 0
    warned: set[str] = set()
    writer.writerow([*map(_as_text, keep), "probability"])
    for line, payload in chain(sample, rows):
        record: Mapping[str, Any] = {}
        try:
            record = model.rules.to_score(decode_json(payload))
            for name in record.keys() - warned:
                if doubt := _doubt(model, name, record[name]):
                    log.warning("%s, line %d: %s. It counts as missing.", source, line, doubt)
                    warned.add(name)
            probability, scored = repr(model.probability(record)), scored + 1
        except RecordError as error:
            probability = ""
            passed_over.add(line, str(error))
        writer.writerow([*(_as_text(record.get(name)) for name in keep), probability])
    passed_over.conclude(scored)


def _doubt(model: Model, name: str, value: object) -> str | None:
    """Why a value that the model does not know was probably meant as one that it does."""
    known = model.categorical.get(name, {})
    if not isinstance(value, str) or value in known or value in MISSING:
        return None
    if name in model.numeric and not NUMBER.fullmatch(value.strip()):
        return f"{quoted(name)} holds {quoted(value)}, where the model has a number"
    tidy = unicodedata.normalize("NFC", value.strip())
    for spelling in (tidy, tidy.lower(), tidy.upper(), tidy.title()):
        if spelling in known:
            return f"{quoted(name)} holds {value[:80]!a}, which the model spells {spelling[:80]!a}"
    return None


def _columns_of(sample: Iterable[Row], model: Model) -> list[str]:
    columns: dict[str, Any] = {}
    for row in sample:
        try:
            columns.update(model.rules.to_score(decode_json(row.json)))
        except RecordError:
            continue
    return list(columns)


def _check_fields(
    columns: list[str], fields: frozenset[str], keep: Sequence[str], source: str
) -> None:
    if not columns:
        return
    for name in keep:
        if name not in columns or name == "probability":
            raise SettingsError(f"Cannot keep {quoted(name)}. The columns are {listing(columns)}.")
    present = set(columns)
    absent = sorted(f for f in fields if f not in present and not has_column(columns, f))
    if absent and len(absent) == len(fields):
        raise StreamLogitError(
            f"{source} has none of the model's fields ({listing(absent)}). "
            f"Its columns are {listing(columns)}."
        )
    if absent:
        log.warning("%s lacks %s, which the model takes as missing.", source, listing(absent))


def _as_text(value: object) -> str:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return "" if value is None else encode_json(value).decode()
    formula = value.startswith(("=", "+", "-", "@", "\t", "\r")) and not NUMBER.fullmatch(value)
    return "'" * formula + value.replace("\r\n", "\n").replace("\r", "\n")
