"""Every setting, once: its type, default and meaning."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

from stream_logit.errors import SettingsError


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [] if value is None else value


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _as_floor(value: Any) -> object:
    if value == "auto":
        return value
    try:
        if not isinstance(value, bool) and 0 <= float(value) <= 1e6:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError("must be auto, or a number from 0 to 1000000")


def _checked_address(address: str) -> str:
    match = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise ValueError("must be host:port, with a port up to 65535")
    return address


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,230}", name) or not name.strip("."):
        raise ValueError("must be 1 to 230 letters, digits, dots, underscores or hyphens")
    return name


def _checked_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^/@\s]+(/\S*)?", url):
        raise ValueError("must be http(s)://host[:port]; give credentials as username and password")
    return url.rstrip("/")


Patterns = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Label = Annotated[str, BeforeValidator(_as_text)]
Address = Annotated[str, AfterValidator(_checked_address)]
KafkaName = Annotated[str, AfterValidator(_checked_name)]


def read_secret(value: SecretStr | None, file: Path | None) -> str | None:
    """A secret given in place or as a file."""
    if file is None:
        return value.get_secret_value() if value else None
    try:
        secret = file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise SettingsError(f"Cannot read the secret in {file}: {cause}.") from None
    if not secret:
        raise SettingsError(f"The secret file {file} is empty.")
    return secret


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )


class KafkaSettings(Section):
    bootstrap_servers: Annotated[tuple[Address, ...], BeforeValidator(_as_list)] = Field(
        default=("localhost:9092",), min_length=1
    )
    """Brokers to ask first, as a list or with commas."""
    topic: KafkaName | None = None
    """The topic of labeled records."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where a model without a checkpoint begins: `earliest` or `latest`."""
    on_data_loss: Literal["stop", "continue"] = "stop"
    """When the saved offset has expired or the topic was made again: `stop` or `continue`."""
    replication_factor: int | None = Field(default=None, ge=1, le=100)
    """For the topics the daemon creates. Default: the broker's."""
    client: dict[str, Any] = Field(default={}, repr=False)
    """kafka-python options: TLS, SASL, timeouts."""


class RegistrySettings(Section):
    url: Annotated[str, AfterValidator(_checked_url)] | None = None
    """The Schema Registry."""
    username: str | None = None
    """For basic authentication."""
    password: SecretStr | None = None
    """For basic authentication."""
    password_file: Path | None = None
    """A file that holds the password."""
    ca_file: Path | None = None
    """Certificates to trust, in place of the usual ones."""
    cert_file: Path | None = None
    """A client certificate, for mutual TLS."""
    key_file: Path | None = None
    """Its private key, unless `cert_file` holds that too."""


class FieldSettings(Section):
    """How a decoded record is read. A published model carries these."""

    root: str | None = Field(default=None, min_length=1)
    """Path to the record inside an envelope, such as `payload.after`."""
    label: str = Field(default="label", min_length=1)
    """The field to predict."""
    positive: Label | None = None
    """The positive label. With it, any other label is negative unless `negative` is given."""
    negative: Label | None = None
    """The negative label. With both, any other label is rejected."""
    weight: str | None = Field(default=None, min_length=1)
    """The field that holds the record's weight."""
    ignore: Patterns = ()
    """Fields to leave out. This and the next three take dotted paths and `*` globs."""
    categorical: Patterns = ()
    """Fields whose numbers are categories."""
    numeric: Patterns = ()
    """Fields that must be numbers; anything else in them rejects the record."""
    text: Patterns = ()
    """Fields read as their distinct lower-cased words."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.negative is not None and self.positive is None:
            raise ValueError("records.negative needs records.positive too")
        if self.negative and self.positive and self.negative.lower() == self.positive.lower():
            raise ValueError("records.positive and records.negative must differ")
        if self.weight == self.label:
            raise ValueError("records.weight and records.label must differ")
        listed: dict[str, str] = {}
        for role in ("ignore", "categorical", "numeric", "text"):
            for pattern in getattr(self, role):
                if listed.setdefault(pattern, role) != role:
                    raise ValueError(
                        f"{pattern!r} is in both records.{listed[pattern]} and records.{role}"
                    )
        return self


class RecordSettings(FieldSettings):
    format: Literal["json", "avro", "protobuf"] = "json"
    """`json`, `avro` or `protobuf`."""
    schema_file: Path | None = None
    """A local `.avsc`, `.proto` or descriptor set, in place of a registry."""
    bare: bool = False
    """Avro or Protobuf values lack the registry's prefix. Needs `schema_file`."""
    message: str | None = None
    """Which Protobuf message of `schema_file` the values are. Default: the one the prefix names."""
    registry: RegistrySettings = RegistrySettings()

    @model_validator(mode="after")
    def _has_schema(self) -> Self:
        if self.format != "json" and bool(self.schema_file) == bool(self.registry.url):
            raise ValueError(
                f"records.format {self.format} needs one of records.registry.url "
                "and records.schema_file"
            )
        if self.bare and not self.schema_file:
            raise ValueError("records.bare needs records.schema_file")
        return self

    def fields(self) -> FieldSettings:
        return FieldSettings(**{key: getattr(self, key) for key in FieldSettings.model_fields})


class ModelSettings(Section):
    alpha_floor: Annotated[float | Literal["auto"], BeforeValidator(_as_floor)] = "auto"
    """The least step. `auto` learns several floors side by side and mixes them."""
    alpha_gain: float = Field(default=4.0, ge=0, le=1e6)
    """The `4` in `alpha = 4 / (1 + j + i) + floor`."""
    step: Literal["implicit", "explicit"] = "implicit"
    """`implicit` cannot overshoot. `explicit` is the formula as written and needs a fixed floor."""
    standardize: bool = True
    """Scale numbers by their running mean and deviation."""
    passes: int = Field(default=1, ge=1, le=1000)
    """Passes over each full window."""
    window: int = Field(default=1000, ge=1, le=1_000_000)
    """Records in a window, for `passes` and `shuffle`."""
    shuffle: bool = False
    """Learn each window only once it is full, in random order. For labels that come in bursts."""
    seed: int = Field(default=0, ge=0)
    """Seeds the order within windows."""
    l2: float = Field(default=0.0, ge=0, le=1e6)
    """Shrinks the weights of the features present in each record."""
    max_features: int = Field(default=262_144, ge=1, le=1 << 26)
    """Features held; past it, the least used make room."""
    negative_sample_rate: float = Field(default=1.0, ge=1e-9, le=1)
    """The share of negatives kept upstream. Probabilities are corrected to the true rate."""
    shards: int = Field(default=1, ge=1, le=256)
    """Learners to spread over the running instances."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.step == "explicit" and self.alpha_floor == "auto":
            raise ValueError("model.step explicit needs a number for model.alpha_floor, like 0.01")
        if self.alpha_gain == 0 and self.alpha_floor == 0:
            raise ValueError(
                "with model.alpha_gain and model.alpha_floor both 0 nothing is learned"
            )
        return self


class PublishSettings(Section):
    every_seconds: float | None = Field(default=10.0, gt=0)
    """Publish this often. `null` publishes by count only."""
    every_records: int | None = Field(default=None, ge=1)
    """Also publish after this many records."""
    topic: KafkaName | None = None
    """Default: `<name>.weights`."""
    directory: Path | None = None
    """Also write `<name>.json` here, atomically."""
    gate: bool = False
    """Hold a model back until it has beaten the base rate on later records."""
    gate_records: int = Field(default=1000, ge=250)
    """The least number of later records that the gate judges on."""

    @model_validator(mode="after")
    def _publishes(self) -> Self:
        if self.every_seconds is None and self.every_records is None:
            raise ValueError("set publish.every_seconds or publish.every_records")
        return self


class MetricsSettings(Section):
    window: int = Field(default=10_000, ge=1, le=10_000_000)
    """Records behind the windowed gauges; raise it for rare positives."""
    threshold: float = Field(default=0.5, gt=0, lt=1)
    """A probability above this predicts positive, for accuracy, precision and recall."""


class RejectedSettings(Section):
    keep_payload: bool = True
    """`false` keeps only the position and the reason."""
    retention_days: float = Field(default=7.0, gt=0, le=36500)
    """Retention of `<name>.rejected`, when the daemon creates it."""
    on_flood: Literal["continue", "pause"] = "continue"
    """When most records are rejected: `continue`, or `pause` before them."""


class HttpSettings(Section):
    address: Address = "127.0.0.1:9464"
    """Where the page, the metrics and `/predict` listen."""
    token: SecretStr | None = None
    """A bearer token, required on every route that holds data."""
    token_file: Path | None = None
    """A file that holds the token."""
    max_request_bytes: int = Field(default=1 << 20, ge=1)
    """Larger requests are refused."""


class LogSettings(Section):
    format: Literal["text", "json"] = "text"
    """`text` or `json`."""
    level: Literal["debug", "info", "warning", "error"] = "info"
    """`debug`, `info`, `warning` or `error`."""
    every_seconds: float = Field(default=30.0, gt=0)
    """Time between progress lines."""


class Settings(Section):
    name: KafkaName | None = None
    """Names the consumer group and the daemon's topics. Default: the topic."""
    kafka: KafkaSettings = KafkaSettings()
    records: RecordSettings = RecordSettings()
    model: ModelSettings = ModelSettings()
    publish: PublishSettings = PublishSettings()
    metrics: MetricsSettings = MetricsSettings()
    rejected: RejectedSettings = RejectedSettings()
    http: HttpSettings = HttpSettings()
    log: LogSettings = LogSettings()

    @model_validator(mode="after")
    def _distinct_topics(self) -> Self:
        topics = [self.kafka.topic, self.weights_topic, self.state_topic, self.rejected_topic]
        if len(set(topics)) < len(topics):
            raise ValueError(
                "kafka.topic, publish.topic, <name>.state and <name>.rejected must all differ"
            )
        return self

    @property
    def model_name(self) -> str:
        return self.name or self.kafka.topic or "model"

    @property
    def input_topic(self) -> str:
        if self.kafka.topic is None:
            raise SettingsError("No topic is set. Pass --topic, or set kafka.topic.")
        return self.kafka.topic

    @property
    def weights_topic(self) -> str:
        return self.publish.topic or f"{self.model_name}.weights"

    @property
    def state_topic(self) -> str:
        return f"{self.model_name}.state"

    @property
    def rejected_topic(self) -> str:
        return f"{self.model_name}.rejected"
