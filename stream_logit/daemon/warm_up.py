"""Compiles or loads the kernels, so that this does not hold up a shard's first records."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from stream_logit.base.clock import Clock
from stream_logit.base.errors import StreamLogitError
from stream_logit.kafka.input.runs import BatchRun
from stream_logit.kafka.input.wire import BatchHeader, split_batches
from stream_logit.learning.merge import merge
from stream_logit.learning.sentinels import Sentinel
from stream_logit.learning.snapshot import Snapshot
from stream_logit.learning.trees.forest import Forest
from stream_logit.model.features import Feature
from stream_logit.model.trees import Split
from stream_logit.observe.monitor import Monitor
from stream_logit.records.json.members import find_values
from stream_logit.records.messages import Messages
from stream_logit.records.reader import Reader
from stream_logit.runtime.loop import Loop
from stream_logit.runtime.memory import MemoryPartitions
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.runtime.ports import Observer
from stream_logit.settings.join import JoinSettings
from stream_logit.settings.records import RecordSettings
from stream_logit.settings.schema import MetricsSettings, ModelSettings, PublishSettings, Settings
from stream_logit.source.intake import Intake
from stream_logit.source.join.stage import LabelInput

_SCHEMAS = {
    "avro": ("a.avsc", '{"type": "record", "name": "A", "fields": [{"name": "x", "type": "int"}]}'),
    "protobuf": ("a.proto", 'syntax = "proto3"; message A { int32 x = 1; }'),
}


def warm_up(settings: Settings) -> None:
    """Run a few made-up records through the kernels that these settings need."""
    for name in settings.model_names:
        _warm_up_model(settings.of_model(name))


def _warm_up_model(settings: Settings) -> None:
    Reader(settings.records).read(Messages.of([None]))  # the format's own kernels
    if settings.join.topic:
        Reader(settings.join.of_labels(settings.records)).read(Messages.of([None]))
        _warm_up_join()
    small = settings.model.model_copy(
        update={"max_features": 8, "window": 2} | _terms_like(settings.model)
    )
    publish = PublishSettings(every_records=2)
    settings = Settings(model=small, publish=publish, metrics=MetricsSettings(slices=("c",)))
    pipeline = Pipeline(settings)
    partitions = MemoryPartitions(2)
    BatchRun.at(np.zeros(0, np.uint8), 0, False)
    split_batches([memoryview(b"")], [BatchHeader(0, 0)])
    values = [b'{"label": %d, "x": %d, "c": "a", "d": "b"}' % (n % 2, n) for n in range(4)]
    for partition in partitions.positions:
        partitions.send(values, partition)
    intake = Intake(settings, partitions, pipeline.role, Clock())
    monitor = Monitor(settings, pipeline.serving)
    loop = Loop(intake, pipeline, monitor, Clock())
    loop.turn()
    loop.turn()  # which reports the first
    monitor.slices()
    batch = intake.reader.read(Messages.of(values)).batch
    Snapshot.of(pipeline.publishable().to_model(settings, {})).score(batch)
    if small.trees:
        Forest.of([Feature("numeric", "x")], [[Split(0, 0, True, 0, 0, 0, 0)]]).logits(batch)
    Pipeline(settings).restore(pipeline.save())
    _warm_up_messy_records(pipeline, intake.reader)
    if small.shards > 1:
        merge([pipeline.contribution(pipeline.save()).share(1.0)] * 2, 8)


def _terms_like(model: ModelSettings) -> dict[str, object]:
    return {"bins": ("*",) * bool(model.bins), "crosses": (("*", "*"),) * bool(model.crosses)}


def _warm_up_messy_records(pipeline: Pipeline, reader: Reader) -> None:
    """Learn a sparse number, a sentinel, and a repeated key, which only the library reads."""
    values = [b'{"label": 0, "x": 1, "x": 2}']
    for n in range(400):
        sparse = b', "s": %d' % (n % 7 + 1) if n % 3 == 0 else b""
        values.append(b'{"label": %d, "y": %d%s}' % (n % 2, n % 11 if n % 5 else -9999, sparse))
    batch = reader.read(Messages.of(values)).batch
    pipeline.learner.learn(batch)
    replace(pipeline.learner.freeze(), sentinels=(Sentinel(1, -9999.0, 1),)).score(batch)


def _warm_up_join() -> None:
    join = JoinSettings(
        topic="labels", window="1s", grace="0", on_silence="continue", label_id="id"
    )
    settings = Settings(model=ModelSettings(max_features=8), join=join)
    events = MemoryPartitions()
    labels = MemoryPartitions()
    for partitions in (events, labels):
        partitions.send([b'{"id": 1}'] * 4, 0, [0] * 4, [b"1"] * 4)
    pipeline = Pipeline(settings)
    intake = Intake(settings, events, pipeline.role, Clock(), LabelInput(labels))
    Loop(intake, pipeline, Observer(), Clock()).turn()


def compile_all() -> None:
    """Compile the kernels for any settings: floors, shards, join, terms, trees and formats.

    A format whose library is not installed is skipped.
    """
    join = JoinSettings(topic="labels", id="id")
    warm_up(Settings(model=ModelSettings(shards=2), join=join, records=RecordSettings(time="t")))
    warm_up(Settings(model=ModelSettings(alpha_floor=0.01, shards=2)))
    warm_up(Settings(model=ModelSettings(bins=("*",), crosses=(("*", "*"),), trees=True)))
    find_values(Messages.of([]), "", "id")
    with tempfile.TemporaryDirectory() as folder:
        for form, (name, schema) in _SCHEMAS.items():
            (file := Path(folder) / name).write_text(schema)
            with suppress(StreamLogitError):
                records = RecordSettings.model_validate({"format": form, "schema_file": file})
                Reader(records).read(Messages.of([None]))
