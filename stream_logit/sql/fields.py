"""Reads one column as a number, a category and a phrase: clauses V1 to V7, B1 and B2.

A query is written without seeing the table, so it must suit a column of any type. It takes three
steps, each of which adds columns for the next: the cell's text, the number that this spells, and
then the readings.
"""

import re

from stream_logit.base.errors import quoted_name
from stream_logit.model.paths import Role
from stream_logit.model.published import Model
from stream_logit.sql.dialects import Dialect, case, identifier

SOURCE = "stream_logit_source"  # the user's table, within the query
_EXPONENT = "([eE][+-]?[0-9]+)?"
_PLAIN_NUMBER = f"^[+-]?((0|[1-9][0-9]*)([.][0-9]*)?|[.][0-9]+){_EXPONENT}$"
_PADDED_NUMBER = rf"^[ \t-\r]*[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+){_EXPONENT}[ \t-\r]*$"
_INFINITY = "(?i)[+-]?inf(inity)?"
_INNER_SPACE = r"[^ \t-\r][ \t-\r]+[^ \t-\r]"
_WHITE_SPACE = " \t\n\v\f\r"
_INFINITE = float("inf")
_EXACT_INTEGERS = 2.0**53


class Field:
    """A column that the model reads.

    `number`, `category` and `phrase` name its readings in the query, each NULL where a row has no
    such reading. The phrase is the text that words are taken from. `is_bad` rejects the row.
    """

    def __init__(self, model: Model, dialect: Dialect, path: str, position: int) -> None:
        self.path = path
        self.number = f"number_{position}"
        self.category = f"category_{position}"
        self.phrase = f"phrase_{position}"
        self.is_bad = f"is_bad_{position}"
        self._text = f"text_{position}"
        self._is_typed = f"is_typed_{position}"  # whether the column's type is a number
        self._spelled = f"spelled_{position}"
        self._dialect = dialect
        self._role = model.rules.role(path)
        self._needs = model.needs
        self._missing = sorted({"", *model.rules.settings.missing})
        asked = {asked for kind, asked, _ in model.tree_inputs if kind == "text"}
        self._has_words = path in model.text or path in asked

    def texts(self) -> dict[str, str]:
        """Return the first step's columns, by name. A missing value's text is NULL."""
        if self._role in (Role.IGNORE, Role.LABEL, Role.WEIGHT):
            return {self._text: "CAST(NULL AS text)", self._is_typed: "FALSE"}
        sql = self._dialect
        column = f"{SOURCE}.{identifier(self.path)}"
        text = sql.as_text(column)
        is_float = sql.has_type(column, "float")
        truth = text
        if self._role is Role.NUMERIC:
            truth = f"CASE {text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' END"
        refusal = (
            f"The column {quoted_name(self.path)} holds lists, objects or bytes, which SQL cannot "
            "score. Use another of the scorers of stream-logit."
        )
        cell = case(
            (f"{column} IS NULL", "NULL"),
            (sql.has_type(column, "compound"), sql.failure(column, refusal)),
            (sql.has_type(column, "boolean"), truth),
            (is_float, f"nullif({sql.float_as_text(column)}, 'nan')"),
            (sql.is_one_of(text, self._missing), "NULL"),
            otherwise=text,
        )
        return {
            self._text: cell,
            self._is_typed: f"{is_float} OR {sql.has_type(column, 'integer')}",
        }

    def numbers(self) -> dict[str, str]:
        """Return the second step's columns, by name."""
        sql = self._dialect
        text = self._text
        branches = [
            (f"{self._is_typed} AND {text} = 'inf'", sql.number(_INFINITE)),
            (f"{self._is_typed} AND {text} = '-inf'", sql.number(-_INFINITE)),
            # Signs, the point and digits sort before the colon, which spares most texts the match.
            (f"{text} IS NULL OR {text} >= ':'", "NULL"),
            (self._is_typed, sql.parsed(text)),
            (sql.matches(text, _PLAIN_NUMBER), sql.parsed(text)),
        ]
        if self._role is Role.NUMERIC:
            trimmed = f"trim({text}, {sql.text(_WHITE_SPACE)})"
            branches.append((sql.matches(text, _PADDED_NUMBER), sql.parsed(trimmed)))
        return {text: text, self._is_typed: self._is_typed, self._spelled: case(*branches)}

    def readings(self) -> dict[str, str]:
        """Return the third step's columns, by name."""
        is_finite = f"abs({self._spelled}) < {self._dialect.number(_INFINITE)}"
        number = f"CAST(NULL AS {self._dialect.double})"
        category = "CAST(NULL AS text)"
        phrase = category
        is_bad = f"{self._is_typed} AND NOT {is_finite}"
        if self._role is Role.NUMERIC:
            number = case((is_finite, self._spelled))
            is_bad = f"{self._text} IS NOT NULL AND ({is_finite}) IS NOT TRUE"
        elif self._role is Role.CATEGORICAL:
            category = self._token()
        elif self._role is Role.TEXT:
            phrase = self._token()
        elif self._role is Role.AUTO:
            number = case((is_finite, self._spelled))
            category = case((is_finite, self._digits_if_whole()), otherwise=self._token())
            if "strings_as_words" in self._needs:
                phrase = case((self._dialect.matches(self._text, _INNER_SPACE), self._text))
        found = {self.number: number, self.category: category, self.is_bad: is_bad}
        if self._has_words:
            found[self.phrase] = phrase
        return {name: self._unless_missing(reading) for name, reading in found.items()}

    def _token(self) -> str:
        text = self._text
        has_point_zero = self._dialect.matches(text, "^-?(0|[1-9][0-9]*)[.]0$")
        return case(
            (f"length({text}) <= 5 AND lower({text}) IN ('true', 'false')", f"lower({text})"),
            (f"{text} NOT LIKE '%.0'", text),
            (has_point_zero, f"left({text}, length({text}) - 2)"),
            otherwise=text,
        )

    def _digits_if_whole(self) -> str:
        if "numbers_as_categories" not in self._needs:
            return "NULL"
        number = self._spelled
        digits = case((f"{number} = floor({number})", f"CAST(CAST({number} AS bigint) AS text)"))
        return case(
            (f"abs({number}) < {self._dialect.number(_EXACT_INTEGERS)}", digits),
            (self._dialect.matches(self._text, "^-?[1-9][0-9]*$"), self._text),
        )

    def _unless_missing(self, reading: str) -> str:
        """Give NULL in place of a reading, where the cell spells a number that means missing."""
        numbers = [
            self._dialect.number(float(text))
            for text in self._missing
            if re.fullmatch(_PLAIN_NUMBER, text) or re.fullmatch(_INFINITY, text, re.ASCII)
        ]
        if not numbers:
            return reading
        return case((f"{self._spelled} IN ({', '.join(numbers)})", "NULL"), otherwise=reading)
