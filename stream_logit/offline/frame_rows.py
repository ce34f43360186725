"""A data frame where a file is expected, and what to say about its columns."""

from collections.abc import Iterator
from itertools import islice

from stream_logit.base.errors import RecordError, StreamLogitError
from stream_logit.base.logs import log
from stream_logit.files.columns import Expectation, listing
from stream_logit.files.rows import Chunk
from stream_logit.model.features import RecordRules, Role
from stream_logit.model.frames import Frame
from stream_logit.model.json_codec import encode_json

SOURCE = "The frame"
_CHUNK_ROWS = 2048


def frame_chunks(frame: Frame, expected: Expectation) -> Iterator[Chunk]:
    """Rows are numbered from 0, as `iloc` has them."""
    if not len(frame):
        raise StreamLogitError(f"{SOURCE} holds no rows.")
    frame.names = expected.names_for(frame.names, SOURCE, quiet=False)
    rows, first = map(expected.enveloped, frame), 0
    try:
        while values := list(map(encode_json, islice(rows, _CHUNK_ROWS))):
            yield Chunk(list(range(first, first := first + len(values))), values, True)
    except RecordError as error:
        raise StreamLogitError(f"{SOURCE} cannot be read: {error}. Drop that column.") from None


def warn_of_coded_categories(frame: Frame, rules: RecordRules, warned: set[str]) -> None:
    """A model is scored without the frame's types, so only the settings can say this."""
    unlisted = {name for name in frame.categories if rules.role(name) is Role.AUTO} - warned
    coded = {
        feature.path
        for row in islice(frame, _CHUNK_ROWS if unlisted else 0)
        for feature in rules.read({name: row[name] for name in unlisted}).features
        if feature.kind == "numeric"
    }
    if coded:
        warned |= coded
        log.warning(
            "The categories of %s are numbers, and are learned as numbers. To give each a weight "
            "of its own, list the column in records.categorical.",
            listing(sorted(coded)),
        )
