"""What each format stored must open in every later release. Never rewrite tests/formats."""

import base64
import json
import pickle

import numpy as np
import pytest
import zstandard

from stream_logit import Model, OnlineLogit
from stream_logit.files.backup import Backup
from stream_logit.kafka.store.state_log import StateReader
from stream_logit.publishing.history.index import Index
from stream_logit.publishing.history.savepoint import Savepoint
from stream_logit.records.messages import Messages
from stream_logit.records.reader import Reader
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.settings.sources import validate_settings
from stream_logit.state.common import Origin, epoch_of
from tests.support.breaks import orders
from tests.support.engine import Rig
from tests.support.offline import learn, loss_on
from tests.support.oracles import sigmoid
from tests.support.processes import ROOT
from tests.support.streams import encoded

FORMATS = ROOT / "tests/formats"
FOLDERS = sorted(file.parent for file in FORMATS.glob("*/export.npz"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def stored(request):
    """`expected.json` has the settings, later records, and what that release scored them."""
    return request.param, json.loads((request.param / "expected.json").read_bytes())


def read_one_way(records, settings):
    """Without second readings, as the releases that stored these states read."""
    return Reader(settings.records, readings=()).read(Messages.of(encoded(records)))


def from_topic(folder):
    reader = StateReader("The fixture")
    for key, value in json.loads((folder / "state-topic.json").read_bytes()).items():
        reader.add(key.encode(), base64.b64decode(value))
    return reader.state()


@pytest.mark.parametrize("load", [from_topic, lambda f: Backup.load(f / "export.npz").states[0]])
def test_state_opens_and_learns_on_as_it_did(stored, load):
    folder, expected = stored
    settings = validate_settings(expected["settings"])
    pipeline = Pipeline(settings)
    pipeline.restore(load(folder))
    assert pipeline.learned == expected["learned"]
    outcomes = learn(pipeline, read_one_way(expected["records"], settings))
    logits = np.concatenate([outcome.live for outcome in outcomes])
    assert sigmoid(logits) == pytest.approx(expected["live"], abs=1e-5)


def test_the_published_model_scores_as_it_did(stored):
    folder, expected = stored
    for model in (Model.load(folder / "model.json"), Backup.load(folder / "export.npz").published):
        assert model.probabilities(expected["records"]) == pytest.approx(expected["published"])


def test_a_model_of_format_2_scores_as_it_did_also_from_a_backup(tmp_path):
    expected = json.loads((FORMATS / "2-needs/expected.json").read_bytes())
    Backup([], Model.load(FORMATS / "2-needs/model.json")).save(tmp_path / "export.npz")
    model = Backup.load(tmp_path / "export.npz").published
    assert (model.format, model.needs) == (2, ["encoded", "exact_paths", "missing", "vectors"])
    assert model.probabilities(expected["records"]) == pytest.approx(expected["published"])


def test_patched_state_and_the_history_open():
    """Written with blocks of 256 bytes, so that a small model has patches."""
    folder = FORMATS / "2-patched-state"
    expected = json.loads((folder / "expected.json").read_bytes())
    settings = validate_settings(expected["settings"])
    pipeline = Pipeline(settings)
    pipeline.restore(from_topic(folder))
    assert pipeline.stats.summary().classes == tuple(expected["classes"])
    outcomes = learn(pipeline, read_one_way(expected["records"], settings))
    logits = np.concatenate([outcome.live for outcome in outcomes])
    assert sigmoid(logits) == pytest.approx(expected["live"], abs=1e-5)

    history = json.loads((FORMATS / "1-history/topic.json").read_bytes())
    (kept,), reader = Index.model_validate(history["index"]).kept, StateReader("The fixture")
    for block, value in history["pieces"]:
        reader.add(block.encode(), zstandard.decompress(base64.b64decode(value)))
    state, model, *_ = Savepoint.unpacked(reader.state())
    Pipeline(settings).restore(state)
    assert model.version == kept.version
    assert model.probabilities(expected["records"]) == pytest.approx(history["published"])


@pytest.mark.parametrize("name", ["1-join", "3-join"])
def test_a_join_with_a_pin_and_a_rollback_behind_it_goes_on_as_it_did(name):
    expected = json.loads((FORMATS / name / "expected.json").read_bytes())
    state = from_topic(FORMATS / name)
    assert epoch_of(state) == 1 and state.get(Origin).label_topic_id == "labels-id"
    rig = Rig(expected["settings"], state=state)
    assert rig.pipeline.learned == expected["learned"]
    assert [mark.kind for mark in rig.pipeline.stats.summary().marks] == expected["marks"]
    assert rig.pipeline.publisher.versions.pin.version == expected["pinned"]

    rig.labels.send([None] * expected["first_label"] + encoded(expected["labels"]))
    rig.send([None] * expected["first_event"] + expected["events"]).idle()
    joined = rig.monitor.joined
    assert joined(lambda each: each.labels).sum() == expected["positives"]
    assert sigmoid(joined(lambda each: each.live)) == pytest.approx(expected["live"], abs=1e-5)
    published = sigmoid(joined(lambda each: each.published))
    assert published == pytest.approx(expected["published"], abs=1e-5)


def test_a_promoted_challenger_with_a_tripped_breaker_is_still_undone_from_its_savepoint():
    expected = json.loads((FORMATS / "3-break/expected.json").read_bytes())
    rig = Rig(expected["settings"], state=from_topic(FORMATS / "3-break"))
    assert rig.look()["isTripped"] and rig.monitor.slices()
    assert rig.pipeline.name == "binned" and rig.challengers.running["main"].learned == 9000
    rig.send([None] * expected["learned"] + orders(3000, 2)).idle()
    assert not rig.look()["isTripped"]
    assert loss_on(rig.models[-1], orders(1000, 3)) < 0.55


def test_a_saved_and_a_pickled_learner_go_on_as_they_did(monkeypatch):
    folder = FORMATS / "2-beyond-linear"
    expected = json.loads((folder / "expected.json").read_bytes())
    pickled = pickle.loads((folder / "learner.pickle").read_bytes())
    for learner in (OnlineLogit.load(folder / "learner.npz"), pickled):
        assert learner.model().needs == ["bins", "crosses", "trees"]
        monkeypatch.setattr(learner, "_reader", Reader(learner.settings.records, readings=()))
        assert learner.learn(expected["records"]) == pytest.approx(expected["saved"], abs=1e-5)
