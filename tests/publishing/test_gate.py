"""The gate with rare positives, and with warnings."""

import json

import numpy as np
import pytest

from stream_logit.publishing.gate_evaluation import GateEvaluation
from tests.support import streams
from tests.support.engine import Rig
from tests.support.offline import loss_on

GATED = {"publish.gate": True, "publish.every_records": 1000, "publish.every_seconds": None}
RARE = 0.0027


@pytest.mark.long
@pytest.mark.parametrize("every", [1000, 11_000])
def test_on_rare_positives_it_passes_most_versions(monkeypatch, every):
    """11,000 records hold 30 positives."""
    verdicts, objection = [], GateEvaluation.objection

    def noted(trial):
        verdicts.append(objection(trial))
        return verdicts[-1]

    monkeypatch.setattr(GateEvaluation, "objection", noted)
    rig = Rig(GATED | {"publish.every_records": every})
    rig.send(streams.at_rate(1_100_000, RARE, auc=0.86)).drain()
    print(f"every {every}: {len(rig.models)} of {len(verdicts)} passed")
    assert len(rig.models) == verdicts.count(None) > max(0.5 * len(verdicts), 50)


@pytest.mark.long
@pytest.mark.parametrize("spoil", ["flipped", "shuffled", "random", "negative"])
@pytest.mark.parametrize("seed", range(3))
def test_on_rare_positives_it_still_holds_ruined_versions(spoil, seed):
    records = list(map(json.loads, streams.at_rate(260_000, RARE, seed, auc=0.86)))
    good, spell, unseen = records[:60_000], records[60_000:230_000], records[230_000:]
    labels, draw = np.array([r["label"] for r in spell]), np.random.default_rng(seed)
    spoiled = {
        "flipped": 1 - labels,
        "shuffled": draw.permutation(labels),
        "random": draw.integers(2, size=len(labels)),
        "negative": 0 * labels,
    }[spoil]
    # Flipped labels can be learned, so only the warning holds them.
    rig = Rig(GATED | ({"publish.gate_warnings": "label_rate"} if spoil == "flipped" else {}))
    before = loss_on(rig.send(good).drain().models[-1], unseen)
    rig.send([r | {"label": y} for r, y in zip(spell, spoiled.tolist(), strict=True)]).drain()
    assert loss_on(rig.models[-1], unseen) < 1.05 * before and rig.models[-1].records < 64_000


@pytest.mark.parametrize("gate", [False, True])
@pytest.mark.parametrize("kind", ["leak", "label_rate"])
def test_a_listed_warning_holds_every_version_until_it_clears(gate, kind):
    records = streams.mixed(32_000)
    for record in records[10_000:18_000]:
        record |= (
            {"outcome": record["label"]}
            if kind == "leak"
            else {"label": record["label"] * (record["noise"] > 0.5)}
        )
    settings = GATED | {"publish.gate": gate, "publish.breaker": False}
    assert any(13_000 <= m.records <= 18_000 for m in Rig(settings).send(records).drain().models)
    settings["publish.gate_warnings"] = ["leak", "label_rate"]
    rig = Rig(settings).send(records[:15_000]).drain()
    assert f"the warning {kind} stands" in str(rig.look())
    heir = Rig(settings, state=rig.state).send(records).drain()
    published = [model.records for model in rig.models + heir.models]
    assert not any(12_000 <= at <= 18_000 for at in published) and published[-1] > 30_000
