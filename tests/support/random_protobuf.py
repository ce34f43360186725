"""Random Protobuf schemas, and values for them in every form that the format allows.

The bytes are written here rather than by the library, which keeps to one form.
"""

import struct

from tests.support.random_values import NAMES, RandomValues
from tests.support.schemas import counted, varint, zigzag

_WHOLE = ["int32", "int64", "uint32", "uint64", "sint32", "sint64"]
_FIXED = ["fixed32", "fixed64", "sfixed32", "sfixed64"]
_SCALARS = [*_WHOLE, *_FIXED, "bool", "float", "double", "double", "string", "string", "bytes", "E"]
_WRAPPED = ["Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"]
_BUILT_IN = {
    f"google.protobuf.{name}Value": [("", name.lower(), "value", 1)] for name in _WRAPPED
} | {
    "google.protobuf.Timestamp": [("", "int64", "seconds", 1), ("", "int32", "nanos", 2)],
    "google.protobuf.Duration": [("", "int64", "seconds", 1), ("", "int32", "nanos", 2)],
    "google.protobuf.Any": [("", "string", "type_url", 1), ("", "bytes", "value", 2)],
    "confluent.type.Decimal": [("", "bytes", "unscaled", 1), ("", "int32", "scale", 3)],
}
_IMPORTS = [f"google/protobuf/{name}" for name in ("wrappers", "timestamp", "duration", "any")]


class RandomProtobuf(RandomValues):
    """`source` defines `tops` messages that are records, and then those that they hold."""

    def __init__(self, draw, root, tops):
        super().__init__(draw)
        self._is_old, self._root = draw.random() < 0.3, root
        self._messages = {f"Top{top}": [] for top in range(tops)}
        self._messages["V"] = [
            ("repeated", "int32", "indices", 1),
            ("repeated", "float", "values", 2),
        ]
        for top in range(tops):
            label = draw.choice(["int32", "bool", "double", "string", "google.protobuf.BoolValue"])
            vector = draw.choice([("repeated", "double", "v"), ("", "V", "v")])
            fields = self._fields(0, [("", label, "label"), ("optional", "float", "w"), vector])
            for key in reversed(root):
                inner = self._message(fields)
                fields = [("", inner, "before", 1), ("", inner, key, 2), ("", "int32", "op", 3)]
            self._messages[f"Top{top}"] = fields
        lines = [f'syntax = "proto{3 - self._is_old}";']
        lines += [f'import "{name}.proto";' for name in (*_IMPORTS, "confluent/type/decimal")]
        lines += [self._definition(*each) for each in self._messages.items()]
        lines += ["enum E { option allow_alias = true; A = 0; NA = 1; ALSO = 1; b = 7; M = -2; }"]
        self.source = "\n".join(lines)

    def _message(self, fields):
        self._messages[name := f"M{len(self._messages)}"] = fields
        return name

    def _fields(self, depth, known=()):
        draw, fields = self.draw, list(known)
        for key in draw.sample(NAMES, draw.randrange(4 if depth else 9)):
            kind = draw.choice(_SCALARS)
            if (chance := draw.random()) < 0.2:
                kind = draw.choice([*_BUILT_IN, *list(_BUILT_IN)[-4::3] * 3])
            elif chance < 0.35 and depth < 3:
                kind = self._message(self._fields(depth + 1))
            elif chance < 0.38 and not self._root:
                kind = "Top0"
            mapped = draw.choice(["string", "string", "bool", *_WHOLE, "sfixed32"])
            rule = draw.choice(["", "", "", "optional", "oneof", "repeated", f"map<{mapped}"])
            fields.append((rule, kind, key))
        draw.shuffle(fields)
        numbers = draw.sample([*range(1, 20), 300, 70_000], len(fields))
        numbers.sort(key=lambda number: number if depth else 0)
        return [(*field, number) for field, number in zip(fields, numbers, strict=True)]

    def _definition(self, name, fields):
        lines, choices = [], []
        for rule, kind, key, number in fields:
            if rule.startswith("map"):
                lines.append(f"{rule}, {kind}> {key} = {number};")
            elif rule == "oneof":
                choices.append(f"{kind} {key} = {number};")
            else:
                lines.append(f"{rule or 'optional' * self._is_old} {kind} {key} = {number};")
        if choices:
            lines.insert(len(lines) // 2, f"oneof choice {{ {' '.join(choices)} }}")
        return f"message {name} {{ {' '.join(lines)} }}"

    def value(self, top):
        self.is_odd = False
        return self._message_value(f"Top{top}", -len(self._root))

    def _message_value(self, name, depth):
        draw, pieces = self.draw, []
        fields = self._messages.get(name) or _BUILT_IN.get(name, [])
        self.is_odd |= name.endswith("Duration")
        chosen = draw.choice([None, *(key for rule, _, key, _ in fields if rule == "oneof")])
        for rule, kind, key, number in sorted(fields, key=lambda field: field[3]):
            if rule == "repeated":
                pieces += self._repeated(kind, key, number, depth + 1)
            elif rule.startswith("map"):
                pieces += self._entries(rule[4:], kind, number, depth + 1)
            elif rule != "oneof" or key == chosen or self.oddly(0.02):
                absent = 0.03 if key in ("label", *self._root) else 0.25 if depth < 4 else 1
                for _ in range((draw.random() >= absent) + (depth < 4 and self.oddly())):
                    hint = "label" if depth == 1 and name.endswith("BoolValue") else key
                    pieces.append(self._field(kind, number, depth + 1, hint))
        if draw.random() < 0.1:
            pieces.append(self._field(draw.choice(_SCALARS), draw.choice([25, 5000]), depth))
        if fields and self.oddly():
            group = varint(26 << 3 | 3) + b"\x08\1" + varint(26 << 3 | 4)
            wrong = self._field(draw.choice(_SCALARS), draw.choice(fields)[3], depth)
            pieces.append(draw.choice([group, wrong]))
        if draw.random() < 0.2:
            draw.shuffle(pieces)
        return b"".join(pieces)

    def _repeated(self, kind, key, number, depth):
        count = 3 if key in ("indices", "values") and not self.oddly(0.02) else self.count(depth)
        items = [self._content(kind, depth if count < 9 else 9, key) for _ in range(count)]
        if all(wire != 2 for wire, _ in items) and items and self.draw.random() < 0.7:
            cut = self.draw.choice([count, self.draw.randrange(count)])
            runs = [items[:cut]] + [items[cut:]] * (cut < count)
            return [counted(number, b"".join(content for _, content in run)) for run in runs]
        return [self._tagged(number, *item) for item in items]

    def _entries(self, key_kind, kind, number, depth):
        for position in range(count := self.count(depth)):
            key = self._field(key_kind, 1, depth)
            if key_kind == "string":
                key = counted(1, self.key(position % 9))
            elif not self.oddly(0.02):
                if key_kind == "bool" and position > 1:
                    break
                whole = (3 - position) * 100 if key_kind != "bool" else 1 - position
                key = self._tagged(1, *self._number(key_kind, whole - 200 * (key_kind[0] in "is")))
            parts = [key, self._field(kind, 2, depth if count < 9 else 9)]
            if self.oddly(0.02):
                parts = self.draw.sample([*parts, b"\x18\1"], self.draw.randrange(4))
            yield counted(number, b"".join(parts))

    def _field(self, kind, number, depth, key=None):
        return self._tagged(number, *self._content(kind, depth, key))

    def _tagged(self, number, wire, content):
        length = self.varint(varint(len(content))) if wire == 2 else b""
        return self.varint(varint(number << 3 | wire)) + length + content

    def _content(self, kind, depth, key):
        """The wire type, and the bytes without their length."""
        draw = self.draw
        if kind not in _SCALARS:
            return 2, self._message_value(kind, depth)
        if key in ("label", "w") and not self.oddly(0.03):
            truth = draw.randrange(2)
            known = {"double": (1, struct.pack("d", truth)), "string": (2, [b"no", b"Yes"][truth])}
            return (known | {"float": (5, struct.pack("f", truth / 2))}).get(
                kind, (0, varint(truth))
            )
        if kind in ("float", "double"):
            return (5, self.real("f")) if kind == "float" else (1, self.real("d"))
        if kind in ("string", "bytes"):
            return 2, (
                self.text
                if kind == "string"
                else self.unscaled
                if key == "unscaled"
                else self.bytes
            )()
        usual = {
            "seconds": self.seconds,
            "nanos": lambda: self.fraction(9),
            "scale": lambda: draw.choice([0, 2, 9, 18, -2]),
            "indices": lambda: draw.randrange(500),
            "bool": lambda: draw.randrange(2),
            "E": lambda: draw.choice([0, 1, 7, -2]),
        }
        make = usual.get(key) or usual.get(kind)
        return self._number(kind, make() if make and not self.oddly(0.01) else self.integer())

    def _number(self, kind, number):
        if kind in _FIXED:
            size = int(kind[-2:]) // 8
            return {4: 5, 8: 1}[size], (number % (1 << 8 * size)).to_bytes(size, "little")
        return 0, self.varint((zigzag if kind.startswith("sint") else varint)(number))
