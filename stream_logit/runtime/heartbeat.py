"""What a shard tells other instances while its next checkpoint waits."""

from pydantic import BaseModel, ConfigDict

from stream_logit.runtime.shard_stats import ShardSummary


class Heartbeat(BaseModel):
    """How far a shard has read, and its summary. It is only shown, and nothing restores from it."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    shard: int
    offsets: dict[int, int]
    summary: ShardSummary
