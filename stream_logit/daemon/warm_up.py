"""Compiles or loads the kernels, so that this does not hold up a shard's first records."""

from stream_logit.engine.pipeline import Pipeline
from stream_logit.kafka.input.wire import BatchHeader, split_batches
from stream_logit.learning.merge import merge
from stream_logit.learning.snapshot import Snapshot
from stream_logit.observe.monitor import Monitor
from stream_logit.records.messages import Messages
from stream_logit.records.reader import Reader
from stream_logit.settings.records import RecordSettings
from stream_logit.settings.schema import Settings


def warm_up(settings: Settings) -> None:
    small = settings.model.model_copy(update={"max_features": 8, "window": 2})
    settings = Settings(model=small)
    pipeline, monitor = Pipeline(settings), Monitor(settings)
    Messages.join([split_batches([memoryview(b"")], [BatchHeader(0, 0)])])
    messages = Messages.of([b'{"label": %d, "x": %d, "c": "a"}' % (n % 2, n) for n in range(4)])
    reading = Reader(RecordSettings()).read(messages)
    for _ in range(2):
        for outcome in pipeline.learn(reading):
            monitor.record(outcome)
        if candidate := pipeline.release():
            candidate.snapshot.score(reading.batch)
            Snapshot.of(candidate.to_model(settings, monitor.quality().measures)).score(
                reading.batch
            )
    pipeline.restore(pipeline.save())
    if small.shards > 1:
        merge([pipeline.publisher.contribution(pipeline.save()).share(1.0)] * 2, 8)
