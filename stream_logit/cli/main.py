"""The `stream-logit` command. Each command imports what it needs, so that help stays quick."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated

import typer

from stream_logit.base.errors import StreamLogitError
from stream_logit.base.logs import log
from stream_logit.cli import (
    evaluating,
    on_challengers,
    on_files,
    on_history,
    on_state,
    on_topics,
    parsing,
    serving,
)

app = typer.Typer(
    cls=parsing.PlainGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Run": (serving.run, serving.score, serving.demo, serving.broker, serving.compile_),
    "Topics": (on_topics.check, on_topics.feed, on_topics.show),
    "Files, without a broker": (evaluating.evaluate, on_files.predict, on_files.fit),
    "Going back": (
        on_history.versions,
        on_history.rollback,
        on_history.pin,
        on_history.unpin,
        on_history.accept,
    ),
    "Challengers": (on_challengers.compare, on_challengers.promote),
    "Saved state": (on_state.export, on_state.import_, on_state.reset, on_state.replay),
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(
            _command.__name__.rstrip("_"), cls=parsing.PlainCommand, rich_help_panel=_panel
        )(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"stream-logit {version('stream-logit')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Online logistic regression on a Kafka topic, with Prometheus metrics."""


def execute(arguments: list[str] | None = None) -> int:
    """Run a command line, report any error of ours, and return the exit code."""
    log.handlers = []
    try:
        app(arguments, prog_name="stream-logit")
    except StreamLogitError as error:
        if log.handlers:
            log.error("%s", error)
        else:
            print(error, file=sys.stderr)
        return error.exit_code
    except SystemExit as end:
        return int(end.code or 0)
    return 0


def main() -> None:
    """Set up the process, run the command line, and exit. This is the entry point."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would only spin
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    code = execute()
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    os._exit(code)  # Kafka clients that are still blocked would hold up an ordinary exit
