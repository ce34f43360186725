"""Random Avro and Protobuf schemas, and values for them in every form that the formats allow.

The bytes are written here rather than by the libraries, which each keep to one form.
"""

import itertools
import math
import struct
import uuid

from tests.support.schemas import avro_schema, counted, varint, zigzag

NAMES = ["a", "b", "c", "n", "t", "skip", "skip2", "id", "at", "x", "y", "k" * 40]
_WORDS = ["x", "X", "Köln", "東京", "two words", "abcdefgh", "é" * 200, "", "NA", "?", "null", "7"]
_WORDS += ["2.0", "-0", "1e3", "007", "TRUE", "false", "yes", 'a"\\\n\0', "😀", "a.b", "İΣ"]
_DAY = 86_400


class _Values:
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


_AVRO_SCALARS = ["boolean", "int", "long", "float", "double", "double", "string", "string", "bytes"]
_AVRO_LOGICAL = [("string", "uuid"), ("int", "date"), ("int", "time-millis"), ("long", "other")]
_AVRO_LOGICAL += [("long", "time-micros"), ("bytes", "decimal"), ("bytes", "decimal")]
_AVRO_LOGICAL += [
    ("long", f"{place}timestamp-{unit}")
    for place in ("", "local-")
    for unit in ("millis", "micros")
]


class RandomAvro(_Values):
    def __init__(self, draw, root):
        super().__init__(draw)
        self._named, self._numbers = {}, itertools.count()
        label = draw.choice(["int", "boolean", "double", "string", ["null", "long"]])
        vector = {"type": "array", "items": "double"}
        indices = {"type": "array", "items": "int"}
        pair = avro_schema({"size": "int", "indices": indices, "values": vector}, "Vector")
        known = {"label": label, "w": ["null", "float"], "v": draw.choice([vector, pair])}
        self.schema = self._record(0, known)
        for key in reversed(root):
            beside = {"before": ["null", self._record(2)], key: ["null", self.schema], "op": "int"}
            self.schema = avro_schema(beside, f"Around_{key}")
            self._named[self.schema["name"]] = self.schema
        self._root = root

    def _record(self, depth, known=()):
        name = f"T{next(self._numbers)}"
        keys = self.draw.sample(NAMES, self.draw.randrange(4 if depth else 9))
        fields = [*dict(known).items(), *((key, self._type(depth + 1)) for key in keys)]
        if self.draw.random() < 0.15:
            fields.append(("again", ["null", name]))
        self.draw.shuffle(fields)
        self._named[name] = avro_schema(dict(fields), name)
        return self._named[name]

    def _type(self, depth, in_union=False):
        draw, name = self.draw, f"T{next(self._numbers)}"
        kind = draw.random() * (1 if depth < 4 else 0.55)
        if kind < 0.3:
            return draw.choice(_AVRO_SCALARS)
        scale = draw.choice([0, 2, 2, 8, 18])
        decimal = {"logicalType": "decimal", "scale": scale, "precision": draw.choice([24, 38])}
        if kind < 0.47:
            base, logical = draw.choice(_AVRO_LOGICAL)
            return {"type": base} | decimal | {"logicalType": logical}
        if kind < 0.51:
            return {"type": "enum", "name": name, "symbols": ["A", "NA", "True", "b"]}
        if kind < 0.55:
            fixed = {"type": "fixed", "name": name, "size": draw.choice([4, 12, 16])}
            return fixed | draw.choice([{}, decimal, decimal, {"logicalType": "duration"}])
        if kind < 0.75 and not in_union:
            branches = ["null", *(self._type(depth, True) for _ in range(draw.choice([1, 1, 2])))]
            return draw.sample(branches, len(branches))
        if kind < 0.85:
            return self._record(depth)
        form, key = draw.choice([("array", "items"), ("array", "items"), ("map", "values")])
        return {"type": form, key: self._type(depth + 1)}

    def value(self):
        self.is_odd = False
        return self._value(self.schema, -len(self._root))

    def _long(self, number):
        return self.varint(zigzag(number))

    def _counted(self, content):
        return self._long(len(content)) + content

    def _value(self, schema, depth, key=None):
        draw = self.draw
        if type(schema) is list:
            index = draw.randrange(len(schema))
            if key in ("label", *self._root):
                index = int(draw.random() < 0.95)
            elif key == "again" and depth > 3:
                index = 0
            return self._long(index) + self._value(schema[index], depth, key)
        schema = self._named.get(schema, {"type": schema}) if type(schema) is str else schema
        form = schema["type"]
        if form == "record":
            return b"".join(self._value(f["type"], depth + 1, f["name"]) for f in schema["fields"])
        if key in ("indices", "values") and not self.oddly(0.02):
            indices = draw.sample(range(50), 3)
            items = map(zigzag, indices) if key == "indices" else (self.real("d") for _ in indices)
            return b"\6" + b"".join(items) + b"\0"
        if form in ("array", "map"):
            return self._blocks(schema, depth + 1)
        if key in ("label", "w") and form != "null" and not self.oddly(0.03):
            truth = draw.randrange(2)
            known = {"double": struct.pack("d", truth), "float": struct.pack("f", truth / 2)}
            known |= {"boolean": bytes([truth]), "string": self._counted([b"no", b"Yes"][truth])}
            return known.get(form, zigzag(truth))
        return self._scalar(schema, form, schema.get("logicalType", ""))

    def _blocks(self, schema, depth):
        count, blocks = self.count(depth), []
        inner = schema.get("items") or schema["values"]
        items = [self._value(inner, depth if count < 9 else 9) for _ in range(count)]
        if schema["type"] == "map":
            items = [self._counted(self.key(n % 9)) + item for n, item in enumerate(items)]
        while items:
            size = self.draw.choice([len(items), self.draw.randint(1, len(items))])
            block, items = b"".join(items[:size]), items[size:]
            sized = self.draw.random() < 0.2
            blocks.append(zigzag(-size) + self._counted(block) if sized else zigzag(size) + block)
        return b"".join(blocks) + b"\0"

    def _scalar(self, schema, form, logical):
        draw, digits = self.draw, 3 if logical.endswith("millis") else 6
        if form == "fixed":
            self.is_odd |= logical == "duration"
            return (self.unscaled if logical == "decimal" else self.bytes)(schema["size"])
        if logical == "uuid" and not self.oddly(0.02):
            text = str(uuid.UUID(int=draw.getrandbits(128)))
            text = text.replace("-", "") if self.oddly(0.02) else text
            return self._counted(draw.choice([text, text.upper()]).encode())
        if logical == "date":
            return self._long(self.seconds() // _DAY)
        if "time" in logical and not self.oddly(0.02):
            seconds = self.seconds() if "stamp" in logical else draw.randrange(_DAY)
            return self._long(seconds * 10**digits + self.fraction(digits))
        return {
            "null": lambda: b"",
            "boolean": lambda: b"\7" if self.oddly() else bytes([draw.randrange(2)]),
            "int": lambda: self._long(self.integer(32)),
            "long": lambda: self._long(self.integer()),
            "float": lambda: self.real("f"),
            "double": lambda: self.real("d"),
            "string": lambda: self._counted(self.text()),
            "bytes": lambda: self._counted(self.unscaled() if logical else self.bytes()),
            "enum": lambda: self._long(draw.randrange(4)),
        }[form]()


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


class RandomProtobuf(_Values):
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
