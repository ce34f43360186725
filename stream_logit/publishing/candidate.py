"""Frozen weights on their way to being published."""

import math
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime

from stream_logit.base.clock import Clock
from stream_logit.compiled.jit import Floats
from stream_logit.learning.disclosure import Disclosure
from stream_logit.learning.learner import Learner
from stream_logit.learning.snapshot import Snapshot
from stream_logit.model.published import Model
from stream_logit.settings.schema import Settings


@dataclass(frozen=True)
class Candidate:
    """Frozen weights that may be published, with the counts and offsets they were learned from.

    `version` is 0 until it is published. `uses` holds its features' uses, and is set only where the
    learner will no longer hold these weights by then. Only then does the snapshot need its lanes.
    """

    snapshot: Snapshot
    learned_by_shard: dict[int, int]
    offsets: dict[int, int]
    version: int = 0
    uses: Floats | None = None

    @property
    def records(self) -> int:
        return sum(self.learned_by_shard.values())

    def to_serve(self, settings: Settings) -> Snapshot:
        """Return a snapshot that scores as the published model, and shares this one's names."""
        return Disclosure(settings.publish).published_in_place(self.snapshot.flattened())

    def to_model(self, settings: Settings, quality: dict[str, dict[str, float]]) -> Model:
        """Build the published model with plain dicts, as users' programs expect."""
        return self.to_compact_model(settings, quality, Clock()).with_plain_dicts()

    def to_unpublished_model(
        self, settings: Settings, quality: dict[str, dict[str, float]]
    ) -> Model:
        """Build the model as `to_model` does, but with the rare features too.

        The result is meant to stay in the user's own process.
        """
        publish = settings.publish.model_copy(update={"min_frequency": 0})
        return self.to_model(settings.model_copy(update={"publish": publish}), quality)

    def to_compact_model(
        self, settings: Settings, quality: dict[str, dict[str, float]], clock: Clock
    ) -> Model:
        """Build the published model, without copying its many weights into plain dicts."""
        disclosure = Disclosure(settings.publish)
        snapshot = disclosure.published(self.snapshot.flattened())
        means = disclosure.field_means(snapshot)
        head = Model(
            needs=settings.model.beyond_linear,  # from the first version on, and not by surprise
            name=settings.model_name,
            version=self.version,
            records=self.records,
            time=datetime.fromtimestamp(clock.now(), UTC).isoformat(timespec="milliseconds"),
            offsets={str(partition): at for partition, at in self.offsets.items()},
            quality={
                model: {key: None if math.isnan(value) else value for key, value in values.items()}
                for model, values in quality.items()
            },
            settings={
                "records": settings.features.fields().model_dump(mode="json"),
                "model": settings.model.model_dump(mode="json"),
                "publish": {"min_frequency": settings.publish.min_frequency},
            },
            intercept=snapshot.intercept + sampling_shift(settings),
            clip=None if math.isinf(snapshot.clip) else snapshot.clip,
            top_features=disclosure.strongest(snapshot, means),
            field_means=means.by_name,
        )
        return head.model_copy(update=snapshot.by_name()).declaring_second_readings()


def sampling_shift(settings: Settings) -> float:
    """Return the term that turns a logit on the sampled stream into one at the true rate."""
    return math.log(settings.model.negative_sample_rate)


def settings_digest(settings: Settings, learner: Learner) -> int:
    """Return a digest of the settings that frozen weights depend on."""
    wait = settings.join.wait_ms if settings.join.topic else 0
    return zlib.crc32(f"{learner.fields_digest} {wait} {settings.model.model_dump_json()}".encode())
