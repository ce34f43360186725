"""The log lines that an operator should see, each once and at a bounded rate."""

import math
from collections.abc import Iterable, Sequence

from stream_logit.base.clock import Clock
from stream_logit.base.errors import quoted_name
from stream_logit.base.logs import RateLimit, log
from stream_logit.evaluation.health.wording import HEALTH_KINDS
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.observe.activity import join_hold
from stream_logit.observe.view import View
from stream_logit.publishing.breaker import BREAKER
from stream_logit.records.reading import Rejection, SeenRejection
from stream_logit.runtime.shard_stats import KEPT_REJECTIONS
from stream_logit.settings.schema import Settings

_LEADS = {"accuracy": "accuracy", "average_precision": "average precision", "auc": "AUC"}


class Journal:
    """Logs rejections, warnings and progress, at a bounded rate."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._rejection_lines = RateLimit(10, burst=10, clock=clock.monotonic)
        self._warning_lines = RateLimit(60, burst=100, clock=clock.monotonic)
        self._repeated_lines = RateLimit(600, burst=2, clock=clock.monotonic)
        self._standing: set[tuple[str, str]] = set()
        self._passed: set[str] = set()  # kinds that come and go with the figures
        self._progress_at = clock.monotonic()
        self._progress_learned = 0
        self._is_held = False

    def rejected(self, rejections: Sequence[Rejection]) -> None:
        for rejection in rejections[-KEPT_REJECTIONS:]:
            if self._rejection_lines.allows():
                _, *place, _, message, topic = SeenRejection.of(
                    rejection, 0, self._settings.rejected
                )
                topic = topic or self._settings.kafka.topic
                log.warning("Rejected %s partition %d offset %d: %s.", topic, *place, message)

    def warn(self, warnings: Iterable[DataWarning]) -> None:
        """Log each warning that is not already standing."""
        for kind, field, message in warnings:
            if (kind, field) not in self._standing:
                self._standing.add((kind, field))
                if (self._repeated_lines if kind in self._passed else self._warning_lines).allows():
                    log.warning("%s", message)

    def logged(self) -> set[tuple[str, str]]:
        """Return the kind and field of each standing warning."""
        return set(self._standing)

    def review(self, view: View, logged: set[tuple[str, str]]) -> None:
        """Log what has changed: warnings that cleared, a hold of the join, and progress when due.

        `logged` is what `logged()` returned before the view was taken.
        """
        for kind, field in sorted(logged - {(each.kind, each.field) for each in view.warnings}):
            self._standing.discard((kind, field))
            if not (field or kind in (*HEALTH_KINDS, BREAKER)):
                self._passed.add(kind)
            elif self._warning_lines.allows():
                log.info(
                    "The warning %s%s has cleared.", kind, field and f" on {quoted_name(field)}"
                )
        hold = view.join and join_hold(view, view.join)
        if hold and not self._is_held:
            log.error("%s. %s", hold.headline, hold.detail)
        elif self._is_held and not hold and view.join:
            log.info("The join goes on.")
        self._is_held = bool(hold)
        if self._clock.monotonic() - self._progress_at >= self._settings.log.every_seconds:
            self._progress(view)

    def _progress(self, view: View) -> None:
        now = self._clock.monotonic()
        here = view.totals.records["learned"]
        counts = view.model_stats.counts
        rate = (here - self._progress_learned) / (now - self._progress_at)
        self._progress_at = now
        self._progress_learned = here
        if not rate:
            return
        line = f"{counts['learned']:,} learned ({rate:,.0f}/s), {counts['rejected']:,} rejected"
        line += "" if view.total_lag is None else f", lag {view.total_lag:,}"
        live, published = (each[view.quality.lead] for each in view.quality.measures.values())
        line += "" if math.isnan(live) else f"; {_LEADS[view.quality.lead]} {live:.1%} live"
        if view.served and not math.isnan(published):
            line += f", {published:.1%} published (version {view.served.model.version})"
        if view.model_stats.is_version_waiting:
            line += "; the next version waits, as the model has barely changed"
        floor = view.first_shard.floor
        log.info("%s", line if math.isnan(floor) else f"{line}; floor {floor:g}")
