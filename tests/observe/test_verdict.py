"""The verdict, on streams whose truth is known."""

import math
from itertools import islice

import numpy as np
import pytest
from sklearn import metrics

from stream_logit.demo.stream import RATE, demo_records
from stream_logit.observe.metrics import MetricsCollector
from stream_logit.observe.verdict import verdict
from tests.support import streams
from tests.support.breaks import Shards
from tests.support.engine import Rig
from tests.support.oracles import sigmoid

RATES = np.geomspace(0.5, 0.002, 10).tolist()


def gauges(monitor):
    families = MetricsCollector(monitor).collect()
    return {
        (sample.name.removeprefix("stream_logit_"), *list(sample.labels.values())[1:]): sample.value
        for family in families
        for sample in family.samples
    }


def looks(records, backlog, step):
    """After each turn. Once the backlog is read, `step` records come each second."""
    rig = Rig()
    for first in (0, *range(backlog, len(records), step)):
        rig.send(records[first : first + step if first else backlog])
        while rig.loop.turn():
            scored = (
                each.labels.sum() for each in rig.monitor.outcomes if each.published is not None
            )
            yield verdict(rig.monitor.view()).level, sum(scored)
        rig.clock.sleep(1)


@pytest.mark.long
def test_noise_is_green_at_under_one_look_in_a_hundred():
    levels = [
        level
        for seed in range(200)
        for level, _ in looks(
            streams.at_rate(40_000, RATES[seed % 10], seed, auc=0.5), 20_000, 1000
        )
    ]
    print(f"{levels.count('good')} of {len(levels)} looks green, {levels.count('bad')} red")
    assert levels.count("good") < 0.01 * len(levels) and levels.count("bad") > 0.3 * len(levels)


@pytest.mark.long
@pytest.mark.parametrize("rate", RATES)
def test_a_learnable_stream_is_green_once_fifty_positives_are_scored(rate):
    for seed in range(10):
        backlog, step = min(round(100 / rate), 20_000), min(round(10 / rate), 4000)
        records = streams.at_rate(backlog + round(250 / rate), rate, seed)
        levels = [level for level, positives in looks(records, backlog, step) if positives >= 50]
        assert set(levels) == {"good"}, (seed, levels)


def test_model_and_baseline_are_compared_on_the_same_records():
    rig = Rig({"publish.every_seconds": None, "publish.every_records": 20_000})
    rig.send(streams.at_rate(21_000, 0.005, auc=0.5)).drain()
    labels = rig.monitor.joined(lambda each: each.labels)[-1000:]
    chances = sigmoid(
        np.concatenate([o.published for o in rig.monitor.outcomes if o.published is not None])
    )
    found, status = gauges(rig.monitor), rig.look()
    assert (
        found["window_records", "positive"] == found["verdict_records", "positive"] == labels.sum()
    )
    assert found["window_records", "negative"] == 1000 - labels.sum()
    for names, guess in [
        ((("log_loss", "published"), ("verdict_log_loss", "published")), chances),
        ((("baseline_log_loss",), ("verdict_log_loss", "baseline")), 0 * chances + labels.mean()),
    ]:
        assert [found[name] for name in names] == pytest.approx(
            [metrics.log_loss(labels, guess)] * 2
        )
    assert found["verdict", "too_few"] == 1 and status["qualityLevel"] == "neutral"
    assert f"scored 1,000 records, with {labels.sum()} positives" in status["also"]["detail"]


@pytest.mark.parametrize(("count", "rate"), [(2000, 0.3), (60_000, 0.3), (100_000, 0.002)])
def test_a_backlog_alone_ends_in_a_verdict_and_an_idle_topic(count, rate):
    status = Rig().send(streams.at_rate(count, rate)).idle().idle(120).look()
    assert status["verdict"]["headline"] == "The published model beats guessing"
    assert status["also"]["headline"] == "Idle: no record for 2 minutes"


def test_a_red_model_stays_red_when_the_topic_goes_quiet():
    status = Rig().send(streams.at_rate(20_000, 0.3, auc=0.5)).idle().idle(86_400).look()
    assert (status["verdict"]["level"], status["also"]["headline"][:4]) == ("bad", "Idle")


def test_catching_up_lasts_for_records_and_not_for_seconds():
    records, rig = streams.flipping(22_000, 12_000), Rig({"publish.every_records": 1000})
    status = rig.send(records[:12_400]).idle().idle(3600).look()
    published = status["quality"]["measures"]["published"]
    assert published["log_loss"] < status["quality"]["baselines"]["log_loss"]  # which would mislead
    assert status["verdict"]["headline"] == "The data drifted, and the model is catching up"
    status = rig.send(records[12_400:]).drain().look()
    assert status["verdict"]["level"] == "good" and "since the drift" in status["verdict"]["detail"]


@pytest.mark.parametrize(
    ("rate", "lead"), [(0.4, "accuracy"), (0.002, "average_precision"), (0.998, "auc")]
)
def test_the_leading_measure_suits_the_rate_and_a_thin_window_is_named(rate, lead):
    status = Rig().send(streams.at_rate(100_000, rate)).idle().look()
    assert status["quality"]["lead"] == lead and status["verdict"]["level"] == "good"
    thin = [each for each in status["warnings"] if each.startswith("metrics.window holds only")]
    assert len(thin) == (lead != "accuracy")


def test_sampled_negatives_neither_make_noise_green_nor_hide_a_good_model():
    for auc, level in ((0.5, "bad"), (0.85, "good")):
        rig = Rig({"model.negative_sample_rate": 0.01}).send(streams.at_rate(20_000, 0.3, auc=auc))
        status, found = rig.idle().look(), gauges(rig.monitor)
        assert status["verdict"]["level"] == level
        assert found["verdict_log_loss", "published"] == pytest.approx(
            found["log_loss", "published"]
        )


def test_lag_is_unknown_while_kafka_is_down():
    rig = Rig().send(streams.steady(100)).idle()
    assert rig.look()["lag"] == 0
    rig.monitor.kafka_up = False
    assert rig.look()["lag"] is None and math.isnan(
        gauges(rig.monitor)["consumer_lag_records", "0"]
    )


def test_a_drift_names_the_one_feature_that_moved():
    for seed in range(10):
        draw = np.random.default_rng(seed)
        x, turned = draw.normal(size=(9000, 8)), np.where(np.arange(9000) < 6000, 2, -2)
        records = streams.labelled(x, turned * x[:, 0] + x[:, 1:4].sum(axis=1), draw)
        (drift,) = Rig({"publish.every_records": 1000}).send(records).drain().look()["drifts"]
        assert drift["message"].count(" of '") == 1 and "weight of 'x0' -" in drift["message"]


def test_a_file_that_is_fed_within_the_first_interval_is_judged():
    rig = Rig()
    records = streams.mixed(7000)
    for first in range(0, len(records), 350):
        rig.send(records[first : first + 350]).drain()
    assert rig.idle().look()["verdict"]["headline"] == "The published model beats guessing"


def test_the_demo_is_never_red():
    daemon = Rig({"records.label": "churned", "publish.every_seconds": 3, "metrics.window": 1000})
    records = demo_records()
    levels = set()
    for _ in range(4 * 150):
        daemon.send(list(islice(records, RATE // 4))).idle(0.25)
        levels.add(verdict(daemon.monitor.view()).level)
    assert levels == {"neutral", "good", "warning"}


def test_a_model_that_is_often_right_but_too_sure_is_not_said_to_be_no_better():
    records = streams.turning([0] * 12_000 + [1.25] * 15_000, norm=8)
    daemon = Shards().feed(records[:12_000]).command("pin").feed(records[12_000:])
    said = daemon.leader.look()["verdict"]
    assert said["headline"] == "The published model's probabilities are no better than guessing"
