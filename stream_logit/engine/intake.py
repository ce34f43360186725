"""From a source to readings, holding back what `rejected.on_flood: pause` must."""

import numpy as np

from stream_logit.base.logs import log
from stream_logit.engine.ports import Observer
from stream_logit.engine.source import Source
from stream_logit.quality.flood import Flood, FloodWatch, before_flood
from stream_logit.records.messages import Messages
from stream_logit.records.reader import Reader
from stream_logit.records.reading import Reading
from stream_logit.settings.schema import Settings


class Intake:
    def __init__(self, settings: Settings, source: Source, observer: Observer) -> None:
        self._settings, self._source, self._observer = settings, source, observer
        self.reader = Reader(settings.records)
        self.paused: dict[int, Flood] = {}
        self._held: Messages | None = None
        self._watch = FloodWatch()

    @property
    def flood(self) -> Flood | None:
        return next(iter(self.paused.values()), self._watch.flood)

    def read(self, messages: Messages) -> Reading:
        """Changes nothing if it raises."""
        if self._settings.rejected.on_flood == "pause":
            return self._hold_back(messages)
        reading = self.reader.read(messages)
        if flood := self._watch.observe(reading):
            self._observer.flooded(flood)
        return reading

    def _hold_back(self, messages: Messages) -> Reading:
        """Each partition by itself, since one producer's flood may reach only one."""
        messages = Messages.join([self._held, messages]) if self._held else messages
        messages = messages.take(np.flatnonzero(~np.isin(messages.partitions, [*self.paused])))
        reading, is_held = self.reader.read(messages), np.zeros(messages.size, np.bool_)
        reasons = np.full(messages.size, "", object)
        reasons[reading.rejected] = [each.reason for each in reading.rejections]
        for partition in {each.partition for each in reading.rejections}:
            own = np.flatnonzero(messages.partitions == partition)
            safe, flood = before_flood(reasons[own].tolist())
            is_held[own[safe:]] = True
            if flood:
                self._pause(flood, reading.cut(own[safe], own[safe] + 1))
        self._held = messages.take(np.flatnonzero(is_held)) if is_held.any() else None
        return self.reader.read(messages.take(np.flatnonzero(~is_held))) if self._held else reading

    def _pause(self, flood: Flood, start: Reading) -> None:
        (first,) = start.rejections
        self.paused[first.partition] = flood
        self._source.pause(first.partition)
        cause = first.message if self._settings.rejected.keep_payload else first.reason
        place = (self._settings.input_topic, first.partition, first.offset)
        log.error("%s. Paused %s partition %d before offset %d: %s.", flood, *place, cause)
