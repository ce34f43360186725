"""A program written against a release keeps working. Never rewrite tests/released."""

import json

import pytest

from stream_logit import evaluate
from tests.support import streams, surface
from tests.support.surface import breaks, releases


@pytest.mark.parametrize("part", ["python_names", "commands", "settings"])
def test_what_was_offered_still_is(part):
    for released in releases(part):
        assert not breaks(released, getattr(surface, part)())


@pytest.mark.parametrize("command", ["evaluate", "fit"])
def test_the_json_of_a_command_keeps_its_keys(cli, tmp_path, command):
    file = streams.write_csv(tmp_path / "a.csv", streams.mixed(1500))
    for released in releases(command):
        assert not breaks(released, surface.shape(json.loads(cli(command, file, "--json").out)))


@pytest.mark.parametrize("settings", [{}, {"records.text": ["note"], "model.alpha_floor": 0.01}])
def test_each_releases_short_scorer_reads_todays_models(tmp_path, settings):
    records = [r | {"note": f"{r['city']}, {r['age'] // 10}!"} for r in streams.mixed(2500)]
    model = evaluate(streams.write_csv(tmp_path / "a.csv", records), settings).model
    plain, later = json.loads(model.to_json()), [*records[:300], {"age": 1e9, "city": "new"}, {}]
    assert plain["format"] == 1
    for code in releases("short_scorer"):
        exec(code, names := {})
        found = [names["probability"](plain, record) for record in later]
        assert found == pytest.approx(model.probabilities(later), abs=1e-12)


def test_the_guard_notices_a_loss_a_change_and_a_new_demand():
    released = {"f": {"a": {"default": "1"}, "b": {"default": "2"}}, "fields": ["x"]}
    now = {"f": {"a": {"default": "0"}, "c": {"default": "required"}}, "fields": ["y"], "g": {}}
    assert len(breaks(released, now)) == 4 and not breaks(released, released | {"g": {}})
