"""From a shard's messages to readings, holding back what `rejected.on_flood: pause` must."""

from stream_logit.base.logs import log
from stream_logit.quality.flood import Flood, FloodWatch, before_flood
from stream_logit.records.messages import Messages
from stream_logit.records.reader import Reader
from stream_logit.records.reading import Reading
from stream_logit.settings.schema import Settings


class Intake:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.reader = Reader(settings.records)
        self.held: dict[int, Messages] = {}
        self.paused: dict[int, Flood] = {}
        self._watch = FloodWatch()

    @property
    def flood(self) -> Flood | None:
        return next(iter(self.paused.values()), self._watch.flood)

    def read(self, partition: int, messages: Messages) -> Reading:
        """Changes nothing if it raises."""
        if partition in self.held:
            messages = Messages.join([self.held[partition], messages])
        reading = self.reader.read(messages)
        if self._settings.rejected.on_flood == "pause":
            return self._hold_back(partition, reading)
        if flood := self._watch.observe(reading):
            log.error("%s. Going on; they are in %s.", flood, self._settings.rejected_topic)
        return reading

    def _hold_back(self, partition: int, reading: Reading) -> Reading:
        safe, flood = before_flood(reading)
        self.held.pop(partition, None)
        if safe < reading.messages.size:
            self.held[partition] = reading.messages.cut(safe, reading.messages.size)
        if flood:
            self.paused[partition] = flood
            first = reading.cut(safe, safe + 1).rejections[0]
            cause = first.message if self._settings.rejected.keep_payload else first.reason
            place = (self._settings.input_topic, partition, first.offset)
            log.error("%s. Paused %s partition %d before offset %d: %s.", flood, *place, cause)
        return reading.cut(0, safe)
