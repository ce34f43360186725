"""Sends a file's rows, or any values, to the input topic."""

import time
from collections.abc import Iterable
from pathlib import Path

from stream_logit.base.errors import SettingsError, StreamLogitError
from stream_logit.base.logs import log
from stream_logit.files.columns import Expectation
from stream_logit.files.rows import STANDARD_INPUT, Row, name_of, read_rows
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.input.sender import Sender
from stream_logit.model.features import RecordRules
from stream_logit.settings.schema import Settings

_MAX_ROW_BYTES = 1_000_000


def feed(
    cluster: Cluster,
    settings: Settings,
    file: Path,
    rate: float | None = None,
    *,
    no_header: bool = False,
    decimal_comma: bool = False,
) -> int:
    """Reads a file through once before sending, so that a bad line never leaves it half sent."""
    if settings.records.format != "json":
        raise SettingsError(f"feed sends JSON, but records.format is {settings.records.format}.")
    rules = RecordRules(settings.records.fields())
    expected = Expectation(rules, False, no_header=no_header, decimal_comma=decimal_comma)

    def values(quiet: bool) -> Iterable[bytes]:
        return (_sendable(row, file) for row in read_rows(file, expected, quiet=quiet))

    if file != STANDARD_INPUT and (file.is_file() or file.is_dir() or not file.exists()):
        sum(1 for _ in values(quiet=True))
    return send_all(cluster, settings, values(quiet=False), rate)


def _sendable(row: Row, file: Path) -> bytes:
    if len(row.json) > _MAX_ROW_BYTES:
        raise StreamLogitError(
            f"{name_of(file)}, line {row.line}: the row is over {_MAX_ROW_BYTES:,} bytes, which "
            "Kafka would refuse. Shorten it or take it out."
        )
    return row.json


def ensure_input_topic(cluster: Cluster, settings: Settings) -> int:
    """Its number of partitions."""
    name = settings.input_topic
    if cluster.topic(name) is None:
        cluster.create_topic(name, settings.model.shards, settings.kafka.replication_factor, {})
        log.info("Created the topic %s.", name)
    return cluster.existing_topic(name).partitions


def send_all(
    cluster: Cluster, settings: Settings, values: Iterable[bytes], rate: float | None
) -> int:
    partitions = ensure_input_topic(cluster, settings)
    with Sender(cluster.clients, settings.input_topic, partitions) as sender:
        try:
            try:
                started = time.monotonic()
                for count, value in enumerate(values):
                    if rate and (early := started + count / rate - time.monotonic()) > 0.005:
                        time.sleep(early)
                    sender.send(value)
            finally:
                sender.confirm()
        except StreamLogitError as error:
            raise StreamLogitError(
                f"{error} The first {sender.confirmed:,} rows were sent."
            ) from None
        return sender.confirmed
