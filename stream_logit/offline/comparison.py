"""`evaluate --compare`: bins, crosses and trees as a built-in set of challengers."""

from importlib.util import find_spec
from typing import Any, NamedTuple

from stream_logit.base.errors import StreamLogitError
from stream_logit.evaluation.comparison import Comparison
from stream_logit.offline.evaluation import Evaluation
from stream_logit.settings.challengers import ChallengerSettings
from stream_logit.settings.schema import Settings

_WORTH_IT = 0.995  # of the loss, for one more setting
_WITHOUT: dict[str, Any] = {"bins": (), "crosses": (), "trees": False}
_TRIED = (("bins",), ("crosses",), ("trees",), ("bins", "trees"), ("bins", "crosses", "trees"))
_NOTHING = {
    "bins": "no number to bin",
    "crosses": "no two fields of categories; list codes in records.categorical",
    "trees": "too few records, or no split",
}


class Variant(NamedTuple):
    """One combination of bins, crosses and trees, with the log loss that it gave.

    `model` has the settings that are on. `note` has the verdict, or says why there is no loss.
    """

    model: dict[str, Any]
    log_loss: float | None
    note: str = ""


def with_variants(settings: Settings) -> Settings:
    """Return the settings of a plain model, which bins, crosses and trees challenge."""
    given = settings.model
    choices = {
        "bins": given.bins or ("*",),
        "crosses": given.crosses or (("*", "*"),),
        "trees": bool(find_spec("lightgbm")),
    }
    tried = ({name: choices[name] for name in names if choices[name]} for names in _TRIED)
    challengers = {"_".join(model): ChallengerSettings(model=model) for model in tried if model}
    plain = given.model_copy(update=_WITHOUT)
    return settings.model_copy(update={"model": plain, "challengers": challengers})


def variants_of(settings: Settings, result: Evaluation) -> list[Variant]:
    """List what an evaluation found for the settings of `with_variants`, the plain model first."""
    plain, *others = result.challengers
    if not plain.records:
        raise StreamLogitError(
            f"No version was published within these {result.records:,} records, so there is "
            "nothing to compare. Lower publish.every_records."
        )
    variants = [Variant({}, plain.log_loss)]
    for each in others:
        model = settings.challengers[each.name].model
        obstacle = _obstacle(each, model, result)
        if not obstacle:
            variants.append(Variant(model, each.log_loss, each.verdict))
        elif len(model) == 1:
            variants.append(Variant(model, None, obstacle))
    if "trees" not in settings.challengers:
        variants.append(Variant({"trees": True}, None, "needs the trees extra"))
    return variants


def _obstacle(found: Comparison, model: dict[str, Any], result: Evaluation) -> str | None:
    """Say why a variant's loss means nothing, if that is so."""
    if found.failure:
        return found.failure
    if found.rejected:
        return "too many pairs: name some in model.crosses"
    learned = result.challenger_models[found.name]
    return next((_NOTHING[name] for name in model if not getattr(learned, name)), None)


def best_of(variants: list[Variant]) -> Variant:
    """Return the variant with the least loss, after a small penalty for each setting it uses."""
    return min(
        (each for each in variants if each.log_loss is not None),
        key=lambda each: (each.log_loss or 0) / _WORTH_IT ** len(each.model),
    )
