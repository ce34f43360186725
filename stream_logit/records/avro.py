"""Avro values, each read with the schema that wrote it."""

import io
import json
from typing import Any

import fastavro

from stream_logit.base.errors import RecordError, SettingsError, quoted
from stream_logit.records.registry import Registry, Schema, split_prefix
from stream_logit.settings.records import RecordSettings


class AvroDecoder:
    def __init__(self, settings: RecordSettings) -> None:
        self._settings, self._local = settings, None
        self._registry = Registry(settings.registry, "avro", _parse)
        if file := settings.schema_file:
            try:
                self._local = _parse(Schema(file.read_text(encoding="utf-8-sig"), {}))
            except (OSError, ValueError) as error:
                raise SettingsError(f"Cannot use records.schema_file {file}: {error}.") from None

    def __call__(self, payload: bytes) -> object:
        schema_id, body = split_prefix(payload, self._settings)
        schema, stream = self._local or self._registry.schema(schema_id), io.BytesIO(body)
        try:
            record = fastavro.schemaless_reader(stream, schema)
            if stream.tell() != len(body):
                raise ValueError("bytes are left over")
        except Exception as error:  # wrong bytes raise errors of every kind
            cause = f"{type(error).__name__} {quoted(str(error))}"
            raise RecordError(
                "undecodable", f"the message does not fit its Avro schema ({cause})"
            ) from None
        return record


def _parse(schema: Schema) -> Any:
    named: dict[str, Any] = {}
    try:
        for text in schema.imports.values():
            fastavro.parse_schema(json.loads(text), named)
        return fastavro.parse_schema(json.loads(schema.text), named)
    except Exception as error:
        cause = f"{type(error).__name__} {quoted(str(error))}"
        raise ValueError(f"it is not an Avro schema ({cause})") from None
