"""Messages in; what to write for each, out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_logit.base.errors import RecordError
from stream_logit.engine.bulk_scoring import BulkScorer
from stream_logit.kafka.client.packing import sized, varint
from stream_logit.model.json_codec import decode_json, encode_json
from stream_logit.records.messages import NO_KEY, Messages
from stream_logit.records.reading import Rejection

_FRAME_BYTES = 128
_OFFSET = sized(b"offset")


class Results(NamedTuple):
    """`contents` are keys, values and headers, laid out as Kafka has them."""

    partition: int
    contents: list[bytes]
    rejections: list[Rejection]
    skipped: int
    unrecognized: int  # scored, though the model knows none of their features


def results_of(
    scorer: BulkScorer, messages: Messages, keep: tuple[str, ...], max_bytes: int
) -> Results:
    """For messages of one partition."""
    scored, partition = scorer.score(messages), int(messages.partitions[0])
    errors, places = dict(scored.errors), np.flatnonzero(~np.isnan(scored.probabilities))
    chosen, data = messages.take(places), messages.data.data
    version = b',"version":%d' % scorer.model.version
    before_offset = varint(2) + sized(b"partition") + sized(b"%d" % partition) + _OFFSET
    # One call writes all the numbers, each with the fewest digits that give it back.
    numbers = encode_json(scored.probabilities[places].tolist())[1:-1].split(b",")
    columns = (places, chosen.offsets, chosen.key_starts, chosen.key_lengths)
    contents = []
    for number, place, offset, start, length in zip(
        numbers, *(column.tolist() for column in columns), strict=False
    ):
        try:
            kept = _kept(scorer, messages, place, keep) if keep else b"}"
            value, at = b'{"probability":%s%s%s' % (number, version, kept), b"%d" % offset
            if length + len(value) + _FRAME_BYTES > max_bytes:
                raise RecordError(
                    "too_large", "its key and kept fields do not fit the output topic"
                )
        except RecordError as error:
            errors[place] = error
            continue
        key = b"" if length == NO_KEY else data[start : start + length]
        parts = varint(length), key, varint(len(value)), value, before_offset, varint(len(at)), at
        contents.append(b"".join(parts))
    rejections = [
        Rejection(partition, int(messages.offsets[at]), e.reason, str(e), messages.value(at) or b"")
        for at, e in sorted(errors.items())
    ]
    skipped = messages.size - len(contents) - len(rejections)
    return Results(partition, contents, rejections, skipped, scored.unrecognized)


def _kept(scorer: BulkScorer, messages: Messages, place: int, keep: tuple[str, ...]) -> bytes:
    """The rest of the result's JSON."""
    text = scorer.reader.to_json(messages.value(place) or b"", messages.headers(place))
    record = scorer.model.rules.to_score(decode_json(text, len(text)))
    return b"," + encode_json({path: _at(record, path) for path in keep}, strict=True)[1:]


def _at(value: Any, path: str) -> Any:
    """Null if it is not there. A key may itself hold dots."""
    if isinstance(value, list):
        value = {str(position): item for position, item in enumerate(value)}
    if not isinstance(value, Mapping):
        return None
    if path in value:
        return value[path]
    key = next((key for key in value if path.startswith(f"{key}.")), None)
    return None if key is None else _at(value[key], path[len(key) + 1 :])
