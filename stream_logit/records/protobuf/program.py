"""A Protobuf message type as a program for the walker."""

from functools import lru_cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Field

from stream_logit.records.binary import tape
from stream_logit.records.binary.tape import Program, ProgramDraft
from stream_logit.records.protobuf import plain, walker
from stream_logit.records.protobuf.choosing import is_entry

_SCALARS = {
    Field.TYPE_DOUBLE: (walker.EIGHT_BYTES, walker.DOUBLE, tape.REAL),
    Field.TYPE_FLOAT: (walker.FOUR_BYTES, walker.FLOAT, tape.REAL),
    Field.TYPE_INT64: (walker.VARINT, walker.INT64, tape.INTEGER),
    Field.TYPE_UINT64: (walker.VARINT, walker.UINT64, tape.INTEGER),
    Field.TYPE_SINT64: (walker.VARINT, walker.SINT64, tape.INTEGER),
    Field.TYPE_INT32: (walker.VARINT, walker.INT32, tape.INTEGER),
    Field.TYPE_UINT32: (walker.VARINT, walker.UINT32, tape.INTEGER),
    Field.TYPE_SINT32: (walker.VARINT, walker.SINT32, tape.INTEGER),
    Field.TYPE_FIXED64: (walker.EIGHT_BYTES, walker.UINT64, tape.INTEGER),
    Field.TYPE_SFIXED64: (walker.EIGHT_BYTES, walker.INT64, tape.INTEGER),
    Field.TYPE_FIXED32: (walker.FOUR_BYTES, walker.UINT32, tape.INTEGER),
    Field.TYPE_SFIXED32: (walker.FOUR_BYTES, walker.INT32, tape.INTEGER),
    Field.TYPE_BOOL: (walker.VARINT, walker.BOOL, tape.BOOLEAN),
    Field.TYPE_ENUM: (walker.VARINT, walker.ENUM, tape.SYMBOL),
    Field.TYPE_STRING: (walker.COUNTED, walker.STRING, tape.STRING),
    Field.TYPE_BYTES: (walker.COUNTED, walker.BYTES, tape.BYTES),
}
_DECIMAL_FIELDS = [
    (1, "value", Field.TYPE_BYTES),
    (2, "precision", Field.TYPE_UINT32),
    (3, "scale", Field.TYPE_INT32),
]
_TIMESTAMP_FIELDS = [(1, "seconds", Field.TYPE_INT64), (2, "nanos", Field.TYPE_INT32)]


@lru_cache(maxsize=1024)
def program_of(message: Any) -> Program:
    return _Compiler().program(message)


class _Compiler:
    def __init__(self) -> None:
        self._draft = ProgramDraft()
        self._described: dict[Any, dict[str, int]] = {}
        self._waiting: list[Any] = []

    def program(self, message: Any) -> Program:
        self._draft.reserve(walker.UNKNOWN_GROUP + 1)
        self._draft.describe(0, "", **self._message(message))
        while self._waiting:
            self._add_fields(self._waiting.pop())
        return self._draft.finished()

    def _message(self, message: Any) -> dict[str, int]:
        if message not in self._described:
            self._described[message] = {
                "layout": _layout(message),
                "kind": tape.UNUSUAL if _layout(message) == walker.OPAQUE else tape.OBJECT,
                "first": self._draft.reserve(len(message.fields)),
                "count": len(message.fields),
                "flags": walker.EXTENSIBLE if message.extension_ranges else 0,
            }
            self._waiting.append(message)
        return self._described[message]

    def _add_fields(self, message: Any) -> None:
        first = self._described[message]["first"]
        by_number = sorted(message.fields, key=lambda field: field.number)
        nodes = {field: node for node, field in enumerate(by_number, first)}
        for field, declared in zip(by_number, message.fields, strict=True):
            columns = {"flags": 0} | self._type(field)
            if field.is_repeated:
                columns["flags"] |= walker.REPEATED
            elif not field.message_type and (is_entry(message) or not field.has_presence):
                columns["flags"] |= walker.ZERO_IF_ABSENT
            if (oneof := field.containing_oneof) and len(oneof.fields) > 1:
                columns["oneof"] = 1 << oneof.index % 31
            self._draft.describe(
                nodes[field], field.name, number=field.number, declared=nodes[declared], **columns
            )

    def _type(self, field: Any) -> dict[str, int]:
        if field.message_type:
            wire = walker.GROUP if field.type == Field.TYPE_GROUP else walker.COUNTED
            return self._message(field.message_type) | {"wire": wire}
        columns = dict(zip(("wire", "layout", "kind"), _SCALARS[field.type], strict=True))
        return columns | self._enum(field.enum_type) if field.enum_type else columns

    def _enum(self, enum: Any) -> dict[str, int]:
        if enum not in self._described:
            numbers = sorted({value.number for value in enum.values})
            first = self._draft.reserve(len(numbers))
            for node, number in enumerate(numbers, first):
                self._draft.describe(node, enum.values_by_number[number].name, number=number)
            self._described[enum] = {"first": first, "count": len(numbers)}
        return self._described[enum]


def _layout(message: Any) -> int:
    if is_entry(message):
        return walker.ENTRY
    form, fields = plain.form_of(message), [(f.number, f.name, f.type) for f in message.fields]
    if form == plain.ORDINARY:
        return walker.MESSAGE
    # A schema may bring its own copy of these, so they are checked.
    if any(field.has_presence or field.is_repeated for field in message.fields):
        return walker.OPAQUE
    if form == plain.WRAPPER and [name for _, name, _ in fields] == ["value"]:
        return walker.WRAPPER
    if form == plain.DECIMAL and fields == _DECIMAL_FIELDS:
        return walker.DECIMAL
    is_timestamp = message.name == "Timestamp" and fields == _TIMESTAMP_FIELDS
    return walker.TIMESTAMP if is_timestamp else walker.OPAQUE
