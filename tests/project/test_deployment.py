"""What is in config/, checked by the programs that read it."""

import json
import math
import subprocess

import pytest
import yaml

from stream_logit import load_settings
from stream_logit.evaluation.health.wording import HEALTH_KINDS
from stream_logit.observe.metrics import MetricsCollector
from stream_logit.runtime.pacing import LONGEST_WAIT_SECONDS
from tests.support import joins
from tests.support.engine import START, Rig
from tests.support.processes import ROOT
from tests.support.services import program

CONFIG = ROOT / "config"
RULES = {
    rule["alert"].removeprefix("StreamLogit"): rule
    for rule in yaml.safe_load((CONFIG / "alerts.yml").read_text())["groups"][0]["rules"]
}
HEALTHY = {
    'verdict{verdict="no_better"}': "0x40",
    'verdict{verdict="unclear"}': "1x40",
    'warnings{kind="personal"}': "1x40",
    'calibration_ratio{model="published"}': "1.1x40",
    'window_records{actual="positive"}': "3000x40",
    'records_total{outcome="learned"}': "0+6000x40",
    'records_total{outcome="rejected"}': "0+60x40",
    "published_timestamp_seconds{}": "0+60x40",
    'consumer_lag_records{partition="0"}': "900000-1000x40",
    "kafka_up{}": "1x40",
    "ready{}": "1x40",
    "standby{}": "0x40",
    "score_ready{}": "1x40",
    'score_records_total{outcome="scored"}': "0+6000x40",
    'score_records_total{outcome="rejected"}': "0+60x40",
    "score_unrecognized_total{}": "0+60x40",
    "up": "1x40",
}
STANDBY = {
    'verdict{verdict="no_better"}': "0x40",
    "published_timestamp_seconds{}": "NaN " * 41,
    "standby{}": "1x40",
}
TROUBLES = [
    (None, {}),
    (
        None,
        {
            'records_total{outcome="learned"}': "5x40",
            'records_total{outcome="rejected"}': "5x40",
            "published_timestamp_seconds{}": "0x40",
        },
    ),
    ("WorseThanBaseline", {'verdict{verdict="no_better"}': "1x40"}),
    ("WorseThanBaseline", {'verdict{verdict="no_better"}': "1x30 0 1x9"}),
    (None, {'verdict{verdict="no_better"}': "0x30 1x10"}),
    *(
        (kind.title().replace("_", ""), {f'warnings{{kind="{kind}"}}': "1x40"})
        for kind in (*HEALTH_KINDS, "slice")
    ),
    ("Breaker", {'warnings{kind="breaker"}': "1x40", "published_timestamp_seconds{}": "0x40"}),
    ("Miscalibrated", {'calibration_ratio{model="published"}': "1.3x40"}),
    ("Miscalibrated", {'calibration_ratio{model="published"}': "0.7x40"}),
    (
        None,
        {
            'calibration_ratio{model="published"}': "2x40",
            'window_records{actual="positive"}': "9x40",
        },
    ),
    (
        None,
        {
            "published_timestamp_seconds{}": "0x40",
            "pinned_version{}": "7x40",
            "pinned_timestamp_seconds{}": "0x40",
        },
    ),
    ("PinForgotten", {"pinned_timestamp_seconds{}": "-86400x40"}),
    ("Stalled", {"stalled_shards{}": "1x40"}),
    ("ModelStale", {"published_timestamp_seconds{}": "0x40"}),
    ("ModelStale", {"published_timestamp_seconds{}": "NaN " * 41}),
    ("LagGrowing", {'consumer_lag_records{partition="0"}': "0+5000x40"}),
    ("RejectionsHigh", {'records_total{outcome="rejected"}': "0+600x40"}),
    ("KafkaDown", {"kafka_up{}": "0x40", "ready{}": "0x40"}),
    ("NotReady", {"ready{}": "0x40"}),
    ("LabelsSilent", {"join_labels_silent{}": "1x40"}),
    ("KafkaDown", {"join_labels_silent{}": "1x40", "kafka_up{}": "0x40", "ready{}": "0x40"}),
    ("LabelsUnmatched", {'warnings{kind="no_match"}': "1x40"}),
    ("LabelsFull", {"join_labels_full{}": "1x40", "ready{}": "0x40"}),
    ("ScorerNotReady", {"score_ready{}": "0x40"}),
    ("ScorerDown", {"score_ready{}": "1x5 stale"}),
    ("ScorerLagGrowing", {'score_lag_records{partition="0"}': "0+5000x40"}),
    ("ScorerRecordsUnfit", {'score_records_total{outcome="rejected"}': "0+600x40"}),
    ("ScorerRecordsUnfit", {"score_unrecognized_total{}": "0+600x40"}),
    ("DaemonDown", {"up": "0x40"}),
    ("DaemonDown", {"up": "1x5 stale", "ready{}": "1x5 stale"}),
]


def series(values, instance):
    def named(metric):
        labels = f'instance="{instance}",job="kubernetes-pods"'
        if metric == "up":
            return f"up{{{labels}}}"
        return "stream_logit_" + metric.replace("{", f'{{name="m",{labels},')

    return [{"series": named(metric), "values": text} for metric, text in values.items()]


def assert_fires(folder, inputs, alerts, minute=35, among='ALERTS{alertstate="firing"}'):
    firing = [{"labels": f'{{alertname="StreamLogit{alert}"}}', "value": 1} for alert in alerts]
    query = f"group by (alertname) ({among})"
    case = {
        "interval": "1m",
        "input_series": inputs,
        "promql_expr_test": [{"expr": query, "eval_time": f"{minute}m", "exp_samples": firing}],
    }
    file = folder / "test.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(CONFIG / "alerts.yml")], "tests": [case]}))
    done = subprocess.run([program("promtool"), "test", "rules", file], capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("alert", "trouble"), TROUBLES)
def test_in_each_trouble_its_alert_fires_and_no_other(tmp_path, alert, trouble):
    inputs = series(HEALTHY | trouble, "a") + series(STANDBY, "b")
    assert_fires(tmp_path, inputs, [alert] if alert else [])


@pytest.mark.parametrize("minute", [24, 25, 26])
def test_a_model_that_waits_as_long_as_it_may_is_not_stale(tmp_path, minute):
    late = math.ceil(LONGEST_WAIT_SECONDS / 60) + 1  # by the timer, the commit and the scrape
    times = " ".join(str(60 * (each - each % late)) for each in range(41))
    inputs = series(HEALTHY | {"published_timestamp_seconds{}": times}, "a")
    assert_fires(tmp_path, inputs, [], minute)


def scraped(monitor):
    """On promtool's clock, which starts at 0."""
    values = {"up": 1}
    for sample in (
        each for family in MetricsCollector(monitor).collect() for each in family.samples
    ):
        labels = ",".join(f'{key}="{text}"' for key, text in sample.labels.items() if key != "name")
        value = sample.value - START * sample.name.endswith("timestamp_seconds")
        values[f"{sample.name.removeprefix('stream_logit_')}{{{labels}}}"] = value
    return values


@pytest.mark.long
@pytest.mark.parametrize(
    ("labels_until", "limit", "alerts"),
    [(60, 100_000, []), (10, 100_000, ["LabelsSilent"]), (60, 3000, ["LabelsFull", "LagGrowing"])],
)
def test_waiting_out_a_window_fires_nothing_but_a_held_join_does(
    tmp_path, labels_until, limit, alerts
):
    """An hour of the daemon's own metrics. 18,000 events wait in the window of half an hour."""
    join = {"topic": "labels", "id": "id", "window": "30m", "max_labels": limit}
    rig, minutes = Rig({"join": join, "records.time": "time"}), []
    events, labels = joins.clicks_and_labels(36_000, start=1000 * START)
    for minute in range(60):
        rig.clock.seconds = 60 * (minute + 1)
        for topic, table in [(rig.topic, events), (rig.labels, labels)]:
            due = table[(table.time - 1000 * START) // 60_000 == minute]
            if topic is rig.topic or minute < labels_until:
                topic.send(joins.messages(due), 0, due.time.tolist())
        rig.drain().drain().look()
        minutes.append(scraped(rig.monitor))
    assert alerts or rig.pipeline.learned > 16_000
    values = {
        key: " ".join(["_", *(str(each.get(key, "_")).replace("nan", "NaN") for each in minutes)])
        for key in minutes[-1]
    }
    ever = 'max_over_time(ALERTS{alertstate="firing"}[1h])'
    assert_fires(tmp_path, series(values, "a"), alerts, 60, ever)


def test_every_alert_is_tried_and_says_what_to_do():
    assert RULES.keys() == {alert for alert, _ in TROUBLES if alert}
    assert all(rule["annotations"].keys() == {"summary", "action"} for rule in RULES.values())


def test_prometheus_accepts_its_configuration():
    command = [program("promtool"), "check", "config", CONFIG / "prometheus.yml"]
    assert subprocess.run(command).returncode == 0


def test_compose_is_valid_pinned_and_on_loopback():
    command = [program("docker-compose"), "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT))["services"]
    assert {"kafka", "daemon", "feed", "prometheus", "grafana"} <= services.keys()
    for service in services.values():
        assert "build" in service or service["image"][-1].isdigit()
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all((ROOT / volume["source"]).exists() for volume in service.get("volumes", []))
        assert "ports" not in service or service["healthcheck"]["test"]


def test_the_example_settings_are_valid(tmp_path):
    settings_map, *_ = yaml.safe_load_all((CONFIG / "kubernetes.yaml").read_text())
    (mounted := tmp_path / "settings.yaml").write_text(settings_map["data"]["settings.yaml"])
    files = (CONFIG / "example.yaml", CONFIG / "demo.yaml", mounted)
    assert [load_settings(file).input_topic for file in files] == ["events", "customers", "events"]
