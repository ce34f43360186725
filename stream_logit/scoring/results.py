"""Turns input messages into the records to write for them."""

import re
from typing import NamedTuple

import numpy as np

from stream_logit.base.errors import RecordError
from stream_logit.kafka.client.packing import sized, varint
from stream_logit.kafka.store.output_topic import OutputTopic
from stream_logit.kafka.store.results_log import ResultRecord
from stream_logit.model.json_codec import encode_json
from stream_logit.publishing.bulk_scoring import BulkScorer
from stream_logit.records.messages import NO_KEY, Messages
from stream_logit.records.reading import Rejection
from stream_logit.scoring.kept import KeptFields

_FRAME_BYTES = 82  # at most, of a batch with one record
_OFFSET = sized(b"offset")
_OWN_HEADERS = 2
# W3C, Zipkin, Jaeger, OpenTracing, X-Ray, Datadog, Elastic, New Relic, Sentry and SkyWalking.
# Other headers stay behind, since they may describe the input's value, as a schema id does.
_TRACING = re.compile(
    rb"traceparent|tracestate|baggage|b3|x-b3-.+|uber-trace-id|uberctx-.+|ot-(tracer|baggage)-.+"
    rb"|x-amzn-trace-id|x-datadog-.+|elasticapmtraceparent|newrelic|sentry-trace|sw8(-.+)?",
    re.IGNORECASE,
)


class Results(NamedTuple):
    """The output for some messages of one partition: results, rejections and counts."""

    records: list[ResultRecord]
    rejections: list[Rejection]
    skipped: int
    unrecognized: int  # scored, though the model knows none of their features
    kept: set[str]  # the fields to keep that some record had
    has_expired: bool  # a result's time is past the output's retention


def results_of(
    scorer: BulkScorer, messages: Messages, keep: tuple[str, ...], output: OutputTopic
) -> Results:
    """Score messages of one partition, and encode a result or a rejection for each not skipped."""
    scored = scorer.score(messages)
    partition = int(messages.partitions[0])
    errors = dict(scored.errors)
    places = np.flatnonzero(~np.isnan(scored.probabilities))
    chosen = messages.take(places)
    data = messages.data.data
    version = b',"version":%d' % scorer.model.version
    before_offset = sized(b"partition") + sized(b"%d" % partition) + _OFFSET
    # One call writes all the numbers, each with the fewest digits that give it back.
    numbers = encode_json(scored.probabilities[places].tolist())[1:-1].split(b",")
    times = output.timestamps(chosen.arrivals)
    has_headers = chosen.ends - chosen.starts - chosen.lengths > 1  # one byte is their count
    columns = (places, chosen.offsets, chosen.key_starts, chosen.key_lengths, times, has_headers)
    records = []
    kept = KeptFields(scorer, chosen, keep)
    for row, (number, place, offset, start, length, time, may_be_traced) in enumerate(
        zip(numbers, *(column.tolist() for column in columns), strict=False)
    ):
        key = None if length == NO_KEY else data[start : start + length]
        try:
            if key is None and output.is_compacted:
                raise RecordError("missing_key", "it has no key, and the output topic is compacted")
            value = b'{"probability":%s%s%s}' % (number, version, kept.text(row))
            tracing = _tracing_headers(messages, place) if may_be_traced else ()
            at = b"%d" % offset
            count = varint(_OWN_HEADERS + len(tracing))
            headers = b"".join((count, before_offset, varint(len(at)), at, *tracing))
            content = b"".join((varint(length), key or b"", varint(len(value)), value, headers))
            if len(content) + _FRAME_BYTES > output.max_bytes:
                raise RecordError(
                    "too_large", "its key, kept fields and headers do not fit the output topic"
                )
        except RecordError as error:
            errors[place] = error
            continue
        records.append((output.partition_of(key, partition), time, content))
    rejections = [
        Rejection.of(partition, int(messages.offsets[at]), error, messages.value(at))
        for at, error in sorted(errors.items())
    ]
    skipped = messages.size - len(records) - len(rejections)
    has_expired = bool(records) and output.has_expired(int(times.min()))
    return Results(records, rejections, skipped, scored.unrecognized, kept.found, has_expired)


def _tracing_headers(messages: Messages, at: int) -> list[bytes]:
    """Encode each of a message's headers that carries the context of a trace."""
    headers = messages.headers(at).items()
    return [sized(name) + sized(value) for name, value in headers if _TRACING.fullmatch(name)]
