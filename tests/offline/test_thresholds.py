"""Precision and recall in `evaluate`, against scikit-learn on the file of predictions."""

import json

import pandas as pd
import pytest
from sklearn import metrics

from stream_logit import SettingsError, evaluate
from tests.support import streams


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    """The file, its evaluation, and the labels and probabilities after the first version."""
    folder = tmp_path_factory.mktemp("rare")
    (file := folder / "a.jsonl").write_bytes(b"\n".join(streams.at_rate(60_000, 0.005, auc=0.97)))
    result = evaluate(file, predictions=folder / "out.csv")
    rows = pd.read_csv(folder / "out.csv")[1000:]
    return file, result, rows.label, rows.published


def test_precision_recall_and_average_precision(rare):
    _, result, labels, chances = rare
    assert result.published["precision"] == metrics.precision_score(labels, chances > 0.5)
    assert result.published["recall"] == metrics.recall_score(labels, chances > 0.5)
    expected = metrics.average_precision_score(labels, chances)
    assert result.published["average_precision"] == pytest.approx(expected, abs=0.002)


def test_the_loss_since_the_first_version_is_not_swamped_by_the_half_before_it(rare, cli):
    file, result, labels, chances = rare
    loss, base = (metrics.log_loss(labels, p) for p in (chances, [labels.mean()] * len(labels)))
    expected = {"records": 59_000, "log_loss": loss, "base_log_loss": base}
    assert result.since_first_version == pytest.approx(expected)
    printed = cli("evaluate", file).out
    assert "These cover the 59,000 records since the first version." in printed
    rows = {line.split()[0]: line.split()[1:] for line in printed.splitlines() if line}
    assert rows["published"][0] == f"{loss:.4f}" and rows["base"][1] == f"{base:.4f}"
    assert float(rows["published"][2]) == pytest.approx(
        metrics.roc_auc_score(labels, chances), abs=0.001
    )


@pytest.mark.parametrize("target", [0.05, 0.3, 0.6, 1])
@pytest.mark.parametrize(("own", "other"), [("precision", "recall"), ("recall", "precision")])
def test_the_threshold_gives_what_it_says_and_none_does_better(rare, own, other, target):
    _, result, labels, chances = rare
    precision, recall, _ = metrics.precision_recall_curve(labels, chances)
    curve = pd.DataFrame({"precision": precision[:-1], "recall": recall[:-1]})
    found, reaching = result.threshold(**{own: target}), curve[curve[own] >= target]
    assert (found is None) == reaching.empty
    if found:
        flagged = chances > found.threshold
        assert found.flagged == flagged.sum() and getattr(found, own) >= target
        assert found.precision == pytest.approx(metrics.precision_score(labels, flagged))
        assert found.recall == pytest.approx(metrics.recall_score(labels, flagged))
        assert getattr(found, other) == pytest.approx(reaching[other].max(), abs=0.005)


def test_the_command_prints_them_and_plots_the_curve(rare, cli, tmp_path):
    file, result, *_ = rare
    targets = "--target-precision", 0.5, "--target-recall", 0.8
    out = cli("evaluate", file, *targets, "--plot", tmp_path / "a.svg").out
    found = result.threshold(recall=0.8)
    assert f"above {found.threshold}.\nThat gives precision {found.precision:.2%}" in out
    assert f"{result.published['average_precision']:.4f}" in out and "accuracy says little" in out
    assert "recall" in (tmp_path / "a.svg").read_text().lower()
    printed = json.loads(cli("evaluate", file, *targets, "--json").out)
    assert printed["target_precision"] == result.threshold(precision=0.5)._asdict()


def test_a_target_out_of_reach_or_of_range_says_so(rare, cli, tmp_path):
    (file := tmp_path / "a.jsonl").write_bytes(b"\n".join(streams.at_rate(5000, 0.02, auc=0.5)))
    assert "no threshold reaches it" in cli("evaluate", file, "--target-precision", 0.9).out
    short = streams.write_csv(tmp_path / "b.csv", streams.mixed(50))
    assert "publish.every_records" in cli("evaluate", short, "--target-recall", 0.9).out
    for target in (0, 90, "nan"):
        assert "such as 0.9" in cli("evaluate", file, "--target-recall", target, expect=2).err
    for targets in ({}, {"precision": 0.5, "recall": 0.5}):
        with pytest.raises(SettingsError):
            rare[1].threshold(**targets)
