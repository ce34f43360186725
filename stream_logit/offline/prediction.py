"""Scores a file's rows with a published model, and writes CSV."""

import csv
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, TextIO

from stream_logit.base.errors import RecordError, SettingsError, StreamLogitError, quoted
from stream_logit.base.logs import log
from stream_logit.files.columns import Expectation, has_column, listing
from stream_logit.files.dataset import Dataset
from stream_logit.files.finding import GivenFiles, find_files
from stream_logit.files.rows import Chunk
from stream_logit.model.features import NUMBER, RecordRules
from stream_logit.model.json_codec import decode_json, encode_json
from stream_logit.model.keeping import kept_from
from stream_logit.model.published import Model
from stream_logit.offline.passed_over import PassedOver

if TYPE_CHECKING:
    from stream_logit.offline.doubtful import DoubtingScorer

_SAMPLE_ROWS = 200


def predict(
    file: GivenFiles,
    model: Model,
    output: TextIO,
    keep: Sequence[str] = (),
    explain: int = 0,
    *,
    no_header: bool = False,
    decimal_comma: bool = False,
) -> None:
    """Write CSV with a probability for each row of a file, or of one file after another.

    `keep` names columns to copy, and `explain` is how many of the strongest features to add. A row
    that cannot be scored keeps its place, with an empty probability.
    """
    fields = model.paths
    dataset = Dataset(find_files(file))
    expected = Expectation(model.rules, False, fields, no_header, decimal_comma, is_urgent=True)
    chunks = dataset.chunks(expected)
    first = next(chunks)
    sample = first.values[:_SAMPLE_ROWS]
    if not dataset.files.is_one_file:  # later files may have more columns
        sample += dataset.sample(expected, _SAMPLE_ROWS, quiet=True)
    columns = {name: None for value in sample for name in _record(model, value)}
    found = (_kept(model, value, keep).items() for value in sample)
    unfound = {*keep} - {name for pairs in found for name, value in pairs if value is not None}
    own = ["probability", *_explanation_columns(explain)]
    if taken := [name for name in keep if name in own]:
        raise SettingsError(f"Cannot keep {quoted(taken[0])}: the output has its own.")
    try:
        _check_fields(list(columns), fields, model.rules, sorted(unfound), dataset.name)
    except StreamLogitError as error:
        if not first.is_early or len(first.lines) >= _SAMPLE_ROWS:
            raise
        log.warning("So far: %s", error)  # later rows may have more
    writer = csv.writer(output, lineterminator="\n")
    scoring = _Scoring(model, dataset)
    writer.writerow([*map(_as_text, keep), *own])
    for chunk in chain([first], chunks):
        records = [_kept(model, value, keep) for value in chunk.values] if keep else []
        kept = ([_as_text(record.get(name)) for record in records] for name in keep)
        chances = scoring.probabilities(chunk)
        reasons = (
            _explanation(model, value, explain) if chance is not None else [None] * (len(own) - 1)
            for value, chance in zip(chunk.values if explain else (), chances, strict=False)
        )
        writer.writerows(zip(*kept, chances, *zip(*reasons, strict=True), strict=True))
        output.flush()
    scoring.conclude()


def _explanation_columns(count: int) -> list[str]:
    pairs = [f"{part}_{n + 1}" for n in range(count) for part in ("feature", "contribution")]
    return [*pairs, "rest", "intercept"] if count else []


def _explanation(model: Model, value: bytes, count: int) -> list[Any]:
    pairs, rest = model.reasons(decode_json(value), count)
    cells = [cell for name, added in pairs for cell in (_as_text(name), added)]
    return [*cells, *[None] * (2 * count - len(cells)), rest, model.intercept]


class _Scoring:
    """Scores a file chunk by chunk, counts the bad rows, and warns of each field once."""

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self._model = model
        self._place = dataset.place
        self._passed_over = PassedOver(dataset.name, dataset.place)
        self._warned = set[str]()
        self._rows = 0

    def probabilities(self, chunk: Chunk) -> list[float | None]:
        self._rows += len(chunk.lines)
        if not chunk.of_large_file:
            plain = list(map(self._probability, chunk.lines, chunk.values))
            if chunk.is_early:  # a pipe may never end
                self._passed_over.show()
            return plain
        chances, left = self._bulk.score(chunk.values, self._warned)
        found: list[float | None] = [*chances]
        for position in left:
            found[position] = self._probability(chunk.lines[position], chunk.values[position])
        return found

    def conclude(self) -> None:
        self._passed_over.conclude(self._rows - self._passed_over.count)

    @cached_property
    def _bulk(self) -> "DoubtingScorer":
        from stream_logit.offline.doubtful import DoubtingScorer  # loads Numba

        return DoubtingScorer(self._model)

    def _probability(self, line: int, value: bytes) -> float | None:
        try:
            probability, doubts = self._model.assess(decode_json(value))
        except RecordError as error:
            self._passed_over.add(line, str(error))
            return None
        for field, message in doubts:
            if field not in self._warned:
                log.warning("%s: %s.", self._place(line), message)
                self._warned.add(field)
        return probability


def _record(model: Model, value: bytes) -> Mapping[str, Any]:
    try:
        return model.rules.to_score(decode_json(value))
    except RecordError:
        return {}


def _kept(model: Model, value: bytes, keep: Sequence[str]) -> dict[str, Any]:
    try:
        return kept_from(decode_json(value), model.rules, keep)
    except RecordError:
        return {}


def _check_fields(
    columns: list[str], fields: frozenset[str], rules: RecordRules, keep: Sequence[str], source: str
) -> None:
    if not columns:
        return
    for name in keep:
        if name not in columns:
            raise SettingsError(f"Cannot keep {quoted(name)}. The columns are {listing(columns)}.")
    present = set(columns)
    absent = sorted(f for f in fields if f not in present and not has_column(columns, f))
    if absent and len(absent) == len(fields):
        raise StreamLogitError(
            f"{source} has none of the model's fields ({listing(absent)}). "
            f"Its columns are {listing(columns)}."
        )
    if absent := [name for name in absent if not rules.is_sparse(name)]:
        log.warning("%s lacks %s, which the model takes as missing.", source, listing(absent))


def _as_text(value: object) -> str:
    """Format a value as a CSV cell, escaping text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return "" if value is None else encode_json(value).decode()
    formula = value.startswith(("=", "+", "-", "@", "\t", "\r")) and not NUMBER.fullmatch(value)
    return "'" * formula + value.replace("\r\n", "\n").replace("\r", "\n")
