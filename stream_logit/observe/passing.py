"""Warnings that follow from the recent figures, and go when those change."""

from collections.abc import Iterator

from stream_logit.evaluation.join_warnings import (
    ENOUGH_LABELS,
    about_clock,
    about_join,
    labels_judged,
)
from stream_logit.evaluation.warnings import DataWarning, about_flattery, about_labels
from stream_logit.observe.view import View
from stream_logit.source.join.tally import JoinStatus

_WINDOWS_FOR_RARE_LABELS = 10
_LAGGING_VERSIONS = 5  # one change of concept leaves the published model behind for one or two


class PassingWarnings:
    """Keeps the warnings that are worked out afresh from each view."""

    def __init__(self) -> None:
        self.standing: list[DataWarning] = []
        self._flattered_since: int | None = None

    def review(self, view: View) -> list[DataWarning]:
        """Work out which warnings stand now, and return them."""
        live, published = (each["log_loss"] for each in view.quality.measures.values())
        # With a join the live model always flatters: it knows a window more than any version did.
        # With a pin or a change upstream, publishing sooner is no cure.
        is_explained = view.settings.join.topic or view.model_stats.pin or view.model_stats.changes
        flattery = None if is_explained else about_flattery(live, published, view.quality.baselines)
        version = view.served.model.version if view.served else 0
        self._flattered_since = (self._flattered_since or version) if flattery else None
        is_early = version < (self._flattered_since or 0) + _LAGGING_VERSIONS
        if flattery and flattery.kind == "published_lags" and is_early:
            flattery = None
        classes = view.model_stats.classes
        is_joined = bool(view.settings.join.topic)
        found = [*_about_the_join(view)] if is_joined else []
        found += [about_labels(sum(classes), classes[1], is_joined=is_joined), flattery]
        for name, failure in view.model_stats.failures.items():
            found.append(
                DataWarning("challenger", name, f"The challenger {name} has stopped. {failure}")
            )
        self.standing = [each for each in found if each]
        return self.standing


def _about_the_join(view: View) -> Iterator[DataWarning | None]:
    status = view.model_stats.join or JoinStatus()
    tally = view.recent_join
    if labels_judged(tally.events, tally.labels) < ENOUGH_LABELS:  # rare ones need a longer look
        tally = view.model_stats.recent_join(
            _WINDOWS_FOR_RARE_LABELS * view.settings.metrics.window
        )
    yield from about_join(tally.events, tally.labels, is_mismatched=status.is_mismatched)
    yield about_clock(status.host_lead)
