"""Protobuf values, as the plain records that JSON would have given."""

from decimal import Decimal
from functools import lru_cache
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.message import DecodeError

from stream_logit.base.errors import RecordError, SettingsError, quoted
from stream_logit.records import protobuf_schema
from stream_logit.records.registry import Registry, split_prefix
from stream_logit.settings.records import RecordSettings


class ProtobufDecoder:
    def __init__(self, settings: RecordSettings) -> None:
        self._settings, self._local, self._named = settings, None, None
        self._registry = Registry(settings.registry, "protobuf", protobuf_schema.from_registry)
        if file := settings.schema_file:
            try:
                self._local = protobuf_schema.from_file(file)
            except (OSError, ValueError) as error:
                raise SettingsError(f"Cannot use records.schema_file {file}: {error}.") from None
            names = list(self._local.message_types_by_name)
            if settings.message or (settings.bare and len(names) > 1):
                name = (settings.message or "").removeprefix(f"{self._local.package}.")
                if name not in names:
                    raise SettingsError(f"Set records.message to one of: {', '.join(names)}.")
                self._named = self._local.message_types_by_name[name]

    def __call__(self, payload: bytes) -> object:
        schema_id, body = split_prefix(payload, self._settings)
        file = self._local or self._registry.schema(schema_id)
        try:
            path, body = ((0,), body) if self._settings.bare else _split_message_path(body)
            kind = message_factory.GetMessageClass(self._named or _message_at(file, path))
            return _plain(kind.FromString(body))
        except (ArithmeticError, DecodeError, IndexError, ValueError, json_format.Error) as error:
            raise RecordError(
                "undecodable",
                f"the message does not fit its Protobuf schema ({quoted(str(error))})",
            ) from None


def _split_message_path(body: bytes) -> tuple[tuple[int, ...], bytes]:
    """A count and that many positions, as zigzag varints. No positions mean the first message."""
    numbers: list[int] = []
    value = shift = 0
    for at, byte in enumerate(body[:64]):
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers.append(value >> 1)
            value = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), body[at + 1 :]
    raise ValueError("the message's position in the schema is cut short")


@lru_cache(maxsize=1024)
def _message_at(file: Any, path: tuple[int, ...]) -> Any:
    message = list(file.message_types_by_name.values())[path[0]]
    for position in path[1:]:
        message = message.nested_types[position]
    return message


def _plain(message: Any) -> object:
    """Unlike the library's JSON, this keeps zeros, and keeps 64-bit integers numbers."""
    kind = message.DESCRIPTOR
    if kind.full_name == "confluent.type.Decimal":
        return Decimal(int.from_bytes(message.value, signed=True)).scaleb(-message.scale)
    if kind.file.name == "google/protobuf/wrappers.proto":
        return message.value
    if kind.file.package == "google.protobuf" and kind.name != "Any":
        return json_format.MessageToDict(message)
    record: dict[str, object] = {}
    for field in kind.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = field.message_type.fields_by_name["value"]
            record[field.name] = {key: _value(inner, value[key]) for key in sorted(value)}
        elif field.is_repeated:
            record[field.name] = [_value(field, item) for item in value]
        elif not field.has_presence or message.HasField(field.name):
            record[field.name] = _value(field, value)
    return record


def _value(field: Any, value: Any) -> object:
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else f"UNKNOWN_{value}"
    return _plain(value) if field.message_type else value
