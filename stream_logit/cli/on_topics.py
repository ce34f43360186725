"""Commands that look at topics or fill them: check, feed and show."""

import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
import yaml

from stream_logit.base.errors import StreamLogitError
from stream_logit.cli import options as o
from stream_logit.cli.printing import number, print_table, print_weights, printable

if TYPE_CHECKING:
    from stream_logit.offline.check.survey import Survey, View

_MAX_FIELDS_SHOWN, _MAX_LABELS_SHOWN = 100, 8
_TABLES = {".csv", ".tsv", ".txt", ".xlsx", ".parquet"}


def check(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Look at a file instead of the topic.")
    ] = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
    servers: o.Servers = None,
    topic: o.Topic = None,
    sample: Annotated[int, typer.Option(min=2, max=100_000, help="Messages to look at.")] = 2000,
    no_header: o.NoHeader = False,
    decimal_comma: o.DecimalComma = False,
) -> None:
    """Show how a topic's fields and labels would be read. Writes nothing."""
    settings = o.settings_from(config, assignments, servers, topic)
    from stream_logit.files.columns import Expectation
    from stream_logit.files.rows import read_rows
    from stream_logit.kafka.input.sampling import sample_topic
    from stream_logit.model.features import RecordRules
    from stream_logit.offline.check.survey import Survey
    from stream_logit.records.messages import Messages

    records = settings.records
    if file:
        records = records.model_copy(update={"format": "json"})
        rules = RecordRules(records.fields())
        expected = Expectation(rules, False, no_header=no_header, decimal_comma=decimal_comma)
        messages = Messages.of([row.json for row in islice(read_rows(file, expected), sample)])
        if messages.size == sample:
            print(f"These are the file's first {sample:,} rows; --sample sets how many.")
    else:
        name = settings.input_topic
        with o.connect(settings) as cluster:
            messages = sample_topic(cluster, name, sample)
        print(f"The settings are valid, and {cluster.clients.servers} has the topic {name}.")
    if messages.size:
        in_table = file is not None and not _TABLES.isdisjoint(map(str.lower, file.suffixes))
        _print_survey(Survey(messages, records, in_table))
    else:
        print("It is empty, so there is nothing to sample.")


def _print_survey(found: "Survey") -> None:
    outcomes = ", ".join(f"{found.outcomes[o]:,} {o}" for o in ("learned", "rejected", "skipped"))
    print(f"Of {found.outcomes.total():,} messages, these settings would give: {outcomes}.")
    reasons = [(f"{count:,}", why, message) for why, (count, message) in found.rejections.items()]
    print_table(reasons, "><<")
    for note in found.notes:
        print(note)
    view, trial = found.view, found.trial
    if any(text for text, *_ in view.labels):
        print(f"\nLabels in {printable(trial.fields.label)}:")
        labels = [(printable(text) or "(missing)", f"{n:,}", to) for text, n, to in view.labels]
        print_table(labels[:_MAX_LABELS_SHOWN], "<><")
    if view.fields:
        _print_fields(view)
    for warning in found.warnings[:_MAX_FIELDS_SHOWN]:
        print(f"\n{warning}")
    if not trial.learns:
        print("\nNo settings were found under which anything is learned.")
    elif found.suggested:
        print(
            f"\nThe settings below learn {trial.learned:,} of the messages, with a log loss of "
            f"{trial.loss:.3f} (the base rate's is {trial.base_loss:.3f})."
        )
        if trial.loss >= trial.base_loss:
            print("That is no gain yet: the sample is too small, or its fields say little.")
        print("Suggested settings, to paste into the file that -c names:\n")
        print(
            yaml.safe_dump({"records": found.suggested}, sort_keys=False, allow_unicode=True),
            end="",
        )
    else:
        print("\nNo change of settings is suggested.")


def _print_fields(view: "View") -> None:
    fields = sorted(view.fields.items(), key=lambda pair: -pair[1].present)[:_MAX_FIELDS_SHOWN]
    rows = [("field", "read as", "missing", "distinct", "example", "")]
    for path, field in fields:
        missing = f"{1 - field.present / len(view.records):.0%}" if field.kinds else ""
        kind, distinct = " and ".join(field.kinds) or field.unused, f"{field.distinct or ''}"
        hint = field.note if field.setting else ""
        rows.append((printable(path), kind, missing, distinct, printable(field.example, 28), hint))
    print()
    print_table(rows, "<<>><<")
    if len(view.fields) > len(fields):
        print(f"  and {len(view.fields) - len(fields):,} more fields")


def feed(
    file: o.DataFile,
    config: o.Config = None,
    assignments: o.Assignments = None,
    servers: o.Servers = None,
    topic: o.Topic = None,
    rate: Annotated[float | None, typer.Option(min=0.001, help="Rows a second.")] = None,
    no_header: o.NoHeader = False,
    decimal_comma: o.DecimalComma = False,
) -> None:
    """Send a file's rows to a topic as JSON. Creates the topic if it is missing."""
    settings = o.settings_from(config, assignments, servers, topic)
    from stream_logit.admin import feeding

    name, layout = settings.input_topic, {"no_header": no_header, "decimal_comma": decimal_comma}
    with o.connect(settings) as cluster:
        print(f"Sent {feeding.feed(cluster, settings, file, rate, **layout):,} rows to {name}.")


def show(
    config: o.Config = None,
    assignments: o.Assignments = None,
    servers: o.Servers = None,
    topic: o.Topic = None,
    name: o.Name = None,
    as_json: o.AsJson = False,
) -> None:
    """Print the newest published model: its version, quality and strongest weights."""
    settings = o.settings_from(config, assignments, servers, topic, name)
    from stream_logit.kafka.store.weights_log import read_weights

    with o.connect(settings) as cluster:
        source = settings.weights_topic
        model = read_weights(cluster, source).model() if cluster.topic(source) else None
    if model is None:
        raise StreamLogitError(
            f"No model has been published to {source}. Check --name, or let the daemon learn first."
        )
    if as_json:
        sys.stdout.write(model.to_json().decode() + "\n")
        return
    print(f"{printable(model.name, 230)} version {model.version:,}, published {model.time}")
    print(f"{model.records:,} records learned, {model.size:,} features\n")
    rows = [("recent quality", "log loss", "accuracy", "AUC")]
    for which, of in reversed(model.quality.items()):
        scores = (
            number(of.get("log_loss")),
            number(of.get("accuracy"), ".2%"),
            number(of.get("auc")),
        )
        rows.append((printable(which), *scores))
    print_table(rows, "<>>>")
    print("\nStrongest weights (for a number, per standard deviation):")
    print_weights([*model.strongest(15), ("(intercept)", model.intercept)])
