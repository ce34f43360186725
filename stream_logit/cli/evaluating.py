"""The command `evaluate`, and what it prints."""

import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_logit.base.errors import SettingsError
from stream_logit.cli import options as o
from stream_logit.cli.printing import (
    number,
    print_comparisons,
    print_json,
    print_table,
    print_trees,
    print_weights,
    printable,
)
from stream_logit.model.published import Model
from stream_logit.settings.schema import MetricsSettings, Settings

if TYPE_CHECKING:
    from stream_logit.evaluation.slices.quality import SliceQuality
    from stream_logit.offline.comparison import Variant
    from stream_logit.offline.evaluation import Evaluation
    from stream_logit.offline.thresholds import Threshold

_FEW = 50
_SHOWN_SLICES = 5
_RARE = 0.1
_COLUMNS = {"log_loss": ".4f", "accuracy": ".2%", "auc": ".4f", "average_precision": ".4f"}
_COLUMNS |= {"precision": ".2%", "recall": ".2%"}


@o.takes_settings("floor", *o.OF_A_TOPIC)
def evaluate(
    settings: Settings,
    config: Path | None,
    file: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]",
            help="Files, globs or folders of CSV, TSV, JSON Lines or Parquet; - for standard "
            "input. Without one, the topic is read.",
        ),
    ] = None,
    as_json: o.AsJson = False,
    predictions: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write label,live,published per record.")
    ] = None,
    model_out: o.ModelOut = None,
    plot: o.Plot = None,
    warm_start: o.WarmStart = None,
    no_header: o.NoHeader = False,
    decimal_comma: o.DecimalComma = False,
    labels: o.LabelFiles = None,
    target_precision: Annotated[
        float | None, typer.Option(metavar="P", help="Find the threshold for this precision.")
    ] = None,
    target_recall: Annotated[
        float | None, typer.Option(metavar="R", help="Find the threshold for this recall.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Try bins, crosses and trees, and print the best.")
    ] = False,
) -> None:
    """Replay files or a topic through the daemon's pipeline: score each row, then learn it."""
    from stream_logit.files.finding import find_files

    if not (file or settings.kafka.topic) or (labels and not file):
        raise SettingsError("Give a file to evaluate, or without --labels a topic with --topic.")
    files = find_files(file) if file else None
    label_files = find_files(labels) if labels else None
    inputs = [path for each in (files, label_files) if each for path in each.paths]
    o.check_outputs([*inputs, config], [predictions, model_out, plot])
    o.check_plot(plot)
    from stream_logit.offline import comparison, evaluation

    targets = _checked_targets(precision=target_precision, recall=target_recall)
    if compare:
        _check_comparable(bool(predictions or model_out or plot or targets))
        settings = comparison.with_variants(settings)
    start = Model.load(warm_start) if warm_start else None
    if files:
        layout = {"no_header": no_header, "decimal_comma": decimal_comma}
        result = evaluation.evaluate(
            files, settings, predictions=predictions, warm_start=start, labels=label_files, **layout
        )
    else:
        from stream_logit.offline.topic_evaluation import evaluate_topic

        with o.connect(settings) as cluster:
            result = evaluate_topic(cluster, settings, predictions, start)
    if compare:
        return _print_variants(comparison.variants_of(settings, result), as_json)
    found = {measure: result.threshold(**{measure: target}) for measure, target in targets.items()}
    if model_out:
        result.model.save(model_out)
    if plot:
        result.plot(plot)
    if as_json:
        keys = ["records", "rejected", "skipped", "live", "published", "baselines"]
        keys += ["since_first_version", "loss_by_floor", "drift_events", "warnings"]
        keys += ["join", "scored"] if labels else []
        reached = {f"target_{name}": each and each._asdict() for name, each in found.items()}
        lists = {"slices": [each._asdict() for each in result.slices]}
        if result.challengers:
            lists["challengers"] = [each.as_json() for each in result.challengers]
        print_json({key: getattr(result, key) for key in keys} | lists | reached)
    else:
        _print_evaluation(result, settings.metrics)
        for measure, each in found.items():
            _print_threshold(measure, targets[measure], each, result)
    if model_out:
        line = _about_last_row(result.model, settings)
        print(line if as_json else f"\n{line}", file=sys.stderr if as_json else sys.stdout)


def _about_last_row(model: Model, settings: Settings) -> str:
    if model.last_row:
        time = model.last_row.time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return f"The model's rows end at {time}. A daemon that starts from it goes on from there."
    cause = "No row has a usable time, so" if settings.records.time else "Without records.time,"
    return f"{cause} a daemon that starts from this model cannot tell where to go on."


def _checked_targets(**targets: float | None) -> dict[str, float]:
    for measure, target in targets.items():
        if target is not None and not 0 < target <= 1:
            raise SettingsError(f"--target-{measure} is above 0 and up to 1, such as 0.9 for 90%.")
    return {measure: target for measure, target in targets.items() if target}


def _print_threshold(
    measure: str, target: float, found: "Threshold | None", result: "Evaluation"
) -> None:
    print(f"\nFor {measure} {100 * target:g}% with the published model:", end=" ")
    if found:
        print(
            f"predict positive above {found.threshold}.\nThat gives precision "
            f"{found.precision:.2%} and recall {found.recall:.2%}, on {found.flagged:,} records "
            f"flagged.{' So few say little about later records.' * (found.flagged < _FEW)}"
        )
    elif len(reachable := result.curve.precision):
        print(f"no threshold reaches it. The best precision is {reachable.max():.2%}.")
    elif result.baselines["positive_rate"]:
        print("it scored no positive record. Lower publish.every_records.")
    else:
        print("no record is positive. Check records.label and records.positive.")


def _check_comparable(has_outputs: bool) -> None:
    if has_outputs:
        raise SettingsError(
            "--compare only prints the losses. For files or a threshold, evaluate once more with "
            "the settings that it gives."
        )


def _print_variants(variants: "list[Variant]", as_json: bool) -> None:
    from stream_logit.offline import comparison

    best = comparison.best_of(variants)
    plain = variants[0].log_loss or math.nan
    if as_json:
        print_json({"variants": [each._asdict() for each in variants], "best": best.model})
        return
    rows = [("with", "published log loss", "change", "")]
    for model, loss, note in variants:
        change = number(loss / plain - 1, "+.1%") if model and loss is not None else ""
        rows.append((", ".join(model) or "none of them", number(loss), change, note))
    print_table(rows, "<>><")
    print("The loss is on the records after the first version.")
    if not best.model:
        print("\nNone of them is worth its cost here.")
        return
    print("\nSettings to paste:\n\nmodel:")
    for name, value in best.model.items():
        print(f"  {name}: {json.dumps(value)}")
    print("\n# They publish model format 2, so upgrade the scorers first.")


def _print_evaluation(result: "Evaluation", metrics: MetricsSettings) -> None:
    print(f"{result.records:,} records learned, {result.rejected:,} rejected, ", end="")
    print(f"{len(result.drift_events)} drift event(s)\n")
    if join := result.join:
        outcomes = ["matched", "unmatched", *["skipped"] * bool(join["skipped"]), "waiting"]
        print(f"Events: {', '.join(f'{join[outcome]:,} {outcome}' for outcome in outcomes)}.")
        print("Labels: {late:,} late, {duplicate:,} duplicate, {orphan:,} orphan.\n".format(**join))
    rows: list[tuple[str, ...]] = [
        ("", "log loss", "accuracy", "AUC", "avg. precision", "precision", "recall")
    ]
    covered, figures = result.headline
    for name in ("published", "live"):
        of = figures[name]
        rows.append((name, *(number(of[key], layout) for key, layout in _COLUMNS.items())))
    base = figures["baselines"]
    guessing = number(base["log_loss"]), number(base["majority"], ".2%")
    rows.append(("base rate", *guessing, "", number(base["positive_rate"]), "", ""))
    rows.append(("previous label", "", number(base["previous_label"], ".2%"), *[""] * 4))
    print_table(rows, "<>>>>>>")
    threshold = metrics.threshold
    print(f"Accuracy, precision and recall take a probability above {threshold:g} as positive.")
    if base["positive_rate"] < _RARE:
        print(
            f"With {base['positive_rate']:.2%} positives, accuracy says little. Find a threshold "
            "with --target-precision or --target-recall."
        )
    if result.join:
        if result.scored < result.records:
            print(f"These cover the {result.scored:,} events after the first version.")
            print("Published: the version that existed when each event happened.")
        else:
            print("Published: 0.5 throughout, as no event that was learned came after a version.")
        print("Live: it knows a window's worth of labels that nobody had then, so it flatters.")
    elif covered < result.records:
        print(f"These cover the {covered:,} records since the first version.")
    elif not result.since_first_version["records"]:
        print("No version came, so published is 0.5. Lower publish.every_records.")
    floors = {name: loss for name, loss in result.loss_by_floor.items() if name[0].isdigit()}
    if floors:
        print("\nLive log loss by floor:")
        best = min(floors.values())
        print_table(
            [(f, number(loss), "best" * (loss == best)) for f, loss in floors.items()], "<><"
        )
    _print_slices(result.slices, metrics.slices)
    if result.challengers:
        print("\nChallengers:")
        print_comparisons(result.challengers)
    print("\nStrongest weights:")
    print_weights(result.model.strongest(10))
    print_trees(result.model)


def _print_slices(slices: "list[SliceQuality]", named: tuple[str, ...]) -> None:
    """Print the worst slices, and all of the fields in `metrics.slices`."""
    shown = [each for at, each in enumerate(slices) if at < _SHOWN_SLICES or each.field in named]
    if not shown:
        return
    print("\nSlices of the published model, the worst first:")
    rows: list[tuple[str, ...]] = [("", "records", "log loss", "guessing", "AUC", "calibration")]
    for each in shown:
        name = printable(f"{each.field}={each.value}", 600)
        figures = map(number, (each.log_loss, each.baseline_log_loss, each.auc))
        rows.append((name, f"{each.records:,}", *figures, number(each.calibration_ratio, ".2f")))
    print_table(rows, "<>>>>>")
