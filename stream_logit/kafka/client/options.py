"""`kafka.client`: checked, given their types, and dealt out to the clients that take them."""

import difflib
from pathlib import Path
from typing import Any, Literal

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from pydantic import NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from stream_logit.base.errors import SettingsError, quoted
from stream_logit.settings.section import read_secret

_DEFAULTS = KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
_DEFAULTS |= KafkaAdminClient.DEFAULT_CONFIG
# Each record is learned once only because of how these are set.
_OURS = {
    *("acks", "allow_auto_create_topics", "auto_offset_reset", "batch_size", "bootstrap_servers"),
    *("enable_auto_commit", "enable_idempotence", "group_id", "isolation_level", "kafka_client"),
    *("key_deserializer", "key_serializer", "max_poll_records", "max_request_size", "retries"),
    *("partition_assignment_strategy", "transactional_id", "value_deserializer"),
    *("value_serializer",),
}
_SECRET_FILES = ("sasl_plain_password_file", "ssl_password_file")
_FILES = ("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_crlfile")
_OBJECTS = ("ssl_context", "sasl_oauth_token_provider")
_TYPES: dict[str, Any] = {
    "api_version": tuple[int, ...],
    "compression_type": Literal["gzip", "snappy", "lz4", "zstd"],
    "receive_buffer_bytes": PositiveInt,
    "sasl_mechanism": Literal[
        "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM"
    ],
    "security_protocol": Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
    "send_buffer_bytes": PositiveInt,
}
_TYPE_BY_DEFAULT: dict[type, Any] = {bool: bool, int: NonNegativeInt, str: str, type(None): str}


def checked_options(given: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in given.items():
        if value is None:
            continue
        if key in _SECRET_FILES:
            options[key.removesuffix("_file")] = read_secret(None, Path(str(value)))
        else:
            options.setdefault(key, _typed(key, value))
        if key in _FILES and not Path(options[key]).is_file():
            raise SettingsError(f"Bad setting kafka.client.{key}: there is no file {value}.")
    _check_sasl(options)
    return options


def _typed(key: str, value: Any) -> Any:
    if key in _OURS:
        raise SettingsError(f"kafka.client.{key} is set by stream-logit itself. Remove it.")
    if key not in _DEFAULTS:
        if isinstance(value, dict) and value:  # a Java-style name, split at its dots
            key += f"_{next(iter(value))}"
        known = [*_DEFAULTS.keys() - _OURS, *_SECRET_FILES]
        nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
        raise SettingsError(
            f"Unknown setting {quoted('kafka.client.' + key)}: kafka-python has no such option. "
            f"Did you mean kafka.client.{nearest}?"
        )
    kind = _TYPES.get(key) or _TYPE_BY_DEFAULT.get(type(_DEFAULTS[key]))
    if kind is None or key in _OBJECTS:
        if isinstance(value, str | list | dict):
            raise SettingsError(
                f"kafka.client.{key} takes a Python object, which text cannot give."
            )
        return value
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise SettingsError(
            f"Bad setting kafka.client.{key}: {error.errors()[0]['msg']}."
        ) from None


def _check_sasl(options: dict[str, Any]) -> None:
    mechanism = options.get("sasl_mechanism")
    if options.get("security_protocol", "").startswith("SASL") != bool(mechanism):
        raise SettingsError(
            "kafka.client.sasl_mechanism and a kafka.client.security_protocol of SASL_SSL or "
            "SASL_PLAINTEXT go together. Set both."
        )
    if mechanism and mechanism.startswith(("PLAIN", "SCRAM")):
        for key in ("sasl_plain_username", "sasl_plain_password"):
            if key not in options:
                raise SettingsError(f"SASL {mechanism} needs kafka.client.{key}.")
