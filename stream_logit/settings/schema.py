"""Every setting, once: its type, default and meaning."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stream_logit.base.errors import SettingsError
from stream_logit.base.times import parse_past
from stream_logit.settings.challengers import MAIN, ChallengersByName
from stream_logit.settings.join import JoinSettings, leaving_out
from stream_logit.settings.records import Patterns, RecordSettings
from stream_logit.settings.section import KafkaName, Section, as_list

_MOST_CROSSES = 1000
_PUBLISH_SECONDS = 10.0
_HISTORY_SECONDS = 600.0
MOST_NAMED_SLICES = 16


def _as_floor(value: Any) -> object:
    if value == "auto":
        return value
    try:
        if not isinstance(value, bool) and 0 <= float(value) <= 1e6:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError("must be auto, or a number from 0 to 1000000")


def _as_interval(value: Any) -> object:
    if value in ("auto", None):
        return value
    try:
        if not isinstance(value, bool) and 0 < float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError("must be auto, null, or a number of seconds greater than 0")


Interval = Annotated[float | Literal["auto"] | None, BeforeValidator(_as_interval)]


def _as_pairs(value: Any) -> object:
    pairs = [] if value is None else value
    if not isinstance(pairs, list | tuple) or any(
        not isinstance(pair, list | tuple) or len(pair) != 2 for pair in pairs
    ):
        raise ValueError("must be a list of pairs of paths or globs, such as [[site, device]]")
    if any(not side or "×" in str(side) for pair in pairs for side in pair):
        raise ValueError("cannot take an empty path, or one with the ×, which names a cross")
    if len(pairs) > _MOST_CROSSES:
        raise ValueError(f"takes at most {_MOST_CROSSES:,} pairs")
    return pairs


def _as_start(value: object) -> str:
    start = str(value)
    try:
        if start not in ("earliest", "latest"):
            parse_past(start)
    except ValueError as problem:
        raise ValueError(
            f"{problem}; give earliest, latest, a time such as 2026-03-01T12:00, "
            "or an age such as 6h"
        ) from None
    return start


def _checked_address(address: str) -> str:
    match = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise ValueError("must be host:port, with a port up to 65535")
    return address


ChangeKind = Literal[
    "leak",
    "field_missing",
    "field_rescaled",
    "field_stuck",
    "field_categories",
    "field_moved",
    "field_new",
    "label_rate",
]
Address = Annotated[str, AfterValidator(_checked_address)]


class KafkaSettings(Section):
    """The `kafka` section: how to connect, and which topic to read from where."""

    bootstrap_servers: Annotated[tuple[Address, ...], BeforeValidator(as_list)] = Field(
        default=("localhost:9092",), min_length=1
    )
    """Brokers to ask first, as a list or with commas."""
    topic: KafkaName | None = None
    """The topic of labeled records."""
    start: Annotated[str, BeforeValidator(_as_start)] = "earliest"
    """Where a model without a checkpoint begins: `earliest`, `latest`, a time or an age."""
    on_data_loss: Literal["stop", "continue"] = "stop"
    """When the saved offset has expired or the topic was made again: `stop` or `continue`."""
    replication_factor: int | None = Field(default=None, ge=1, le=100)
    """For the topics the daemon creates. Default: the broker's."""
    client: dict[str, Any] = Field(default={}, repr=False)
    """TLS, SASL and timeouts, by kafka-python's, Java's or librdkafka's names."""
    properties_file: Path | None = None
    """A service's `client.properties`. Other settings win over it."""


class ModelSettings(Section):
    """The `model` section: how the model learns."""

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
    bins: Patterns = ()
    """Numbers that also get a weight for each range of values. Takes paths and globs."""
    crosses: Annotated[tuple[tuple[str, str], ...], BeforeValidator(_as_pairs)] = ()
    """Pairs of fields whose categories get a weight for each pair, such as `[[site, device]]`."""
    trees: bool = False
    """Grow boosted trees from recent records, and blend them in. Needs the `trees` extra."""

    @property
    def beyond_linear(self) -> list[str]:
        """The names of those of `bins`, `crosses` and `trees` that are on."""
        return [name for name in ("bins", "crosses", "trees") if getattr(self, name)]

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
    """The `publish` section: when and where a model is published, and what holds it back."""

    every_seconds: Interval = "auto"
    """Publish this often. `auto` is 10, but a large model waits while it barely changes."""
    every_records: int | None = Field(default=None, ge=1)
    """Also publish after this many records, or only then if `every_seconds` is `null`."""
    topic: KafkaName | None = None
    """Default: `<name>.weights`."""
    directory: Path | None = None
    """Also write `<name>.json` here, atomically."""
    min_weight: float = Field(default=0.0, ge=0, le=100)
    """Leave categories and words with a smaller weight out of what is published."""
    min_frequency: int = Field(default=3, ge=1, le=1_000_000)
    """A feature is published, or named anywhere, only once this many records have had it."""
    gate: bool = False
    """Hold a model back until it has beaten the base rate on later records."""
    gate_records: int = Field(default=1000, ge=250)
    """The least number of later records that the gate judges on."""
    gate_warnings: Annotated[tuple[ChangeKind, ...], BeforeValidator(as_list)] = ()
    """Publish nothing while one of these warnings stands, such as `[label_rate]`."""
    breaker: bool = True
    """When labels collapse or a leak appears, serve the model from before, and undo the break."""

    @model_validator(mode="after")
    def _publishes(self) -> Self:
        if self.every_seconds is None and self.every_records is None:
            raise ValueError("set publish.every_seconds or publish.every_records")
        return self

    @property
    def interval(self) -> float:
        """The usual seconds between checkpoints, which are timed even if only a count publishes."""
        return self.every_seconds if isinstance(self.every_seconds, float) else _PUBLISH_SECONDS


class HistorySettings(Section):
    """The `history` section: which versions are kept to go back to."""

    every_seconds: Interval = "auto"
    """Keep a version this often. `auto` is 600, or more for a large model; `null` keeps no more."""
    keep_days: float = Field(default=7.0, gt=0, le=36500)
    """The time that the 25 kept versions span."""
    max_megabytes: float = Field(default=550.0, gt=0)
    """Fewer are kept if they would take more, but at least two."""

    @property
    def interval(self) -> float:
        """The least seconds between two kept versions."""
        return self.every_seconds if isinstance(self.every_seconds, float) else _HISTORY_SECONDS


class MetricsSettings(Section):
    """The `metrics` section: how quality is measured."""

    window: int = Field(default=10_000, ge=1, le=10_000_000)
    """Records behind the windowed gauges; raise it for rare positives."""
    threshold: float = Field(default=0.5, gt=0, lt=1)
    """A probability above this predicts positive, for accuracy, precision and recall."""
    slices: Annotated[Patterns, Field(max_length=MOST_NAMED_SLICES)] = ()
    """Fields whose commonest values each get quality metrics, such as `[geo.country, device]`."""


class RejectedSettings(Section):
    """The `rejected` section: what happens to records that cannot be read."""

    keep_payload: bool = False
    """Copy each rejected message whole, ignored fields too, and quote its bad value in the log."""
    retention_days: float = Field(default=7.0, gt=0, le=36500)
    """Retention of `<name>.rejected`, when the daemon creates it."""
    on_flood: Literal["continue", "pause"] = "continue"
    """When most records are rejected: `continue`, or `pause` before them."""


class HttpSettings(Section):
    """The `http` section: the web server's address, token and request limit."""

    address: Address = "127.0.0.1:9464"
    """Where the page, the metrics and `/predict` listen."""
    token: SecretStr | None = None
    """A bearer token, required on every route that holds data."""
    token_file: Path | None = None
    """A file that holds the token."""
    max_request_bytes: int = Field(default=1 << 20, ge=1)
    """Larger requests are refused."""


class LogSettings(Section):
    """The `log` section: the log's format, level and pace."""

    format: Literal["text", "json"] = "text"
    """`text` or `json`."""
    level: Literal["debug", "info", "warning", "error"] = "info"
    """`debug`, `info`, `warning` or `error`."""
    every_seconds: float = Field(default=30.0, gt=0)
    """Time between progress lines."""


class Settings(Section):
    """All settings: the model's name, and a section for each concern."""

    name: KafkaName | None = None
    """Names the consumer group and the daemon's topics. Default: the topic."""
    revision: int = Field(default=0, ge=0)
    """Raise it to roll out a change of settings that could lose or expose records."""
    kafka: KafkaSettings = KafkaSettings()
    records: RecordSettings = RecordSettings()
    join: JoinSettings = JoinSettings()
    model: ModelSettings = ModelSettings()
    challengers: ChallengersByName = Field(default={})
    """Up to eight models to try beside this one, by name: each changes `model` or `records`."""
    publish: PublishSettings = PublishSettings()
    history: HistorySettings = HistorySettings()
    metrics: MetricsSettings = MetricsSettings()
    rejected: RejectedSettings = RejectedSettings()
    http: HttpSettings = HttpSettings()
    log: LogSettings = LogSettings()

    @field_validator("records")
    @classmethod
    def _records_of_the_topic(cls, records: RecordSettings, info: ValidationInfo) -> RecordSettings:
        return records.of_topic(info.data["kafka"].topic) if "kafka" in info.data else records

    @model_validator(mode="after")
    def _distinct_topics(self) -> Self:
        topics = [self.kafka.topic, self.weights_topic, self.state_topic, self.rejected_topic]
        if len(set(topics)) < len(topics):
            raise ValueError(
                "kafka.topic, publish.topic, <name>.state and <name>.rejected must all differ"
            )
        if self.join.topic and self.join.topic in topics:
            raise ValueError("join.topic must differ from kafka.topic and the daemon's own topics")
        return self

    @model_validator(mode="after")
    def _labels_have_a_schema(self) -> Self:
        labels = self.join.of_labels(self.records)
        if labels.format != "json" and not (labels.schema_file or labels.registry.url):
            raise ValueError(
                f"join.label_format {labels.format} needs one of records.registry.url "
                "and join.label_schema_file"
            )
        return self

    @model_validator(mode="after")
    def _challengers_are_valid(self) -> Self:
        for name in self.challengers:
            try:
                self.of_model(name)
            except ValidationError as error:
                first = error.errors()[0]
                where = "".join(f", {key}" for key in first["loc"] if isinstance(key, str))
                is_unknown = first["type"] == "extra_forbidden"
                problem = "no such setting" if is_unknown else first["msg"]
                problem = problem.removeprefix("Value error, ")
                raise ValueError(f"in the challenger {name}{where}: {problem}") from None
        return self

    @property
    def model_names(self) -> list[str]:
        return [MAIN, *self.challengers]

    def of_model(self, name: str) -> "Settings":
        """Return the settings of `main` or of one challenger alone."""
        changes: dict[str, Any] = {"challengers": {}}
        if name != MAIN:
            challenger = self.challengers[name]
            fields = challenger.fields_from(self.records.fields())
            changes["records"] = self.records.model_copy(update=dict(fields))
            changes["model"] = ModelSettings(**self.model.model_dump() | challenger.model)
        return self.model_copy(update=changes)

    @property
    def features(self) -> RecordSettings:
        """The `records` settings, with the time and the join's id left out of the features."""
        return leaving_out(self.records, self.records.time, self.join.topic and self.join.id)

    @property
    def model_name(self) -> str:
        return self.name or self.kafka.topic or "model"

    @property
    def input_topic(self) -> str:
        """The value of `kafka.topic`. It raises SettingsError if that is not set."""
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

    @property
    def history_topic(self) -> str:
        return f"{self.model_name}.history"
