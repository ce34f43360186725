"""Random values for the binary formats, mostly usual and sometimes not."""

import math
import struct

NAMES = ["a", "b", "c", "n", "t", "skip", "skip2", "id", "at", "x", "y", "k" * 40]
_WORDS = ["x", "X", "Köln", "東京", "two words", "abcdefgh", "é" * 200, "", "NA", "?", "null", "7"]
_WORDS += ["2.0", "-0", "1e3", "007", "TRUE", "false", "yes", 'a"\\\n\0', "😀", "a.b", "İΣ"]


class RandomValues:
    """`is_odd` tells whether the last value had anything that writers seldom send."""

    def __init__(self, draw):
        self.draw, self.is_odd = draw, False

    def oddly(self, chance=0.004):
        odd = self.draw.random() < chance
        self.is_odd |= odd
        return odd

    def integer(self, bits=64):
        if self.oddly():
            return self.draw.choice([-(1 << bits - 1), (1 << bits - 1) - 1])
        size = self.draw.choice([2, 2, 7, 14, self.draw.randint(1, bits - 1)])
        return self.draw.getrandbits(size) * self.draw.choice([1, 1, -1])

    def real(self, form):
        if self.oddly(0.01):
            special = self.draw.choice([math.inf, -math.inf, 1e-30, 1e22, -0.0])
            return self.draw.choice([struct.pack(form, special), self.bytes(struct.calcsize(form))])
        number = round(self.draw.gauss(0, 50), self.draw.choice([0, 1, 2, 20]))
        return struct.pack(form, math.nan if self.draw.random() < 0.03 else number)

    def text(self):
        if self.oddly():
            return self.draw.choice([b"\xff", b"a\xc3", b"\xed\xa0\x80", b"abcdefgh\xc0\x80"])
        return self.draw.choice(_WORDS).encode()

    def bytes(self, count=None):
        return self.draw.randbytes(self.draw.randrange(7) if count is None else count)

    def key(self, position):
        return (
            self.text() if self.oddly(0.02) else self.draw.choice("kéK").encode() * (position + 1)
        )

    def count(self, depth):
        if self.oddly(0.0003) and depth < 2:
            return self.draw.choice([300, 10_001])
        return self.draw.randrange(4) if depth < 4 else 0

    def unscaled(self, size=None):
        if self.oddly(0.02):
            return self.bytes(self.draw.randrange(20) if size is None else size)
        number = self.integer(20) * 10 ** self.draw.choice([0, 0, 2, 16 * (size in (None, 16))])
        return number.to_bytes(size or number.bit_length() // 8 + 1, signed=True)

    def seconds(self):
        ends = [-62_135_596_800, 253_402_300_800]
        if self.oddly(0.02):
            return self.draw.choice(ends) + self.draw.randint(-2, 1)
        return self.draw.choice([self.draw.randrange(*ends), self.draw.randrange(2 * 10**9)])

    def fraction(self, digits):
        unit = 10 ** self.draw.randrange(0, digits + 1, 3)
        return self.draw.randrange(10**digits) // unit * unit

    def varint(self, encoded):
        """Perhaps with more bytes than it needs."""
        if len(encoded) < 10 and self.oddly(0.001):
            padding = b"\x80" * self.draw.randrange(11 - len(encoded) - 1)
            return encoded[:-1] + bytes([encoded[-1] | 128]) + padding + b"\0"
        return encoded
