"""The commands `compare` and `promote`."""

from typing import Annotated

import typer

from stream_logit.cli import options as o
from stream_logit.cli.printing import print_comparisons, print_json
from stream_logit.settings.schema import Settings


@o.takes_settings(*o.OF_A_MODEL)
def compare(
    settings: Settings,
    as_json: o.AsJson = False,
) -> None:
    """Say how each challenger does against the champion."""
    from stream_logit.admin.comparing import Standings

    with o.connect(settings) as cluster:
        found = Standings(cluster, settings).comparisons()
    if as_json:
        print_json([each.as_json() for each in found])
    elif len(found) == 1:
        print(f"{found[0]} No challenger has been compared with it. Run the daemon with some.")
    else:
        print_comparisons(found)


@o.takes_settings(*o.OF_A_MODEL)
def promote(
    settings: Settings,
    challenger: Annotated[str, typer.Argument(metavar="NAME", help="A challenger, or main.")],
    yes: o.Yes = False,
) -> None:
    """Make a challenger the model that is published. Asks first."""
    from stream_logit.admin.comparing import Standings
    from stream_logit.admin.going_back import Operator
    from stream_logit.publishing.history.index import Command

    with o.connect(settings) as cluster:
        standings = Standings(cluster, settings)
        if challenger == standings.champion:
            print(f"{challenger} is the champion already.")
            return
        o.confirmation(yes)(standings.promotion_plan(challenger))
        print(Operator(cluster, settings).give(Command(kind="promote", challenger=challenger)))
