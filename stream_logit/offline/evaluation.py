"""Replays a file through the daemon's own pipeline."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from stream_logit.base.atomic_file import replacing
from stream_logit.base.clock import Clock
from stream_logit.base.errors import SettingsError, StreamLogitError, needs_extra
from stream_logit.base.logs import log
from stream_logit.compiled.jit import Bytes, Floats
from stream_logit.evaluation.comparison import Comparison, compare
from stream_logit.evaluation.join_warnings import NO_MATCH, about_join
from stream_logit.evaluation.measures import probabilities
from stream_logit.evaluation.slices.quality import SliceQuality, measure_slices
from stream_logit.evaluation.warnings import DataWarning, about_flattery, about_labels
from stream_logit.evaluation.window import MODELS
from stream_logit.files.columns import Expectation, listing
from stream_logit.files.dataset import Dataset
from stream_logit.files.finding import GivenFiles, find_files
from stream_logit.learning.trees.growing import lightgbm
from stream_logit.model.features import RecordRules
from stream_logit.model.frames import Frame, is_frame
from stream_logit.model.published import GivenModel, Model, as_model
from stream_logit.offline.file_partition import FilePartition, as_messages
from stream_logit.offline.frame_rows import SOURCE, frame_chunks, place_in_frame
from stream_logit.offline.label_files import open_both
from stream_logit.offline.last_row import LastRowFinder
from stream_logit.offline.passed_over import PassedOver
from stream_logit.offline.scorecard import Scorecard
from stream_logit.offline.thresholds import Curve, Threshold
from stream_logit.records.reading import Rejection
from stream_logit.runtime.challengers import Challengers
from stream_logit.runtime.loop import Loop
from stream_logit.runtime.pipeline import Outcome, Pipeline
from stream_logit.runtime.ports import Observer
from stream_logit.settings.challengers import MAIN
from stream_logit.settings.schema import Settings
from stream_logit.settings.sources import GivenSettings, as_settings
from stream_logit.source.intake import Intake
from stream_logit.source.join.stage import Join, LabelInput
from stream_logit.source.join.tally import EVENT_OUTCOMES, Tally
from stream_logit.source.partitions import Partitions

_USUAL_INTERVAL_RECORDS = 1000
_MAX_DRIFTS_KEPT = 1000
_MAX_CHANGES_KEPT = 100
_MAX_SLICED_RECORDS = 1_000_000


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`: counts, quality figures, warnings and the final models.

    `model` is what the daemon would publish at the end, and `live_model` what it holds.

    The figures cover the last `scored` records. `slices` has the worst first. If the settings have
    `challengers`, those are listed after `main`.
    """

    records: int
    rejected: int
    skipped: int
    live: dict[str, float]
    published: dict[str, float]
    baselines: dict[str, float]
    loss_by_floor: dict[str, float]
    drift_events: list[int]
    warnings: list[str]
    model: Model = field(repr=False)
    live_model: Model = field(repr=False)
    _scorecard: Scorecard = field(repr=False)
    join: dict[str, int] | None = None
    slices: list[SliceQuality] = field(default_factory=list, repr=False)
    challengers: list[Comparison] = field(default_factory=list, repr=False)
    challenger_models: dict[str, Model] = field(default_factory=dict, repr=False)

    @property
    def scored(self) -> int:
        """The number of records that the figures cover."""
        return self._scorecard.records

    @property
    def since_first_version(self) -> dict[str, float]:
        """The published model's figures, leaving out the records before its first version.

        They are the `records` that a version scored, its `log_loss` on them, and their
        `base_log_loss`.
        """
        if self._scorecard.unpublished_records == self.scored:
            return {"records": 0, "log_loss": math.nan, "base_log_loss": math.nan}
        records, figures = self.headline
        return {
            "records": records,
            "log_loss": figures["published"]["log_loss"],
            "base_log_loss": figures["baselines"]["log_loss"],
        }

    @cached_property
    def headline(self) -> tuple[int, dict[str, dict[str, float]]]:
        """The records since the first version, or all if there was none, and their figures.

        Those are `live`, `published` and `baselines`.
        """
        card = self._scorecard.since_first_version()
        figures = {model: card.measures(model) for model in MODELS}
        return card.records, figures | {"baselines": card.baselines()}

    @property
    def curve(self) -> Curve:
        """The published model's precision and recall, from the highest threshold down."""
        return self._scorecard.curve("published")

    def threshold(
        self, *, precision: float | None = None, recall: float | None = None
    ) -> Threshold | None:
        """Find the published model's threshold for a target precision or recall.

        Of those that reach the target, it is the best by the other measure. Return None if none
        does.
        """
        return self.curve.reaching(precision, recall)

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Save a plot of accuracy and loss over the file, and of precision against recall."""
        with needs_extra("plot"):
            from stream_logit.offline.plots import plot_evaluation
        plot_evaluation(self._scorecard, self.records - self.scored, self.drift_events, Path(path))


def without_broker(settings: Settings, labels: str | None = None) -> Settings:
    """Adapt the settings to a run without Kafka: one shard, JSON, publishing by record count.

    `labels` names the file that stands for the label topic.
    """
    if any(settings.of_model(name).model.trees for name in settings.model_names):
        lightgbm()
    every = settings.publish.every_records or _USUAL_INTERVAL_RECORDS
    join = {"topic": labels, "label_format": None}
    changes = {
        "records": settings.records.model_copy(update={"format": "json"}),
        "join": settings.join.model_copy(update=join),
        "model": settings.model.model_copy(update={"shards": 1}),
        "publish": settings.publish.model_copy(
            update={"every_records": every, "every_seconds": None}
        ),
        "rejected": settings.rejected.model_copy(update={"on_flood": "continue"}),
    }
    return settings.model_copy(update=changes)


def evaluate(
    file: GivenFiles | Any,
    settings: GivenSettings = None,
    *,
    predictions: str | os.PathLike[str] | None = None,
    warm_start: GivenModel = None,
    no_header: bool = False,
    decimal_comma: bool = False,
    labels: GivenFiles | None = None,
) -> Evaluation:
    """Replay a file through the pipeline, scoring each row and then learning it.

    `predictions` names a CSV file that gets `label,live,published` for each row. `file` may be a
    glob, a folder, a list of those and of files, or a data frame. With `labels`, the rows are
    events, to which those files are joined.
    """
    given = as_settings(settings)
    layout = {"no_header": no_header, "decimal_comma": decimal_comma}
    if is_frame(labels) or (labels and is_frame(file)):
        raise SettingsError("A join reads two files. Save the frames, such as with to_parquet.")
    if given.join.topic and not labels:
        log.warning("The settings have a join, but without --labels rows must carry their label.")
    files = None if is_frame(file) else find_files(file)
    label_files = find_files(labels) if labels else None
    inputs = {path.resolve() for each in (files, label_files) if each for path in each.paths}
    if predictions and Path(predictions).resolve() in inputs:
        raise SettingsError(f"{predictions} is an input, and would be overwritten. Choose another.")
    chosen = without_broker(given, label_files.name if label_files else None)
    dataset = Dataset(files, chosen.records, warns_of_order=True) if files else None
    if dataset and label_files:
        of_labels = Dataset(label_files, chosen.join.of_labels(chosen.records))
        rows, joined, clock, chosen, place_of_label = open_both(
            dataset, of_labels, chosen, **layout
        )
    else:
        expected = Expectation(
            RecordRules(chosen.features), True, frozenset(), no_header, decimal_comma
        )
        chunks = dataset.chunks(expected) if dataset else frame_chunks(Frame(file), expected)
        rows = FilePartition(as_messages(chunks))
        joined = None
        clock = Clock()
        place_of_label = str
    passed_over = (
        PassedOver(dataset.name, dataset.place) if dataset else PassedOver(SOURCE, place_in_frame)
    )
    output = Path(predictions) if predictions else None
    start = as_model(warm_start) if warm_start else None
    result = replay(chosen, Rows(rows, passed_over, clock, joined, place_of_label), output, start)
    if dataset and (used := sorted(result.model.paths.intersection(dataset.time_partitions))):
        result.warnings.append(
            f"The model uses {listing(used)} from the folders' names. Unless the records that it "
            "will score have that too, list it in records.ignore."
        )
        log.warning("%s", result.warnings[-1])
    return result


class Rows(NamedTuple):
    """What a replay reads: the rows, and any labels to join. A topic is read to its `ends`."""

    partitions: Partitions
    passed_over: PassedOver
    clock: Clock
    labels: LabelInput | None = None
    place_of_label: Callable[[int], str] = str
    ends: Mapping[int, int] = {}


def replay(
    settings: Settings, rows: Rows, predictions: Path | None, start: Model | None
) -> Evaluation:
    """Run the daemon's loop over the rows, with every challenger, and gather the result."""
    pipeline = Pipeline(settings.of_model(MAIN))
    pipeline.stats.slices.hold(_MAX_SLICED_RECORDS)
    if start:
        pipeline.start_from(start)
    challengers = Challengers(pipeline, settings)
    challengers.start()
    with replacing(predictions) if predictions else nullcontext() as output:
        observer = _Replay(settings, rows.passed_over, output, rows.place_of_label, start)
        intake = Intake(settings, rows.partitions, pipeline.role, rows.clock, rows.labels)
        loop = Loop(intake, pipeline, observer, rows.clock, challengers=challengers)
        offsets = intake.source.offsets
        while loop.turn() or rows.ends:
            if rows.ends and all(offsets[p] >= end for p, end in rows.ends.items()):
                break
        pipeline.end_burst()
        result = observer.conclude(pipeline, intake)
    if not settings.challengers:
        return result
    models = {
        name: each.publishable().to_model(each.settings, {})
        for name, each in challengers.running.items()
    }
    found = compare(MAIN, [pipeline.stats.summary().comparisons])
    return replace(result, challengers=found, challenger_models=models)


class _Replay(Observer):
    """The observer that gathers a replay's scores, rejections and warnings."""

    def __init__(
        self,
        settings: Settings,
        passed_over: PassedOver,
        predictions: BinaryIO | None,
        place_of_label: Callable[[int], str],
        start: Model | None,
    ) -> None:
        self._settings = settings
        self._passed_over = passed_over
        self._scorecard = Scorecard(settings)
        self._drifts = list[int]()
        self._labels_passed_over = PassedOver(settings.join.topic or "", place_of_label)
        self._end = None
        if settings.records.time:
            self._end = LastRowFinder(
                settings, passed_over.place, start.last_row if start else None
            )
        self._join_tally = Tally()
        self._predictions = predictions
        self._changes = list[DataWarning]()
        if predictions:
            predictions.write(b"label,live,published\n")

    def record(self, outcome: Outcome) -> None:
        for rejection in outcome.reading.rejections:
            self._passed_over.add(rejection.offset, rejection.message)
        if self._end:
            self._end.add(outcome.reading)
        for drift in outcome.drifts[: _MAX_DRIFTS_KEPT - len(self._drifts)]:
            log.debug("%s", drift)
            self._drifts.append(drift.record)
        self._changes += outcome.changes[: _MAX_CHANGES_KEPT - len(self._changes)]
        if count := len(outcome.labels):
            published = np.zeros(count) if outcome.published is None else outcome.published
            has_version = outcome.published is not None
            if has_version and self._settings.join.topic and self._scorecard.unpublished_records:
                # A whole window had no model. At 0.5 it would outweigh the rest.
                self._scorecard = Scorecard(self._settings)
            logits = np.array([outcome.live, published])
            self._scorecard.add(outcome.labels, logits, outcome.lanes, has_version=has_version)
            if self._predictions:
                self._predictions.write(_csv_lines(outcome.labels, logits))

    def rejected_labels(self, rejections: Sequence[Rejection]) -> None:
        for rejection in rejections:
            self._labels_passed_over.add(rejection.offset, rejection.message)

    def count_join(self, tally: Tally) -> None:
        self._join_tally.add(tally)

    def _conclude_join(self, join: Join, used: int) -> dict[str, int]:
        settings = self._settings.join
        status = join.status()
        if status.is_mismatched and not used:
            raise StreamLogitError(NO_MATCH)
        if status.is_full:
            raise StreamLogitError(
                f"One window holds more than {settings.max_labels:,} labels. Raise "
                "join.max_labels, or shorten join.window."
            )
        waiting = join.finish()
        tally = self._join_tally
        tally.add(join.take_tally())
        self._labels_passed_over.conclude(tally.labels.total() - tally.labels["rejected"])
        if status.is_silent:
            problem = (
                f"The labels end long before the events do, so the last {waiting:,} events were "
                "not learned. To take those as unlabeled, set join.on_silence to continue."
            )
            if not used:
                raise StreamLogitError(problem)
            self._changes.append(DataWarning("label_gap", "", problem))
        if waiting and not used:
            raise StreamLogitError(
                f"No event's window of {settings.window} closes before the files end. "
                "Shorten join.window."
            )
        events = {outcome: tally.events[outcome] for outcome in EVENT_OUTCOMES}
        labels = {outcome: tally.labels[outcome] for outcome in ("late", "duplicate", "orphan")}
        return events | {"waiting": waiting} | labels

    def conclude(self, pipeline: Pipeline, intake: Intake) -> Evaluation:
        """Log the warnings and build the `Evaluation`. Raise if nothing could be learned."""
        card = self._scorecard
        counts = pipeline.stats.counts
        joined = self._conclude_join(intake.join, counts.total()) if intake.join else None
        if joined and joined["unmatched"] and not pipeline.learned:
            raise StreamLogitError(NO_MATCH)
        self._passed_over.conclude(pipeline.learned)
        if self._settings.model.shuffle and not pipeline.learner.steps:
            raise StreamLogitError(
                f"With model.shuffle nothing is learned until {self._settings.model.window:,} rows "
                f"have come, and there are {pipeline.learned:,}. Lower model.window."
            )
        measures = {model: card.measures(model) for model in MODELS}
        baselines = card.baselines()
        found = [
            *self._changes,
            *pipeline.review.warnings(intake.reader),
            about_labels(pipeline.learned, pipeline.stats.classes[1], is_joined=bool(joined)),
            *(about_join(joined, joined) if joined else ()),
        ]
        losses = (measures[model]["log_loss"] for model in MODELS)
        unpublished = card.unpublished_records / pipeline.learned
        flattery = about_flattery(next(losses), next(losses), baselines, unpublished)
        # In a short file, the 0.5 before version 1 is enough to make the published model lag.
        is_long = pipeline.publisher.versions.newest >= 10
        breaks = pipeline.stats.summary().marks
        if flattery and not (joined or breaks) and (flattery.kind == "label_bursts" or is_long):
            found.append(flattery)
        warnings = [each.message for each in found if each]
        warnings += [breaks[-1].message] if breaks and not pipeline.breaker.is_tripped else []
        warnings += self._end.warnings() if self._end else []
        for warning in warnings:
            log.warning("%s", warning)
        ending = {"last_row": self._end.last_row() if self._end else None}
        served = pipeline.before_the_break() if pipeline.breaker.is_tripped else pipeline
        return Evaluation(
            pipeline.learned,
            counts["rejected"],
            counts["skipped"],
            measures["live"],
            measures["published"],
            baselines,
            card.loss_by_floor(),
            self._drifts,
            warnings,
            served.publishable().to_model(self._settings, measures).model_copy(update=ending),
            pipeline.live()
            .to_unpublished_model(self._settings, measures)
            .model_copy(update=ending),
            card,
            joined,
            measure_slices([pipeline.stats.slices.recent(_MAX_SLICED_RECORDS)], self._settings),
        )


def _csv_lines(labels: Bytes, logits: Floats) -> bytes:
    rows = zip(labels.tolist(), *probabilities(logits).tolist(), strict=True)
    return "".join(f"{label},{live},{published}\n" for label, live, published in rows).encode()
