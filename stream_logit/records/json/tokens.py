"""Compiled readers of single JSON tokens. None uses a byte at or past `end`."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from stream_logit.compiled.jit import Bytes, call_llvm, inline, intrinsic
from stream_logit.compiled.words import byte_at, first_bytes, first_marked_byte, word_at
from stream_logit.model.features import MISSING

FAILED = -1
QUOTE, PLUS, MINUS, POINT, ZERO = b'"+-.0'

_EACH_BYTE = np.uint64(0x0101010101010101)
_HIGH_BITS = np.uint64(0x8080808080808080)
_QUOTES, _BACKSLASHES, _SPACES = (_EACH_BYTE * np.uint64(byte) for byte in b'"\\ ')
_ZEROS, _PAST_NINE = (_EACH_BYTE * np.uint64(byte) for byte in (ZERO, 0x80 - 10))
_MAX_DIGITS = 18
_TENS = 10 ** np.arange(_MAX_DIGITS + 1, dtype=np.int64)
_MAX_POWER = 60
_POWERS = [Fraction(10) ** power for power in range(-_MAX_POWER, _MAX_POWER + 1)]
_POWER_HIGH = np.array([float(power) for power in _POWERS])
_POWER_LOW = np.array([float(power - Fraction(float(power))) for power in _POWERS])


def as_word(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(text.encode(), "little"))


_MISSING_WORDS = tuple(as_word(text) for text in sorted(MISSING))
_LONGEST_MISSING = max(map(len, MISSING))
TRUE, FALSE = as_word("true"), as_word("false")


@inline
def peek(data: Bytes, position: int, end: int) -> int:
    return int(byte_at(data, position)) if position < end else 0


@inline
def skip_spaces(data: Bytes, position: int, end: int) -> int:
    while position < end:
        byte = byte_at(data, position)
        if byte > 32 or not (byte == 32 or byte == 10 or byte == 13 or byte == 9):
            break
        position += 1
    return position


@inline
def starts_with(data: Bytes, position: int, end: int, word: np.uint64, length: int) -> bool:
    return position + length <= end and first_bytes(word_at(data, position), length) == word


@inline
def is_missing_text(data: Bytes, start: int, end: int) -> bool:
    missing = False
    if end - start <= _LONGEST_MISSING:
        word = first_bytes(word_at(data, start), end - start)
        for candidate in _MISSING_WORDS:
            missing |= word == candidate
    return missing


@inline
def spelled_truth(data: Bytes, start: int, end: int) -> np.uint64:
    """TRUE or FALSE for that word in any letter case, and otherwise 0."""
    if end - start <= 5:
        lowered = first_bytes(word_at(data, start) | _SPACES, end - start)
        if (lowered == TRUE) | (lowered == FALSE):
            return lowered
    return np.uint64(0)


@inline
def may_be_number(data: Bytes, start: int, end: int) -> bool:
    return byte_at(data, start) <= ord("9") and read_number(data, start, end, True)[0] == end


@inline
def _utf8_length(data: Bytes, position: int, end: int) -> int:
    """The length of a valid character of two to four bytes, or 0."""
    lead = byte_at(data, position)
    if lead < 0xC2 or lead > 0xF4:
        return 0
    length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    # The second byte rules out overlong forms, surrogates and code points past U+10FFFF.
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    for place in range(1, length):
        if not low <= peek(data, position + place, end) <= high:
            return 0
        low, high = 0x80, 0xBF
    return length


@inline
def closing_quote(data: Bytes, position: int, end: int) -> int:
    """Where a string without escapes ends, or FAILED."""
    while position < end:
        word = word_at(data, position)
        # Each subtraction sets the high bit of the first byte that is zero or too small.
        quotes, backslashes = (word ^ _QUOTES) - _EACH_BYTE, (word ^ _BACKSLASHES) - _EACH_BYTE
        marks = (quotes | backslashes | (word - _SPACES) | word) & _HIGH_BITS
        plain = int(first_marked_byte(marks))
        position += plain
        if plain < 8 and position < end:
            if byte_at(data, position) == QUOTE:
                return position
            length = _utf8_length(data, position, end)
            if length == 0:
                break
            position += length
    return FAILED


@intrinsic
def _fused_multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "llvm.fma.f64", ir.DoubleType(), *values)

    return types.float64(types.float64, types.float64, types.float64), generate


@inline
def _scaled(digits: int, power: int) -> float:
    """`digits · 10^power`, correctly rounded, or NaN where that is not certain."""
    high = float(digits)
    if digits < 1 << 53 and -22 <= power <= 0:  # both sides of the division are exact
        return high / _POWER_HIGH[_MAX_POWER - power]  # type: ignore[no-any-return]
    if abs(power) > _MAX_POWER:
        return math.nan
    # Otherwise work to about 100 bits, and trust a result that the error cannot tip.
    scale = _POWER_HIGH[_MAX_POWER + power]
    product = high * scale
    rest = _fused_multiply_add(high, scale, -product)
    rest += high * _POWER_LOW[_MAX_POWER + power] + float(digits - int(high)) * scale
    error = product * 2.0**-95
    rounded: float = product + (rest + error)
    return rounded if rounded == product + (rest - error) else math.nan


@inline
def _leading_digits(word: np.uint64) -> int:
    """Here and below, each byte of the word is a character less ZERO."""
    return int(first_marked_byte(((word + _PAST_NINE) | word) & _HIGH_BITS))


@inline
def _eight_digits(word: np.uint64) -> Any:
    """Joins neighbouring digits, then pairs, then fours."""
    word = (word * np.uint64(10) + (word >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
    word = (word * np.uint64(100) + (word >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
    return np.int64((word * np.uint64(10_000) + (word >> np.uint64(32))) & np.uint64(0xFFFFFFFF))


@inline
def _read_digits(data: Bytes, position: int, end: int, digits: int) -> tuple[int, int]:
    """Appends a run of digits; too many of them make the result negative."""
    while position < end:
        word = word_at(data, position) ^ _ZEROS
        count = min(_leading_digits(word), end - position)
        if count == 0:
            break
        value = _eight_digits(word << np.uint64(64 - 8 * count))
        digits = (
            digits * _TENS[np.uint64(count)] + value
            if 0 <= digits < _TENS[np.uint64(_MAX_DIGITS - count)]
            else -1
        )
        position += count
        if count < 8:
            break
    return position, digits


@inline
def read_short_number(data: Bytes, position: int, end: int) -> tuple[int, float]:
    """A number of up to six digits and no exponent, from one word. Otherwise FAILED."""
    negative = byte_at(data, position) == MINUS
    position += negative
    word = word_at(data, position) ^ _ZEROS
    whole = count = length = _leading_digits(word) & 7
    if byte_at(data, position + whole) == POINT:
        word = first_bytes(word, whole) | (word >> np.uint64(8)) ^ first_bytes(
            word >> np.uint64(8), whole
        )
        count = _leading_digits(word)
        length = count + 1 if whole < count < 7 else 0
    stop, padded = position + length, whole > 1 and word & np.uint64(0xFF) == 0
    if whole == 0 or length == 0 or padded or stop >= end or byte_at(data, stop) | 32 == ord("e"):
        return FAILED, 0.0
    digits = float(_eight_digits(word << np.uint64(64 - 8 * count)))
    size = digits / _POWER_HIGH[np.uint64(_MAX_POWER + count - whole)]
    return stop, size * (1 - 2 * negative) + 0.0


@inline
def read_number(data: Bytes, position: int, end: int, in_string: bool) -> tuple[int, float]:
    """Where the number ends (or FAILED), and its value (NaN if the library must work it out).

    In a string, `+1`, `.5` and `5.` are numbers too.
    """
    first = peek(data, position, end)
    position += (first == MINUS) | (in_string & (first == PLUS))
    start = position
    position, digits = _read_digits(data, position, end, 0)
    whole, power = position - start, 0
    if whole > 1 and byte_at(data, start) == ZERO:
        return FAILED, 0.0
    if peek(data, position, end) == POINT:
        start = position + 1
        position, digits = _read_digits(data, start, end, digits)
        power = start - position
        if power == 0 and not in_string:
            return FAILED, 0.0
    if whole == 0 and (power == 0 or not in_string):
        return FAILED, 0.0
    if peek(data, position, end) | 32 == ord("e"):
        sign = peek(data, position + 1, end)
        start = position + 1 + ((sign == MINUS) | (sign == PLUS))
        position, exponent = _read_digits(data, start, end, 0)
        if position == start:
            return FAILED, 0.0
        if exponent < 0:
            digits = -1
        power += -exponent if sign == MINUS else exponent
    if digits < 0:
        return position, math.nan
    return position, _scaled(digits, power) * (1 - 2 * (first == MINUS)) + 0.0
