"""Warnings drawn from what the reader has met."""

from stream_logit.base.errors import quoted, quoted_name
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.records.reader import Reader


def about_reading(reader: Reader) -> list[DataWarning]:
    """Warn of the personal data, sparse vectors and third labels that the reader noticed."""
    noticed = reader.noticed
    settings = reader.rules.settings
    warnings = [about_personal(path, what) for path, what in noticed.personal.items()]
    warnings += [
        DataWarning(
            "sparse_vector",
            path,
            f"{quoted_name(path)} holds indices and values, as a sparse vector does, and they are "
            "read by their place in the lists. List it in records.vectors.",
        )
        for path in sorted(noticed.vectors)
    ]
    if len(noticed.negatives) > 1:
        warnings.append(
            DataWarning(
                "third_label",
                settings.label,
                f"{quoted_name(settings.label)} has more than two values, and all but "
                f"{quoted(settings.positive)} are learned as negative: "
                f"{', '.join(map(quoted, noticed.negatives))}. If one is a misspelling, correct "
                "it upstream, or set records.negative so that such records are rejected.",
            )
        )
    return warnings


def about_personal(path: str, what: str) -> DataWarning:
    """Say that a field holds personal data, which is left out. An empty path is the record."""
    if not path:
        return DataWarning("personal", "*", f"The record holds {what}. Those members are left out.")
    return DataWarning(
        "personal",
        path,
        f"{quoted_name(path)} holds {what}. Such values are left out of the model. To learn from "
        "them and publish them, list the field in records.categorical, records.text or "
        "records.numeric. To end this notice, list it in records.ignore.",
    )
