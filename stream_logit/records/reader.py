"""Messages in; a batch to learn, and what was rejected or skipped, out."""

from collections.abc import Collection, Mapping
from typing import Protocol

import numpy as np

from stream_logit.base.errors import RecordError, needs_extra
from stream_logit.model.features import MAX_NAME_BYTES, Feature, RecordRules, Role, has_words
from stream_logit.model.json_codec import MAX_MESSAGE_BYTES, decode_json
from stream_logit.records.batch import Batch, Example
from stream_logit.records.json.scanner import Scanner
from stream_logit.records.messages import Messages
from stream_logit.records.noticed import Noticed
from stream_logit.records.personal.rules import LearningRules
from stream_logit.records.reading import Reading
from stream_logit.records.writer.writer import Writer, Written
from stream_logit.settings.records import RecordSettings


class Decoder(Protocol):
    """What the reader needs from the decoder of a binary format."""

    def to_json(self, payload: bytes, headers: Mapping[bytes, bytes]) -> bytes: ...

    def scan(self, messages: Messages, writer: Writer) -> Written: ...


def binary_decoder(settings: RecordSettings) -> Decoder | None:
    """Return the decoder for `records.format`, or None for JSON."""
    if settings.format == "avro":
        with needs_extra("avro"):
            from stream_logit.records.avro.decoder import AvroDecoder
        return AvroDecoder(settings)
    if settings.format == "protobuf":
        with needs_extra("protobuf"):
            from stream_logit.records.protobuf.decoder import ProtobufDecoder
        return ProtobufDecoder(settings)
    return None


class Reader:
    """Turns messages into batches: in compiled code where it can, and else by a library.

    It reads for learning, unless it is given the second `readings` of a model to score with.
    `omitted_label` is as for `RecordRules`. With `bare`, the compiled path takes records without
    the envelope that the settings name.
    """

    def __init__(
        self,
        settings: RecordSettings,
        readings: Collection[str] | None = None,
        omitted_label: int | None = None,
        *,
        bare: bool = False,
    ) -> None:
        fields = settings.fields()
        self.rules = (
            LearningRules(fields, omitted_label=omitted_label)
            if readings is None
            else RecordRules(fields, readings)
        )
        self.noticed = Noticed(self.rules)
        self._decoder = binary_decoder(settings)
        self._writer = Writer(self.rules, self.noticed, bare=bare)
        self._scanner = Scanner()

    def read(self, messages: Messages) -> Reading:
        """Read the messages into a batch, and say which were rejected or skipped.

        Raises UnavailableError, having changed nothing, while a schema cannot be fetched.
        """
        written = self.write(messages)
        return Reading.of(messages, written.batch, written.kept, written.errors, written.slow)

    def write(self, messages: Messages) -> Written:
        """Do as `read` does, and give the errors by position."""
        if self._decoder is None:
            return self._read_json(messages)
        written = self._decoder.scan(messages, self._writer)
        if not len(written.slow):
            return written
        return _completed(written, self._transcoded(messages.take(written.slow)))

    def forget_noticed(self) -> None:
        """Begin to notice anew, so that a warning can clear once its cause is gone."""
        if self.noticed.has_lasting_findings:
            self._writer.forget_fields()
        self.noticed.forget()

    def _read_json(self, messages: Messages) -> Written:
        written = self._scanner.scan(messages, self._writer)
        if not len(written.slow):
            return written
        examples: dict[int, Example] = {}
        errors: dict[int, RecordError] = {}
        for position, payload in enumerate(messages.take(written.slow).values()):
            try:
                if example := self.example(payload):
                    examples[position] = example
            except RecordError as error:
                errors[position] = error.with_traceback(None)
        batch = Batch.of(list(examples.values()))
        kept = np.array(list(examples), np.int64)
        return _completed(written, Written(batch, kept, kept, errors))

    def example(self, payload: bytes | None) -> Example | None:
        """Read one JSON message by the library path. Return None for a tombstone or a delete."""
        if payload is None:
            return None
        limit = len(payload) if self._decoder else MAX_MESSAGE_BYTES  # a decoder has its own
        record = self.rules.unwrap(decode_json(payload, limit))
        if record is None:
            return None
        found = self.rules.read(record)
        label = self.rules.label(found.label, record)
        weight = self.rules.weight(found.weight)
        features = {}
        for feature, value in found.features.items():
            name = feature.encode()
            if len(name) <= MAX_NAME_BYTES:
                features[name] = value
            elif not self._gives_words(feature):
                self.noticed.overlong_values(feature.path)
            if name.endswith(b".0") and feature.kind == "numeric":
                self.noticed.list_of_numbers(feature.path[:-2])
        self.noticed.personal_values(found.personal)
        if label == 0:
            self.noticed.negative_label(found.label)
        return Example(label, weight, features)

    def _gives_words(self, feature: Feature) -> bool:
        is_auto = self.rules.role(feature.path) is Role.AUTO
        return feature.kind == "text" or (is_auto and has_words(feature.token))

    def to_json(self, payload: bytes, headers: Mapping[bytes, bytes] | None = None) -> bytes:
        """Convert an Avro or Protobuf message to JSON. A JSON message stays as it is."""
        return self._decoder.to_json(payload, headers or {}) if self._decoder else payload

    def _transcoded(self, messages: Messages) -> Written:
        """Decode each message by the library, and read it as the JSON that it stands for."""
        values = messages.values()
        errors = {}
        for position, payload in enumerate(values):
            try:
                if payload is not None:
                    values[position] = self.to_json(payload, messages.headers(position))
            except RecordError as error:
                values[position] = None
                errors[position] = error.with_traceback(None)
        written = self._read_json(Messages.of(values))
        return written._replace(errors=written.errors | errors)


class ScoringReader(Reader):
    """A reader for a published model, which also takes records that lack `records.root`."""

    def __init__(self, settings: RecordSettings, readings: Collection[str]) -> None:
        super().__init__(settings, readings)
        self._of_bare = Reader(settings, readings, bare=True) if settings.root else None

    def write(self, messages: Messages) -> Written:
        written = super().write(messages)
        errors = written.errors
        bare = sorted(at for at, error in errors.items() if error.reason == "missing_root")
        if not (self._of_bare and bare):
            return written
        others = {at: errors[at] for at in errors.keys() - bare}
        left = written._replace(slow=np.array(bare), errors=others)
        whole = _completed(left, self._of_bare.write(messages.take(left.slow)))
        return whole._replace(slow=written.slow)


def _completed(written: Written, rest: Written) -> Written:
    """Merge the library's results into those of the compiled path, in the messages' order.

    `rest` is what became of the slow messages, numbered among themselves.
    """
    batch, kept, slow, errors = written
    if rest.batch.size:
        kept = np.concatenate([kept, slow[rest.kept]])
        order = np.argsort(kept, kind="stable")
        batch = Batch.merge(batch, rest.batch, order) if batch.size else rest.batch
        kept = kept[order]
    places = slow[list(rest.errors)].tolist()
    return Written(batch, kept, slow, errors | dict(zip(places, rest.errors.values(), strict=True)))
