"""Writes the query that scores a table, or says why a model cannot have one."""

import re
from collections.abc import Iterable, Mapping, Sequence

from stream_logit.base.errors import SettingsError, StreamLogitError, quoted, quoted_name
from stream_logit.model.published import Model
from stream_logit.sql.dialects import DIALECTS, Dialect, case, identifier
from stream_logit.sql.fields import SOURCE, Field
from stream_logit.sql.terms import READINGS, Terms, limited

_NEEDS = (
    "bins",
    "crosses",
    "exact_paths",
    "missing",
    "numbers_as_categories",
    "strings_as_words",
    "trees",
)
_WHY_NOT = {
    "vectors": "it reads sparse vectors (records.vectors)",
    "encoded": "it reads JSON inside strings (records.encoded)",
}
_FIRST_ITEM = re.compile(r"\.0(\.|$)")
_NAME = r'"(?:[^"\0]|"")+"|[^".\0]+'
_TEXTS = "stream_logit_texts"
_NUMBERS = "stream_logit_numbers"
_ROW = "source_row"  # a whole row as one value, so that its names cannot clash with the query's
_LARGEST_LOGIT = 700  # PostgreSQL raises an error where exp overflows or underflows
_LONGEST_CHAIN = 32  # of operators; a database limits how deep an expression is


def scoring_query(model: Model, dialect_name: str, table: str) -> str:
    """Write one SELECT that gives the columns of a table, and `probability`.

    That is NULL for a row that would be rejected. Raises StreamLogitError for a model that SQL
    cannot score exactly.
    """
    dialect = DIALECTS[dialect_name]
    source = f"{_table_name(table)} AS {SOURCE}"
    paths = sorted(model.paths)
    _check_needs(model)
    _check_paths(paths, dialect)
    fields = {path: Field(model, dialect, path, at) for at, path in enumerate(paths)}
    each = fields.values()
    steps = [
        _step(dialect, _TEXTS, source, f"{SOURCE} AS {_ROW}", (f.texts() for f in each)),
        _step(dialect, _NUMBERS, _TEXTS, _ROW, (f.numbers() for f in each)),
        _step(dialect, READINGS, _NUMBERS, _ROW, (f.readings() for f in each)),
    ]
    terms = Terms(model, dialect, fields)
    logit = limited(dialect, _chained("\n    + ", terms.terms), _LARGEST_LOGIT)
    is_bad = _chained(" OR ", [field.is_bad for field in each] or ["FALSE"])
    probability = case((is_bad, "NULL"), otherwise=f"1 / (1 + exp(-{logit}))")
    lines = [
        f"-- Version {model.version} of a stream-logit model, for {dialect.title}.",
        "WITH " + ",\n".join(steps),
        f"SELECT\n  {dialect.columns_of(_ROW)},\n  {probability} AS probability",
        f"FROM {READINGS}",
        *terms.joins,
    ]
    return "\n".join(lines)


def _step(
    dialect: Dialect, name: str, source: str, row: str, columns: Iterable[Mapping[str, str]]
) -> str:
    listed = [row]
    for of_field in columns:
        listed += [own if sql == own else f"{sql} AS {own}" for own, sql in of_field.items()]
    selected = ",\n    ".join(listed)
    return f"{name} AS {dialect.step_hint}(\n  SELECT\n    {selected}\n  FROM {source}\n)"


def _chained(operator: str, operands: Sequence[str]) -> str:
    """Join operands by an operator, in brackets that keep each chain short."""
    if len(operands) <= _LONGEST_CHAIN:
        return f"({operator.join(operands)})"
    starts = range(0, len(operands), _LONGEST_CHAIN)
    return _chained(
        operator, [_chained(operator, operands[at : at + _LONGEST_CHAIN]) for at in starts]
    )


def _table_name(table: str) -> str:
    """Quote each part of a name such as `schema.table`, unless it is quoted already."""
    if not re.fullmatch(rf"(?:{_NAME})(?:\.(?:{_NAME}))*", table):
        raise SettingsError(
            f"--table {quoted(table)} is not a table's name. Give TABLE or SCHEMA.TABLE, with "
            "double quotes around a part that holds a dot or a quote."
        )
    parts = re.findall(_NAME, table)
    return ".".join(part if part.startswith('"') else identifier(part) for part in parts)


def _check_needs(model: Model) -> None:
    for need in model.needs:
        if need not in _NEEDS:
            raise _refusal(_WHY_NOT.get(need, f"it needs {quoted(need)}"))


def _check_paths(paths: Sequence[str], dialect: Dialect) -> None:
    """Raise unless each path can be a column of its own."""
    by_stored_name: dict[str, str] = {}
    for path in paths:
        if _FIRST_ITEM.search(path):
            raise _refusal(f"it reads the items of a list, such as {quoted_name(path)}")
        if not path or "\0" in path:
            raise _refusal(f"no column can be named {quoted_name(path)}")
        other = by_stored_name.setdefault(dialect.stored_name(path), path)
        if other != path:
            names = f"{quoted_name(other)} and {quoted_name(path)}"
            raise _refusal(f"{dialect.title} takes {names} for one column")


def _refusal(reason: str) -> StreamLogitError:
    return StreamLogitError(
        f"SQL cannot score this model exactly: {reason}. Score with stream-logit predict, or learn "
        "a model with those fields in records.ignore."
    )
