"""Commands for a model's saved state: export, import, reset and replay."""

import re
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from stream_logit.base.errors import SettingsError, StreamLogitError, quoted
from stream_logit.base.logs import log
from stream_logit.cli import options as o
from stream_logit.settings.join import UNIT_SECONDS

BackupFile = Annotated[Path, typer.Argument(metavar="FILE", help="Such as churn.npz.")]
_OTHER_FORMATS = {
    f".{suffix}": name
    for name, suffixes in {
        "ONNX": "onnx ort",
        "PMML": "pmml",
        "XML": "xml",
        "a pickle": "pkl pickle joblib sav dill",
        "JSON": "json jsonl",
        "YAML": "yaml yml",
        "a table": "csv tsv xlsx parquet",
        "text": "txt",
        "another library's model": "pt pth h5 hdf5 keras pb tflite safetensors mlmodel skops vw",
    }.items()
    for suffix in suffixes.split()
}


def _confirmation(yes: bool) -> Callable[[str], None]:
    def confirm(what: str) -> None:
        if yes:
            return
        print(f"{what} Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
        if answer.strip().lower() not in ("y", "yes"):
            print(end="" if answer else "\n", file=sys.stderr)
            raise StreamLogitError("Nothing was changed. Answer y, or pass --yes.")

    return confirm


def export(
    file: BackupFile,
    config: o.Config = None,
    assignments: o.Assignments = None,
    servers: o.Servers = None,
    topic: o.Topic = None,
    name: o.Name = None,
) -> None:
    """Save a model's whole state to a file. The daemon may be running."""
    settings = o.settings_from(config, assignments, servers, topic, name)
    o.check_outputs([config], [file])
    if named := _OTHER_FORMATS.get(file.suffix.lower()):
        log.warning(
            "%s will be a backup for `stream-logit import` (a NumPy .npz file), not %s. For a "
            "model to score with, save the JSON that `stream-logit show --json` prints.",
            file,
            named,
        )
    from stream_logit.admin import operations

    with o.connect(settings) as cluster:
        backup = operations.export(cluster, settings)
    backup.save(file)
    print(f"Exported {settings.model_name} ({backup.learned:,} records learned) to {file}.")


def import_(
    file: BackupFile,
    config: o.Config = None,
    assignments: o.Assignments = None,
    servers: o.Servers = None,
    topic: o.Topic = None,
    name: o.Name = None,
    keep_offsets: Annotated[
        bool, typer.Option("--keep-offsets", help="The topic is a copy with the same offsets.")
    ] = False,
    new_labels: Annotated[
        bool, typer.Option("--new-labels", help="The label or its values now have other names.")
    ] = False,
    yes: o.Yes = False,
) -> None:
    """Load an exported state under a name, for any number of shards."""
    settings = o.settings_from(config, assignments, servers, topic, name)
    from stream_logit.admin import operations
    from stream_logit.admin.backup_file import Backup

    backup, confirm = Backup.load(file), _confirmation(yes)
    with o.connect(settings) as cluster:
        resumes = operations.restore(
            cluster, settings, backup, confirm, keep_offsets=keep_offsets, new_labels=new_labels
        )
    print(f"Imported {backup.learned:,} records' learning as {settings.model_name}.")
    if resumes:
        print("Reading will go on from the exported offsets.")
    else:
        print(
            f"The topic is another one, so reading will begin at its {settings.kafka.start} offset."
        )


def reset(
    config: o.Config = None,
    assignments: o.Assignments = None,
    servers: o.Servers = None,
    topic: o.Topic = None,
    name: o.Name = None,
    yes: o.Yes = False,
) -> None:
    """Discard a model, so that the next run starts a new one. Asks first."""
    settings = o.settings_from(config, assignments, servers, topic, name)
    from stream_logit.admin import operations

    with o.connect(settings) as cluster:
        operations.reset(cluster, settings, _confirmation(yes))
    print(f"Reset {settings.model_name}. The published model stays until a new one replaces it.")


def replay(
    start: Annotated[
        str,
        typer.Option(
            "--from",
            metavar="TIME",
            help="2026-03-01T12:00 (UTC unless it says), an age such as 6h, earliest or latest.",
        ),
    ],
    config: o.Config = None,
    assignments: o.Assignments = None,
    servers: o.Servers = None,
    topic: o.Topic = None,
    name: o.Name = None,
    afresh: Annotated[bool, typer.Option("--reset", help="Also discard the model.")] = False,
    yes: o.Yes = False,
) -> None:
    """Make the next run read from a time. Without --reset, the model learns those records again."""
    settings = o.settings_from(config, assignments, servers, topic, name)
    from stream_logit.admin import operations
    from stream_logit.kafka.client.cluster import EARLIEST, LATEST

    at = {"earliest": EARLIEST, "latest": LATEST}.get(start) or _milliseconds(start)
    with o.connect(settings) as cluster:
        offsets = operations.replay(cluster, settings, at, _confirmation(yes) if afresh else None)
    places = ", ".join(f"partition {p} at offset {at:,}" for p, at in sorted(offsets.items()))
    print(f"The next run of {settings.model_name} reads {places}.")


def _milliseconds(text: str) -> int:
    try:
        if age := re.fullmatch(r"(\d{1,9})([smhd])", text):
            seconds = time.time() - int(age[1]) * UNIT_SECONDS[age[2]]
        else:
            moment = datetime.fromisoformat(text)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        raise SettingsError(
            f"--from is {quoted(text)}, but must be a time such as 2026-03-01T12:00, an age such "
            "as 6h, earliest or latest."
        ) from None
    if seconds > time.time() + 60:
        raise SettingsError(
            f"--from {text} is in the future. A time without a zone is read as UTC."
        )
    return max(0, round(seconds * 1000))
