"""Several shards in one thread, taking turns, so that their result can be repeated exactly."""

import zlib

import numpy as np

from stream_logit.engine.exchange import Exchange
from stream_logit.engine.pipeline import Pipeline
from stream_logit.records.messages import Messages
from stream_logit.records.reader import Reader
from stream_logit.settings.sources import validate_settings
from tests.support.oracles import log_loss, sigmoid
from tests.support.streams import encoded

_UNEVEN = [0] * 13 + [1] * 4 + [2] * 2 + [3]


def round_robin(position, record):
    return position


def uneven(position, record):
    """65%, 20%, 10% and 5% of the records."""
    return _UNEVEN[zlib.crc32(str(position).encode()) % len(_UNEVEN)]


def keyed_by(field):
    return lambda position, record: zlib.crc32(str(record[field]).encode())


def by_quartile_of_x0(position, record):
    return int(np.searchsorted([-0.67, 0, 0.67], record["x0"]))


def published_loss(records, settings, shards=1, key=round_robin, every=1000, turn=100):
    chosen = {"model.shards": shards, "model.max_features": 4096, "publish.every_records": every}
    chosen, exchange = validate_settings(settings | chosen), Exchange()
    pipelines = [Pipeline(chosen, shard, exchange) for shard in range(shards)]
    reader, labels, logits = Reader(chosen.records), [], []

    def checkpoint_if_due(shard):
        pipeline = pipelines[shard]
        if pipeline.is_due:
            if candidate := pipeline.release():
                exchange.served = candidate.snapshot
            exchange.offer(shard, pipeline.publisher.contribution(pipeline.save()))

    for start in range(0, len(records), turn):
        numbered = list(enumerate(records[start : start + turn], start))
        for shard in reversed(range(shards)):
            own = [record for at, record in numbered if key(at, record) % shards == shard]
            for outcome in pipelines[shard].learn(reader.read(Messages.of(encoded(own)))):
                labels.append(outcome.labels)
                logits.append(0 * outcome.live if outcome.published is None else outcome.published)
                checkpoint_if_due(shard)
            checkpoint_if_due(shard)
    return log_loss(np.concatenate(labels), sigmoid(np.concatenate(logits)))
