"""The answer of `POST /predict`."""

from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException

from stream_logit.base.errors import RecordError
from stream_logit.model.features import MAX_FEATURES
from stream_logit.model.published import Model

_MOST_DOUBTS = 5


def features_asked_for(query: Mapping[str, str]) -> int:
    """Return the number of features that `?explain=N` asks for, or 0 without it."""
    given = query.get("explain", "0")
    if not (given.isascii() and given.isdigit() and len(given) < 9) or int(given) > MAX_FEATURES:
        raise HTTPException(400, f"explain takes a number of features, up to {MAX_FEATURES:,}.")
    return int(given)


def predicted(model: Model, document: Any, explain: int) -> dict[str, Any]:
    """Build the response body for a record or a list of them, with any warnings."""
    many = isinstance(document, list)
    chances = []
    doubts = dict[str, str]()
    for position, record in enumerate(records := document if many else [document]):
        place = f"item {position}: " if many else ""
        try:
            chance, doubted = model.assess(record)
        except RecordError as error:
            raise RecordError(error.reason, f"{place}{error}") from None
        chances.append(chance)
        for field, message in doubted:
            doubts.setdefault(field, f"{place}{message}.")
    answer: dict[str, Any] = {"probabilities": chances} if many else {"probability": chances[0]}
    answer["version"] = model.version
    if explain:
        found = [model.reasons(record, explain) for record in records]
        shown = [pairs for pairs, _ in found]
        rests = [rest for _, rest in found]
        answer["intercept"] = model.intercept
        answer |= (
            {"explanations": shown, "rests": rests}
            if many
            else {"explanation": shown[0], "rest": rests[0]}
        )
    warnings = list(doubts.values())[:_MOST_DOUBTS]
    if set(chances) == {model.probability({})}:
        warnings.append("No field moved the score. Compare the names with those in /model.")
    if warnings:
        answer["warning"] = " ".join(warnings)
    return answer
