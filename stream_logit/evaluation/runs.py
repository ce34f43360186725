"""Notices runs that are far longer than usual: of one label, or of records without a mistake.

Labels that collapse to one class show as the first. A leak shows as the second, long before the
field behind it can be named.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_logit.compiled.jit import Bytes, Floats, Table, inline, kernel, wide
from stream_logit.evaluation.health.wording import percent
from stream_logit.evaluation.tracker import Findings, Scored, Tracker, Trouble
from stream_logit.settings.schema import Settings
from stream_logit.state.part import OnRollback, Part

_NEGATIVES, _POSITIVES, _NO_MISTAKES = range(3)
_STRIDE = 16  # records that are counted together
_RATE_HORIZON = 4000  # records
_RATE_EXCEPTIONS = 200
_LEAST_RECORDS = 1000
_LEAST_MIXED_STRIDES = 10
_FADING = 0.005  # of a remembered run, in records for each record
# A run goes on while exceptions come at under one in so many of their usual rate.
_STRAY_LABELS = 50
_STRAY_MISTAKES = 10
_EXCEPTIONS_TO_END = 5
# An odd run holds versions back, and a collapse trips the breaker. Each is so many times the usual
# length, and lacks so many exceptions.
_ODD_TIMES = 2
_ODD_LACK = 15
_COLLAPSE_TIMES = 5
_COLLAPSE_LACK = 25
_COLLAPSE_RECORDS = 5000  # since a shorter run may be a batch job's first burst
_RECOVERY_RECORDS = 1000
# By then, the watch on the fields has named a leak, or there is none.
_LEAK_RECORDS = 4000
_LEAK_LACK = 100
_CLUSTERED = 4
_MISTAKES_TO_LEARN_A_LEAK = 50

# An *exception* is a record that does not fit the run, and `rate` is their usual share. `debt` is
# how many of them are overdue. `usual` is the second longest run, so one break does not set it.
# `clustering` is how much more their count varies by stride than if they came independently.
# `mixed_strides` had both kinds of record. `recovery` counts down the records after an odd run.
_RUN = np.dtype(
    [
        (name, np.float64)
        for name in (
            "records",
            "exceptions",
            "mixed_strides",
            "rate",
            "clustering",
            "debt",
            "length",
            "longest",
            "usual",
            "usual_ended",
            "is_odd",
            "is_collapse",
            "is_accepted",
            "recovery",
        )
    ]
)


@dataclass(frozen=True)
class RunsState(Part):
    """The figures of the three kinds of run, as plain numbers."""

    name = "runs"
    on_rollback = OnRollback.RESTORE

    table: Floats


class RunTracker(Tracker[RunsState]):
    """Follows a shard's runs, and reports the odd ones to the breaker."""

    state_type = RunsState

    def __init__(self, settings: Settings) -> None:
        self._runs = np.zeros(3, _RUN)
        self._least_collapse = _COLLAPSE_RECORDS / settings.model.shards

    def track(self, scored: Scored) -> Findings:
        labels = scored.batch.labels
        done = 0
        breaks = []
        while done < len(labels):
            done = _follow(self._runs, labels, scored.live, done, self._least_collapse)
            if (trouble := self.trouble()) and trouble.is_break:
                breaks.append(trouble._replace(age=trouble.age + len(labels) - done))
        return Findings(breaks=breaks)

    def trouble(self) -> Trouble | None:
        runs = self._runs
        for kind, name in ((_NEGATIVES, "negative"), (_POSITIVES, "positive")):
            run = runs[kind]
            if run["is_odd"]:
                reason = "labels have collapsed: " * bool(run["is_collapse"])
                positives = run["rate"] if kind == _NEGATIVES else 1 - run["rate"]
                reason += f"all or nearly all of the last labels are {name}, though "
                reason += f"{percent(positives)} used to be positive"
                advice = "Check how labels are made and spelled upstream, and records.positive."
                return Trouble(reason, self._age(run), bool(run["is_collapse"]), advice)
        if runs[_NO_MISTAKES]["is_odd"]:
            reason = (
                "the model has suddenly stopped making mistakes, as when a field leaks the label"
            )
            return Trouble(reason, self.unproven_records())
        if runs["recovery"].any():
            return Trouble("an unusual run of records has only just ended", self.unproven_records())
        return None

    @staticmethod
    def _age(run: Any) -> int:
        return int(run["length"] + run["records"] % _STRIDE + _STRIDE)

    def unproven_records(self) -> int:
        runs = self._runs
        to_learn = _MISTAKES_TO_LEARN_A_LEAK / max(runs[_NO_MISTAKES]["rate"], 0.005)
        return max(*map(self._age, runs), self._age(runs[_NO_MISTAKES]) + int(to_learn))

    def accept(self) -> None:
        runs = self._runs
        runs["is_accepted"] = runs["length"] > 0
        runs["is_odd"] = runs["is_collapse"] = runs["recovery"] = 0

    def save(self) -> RunsState:
        return RunsState(self._runs.view(np.float64).copy())

    def restore(self, saved: RunsState) -> None:
        self._runs = saved.table.copy().view(_RUN)


@kernel
def _follow(runs: Table, labels: Bytes, logits: Floats, first: int, least_collapse: float) -> int:
    """Follow the runs from record `first` on. Return the end, or where a collapse became plain."""
    while first < len(labels):
        room = _STRIDE - wide(runs[_NEGATIVES].records) % _STRIDE
        stop = min(first + room, len(labels))
        positives = wide(0)
        mistakes = wide(0)
        for record in range(np.uint64(first), np.uint64(stop)):
            positives += wide(labels[record])
            mistakes += wide(labels[record]) ^ wide(logits[record] > 0)
        count = stop - first
        first = stop
        _count(runs[_NEGATIVES], count, positives)
        _count(runs[_POSITIVES], count, count - positives)
        _count(runs[_NO_MISTAKES], count, mistakes)
        if count == room and _end_strides(runs, least_collapse):
            break
    return first


@inline
def _count(run: Any, records: int, exceptions: int) -> None:
    run.records += records
    run.exceptions += exceptions


@inline
def _end_strides(runs: Table, least_collapse: float) -> bool:
    """Judge each run at the end of a stride. Return whether one has just become a collapse."""
    has_collapsed = False
    for kind in (_NEGATIVES, _POSITIVES):
        run = runs[kind]
        _end_stride(run, _STRAY_LABELS, least_collapse)
        is_long = run.length >= max(least_collapse, _COLLAPSE_TIMES * run.usual)
        if run.is_odd and is_long and run.length * run.rate >= _COLLAPSE_LACK:
            has_collapsed |= not run.is_collapse
            run.is_collapse = 1
    run = runs[_NO_MISTAKES]
    _end_stride(run, _STRAY_MISTAKES, np.inf)
    if run.length > _LEAK_RECORDS and run.length * run.rate > _LEAK_LACK:
        run.is_accepted = 1
        run.is_odd = 0
    has_one_label = run.length < 2 * max(runs[_NEGATIVES].length, runs[_POSITIVES].length)
    if has_one_label or runs[_NEGATIVES].clustering > _CLUSTERED:
        run.is_odd = 0  # runs of one label are easy to get right
    return has_collapsed


@inline
def _end_stride(run: Any, stray: int, least_collapse: float) -> None:
    """Extend or end a run, and mark it as odd once it is longer than the stream explains.

    Runs of the usual length explain it only while they keep coming. Else one outage would excuse
    the next.
    """
    debt = run.debt + _STRIDE * run.rate - stray * run.exceptions
    run.debt = min(max(debt, 0.0), _EXCEPTIONS_TO_END * stray)
    run.recovery = max(run.recovery - _STRIDE, 0.0)
    if run.debt > 0 or run.exceptions == 0:
        run.length += _STRIDE
    elif run.length:
        _end_run(run)
    knows_the_usual = run.records >= _LEAST_RECORDS and run.mixed_strides >= _LEAST_MIXED_STRIDES
    lack = run.length * run.rate
    if not knows_the_usual or lack < _ODD_LACK or run.is_accepted:
        _follow_the_usual(run)
    elif run.length > _ODD_TIMES * run.usual or _has_usual_lapsed(run):
        is_beyond_clusters = lack >= _ODD_LACK * max(run.clustering, 1) ** 2
        if is_beyond_clusters or run.length >= least_collapse:
            run.is_odd = 1
    run.mixed_strides += (run.exceptions > 0) & (run.exceptions < _STRIDE)
    run.longest = max(run.longest - _STRIDE * _FADING, 0.0)
    run.usual = max(run.usual - _STRIDE * _FADING, 0.0)
    run.exceptions = 0


@inline
def _has_usual_lapsed(run: Any) -> bool:
    gap = run.records - run.length - run.usual_ended
    return bool(gap > _ODD_TIMES * run.usual)


@inline
def _follow_the_usual(run: Any) -> None:
    slowest = min(1 / _RATE_HORIZON, max(run.rate, 1e-5) / _RATE_EXCEPTIONS)
    weight = _STRIDE * max(1 / run.records, slowest)
    run.rate += weight * (run.exceptions / _STRIDE - run.rate)
    surprise = run.exceptions - _STRIDE * run.rate
    variance = max(_STRIDE * run.rate * (1 - run.rate), 1 / run.records)
    run.clustering += weight * (surprise * surprise / variance - run.clustering)


@inline
def _end_run(run: Any) -> None:
    run.usual = max(run.usual, run.length if run.is_accepted else min(run.length, run.longest))
    if 2 * run.length >= run.usual:
        run.usual_ended = run.records
    run.longest = max(run.longest, run.length)
    if run.is_odd:
        run.recovery = min(run.length, _RECOVERY_RECORDS)
    run.length = run.is_odd = run.is_collapse = run.is_accepted = 0
