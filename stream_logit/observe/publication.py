"""What happens in this process once a model is published."""

from contextlib import suppress

from stream_logit.base.errors import StreamLogitError
from stream_logit.base.logs import RateLimit, log
from stream_logit.model.published import Model
from stream_logit.observe.monitor import Monitor

_error_lines = RateLimit(60, burst=3)


def publish_here(monitor: Monitor, model: Model) -> None:
    """Writes it to `publish.directory`, and serves it."""
    if directory := monitor.settings.publish.directory:
        try:
            with suppress(OSError):  # saving then fails, and says why
                directory.mkdir(parents=True, exist_ok=True)
            model.save(directory / f"{monitor.settings.model_name}.json")
        except StreamLogitError as error:
            monitor.count("file_error")
            if _error_lines.allows():
                log.error("%s The old file stays, and learning goes on.", error)
    monitor.serve(model)
    log.debug("Published version %d, after %d records.", model.version, model.records)
