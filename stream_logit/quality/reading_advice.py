"""Warnings drawn from what the reader has met."""

from stream_logit.base.errors import quoted
from stream_logit.quality.advice import Advice
from stream_logit.records.reader import Reader

KINDS = ["third_label", "sparse_vector"]


def about_reading(reader: Reader) -> list[Advice]:
    noticed, settings = reader.noticed, reader.rules.settings
    advice = [
        Advice(
            "sparse_vector",
            path,
            f"{quoted(path)} holds indices and values, as a sparse vector does, and they are read "
            "by their place in the lists. List it in records.vectors.",
        )
        for path in sorted(noticed.vectors)
    ]
    if len(noticed.negatives) > 1:
        advice.append(
            Advice(
                "third_label",
                settings.label,
                f"{quoted(settings.label)} has more than two values, and all but "
                f"{quoted(settings.positive)} are learned as negative: "
                f"{', '.join(map(quoted, noticed.negatives))}. If one is a misspelling, correct "
                "it upstream, or set records.negative so that such records are rejected.",
            )
        )
    return advice
