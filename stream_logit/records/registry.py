"""Schemas from a Confluent Schema Registry, by the id that stands before each value."""

import time
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote

import requests

from stream_logit.base.errors import RecordError, SettingsError, UnavailableError
from stream_logit.model.json_codec import REGISTRY_PREFIX_BYTES, has_registry_prefix
from stream_logit.settings.records import RecordSettings
from stream_logit.settings.registry import RegistrySettings
from stream_logit.settings.section import read_secret

Parsed = TypeVar("Parsed")
_SCHEMA_NOT_FOUND = 40403
_TIMEOUT_SECONDS = 5
_REMEMBER_FAILURE_SECONDS = 10
_MAX_CACHED = 1000


class Schema(NamedTuple):
    """`imports` are by name, each after those that it needs."""

    text: str
    imports: dict[str, str]


def split_prefix(payload: bytes, settings: RecordSettings) -> tuple[int, bytes]:
    """The schema id and the rest."""
    if settings.bare:
        return 0, payload
    if not has_registry_prefix(payload):
        hint = "records.format: json" if payload.lstrip()[:1] == b"{" else "records.bare: true"
        raise RecordError(
            "undecodable", f"the message lacks the Schema Registry prefix; it may need {hint}"
        )
    return int.from_bytes(payload[1:REGISTRY_PREFIX_BYTES]), payload[REGISTRY_PREFIX_BYTES:]


class Registry(Generic[Parsed]):
    """Only its own word that an id is unknown rejects a record. All else is an outage."""

    def __init__(self, settings: RegistrySettings, kind: str, parse: Callable[[Schema], Parsed]):
        self._url, self._kind, self._parse = settings.url, kind, parse
        self._parsed: dict[int, Parsed] = {}
        self._failed: dict[int, tuple[float, str]] = {}
        self._options: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS}
        for key in ("ca_file", "cert_file", "key_file"):
            if (file := getattr(settings, key)) and not file.is_file():
                raise SettingsError(f"Bad setting records.registry.{key}: there is no file {file}.")
        if settings.username:
            password = read_secret(settings.password, settings.password_file) or ""
            self._options["auth"] = settings.username.encode(), password.encode()
        if settings.ca_file:
            self._options["verify"] = str(settings.ca_file)
        if settings.cert_file:
            self._options["cert"] = (
                str(settings.cert_file),
                str(settings.key_file or settings.cert_file),
            )

    def schema(self, schema_id: int) -> Parsed:
        if schema_id in self._parsed:
            return self._parsed[schema_id]
        until, message = self._failed.get(schema_id, (0.0, ""))
        if time.monotonic() < until:
            raise RecordError("unknown_schema", message)
        for cache in (self._parsed, self._failed):
            if len(cache) >= _MAX_CACHED:
                cache.clear()
        try:
            self._parsed[schema_id] = self._parse(self._fetch(schema_id))
        except ValueError as error:
            message = f"schema {schema_id} cannot be used: {error}"
            self._failed[schema_id] = time.monotonic() + _REMEMBER_FAILURE_SECONDS, message
            raise RecordError("unknown_schema", message) from None
        return self._parsed[schema_id]

    def _fetch(self, schema_id: int) -> Schema:
        found = self._get(f"schemas/ids/{schema_id}")
        kind = str(found.get("schemaType") or "avro").lower()
        if kind != self._kind:
            raise ValueError(f"it is {kind}, but records.format is {self._kind}")
        imports: dict[str, str] = {}
        self._fetch_imports(found, imports, set())
        return Schema(found["schema"], imports)

    def _fetch_imports(self, of: dict[str, Any], imports: dict[str, str], seen: set[str]) -> None:
        for reference in of.get("references") or ():
            if reference["name"] not in seen:
                seen.add(reference["name"])
                subject = quote(reference["subject"], safe="")
                found = self._get(f"subjects/{subject}/versions/{reference['version']}")
                self._fetch_imports(found, imports, seen)
                imports[reference["name"]] = found["schema"]

    def _get(self, path: str) -> dict[str, Any]:
        wanted = {"deleted": "true"} | (
            {"format": "serialized"} if self._kind == "protobuf" else {}
        )
        registry = f"The Schema Registry at {self._url}"
        try:
            reply = requests.get(f"{self._url}/{path}", wanted, **self._options)
            if reply.status_code in (401, 403):
                raise UnavailableError(
                    f"{registry} refused the login. Check records.registry.username and password."
                )
            found = dict(reply.json())
        except requests.exceptions.SSLError:
            raise UnavailableError(
                f"{registry} failed the TLS check. Check records.registry.ca_file and cert_file."
            ) from None
        except (OSError, TypeError, ValueError) as error:
            raise UnavailableError(
                f"{registry} gave no usable answer ({type(error).__name__}). "
                "Check that it is running, and records.registry.url."
            ) from None
        if found.get("error_code") == _SCHEMA_NOT_FOUND:
            raise ValueError("the registry does not know it; check records.registry.url")
        if not reply.ok or "schema" not in found:
            raise UnavailableError(f"{registry} answered {reply.status_code} for /{path}.")
        return found
