"""Commands for going back while the daemon runs: versions, rollback, pin, unpin and accept."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import typer

from stream_logit.base.errors import StreamLogitError
from stream_logit.cli import options as o
from stream_logit.cli.moments import ResumeFrom, milliseconds, place_in_time
from stream_logit.cli.printing import number, print_json, print_table
from stream_logit.settings.schema import Settings


@o.takes_settings(*o.OF_A_MODEL)
def versions(
    settings: Settings,
    as_json: o.AsJson = False,
) -> None:
    """List the versions that are kept, oldest first."""
    from stream_logit.admin.going_back import read_history

    with o.connect(settings) as cluster:
        kept = read_history(cluster, settings).index.kept
    times = [
        datetime.fromtimestamp(each.time, UTC).isoformat(timespec="milliseconds") for each in kept
    ]
    if as_json:
        listed = (each.model_dump(exclude={"offset", "pieces"}) for each in kept)
        print_json([each | {"time": time} for each, time in zip(listed, times, strict=True)])
    elif not kept:
        print("No version is kept yet. The first that is published will be.")
    else:
        rows: list[tuple[str, ...]] = [
            ("version", "published (UTC)", "records", "log loss", "AUC", "avg. precision", "")
        ]
        for each, before, time in zip(kept, [kept[0], *kept], times, strict=False):
            notes = (
                ["undone"] * each.undone
                + ["after a drift"] * (each.drifts > before.drifts)
                + each.warnings
            )
            quality = each.quality.get("published", {})
            figures = (number(quality.get(key)) for key in ("log_loss", "auc", "average_precision"))
            rows.append(
                (
                    str(each.version),
                    time[:19],
                    f"{each.records:,}",
                    *figures,
                    ", ".join(notes),
                )
            )
        print_table(rows, "><>>>><")
        print("\nThe figures are those of the served models on the records before each version.")
        print("Bad labels can give good figures, so go by the times, drifts and warnings too.")


@o.takes_settings(*o.OF_A_MODEL)
def rollback(
    settings: Settings,
    to: Annotated[
        str,
        typer.Option(
            metavar="VERSION|TIME|AGE",
            help="A kept version; or the newest not after 2026-03-01T12:00 (UTC), or 2h ago.",
        ),
    ],
    resume_from: ResumeFrom = "latest",
    yes: o.Yes = False,
) -> None:
    """Restore a kept version, publish it anew, and learn on from there. Asks first."""
    from stream_logit.admin.going_back import Operator

    time = None if to.isdecimal() else milliseconds(to, "--to", "a version") / 1000
    resume_at = place_in_time(resume_from or "latest", "--resume-from")
    with o.connect(settings) as cluster:
        operator = Operator(cluster, settings)
        kept = operator.index.version(int(to)) if time is None else operator.index.at(time)
        o.confirmation(yes)(
            operator.rollback_plan(kept, operator.rollback_command(kept, resume_at))
        )
        # The topic's end has moved while the question was open.
        print(operator.give(operator.rollback_command(kept, resume_at)))


@o.takes_settings(*o.OF_A_MODEL)
def pin(
    settings: Settings,
    version: Annotated[
        int | None, typer.Argument(metavar="VERSION", help="A kept one. Default: the newest.")
    ] = None,
) -> None:
    """Keep serving one version while learning goes on."""
    from stream_logit.admin.going_back import Operator
    from stream_logit.publishing.history.index import Command

    with o.connect(settings) as cluster:
        operator = Operator(cluster, settings)
        if not operator.newest:
            raise StreamLogitError("No model has been published, so there is none to pin.")
        is_newest = version in (None, operator.newest)
        what = "the newest version" if is_newest else operator.index.version(version or 0)
        print(f"This serves {what} until unpin, while learning goes on.", file=sys.stderr)
        print(operator.give(Command(kind="pin", version=version)))


@o.takes_settings(*o.OF_A_MODEL)
def unpin(
    settings: Settings,
) -> None:
    """Publish what is being learned again."""
    from stream_logit.admin.going_back import Operator
    from stream_logit.publishing.history.index import Command

    with o.connect(settings) as cluster:
        operator = Operator(cluster, settings)
        if operator.pin:
            print(
                "This publishes the model with all that it has learned meanwhile.", file=sys.stderr
            )
        print(operator.give(Command(kind="unpin")))


@o.takes_settings(*o.OF_A_MODEL)
def accept(
    settings: Settings,
) -> None:
    """Take a change in the data as real: reset the breaker, and publish what was learned."""
    from stream_logit.admin.going_back import Operator
    from stream_logit.publishing.history.index import Command

    with o.connect(settings) as cluster:
        operator = Operator(cluster, settings)
        if trouble := operator.trouble():
            print(
                f"This publishes what the breaker holds back. Its reason: {trouble}.",
                file=sys.stderr,
            )
        else:
            print(
                "The breaker holds nothing back. Changed fields now count as usual.",
                file=sys.stderr,
            )
        print(operator.give(Command(kind="accept")))
