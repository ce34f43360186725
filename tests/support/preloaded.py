"""Importing this does what a daemon does before it first speaks to Kafka."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import stream_logit.cli.main
import stream_logit.daemon.service
import stream_logit.scoring.service  # noqa: F401
from stream_logit.daemon.warm_up import warm_up
from stream_logit.settings.sources import validate_settings

for floor in ("auto", 0.01):
    warm_up(validate_settings({"model.alpha_floor": floor, "model.shards": 2}))
warm_up(validate_settings({"model": {"bins": "*", "crosses": [["*", "*"]], "trees": True}}))
for kind in ("avro", "protobuf"):
    records = {"format": kind, "registry.url": "http://127.0.0.1:1"}  # which is never asked
    warm_up(validate_settings({"records": records, "join.topic": "labels"}))
