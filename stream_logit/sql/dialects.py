"""What DuckDB and PostgreSQL spell differently. A user's text enters a query only through here."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

_CONTROL = re.compile(r"([\x00-\x1f\x7f-\x9f])")
_ASCII_CAPITALS = re.compile(r"[A-Z]+")
_POSTGRES_NAME_BYTES = 63


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def case(*branches: tuple[str, str], otherwise: str | None = None) -> str:
    """Write a CASE from pairs of a condition and a result. Without `otherwise`, that is NULL."""
    words = [f"WHEN {condition} THEN {result}" for condition, result in branches]
    if otherwise is not None:
        words.append(f"ELSE {otherwise}")
    return f"CASE {' '.join(words)} END"


class Dialect(ABC):
    """One database's SQL. Arguments that are not called text, pattern or weights are SQL too."""

    title: str
    double: str  # the name of the type
    step_hint: str  # what keeps the planner from repeating a step's work in each later use

    @abstractmethod
    def text(self, text: str) -> str:
        """Write text as a constant, with control characters escaped."""

    @abstractmethod
    def number(self, number: float) -> str:
        """Write a double as a constant that gives back the very same double."""

    @abstractmethod
    def table_of(self, weights: Mapping[str, float]) -> str:
        """Write weights as a subquery with the columns `token` and `weight`."""

    @abstractmethod
    def sum_of(self, tokens: Iterable[str], weights: Mapping[str, float]) -> str:
        """Give the sum of the weights of one row's tokens, or NULL if none has a weight."""

    @abstractmethod
    def stored_name(self, text: str) -> str:
        """Return what the database tells a column's name from others by."""

    @abstractmethod
    def as_text(self, column: str) -> str:
        """Give a column of any type as text that is compared byte by byte."""

    @abstractmethod
    def float_as_text(self, column: str) -> str:
        """Give a floating-point column as Python prints it: `2.0`, `1e+16`, `inf` or `nan`."""

    @abstractmethod
    def parsed(self, digits: str) -> str:
        """Give the double that a well-formed number spells, which may be infinite."""

    @abstractmethod
    def has_type(self, column: str, kind: str) -> str:
        """Test whether a column's type is `boolean`, `integer`, `float` or `compound`."""

    @abstractmethod
    def failure(self, column: str, text: str) -> str:
        """Fail the query with this text, when a row gets here."""

    @abstractmethod
    def matches(self, value: str, pattern: str) -> str:
        """Test whether a regular expression is found in a value."""

    @abstractmethod
    def each_match(self, value: str, pattern: str) -> str:
        """Give one row for each match of a regular expression."""

    @abstractmethod
    def character(self, point: int) -> str:
        """Return a code point's escape in a regular expression."""

    @abstractmethod
    def columns_of(self, row: str) -> str:
        """Give all the columns of a row that is held as one value."""

    def is_one_of(self, value: str, texts: Iterable[str]) -> str:
        return f"{value} IN ({', '.join(map(self.text, texts))})"

    def replaced(self, value: str, pattern: str, text: str) -> str:
        """Replace every match of a regular expression."""
        return f"regexp_replace({value}, {self.text(pattern)}, {self.text(text)}, 'g')"


class DuckDB(Dialect):
    """DuckDB's SQL."""

    title = "DuckDB"
    double = "DOUBLE"
    step_hint = ""
    _TYPES: Mapping[str, str] = {
        "boolean": "^BOOLEAN$",
        "integer": "^U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)$",
        "float": "^(FLOAT|DOUBLE)$",
        "compound": "^(STRUCT|MAP|UNION|JSON|VARIANT|BLOB)|]$",
    }

    def text(self, text: str) -> str:
        pieces = [
            f"chr({ord(piece)})" if _CONTROL.match(piece) else "'" + piece.replace("'", "''") + "'"
            for piece in _CONTROL.split(text)
        ]
        return pieces[0] if len(pieces) == 1 else f"concat({', '.join(pieces)})"

    def number(self, number: float) -> str:
        digits = repr(float(number))
        if "inf" in digits:
            return f"CAST('{digits}' AS DOUBLE)"
        # Without an exponent it would be a DECIMAL.
        return digits if "e" in digits else f"{digits}e0"

    def table_of(self, weights: Mapping[str, float]) -> str:
        # One JSON constant is parsed much faster than a row of VALUES for each weight.
        tokens = self._unnested(list(weights), "VARCHAR")
        numbers = self._unnested(list(weights.values()), "DOUBLE")
        return f"(SELECT {tokens} AS token, {numbers} AS weight)"

    def sum_of(self, tokens: Iterable[str], weights: Mapping[str, float]) -> str:
        held = f"(SELECT unnest([{', '.join(tokens)}]) AS token) AS held"
        known = f"{self.table_of(weights)} AS known"
        return f"(SELECT sum(weight) FROM {held} JOIN {known} USING (token))"

    def _unnested(self, items: list[str] | list[float], kind: str) -> str:
        listed = json.dumps(items, separators=(",", ":"))
        return f"""unnest(from_json({self.text(listed)}, '["{kind}"]'))"""

    def stored_name(self, text: str) -> str:
        return _ASCII_CAPITALS.sub(lambda found: found[0].lower(), text)

    def as_text(self, column: str) -> str:
        return f'(CAST({column} AS VARCHAR) COLLATE "C")'

    def float_as_text(self, column: str) -> str:
        return f"replace({self.as_text(column)}, '-nan', 'nan')"

    def parsed(self, digits: str) -> str:
        infinite = case(
            (f"{digits} LIKE '-%'", self.number(float("-inf"))), otherwise=self.number(float("inf"))
        )
        return f"coalesce(TRY_CAST({digits} AS DOUBLE), {infinite})"

    def has_type(self, column: str, kind: str) -> str:
        return self.matches(f"typeof({column})", self._TYPES[kind])

    def failure(self, column: str, text: str) -> str:
        return f"error({self.text(text)})"

    def matches(self, value: str, pattern: str) -> str:
        return f"regexp_matches({value}, {self.text(pattern)})"

    def each_match(self, value: str, pattern: str) -> str:
        return f"unnest(regexp_extract_all({value}, {self.text(pattern)}))"

    def character(self, point: int) -> str:
        return f"\\x{{{point:x}}}"

    def columns_of(self, row: str) -> str:
        return f"unnest({row})"


class Postgres(Dialect):
    """PostgreSQL's SQL, for a database in UTF-8."""

    title = "PostgreSQL"
    double = "float8"
    step_hint = "MATERIALIZED "
    _TYPES: Mapping[str, str] = {
        "boolean": "= CAST('bool' AS regtype)",
        "integer": "= ANY (CAST('{int2,int4,int8}' AS regtype[]))",
        "float": "= ANY (CAST('{float4,float8}' AS regtype[]))",
        "compound": (
            "IN (SELECT oid FROM pg_catalog.pg_type "
            "WHERE typcategory IN ('A', 'C') OR typname IN ('json', 'jsonb', 'bytea'))"
        ),
    }

    def text(self, text: str) -> str:
        # Its text cannot hold NUL, so no value equals such a constant, as none equals NULL.
        if "\0" in text:
            return "CAST(NULL AS text)"
        # A plain constant's backslashes would mean what standard_conforming_strings says.
        escaped = text.replace("\\", "\\\\").replace("'", "''")
        escaped = _CONTROL.sub(lambda found: self.character(ord(found[0])), escaped)
        return f"E'{escaped}'" if "\\" in escaped else f"'{escaped}'"

    def number(self, number: float) -> str:
        return f"float8 '{float(number)!r}'"

    def table_of(self, weights: Mapping[str, float]) -> str:
        tokens = ",".join(map(self.text, weights))
        numbers = ",".join(map(repr, weights.values()))
        arrays = f"CAST(ARRAY[{tokens}] AS text[]), CAST('{{{numbers}}}' AS float8[])"
        return f"(SELECT * FROM unnest({arrays}) AS listed (token, weight))"

    def sum_of(self, tokens: Iterable[str], weights: Mapping[str, float]) -> str:
        # A join in here might scan the weights for each row, while jsonb is searched by halving.
        possible = {token: weight for token, weight in weights.items() if "\0" not in token}
        known = f"CAST({self.text(json.dumps(possible))} AS jsonb)"
        held = f"unnest(ARRAY[{', '.join(tokens)}]) AS held (token)"
        return f"(SELECT sum(CAST({known} ->> token AS float8)) FROM {held})"

    def stored_name(self, text: str) -> str:
        return text.encode()[:_POSTGRES_NAME_BYTES].decode(errors="ignore")

    def as_text(self, column: str) -> str:
        return f'(CAST({column} AS text) COLLATE "C")'

    def float_as_text(self, column: str) -> str:
        text = self.as_text(column)
        return case(
            (self.matches(text, "^-?[0-9]+$"), f"{text} || '.0'"),
            # It takes to exponents sooner than Python does.
            (
                self.matches(text, "e[+](0.|1[0-5])$"),
                f"CAST(CAST({text} AS numeric) AS text) || "
                + case((f"scale(CAST({text} AS numeric)) = 0", "'.0'"), otherwise="''"),
            ),
            otherwise=f"replace(lower({text}), 'infinity', 'inf')",
        )

    def parsed(self, digits: str) -> str:
        # A cast raises an error where a double overflows or underflows, and so does arithmetic.
        exact = f"CAST({digits} AS numeric)"
        double = f"CAST({digits} AS float8)"
        infinite = case((f"{digits} LIKE '-%'", "float8 '-inf'"), otherwise="float8 'inf'")
        return case(
            (f"length({digits}) < 200 AND {digits} !~ '[eE]'", double),
            (self.matches(digits, "^[-+0.]*[eE]|[eE]-0*[1-9][0-9]{4}"), "0"),
            (self.matches(digits, "[eE][+]?0*[1-9][0-9]{4}"), infinite),
            (f"abs({exact}) > 1.797693134862315807e308", infinite),
            (f"abs({exact}) < 2.4703282292062328e-324", "0"),
            (f"abs({exact}) < 1e-200", f"CAST(sign({exact}) * 1e-200 AS float8)"),
            otherwise=double,
        )

    def has_type(self, column: str, kind: str) -> str:
        return f"pg_typeof({column}) {self._TYPES[kind]}"

    def failure(self, column: str, text: str) -> str:
        # A query cannot raise, but a failed cast quotes its text. The column defers it to a row.
        message = f"{self.text(text)} || left({self.as_text(column)}, 0)"
        return f"CAST(CAST({message} AS integer) AS text)"

    def matches(self, value: str, pattern: str) -> str:
        return f"{value} ~ {self.text(pattern)}"

    def each_match(self, value: str, pattern: str) -> str:
        return f"(regexp_matches({value}, {self.text(pattern)}, 'g'))[1]"

    def character(self, point: int) -> str:
        return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"

    def columns_of(self, row: str) -> str:
        return f"({row}).*"


DIALECTS: Mapping[str, Dialect] = {"duckdb": DuckDB(), "postgres": Postgres()}
