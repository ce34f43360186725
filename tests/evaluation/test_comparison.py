"""How often a challenger is wrongly and rightly called better, looking after every release."""

from functools import cache

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import expit

from stream_logit.evaluation.comparison import LossSums, PairedLosses, compare
from stream_logit.evaluation.measures import losses
from stream_logit.runtime.loop import Loop
from stream_logit.runtime.ports import Observer
from tests.support.engine import Rig

KINDS = ("steady", "drifting", "in runs", "abrupt")
RECORDS = 100_000
PAIR = {"records.ignore": ["b"], "challengers.other.records": {"ignore": ["a"], "numeric": ["b"]}}


@cache
def _pool():
    """Rows of four numbers, and the start of each as JSON."""
    x = np.random.default_rng(0).normal(size=(25_000, 4)).round(3)
    x = np.concatenate([x, x[:, [1, 0, 2, 3]]])  # so that a and b are exactly alike
    layout = b'{"a": %.3f, "b": %.3f, "c": %.3f, "d": %.3f, "label": '
    return x, [layout % tuple(row) for row in x.tolist()]


def stream(seed, b_weight):
    """The champion lacks b, and the challenger a, whose weight is 0.5."""
    draw = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    x, starts = _pool()
    rows = draw.integers(len(x), size=RECORDS)
    at = np.arange(RECORDS)
    angles = {"drifting": at * 2 * np.pi / 100_000, "abrupt": at // 30_000 * 1.0}.get(kind, 0 * at)
    a, b, c, d = x[rows].T
    logits = 0.5 * a + b_weight * b + c * np.cos(angles) + d * np.sin(angles)
    if kind == "in runs":
        logits += lfilter([0.14], [1, -0.99], draw.normal(size=RECORDS))
    labels = (draw.random(RECORDS) < expit(logits)).tolist()
    return [
        starts[row] + (b"1}" if y else b"0}") for row, y in zip(rows.tolist(), labels, strict=True)
    ]


def looks(records):
    rig = Rig(PAIR | {"publish.every_records": 2500, "model.max_features": 64})
    loop = Loop(rig.intake, rig.pipeline, Observer(), rig.clock, challengers=rig.challengers)
    for first in range(0, RECORDS, 2500):
        rig.send(records[first : first + 2500])
        while loop.turn():
            pass
        yield compare("main", [rig.pipeline.stats.summary().comparisons])[1]


@pytest.mark.long
def test_one_that_is_no_better_is_seldom_ever_called_so():
    fooled = sum(
        any(each.verdict == "better" for each in looks(stream(seed, 0.5))) for seed in range(200)
    )
    print(f"{fooled} of 200 were called better")
    assert fooled <= 10


@pytest.mark.long
def test_one_that_is_two_percent_better_is_nearly_always_called_so():
    def gain(b_weight):
        *_, last = zip(*(looks(stream(seed, b_weight)) for seed in range(4)), strict=True)
        return -np.mean([each.share(each.difference) for each in last])

    b_weight = brentq(lambda weight: gain(weight) - 0.02, 0.55, 0.7, xtol=0.002)
    streams = (stream(seed, b_weight) for seed in range(1000, 1200))
    found = sum(any(each.verdict == "better" for each in looks(records)) for records in streams)
    print(f"{found} of 200 were called better, with a weight of {b_weight:.3f}")
    assert found >= 180


def with_differences(paired, differences, version_records=1000):
    for difference in differences:
        records = paired.room
        block = LossSums(
            records, records // 2, records, 0.5 * records, (0.5 + difference) * records
        )
        paired = paired.with_records(block, version_records)
    return paired


def test_old_evidence_fades():
    noise = np.random.default_rng(0).normal(0, 0.002, 500)
    paired = with_differences(PairedLosses.none(0, 1), noise - 0.05)
    _, before = compare("main", [{"a": paired}])
    assert before.verdict == "better" and 250_000 < before.records < 270_000
    assert (
        compare("main", [{"a": with_differences(paired, noise[:32] + 0.05)}])[1].verdict == "worse"
    )


def test_differences_that_wander_widen_the_interval():
    draw = np.random.default_rng(0)
    wrong = 0
    for _ in range(300):
        wandering = lfilter([1], [1, -0.7], draw.normal(0, 0.02, 60))[-31:]
        _, found = compare("main", [{"a": with_differences(PairedLosses.none(0, 1), wandering)}])
        wrong += found.verdict != "undecided"
    assert wrong <= 15


def test_a_block_weighs_sampled_negatives():
    draw = np.random.default_rng(0)
    labels, (ours, theirs) = draw.integers(2, size=99).astype(np.uint8), draw.normal(size=(2, 99))
    weights = np.where(labels, 1, 10)
    expected = [
        99,
        labels.sum(),
        weights.sum(),
        *(weights @ losses(z, labels) for z in (ours, theirs)),
    ]
    assert LossSums.of(labels, ours, theirs, np.array([10.0, 1.0])) == pytest.approx(
        expected, rel=1e-6
    )
