"""Keeps the newest published model at hand, for applications that score records."""

from collections.abc import Mapping, Sequence
from typing import Any

from .base.errors import StreamLogitError
from .model.following import Follower
from .published import Model


class ModelFollower(Follower[Model]):
    """Tails a weights topic in a thread, and swaps in each whole version.

    While Kafka is away it keeps the last model, holds the cause in `error`, and tries again.
    It keeps to the model whose version it took first, even if another name publishes there.
    `client` takes confluent-kafka's properties, such as `security.protocol`.
    """

    def __init__(
        self,
        topic: str,
        bootstrap_servers: str | Sequence[str] | None = None,
        *,
        client: Mapping[str, Any] | None = None,
    ) -> None:
        """Start following. The brokers default to those in `client`, or else localhost:9092."""
        try:
            from .topic import WeightsTopic
        except ImportError as error:
            raise StreamLogitError(
                f"ModelFollower needs the 'kafka' extra ({error.name} is not installed). "
                "In a clone of stream-logit, run: pip install './scorers/python[kafka]'"
            ) from None
        self._weights = WeightsTopic(topic, bootstrap_servers, client or {})
        super().__init__(topic)

    def _follow(self, name: str | None) -> None:
        self._weights.follow(name, self._stop, self._take)

    def _model_from(self, parts: Sequence[bytes], source: str) -> Model:
        return Model.from_parts(parts, source)
