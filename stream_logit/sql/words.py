"""Splits a phrase into words in lower case: clauses V8 and V9.

A database's own `lower` and character classes depend on its locale and its release. So the query
spells out the characters, from Python's tables.
"""

import re
import sys
from collections.abc import Collection, Iterable
from functools import cache
from itertools import groupby

from stream_logit.sql.dialects import Dialect

_DOTTED_I = "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}"  # in lower case it is two characters
_SIGMA = "\N{GREEK CAPITAL LETTER SIGMA}"
_SMALL_SIGMA = "\N{GREEK SMALL LETTER SIGMA}"
_FINAL_SIGMA = "\N{GREEK SMALL LETTER FINAL SIGMA}"


def each_word(dialect: Dialect, phrase: str, vocabulary: Collection[str]) -> str:
    """Give one row for each word of a phrase.

    Only the letters of the vocabulary are put in lower case, since no other word can match.
    """
    letters = set("".join(vocabulary))
    phrase = f"replace({phrase}, {dialect.text(_DOTTED_I)}, {dialect.text(_DOTTED_I.lower())})"
    if _SMALL_SIGMA in letters or _FINAL_SIGMA in letters:
        phrase = _with_final_sigmas(dialect, phrase)
    capitals = [each for each in _capitals() if each.lower() in letters]
    smalls = [each.lower() for each in capitals]
    phrase = (
        f"translate({phrase}, {dialect.text(''.join(capitals))}, {dialect.text(''.join(smalls))})"
    )
    return dialect.each_match(phrase, f"[{_ranges(dialect, _word_characters())}]+")


def _with_final_sigmas(dialect: Dialect, phrase: str) -> str:
    """Replace each capital sigma that has a cased letter before it, and none after it."""
    cased, skipped = (_ranges(dialect, each) for each in _cased_and_skipped())
    pattern = f"([{cased}][{skipped}]*){_SIGMA}([{skipped}]*([^{cased}{skipped}]|$))"
    return dialect.replaced(phrase, pattern, rf"\1{_FINAL_SIGMA}\2")


def _ranges(dialect: Dialect, characters: Iterable[str]) -> str:
    """Write characters, given in order, as the inside of a regular expression's brackets."""
    ranges = []
    for _, run in groupby(enumerate(map(ord, characters)), lambda pair: pair[1] - pair[0]):
        points = [point for _, point in run]
        ends = sorted({points[0], points[-1]})
        ranges.append("-".join(map(dialect.character, ends)))
    return "".join(ranges)


@cache
def _every_character() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))


@cache
def _word_characters() -> str:
    return "".join(re.findall(r"\w+", _every_character()))


@cache
def _capitals() -> list[str]:
    return [each for each in _word_characters() if each != each.lower()]


@cache
def _cased_and_skipped() -> tuple[list[str], list[str]]:
    """List the cased letters, and the marks that Unicode skips in looking for one.

    Python does not offer those properties, but its lower case of a sigma shows them.
    """
    cased: list[str] = []
    skipped: list[str] = []
    for each in _every_character():
        if f"a{each}{_SIGMA}".lower().endswith(_FINAL_SIGMA):
            is_cased = f"{each}{_SIGMA}".lower().endswith(_FINAL_SIGMA)
            (cased if is_cased else skipped).append(each)
    return cased, skipped
