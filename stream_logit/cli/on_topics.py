"""Commands that look at topics or fill them: check, feed and show."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_logit.base.errors import SettingsError, StreamLogitError
from stream_logit.cli import options as o
from stream_logit.cli.printing import number, print_table, print_trees, print_weights, printable
from stream_logit.settings.schema import Settings

if TYPE_CHECKING:
    from stream_logit.files.finding import FileSet
    from stream_logit.model.published import Model

_TABLES = {".csv", ".tsv", ".txt", ".xlsx", ".parquet"}


@o.takes_settings(*o.OF_A_TOPIC)
def check(
    settings: Settings,
    config: Path | None,
    file: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="Look at files, globs or folders, not the topic."),
    ] = None,
    sample: Annotated[int, typer.Option(min=2, max=100_000, help="Messages to look at.")] = 2000,
    no_header: o.NoHeader = False,
    decimal_comma: o.DecimalComma = False,
    labels: o.LabelFiles = None,
) -> None:
    """Show how a topic's fields and labels would be read. Writes nothing."""
    from stream_logit.cli.check_report import print_survey
    from stream_logit.files.columns import Expectation
    from stream_logit.files.dataset import Dataset
    from stream_logit.files.finding import find_files
    from stream_logit.files.rows import STANDARD_INPUT
    from stream_logit.kafka.input.sampling import sample_topic
    from stream_logit.model.features import RecordRules
    from stream_logit.offline.check.join.settings import changed
    from stream_logit.offline.check.survey import Survey
    from stream_logit.records.messages import Messages

    if labels:
        if not file or STANDARD_INPUT in (*file, *labels):
            raise SettingsError(
                "--labels needs two files, and neither can be -: check EVENTS --labels LABELS. For "
                "two topics, pass --topic EVENTS --set join.topic=LABELS."
            )
        layout = {"no_header": no_header, "decimal_comma": decimal_comma}
        as_json = changed(settings, {"format": "json"}, {"label_format": None})
        return _check_files_joined(as_json, sample, find_files(file), find_files(labels), layout)
    if settings.join.topic and not file:
        return _check_topics_joined(settings, sample, has_config=config is not None)
    records = settings.records
    files = find_files(file) if file else None
    if files:
        records = records.model_copy(update={"format": "json"})
        rules = RecordRules(records.fields())
        expected = Expectation(rules, False, no_header=no_header, decimal_comma=decimal_comma)
        messages = Messages.of(Dataset(files).sample(expected, sample))
        if not files.is_one_file:
            print(
                f"These are {messages.size:,} rows from across {len(files.paths):,} file(s); "
                "--sample sets how many."
            )
        elif messages.size == sample:
            print(f"These are the file's first {sample:,} rows; --sample sets how many.")
    else:
        name = settings.input_topic
        with o.connect(settings) as cluster:
            messages = sample_topic(cluster, name, sample)
        print(f"The settings are valid, and {cluster.clients.servers} has the topic {name}.")
    if messages.size:
        suffixes = files.paths[0].suffixes if files else []
        in_table = not _TABLES.isdisjoint(map(str.lower, suffixes))
        print_survey(Survey(messages, records, in_table))
    else:
        print("It is empty, so there is nothing to sample.")


def _check_files_joined(
    settings: Settings, sample: int, events: "FileSet", labels: "FileSet", layout: dict[str, bool]
) -> None:
    """Check a join of files, and print the report.

    `evaluate` reads several files in time order. So once their times are found, this does too.
    """
    from stream_logit.cli.check_report import print_join
    from stream_logit.files.dataset import Dataset
    from stream_logit.offline.check.join.stretches import FileStretch
    from stream_logit.offline.check.join.survey import JoinSurvey, find_pairing

    def survey(order: Settings) -> JoinSurvey:
        of_events = FileStretch(Dataset(events, order.records), **layout)
        of_labels = FileStretch(Dataset(labels, order.join.of_labels(order.records)), **layout)
        return JoinSurvey(*find_pairing([(of_events, of_labels)], settings), settings, sample)

    found = survey(settings)
    if not (events.is_one_file and labels.is_one_file):
        found = survey(found.settings)
    print_join(found, {})


def _check_topics_joined(settings: Settings, sample: int, *, has_config: bool) -> None:
    """Check a join of two topics, and print the report.

    Without a settings file to paste into, the printed settings make a whole one.
    """
    from stream_logit.cli.check_report import print_join
    from stream_logit.offline.check.join.stretches import TopicStretch, overlaps
    from stream_logit.offline.check.join.survey import JoinSurvey, find_pairing

    names = {"kafka.topic": settings.input_topic, "join.topic": settings.join.topic or ""}
    with o.connect(settings) as cluster:
        place = {"bootstrap_servers": cluster.clients.servers, "topic": settings.input_topic}
        events, labels = (TopicStretch(cluster, name, key) for key, name in names.items())
        print(f"The settings are valid, and {cluster.clients.servers} has both topics.")
        paired = find_pairing(overlaps(events, labels), settings)
        found = JoinSurvey(*paired, settings, sample, cluster.topic_settings)
        print_join(found, {} if has_config else {"kafka": place})


@o.takes_settings(*o.OF_A_TOPIC)
def feed(
    settings: Settings,
    file: o.DataFiles,
    rate: Annotated[float | None, typer.Option(min=0.001, help="Rows a second.")] = None,
    no_header: o.NoHeader = False,
    decimal_comma: o.DecimalComma = False,
) -> None:
    """Send the files' rows to a topic as JSON. Creates the topic if it is missing."""
    from stream_logit.admin import feeding

    name = settings.input_topic
    layout = {"no_header": no_header, "decimal_comma": decimal_comma}
    with o.connect(settings) as cluster:
        print(f"Sent {feeding.feed(cluster, settings, file, rate, **layout):,} rows to {name}.")


@o.takes_settings(*o.OF_A_MODEL)
def show(
    settings: Settings,
    as_json: o.AsJson = False,
    version: Annotated[
        int | None, typer.Option(metavar="N", help="A kept version instead.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--model", metavar="M.json", help="A model's file instead.")
    ] = None,
    sql: Annotated[
        Literal["duckdb", "postgres"] | None,
        typer.Option(metavar="DIALECT", help="Print a query that scores: duckdb or postgres."),
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="T", help="The table that --sql reads. Default: records.")
    ] = None,
) -> None:
    """Print the newest published model: its version, quality and strongest weights."""
    from stream_logit.model.published import Model
    from stream_logit.sql.query import scoring_query

    if sql and as_json:
        raise SettingsError("--sql and --json each print the model. Give one of them.")
    if file and version is not None:
        raise SettingsError("--model and --version each choose a model. Give one of them.")
    if table is not None and not sql:
        raise SettingsError("--table is for a query. Add --sql duckdb or --sql postgres.")
    model = Model.load(file) if file else _published(settings, version)
    if sql:
        print(scoring_query(model, sql, "records" if table is None else table))
    elif as_json:
        sys.stdout.write(model.to_json().decode() + "\n")
    else:
        _print_summary(model)


def _published(settings: Settings, version: int | None) -> "Model":
    """Read the newest published model from Kafka, or a kept version."""
    from stream_logit.kafka.store.weights_log import read_weights

    with o.connect(settings) as cluster:
        source = settings.weights_topic
        model = read_weights(cluster, source).model() if cluster.topic(source) else None
        if version is not None and not (model and model.version == version):
            from stream_logit.admin.going_back import read_history

            history = read_history(cluster, settings)
            model = history.load(history.index.version(version)).model
    if model is None:
        raise StreamLogitError(
            f"No model has been published to {source}. Check --name, or let the daemon learn first."
        )
    return model


def _print_summary(model: "Model") -> None:
    published = f", published {printable(model.time)}" if model.time else ""
    print(f"{printable(model.name, 230)} version {model.version:,}{published}")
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
    print("\nStrongest weights (a number's per standard deviation, a value's against its field):")
    print_weights([*model.strongest(15), ("(intercept)", model.intercept)])
    print_trees(model)
