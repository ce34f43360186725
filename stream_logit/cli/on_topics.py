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
from stream_logit.settings.schema import Settings

if TYPE_CHECKING:
    from stream_logit.offline.check.survey import Survey

_MAX_FIELDS_SHOWN, _MAX_LABELS_SHOWN = 100, 8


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
    from stream_logit.offline.check.survey import survey

    records, values = settings.records, list[bytes | None]()
    if file:
        records = records.model_copy(update={"format": "json"})
        rules = RecordRules(records.fields())
        expected = Expectation(rules, False, no_header=no_header, decimal_comma=decimal_comma)
        values += [row.json for row in islice(read_rows(file, expected), sample)]
        if len(values) == sample:
            print(f"These are the file's first {sample:,} rows; --sample sets how many.")
    else:
        name = settings.input_topic
        with o.connect(settings) as cluster:
            values = sample_topic(cluster, name, sample)
        print(f"The settings are valid, and {cluster.clients.servers} has the topic {name}.")
    if values:
        _print_survey(survey(values, records), settings)
    else:
        print("It is empty, so there is nothing to sample.")


def _print_survey(found: "Survey", settings: Settings) -> None:
    outcomes = ", ".join(f"{found.outcomes[o]:,} {o}" for o in ("learned", "rejected", "skipped"))
    print(f"Of {found.outcomes.total():,} messages, these settings would give: {outcomes}.")
    reasons = [(f"{count:,}", why, message) for why, (count, message) in found.rejections.items()]
    print_table(reasons, "><<")
    for note in found.notes:
        print(note)
    if found.labels:
        print(f"\nLabels in {printable(found.label)}:")
        labels = [(printable(text) or "(missing)", f"{n:,}", to) for text, n, to in found.labels]
        print_table(labels[:_MAX_LABELS_SHOWN], "<><")
    if found.fields:
        _print_fields(found)
    if found.suggested:
        given = settings.records.fields().model_dump(mode="json", exclude_defaults=True)
        print("\nSuggested settings, to paste into the file that -c names:\n")
        print(
            yaml.safe_dump(
                {"records": given | found.suggested}, sort_keys=False, allow_unicode=True
            ),
            end="",
        )
    elif found.outcomes["learned"]:
        print("\nNo change of settings is suggested.")


def _print_fields(found: "Survey") -> None:
    fields = sorted(found.fields.items(), key=lambda pair: -pair[1].present)[:_MAX_FIELDS_SHOWN]
    rows, warnings = [("field", "read as", "missing", "distinct", "example", "")], []
    for path, field in fields:
        missing = f"{1 - field.present / found.records:.0%}" if field.kinds else ""
        kind, distinct = " and ".join(field.kinds) or field.unused, f"{field.distinct or ''}"
        hint = field.note if field.setting else ""
        rows.append((printable(path), kind, missing, distinct, printable(field.example, 28), hint))
        warnings += [field.note] if field.note and not field.setting else []
    print()
    print_table(rows, "<<>><<")
    if len(found.fields) > len(fields):
        print(f"  and {len(found.fields) - len(fields):,} more fields")
    for warning in warnings:
        print(f"\n{warning}")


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
