"""The fields of `score --keep`, as JSON for each result."""

import numpy as np

from stream_logit.model.json_codec import decode_json, encode_json
from stream_logit.model.keeping import kept_from
from stream_logit.publishing.bulk_scoring import BulkScorer
from stream_logit.records.json.members import UNSURE, find_values
from stream_logit.records.messages import Messages


class KeptFields:
    """The values at some paths, in messages that have been scored.

    Single values are copied from JSON as they stand. The rest is left to the library.
    `found` holds the paths at which some message has had a value.
    """

    def __init__(self, scorer: BulkScorer, messages: Messages, paths: tuple[str, ...]) -> None:
        self._scorer = scorer
        self._messages = messages
        self._paths = tuple(dict.fromkeys(paths))
        self.found = set[str]()
        self._texts: list[bytes | None] = [None if paths else b""] * messages.size
        if paths and scorer.reads_plain_json:
            self._copy()

    def text(self, position: int) -> bytes:
        """Return a message's fields as members of an object, each after a comma.

        Raises RecordError if they cannot be written as JSON.
        """
        text = self._texts[position]
        return self._by_the_library(position) if text is None else text

    def _copy(self) -> None:
        data = self._messages.data.data
        root = self._scorer.model.rules.settings.root or ""
        is_unsure = np.zeros(self._messages.size, np.bool_)
        columns = []
        for path in self._paths:
            starts, stops = find_values(self._messages, root, path)
            is_unsure |= starts == UNSURE
            if (starts >= 0).any():
                self.found.add(path)
            name = b",%s:" % encode_json(path)
            spans = zip(starts.tolist(), stops.tolist(), strict=True)
            columns.append([name + (data[at:to] if at >= 0 else b"null") for at, to in spans])
        self._texts = list(map(b"".join, zip(*columns, strict=True)))
        for position in np.flatnonzero(is_unsure).tolist():
            self._texts[position] = None

    def _by_the_library(self, position: int) -> bytes:
        messages = self._messages
        reader = self._scorer.reader
        text = reader.to_json(messages.value(position) or b"", messages.headers(position))
        fields = kept_from(decode_json(text, len(text)), self._scorer.model.rules, self._paths)
        self.found.update(path for path, value in fields.items() if value is not None)
        return b"," + encode_json(fields, strict=True)[1:-1]
