"""Commands that need no broker: evaluate, fit and predict."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_logit.base.errors import needs_extra
from stream_logit.cli import options as o
from stream_logit.cli.printing import number, print_json, print_table, print_weights
from stream_logit.model.published import Model

if TYPE_CHECKING:
    from stream_logit.offline.evaluation import Evaluation

ModelOut = Annotated[Path | None, typer.Option(metavar="M.json", help="Save the model.")]
Plot = Annotated[Path | None, typer.Option(metavar="P.png", help="Draw a picture.")]


def _check_plot(plot: Path | None) -> None:
    if plot:
        with needs_extra("plot"):
            from stream_logit.offline.plots import check_picture_name
        check_picture_name(plot)


def evaluate(
    file: o.DataFile,
    config: o.Config = None,
    assignments: o.Assignments = None,
    floor: o.Floor = None,
    as_json: o.AsJson = False,
    predictions: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write label,live,published per record.")
    ] = None,
    model_out: ModelOut = None,
    plot: Plot = None,
    warm_start: o.WarmStart = None,
    no_header: o.NoHeader = False,
    decimal_comma: o.DecimalComma = False,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Labels to join to the rows, by join.id.")
    ] = None,
) -> None:
    """Replay a file through the daemon's pipeline: score each row, then learn it."""
    settings = o.settings_from(config, assignments, floor=floor)
    o.check_outputs([file, config, labels], [predictions, model_out, plot])
    _check_plot(plot)
    from stream_logit.offline import evaluation

    result = evaluation.evaluate(
        file,
        settings,
        predictions=predictions,
        warm_start=Model.load(warm_start) if warm_start else None,
        no_header=no_header,
        decimal_comma=decimal_comma,
        labels=labels,
    )
    if model_out:
        result.model.save(model_out)
    if plot:
        result.plot(plot)
    if as_json:
        keys = ["records", "rejected", "skipped", "live", "published", "baselines"]
        keys += [
            "loss_by_floor",
            "drift_events",
            "warnings",
            *(["join", "scored"] if labels else []),
        ]
        print_json({key: getattr(result, key) for key in keys})
    else:
        _print_evaluation(result)


def _print_evaluation(result: "Evaluation") -> None:
    print(f"{result.records:,} records learned, {result.rejected:,} rejected, ", end="")
    print(f"{len(result.drift_events)} drift event(s)\n")
    if join := result.join:
        print(
            "Events: {matched:,} matched, {unmatched:,} unmatched, {waiting:,} waiting.".format(
                **join
            )
        )
        print("Labels: {late:,} late, {duplicate:,} duplicate, {orphan:,} orphan.\n".format(**join))
    rows = [("", "log loss", "accuracy", "AUC")]
    for name, of in (("published", result.published), ("live", result.live)):
        rows.append(
            (name, number(of["log_loss"]), number(of["accuracy"], ".2%"), number(of["auc"]))
        )
    base = result.baselines
    rows.append(("base rate", number(base["log_loss"]), number(base["majority"], ".2%"), ""))
    rows.append(("previous label", "", number(base["previous_label"], ".2%"), ""))
    print_table(rows, "<>>>")
    if result.join:
        if result.scored < result.records:
            print(f"These cover the {result.scored:,} events after the first version.")
            print("Published: the version that existed when each event happened.")
        else:
            print("Published: 0.5 throughout, as no event that was learned came after a version.")
        print("Live: it knows a window's worth of labels that nobody had then, so it flatters.")
    elif result.model.version <= 10:
        print("Until the first version (publish.every_records), the published model scores 0.5.")
    floors = {name: loss for name, loss in result.loss_by_floor.items() if name[0].isdigit()}
    if floors:
        print("\nLive log loss by floor:")
        best = min(floors.values())
        print_table(
            [(f, number(loss), "best" * (loss == best)) for f, loss in floors.items()], "<><"
        )
    print("\nStrongest weights:")
    print_weights(result.model.strongest(10))


def fit(
    file: o.DataFile,
    config: o.Config = None,
    assignments: o.Assignments = None,
    rule: Annotated[
        Literal["batch", "plain", "improved"],
        typer.Option(metavar="RULE", help="batch, plain or improved."),
    ] = "improved",
    passes: Annotated[
        int | None,
        typer.Option(min=1, help="Default: 500 for batch, 1 for plain, 20 for improved."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the improved rule's order.")] = 0,
    as_json: o.AsJson = False,
    model_out: ModelOut = None,
    plot: Plot = None,
    no_header: o.NoHeader = False,
    decimal_comma: o.DecimalComma = False,
) -> None:
    """Fit a file with a textbook rule: raw features, weights from 1, explicit step."""
    settings = o.settings_from(config, assignments)
    o.check_outputs([file, config], [model_out, plot])
    _check_plot(plot)
    from stream_logit.offline import fitting

    result = fitting.fit(
        file,
        rule,
        settings,
        passes=passes,
        seed=seed,
        no_header=no_header,
        decimal_comma=decimal_comma,
    )
    if model_out:
        result.model.save(model_out)
    if plot:
        result.plot(plot)
    if as_json:
        print_json({key: getattr(result, key) for key in ("intercept", "weights", "accuracy")})
    else:
        print(f"Accuracy {result.accuracy:.2%} on the {result.model.records:,} rows fitted\n")
        print_weights([("(intercept)", result.intercept), *result.model.strongest(30)])


def predict(
    file: o.DataFile,
    model: Annotated[Path, typer.Option(metavar="M.json", help="A published or fitted model.")],
    config: o.Config = None,
    assignments: o.Assignments = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy to the output; repeatable.")
    ] = None,
    no_header: o.NoHeader = False,
    decimal_comma: o.DecimalComma = False,
) -> None:
    """Print CSV with a probability for each row. The model says how rows are read."""
    o.settings_from(config, assignments)
    from stream_logit.offline import prediction

    layout = {"no_header": no_header, "decimal_comma": decimal_comma}
    prediction.predict(file, Model.load(model), sys.stdout, keep or (), **layout)
