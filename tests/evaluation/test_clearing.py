"""Every warning about the records clears once its cause is gone, and not before."""

import pytest

from tests.support import streams
from tests.support.engine import Rig

CLEAN = streams.mixed(12_000)
CAUSES = {
    "formatted_number": lambda n, record: record | {"cost": f"${n % 5},000"},
    "base64": lambda n, record: record | {"cost": ["AQ==", "Ag==", "Bxk="][n % 3]},
    "infinity": lambda n, record: record | {"noise": "inf"} if n % 9 == 0 else record,
    "value_case": lambda n, record: record | {"city": "OSLO"} if n % 9 == 0 else record,
    "overlong": lambda n, record: record | {"token": "z" * 400},
    "personal": lambda n, record: record | {"who": f"a{n}@example.org"},
    "magnitude": lambda n, record: record | {"huge": 1e120 * (n + 1)},
    "sentinel": lambda n, record: record | {"income": -9e9} if n % 9 == 0 else record,
    "sparse_vector": lambda n, record: record | {"v": {"indices": [n % 3], "values": [0.5]}},
    "third_label": lambda n, record: record | {"label": "perhaps"} if n % 9 == 0 else record,
}
SETTINGS = {"records.numeric": ["income"], "records.positive": "spam"}


def named(records):
    return [r | {"label": {0: "ham", 1: "spam"}.get(r["label"], r["label"])} for r in records]


def fed(rig, records):
    for first in range(0, len(records), 3000):
        rig.send(named(records[first : first + 3000])).idle()
    return rig


def kinds(rig):
    return {each.kind for each in rig.pipeline.stats.summary().warnings}


@pytest.mark.parametrize("kind", CAUSES)
def test_it_stands_while_its_cause_does_survives_a_restart_and_clears(kind, caplog):
    caplog.set_level("INFO", "stream_logit")
    caused = [CAUSES[kind](n, record) for n, record in enumerate(CLEAN)]
    rig = Rig(SETTINGS)
    for first in range(0, len(caused), 3000):
        assert kinds(fed(rig, caused[first : first + 3000])) == {kind}
    assert kinds(Rig(SETTINGS, state=rig.idle().state).idle()) == {kind}
    assert not kinds(fed(rig, CLEAN))
    rig.look()
    assert f"The warning {kind} on" in caplog.text
    assert kinds(fed(rig, caused[:3000])) == {kind}


def test_a_warning_about_a_setting_clears_when_its_field_comes():
    rig = Rig({"model.bins": ["later"]}).send(CLEAN[:500]).idle()
    assert kinds(rig) == {"bins"}
    assert not kinds(rig.send([r | {"later": 0.5} for r in CLEAN[:10]]).idle())


def test_a_rare_cause_does_not_come_and_go_for_ever():
    rig = Rig(SETTINGS)
    standing = []
    for _ in range(5):
        fed(rig, [CAUSES["personal"](0, CLEAN[0]), *CLEAN[:8999]])
        standing.append(bool(kinds(rig)))
    assert standing == [False, True, True, True, True]
