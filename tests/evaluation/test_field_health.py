"""Changes upstream, made on purpose in generated and in public streams."""

import json
import re

import numpy as np
import pytest

from stream_logit import Settings, evaluate
from stream_logit.evaluation.health.table import MAX_FIELDS
from stream_logit.evaluation.health.watch import FieldWatch
from tests.support import streams
from tests.support.breaks import Shards, orders
from tests.support.engine import Rig
from tests.support.offline import read

CLEAN = 20_000
LEAKS = {
    "copy": lambda y, draw: y,
    "noisy number": lambda y, draw: y + draw.normal(0, 0.1),
    "large number": lambda y, draw: 1000 + y,
    "amount": lambda y, draw: y * draw.lognormal(3, 2),
    "statuses": lambda y, draw: f"status {draw.integers(3) + 3 * y}",
    "id of positives": lambda y, draw: f"r{draw.integers(1 << 40)}" if y else None,
}


def changed(records, change, field, labels=None, leak="copy"):
    """The records, and the warnings that they should raise."""
    draw, labels = (
        np.random.default_rng(0),
        [r["label"] for r in records] if labels is None else labels,
    )
    if change == "leak":
        leaking = [
            r | {"outcome": LEAKS[leak](int(y), draw)} for r, y in zip(records, labels, strict=True)
        ]
        return leaking, {("leak", "outcome"), ("field_new", "outcome")}
    if change == "null":
        return [r | {field: None} for r in records], {("field_missing", field)}
    if change == "rescale":
        scaled = [
            r | {field: 100 * float(r[field])} if r[field] not in (None, "", "NA") else r
            for r in records
        ]
        return scaled, {("field_rescaled", field)}
    if change == "rename":
        renamed = [{"other" if key == field else key: v for key, v in r.items()} for r in records]
        return renamed, {("field_missing", field), ("field_new", "other")}
    rarer = int(np.mean(labels) < 0.5)
    kept = [r for r, y in zip(records, labels, strict=True) if y == rarer or draw.random() < 0.25]
    return kept, {("label_rate", "")}


def named(warnings):
    return {(each.kind, each.field) for each in warnings}


def watched(records, watch=None, learned=0, now=None, **settings):
    watch = watch or FieldWatch(Settings())
    return named(watch.watch(read(records, **settings).batch, learned, now).warnings)


CHANGES = ("leak", "null", "rescale", "rename", "rate")


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("at", [6300, CLEAN + 950])
def test_each_change_is_named_within_5000_records_and_clears_when_undone(change, at):
    records, watch = streams.mixed(at + 15_000), FieldWatch(Settings())
    later, expected = changed(records[at:], change, "income")
    assert watched(records[:at], watch) == set()
    assert watched(later[:5000], watch) == expected == named(watch.warnings())
    assert watched(records[:5000], watch) == set() == named(watch.warnings())


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("name", "field"), [("adult", "age"), ("bank", "campaign"), ("elec2", "nswdemand")]
)
def test_each_change_is_named_on_public_streams(data, name, field, change):
    stream = streams.real_streams(data)[name]
    rows, settings, watch = streams.real_rows(stream), stream["records"], FieldWatch(Settings())
    rows = rows[:CLEAN] * 3 if name == "bank" else rows  # its own rate jumps soon after
    labels = read(rows[CLEAN:], **settings).batch.labels
    later, expected = changed(rows[CLEAN:], change, field, labels)
    watched(rows[:CLEAN], watch, **settings)
    assert len(later) >= 5000 and watched(later[:5000], watch, **settings) >= expected


OTHER_CHANGES = {
    "kg to lb": ("weight", lambda kg: 2.2046 * kg, "field_rescaled", "about 2.2 times larger"),
    "to grams": ("weight", lambda kg: 1000 * kg, "field_rescaled", "1,000 times larger"),
    "around 0": ("price", lambda price: price / 100, "field_rescaled", "100 times smaller"),
    "stuck at 0": ("weight", lambda kg: 0, "field_stuck", "stuck at 0, so"),
    "stuck at -999": ("price", lambda price: -999, "field_stuck", "stuck at -999, so"),
    "stuck at its mean": ("weight", lambda kg: 75.5, "field_stuck", "stuck at 75.5, so"),
    "one country": ("country", lambda code: "US", "field_stuck", "stuck at 'US', so"),
    "respelt": ("country", lambda code: f"{code}-1", "field_categories", "such as 'DE-1'"),
    "a move": ("weight", lambda kg: kg + 60, "field_moved", "moved"),
}


@pytest.mark.parametrize("change", OTHER_CHANGES)
@pytest.mark.parametrize("shards", [1, 4])
@pytest.mark.long
def test_one_test_names_a_unit_a_stuck_value_new_categories_and_a_move(change, shards):
    field, alter, kind, words = OTHER_CHANGES[change]
    later = [record | {field: alter(record[field])} for record in orders(10_000, 1)]
    daemon = Shards({"publish.every_seconds": 2}, shards).feed(orders(24_000))
    daemon.feed(later[:3000]).kill().feed(later[3000:]).wait(3)
    (warning,) = daemon.leader.monitor.view().model_stats.changes
    assert warning[:2] == (kind, field)
    assert words in re.sub(r" by record [\d,]+\d", "", warning.message)
    assert not daemon.feed(orders(12_000, 2)).wait(3).leader.monitor.view().model_stats.changes


def test_accept_takes_a_change_as_normal():
    later = [record | {"weight": 2.2 * record["weight"]} for record in orders(16_000, 1)]
    daemon = Shards().feed(orders(12_000) + later[:6000])
    assert daemon.kinds() == {("field_rescaled", "weight")}
    assert not daemon.command("accept").feed(later[6000:]).kinds()


@pytest.mark.parametrize("day", [10_000, 40_000, 150_000])
@pytest.mark.long
def test_a_daily_cycle_in_the_share_of_positives_is_no_change(day):
    rates = 0.2 + 0.13 * np.sin(np.arange(300_000) * 2 * np.pi / day)
    labels = np.random.default_rng(0).random(len(rates)) < rates
    assert watched([b'{"label": %d}' % label for label in labels.tolist()]) == set()


def test_a_field_that_was_always_there_went_from_all_of_the_records():
    records = orders(12_000)
    records[7700:] = [record | {"price": None} for record in records[7700:]]
    watched(records, watch := FieldWatch(Settings()))
    assert "went from 100% of the records to 0%" in watch.warnings()[0].message


def test_long_siblings_differ_and_a_persian_name_reads_as_it_is_written():
    names = ["a" * 90 + "1", "a" * 90 + "2", "می\u200cرود"]
    records = orders(12_000)
    records[:7000] = [record | dict.fromkeys(names, 1.5) for record in records[:7000]]
    watched(records, watch := FieldWatch(Settings()))
    assert sorted(each.message.split("'")[1] for each in watch.warnings()) == names


def test_no_unit_is_said_to_change_in_the_public_streams(data):
    for name in ("bank", "occupancy"):
        stream = streams.real_streams(data)[name]
        found = watched(streams.real_rows(stream), **stream["records"])
        assert "field_rescaled" not in {kind for kind, _ in found}


def test_unchanged_public_streams_have_no_leak(data, cli):
    for stream in streams.real_streams(data).values():
        found = watched(streams.real_rows(stream), **stream["records"])
        assert "leak" not in {kind for kind, _ in found}
        assert "leaks" not in cli("check", stream["file"], {"records": stream["records"]}).out


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_of_any_form_is_found_by_the_watch_and_by_check(leak, cli, tmp_path):
    records, _ = changed(streams.mixed(5000), "leak", None, leak=leak)
    assert watched(records) == {("leak", "outcome")}
    file = streams.write_csv(tmp_path / "a.csv", records[:500])
    said = r"'outcome' alone gives the label.*records\.ignore|ignore:\n  - outcome"
    assert re.search(said, cli("check", file).out)


@pytest.mark.long
@pytest.mark.parametrize("rate", [0.5, 0.05, 0.002, 0.0002])
def test_a_steady_stream_raises_nothing(rate):
    assert watched(streams.at_rate(1_000_000, rate, auc=0.95)) == set()


def test_ids_sparse_fields_and_bursts_are_no_change():
    records, draw = streams.clicks(30_000), np.random.default_rng(0)
    for number, record in enumerate(records):
        record |= {"id": f"u{number}", f"seen{number}": 1, "weekday": f"d{number % 7}"}
        record |= {f"rare{k}": draw.lognormal(0, 3) for k in range(20) if draw.random() < k / 100}
    assert watched(records) == set()
    bursts = [{"label": n // 700 % 2, "shift": f"s{n // 700 % 2}", "clock": n} for n in range(9000)]
    assert watched(bursts) == set()


def test_with_rare_positives_a_leak_and_a_jump_are_still_found():
    records = list(map(json.loads, streams.at_rate(60_000, 0.002)))
    assert watched(changed(records, "leak", None)[0]) == {("leak", "outcome")}
    assert watched(records + streams.at_rate(5000, 0.01, 1)) == {("label_rate", "")}


def test_a_change_becomes_normal_after_both_records_and_time_but_a_leak_never_does():
    records, watch = streams.mixed(40_000), FieldWatch(Settings())
    later = changed(changed(records[10_000:], "rescale", "age")[0], "leak", None)[0]
    watched(records[:10_000] + later, watch, now=0)
    assert len(watch.warnings()) == 3
    watched(later[:10], watch, 40_000, now=3600)
    assert watched(later, watch, 40_010, now=3601) == set()
    assert named(watch.warnings()) == {("leak", "outcome")}


def test_the_result_does_not_depend_on_batches_and_memory_is_bounded():
    records = [r | {f"k{n}.{k}": k for k in range(30)} for n, r in enumerate(streams.mixed(12_000))]
    records[7000:] = changed(records[7000:], "rename", "age")[0]
    batch, whole, pieces = read(records).batch, FieldWatch(Settings()), FieldWatch(Settings())
    whole.watch(batch, 0, None)
    for first in range(0, batch.size, 77):
        pieces.watch(batch.cut(first, first + 77), first, None)
    assert named(whole.warnings()) == {("field_missing", "age"), ("field_new", "other")}
    assert whole.warnings() == pieces.warnings()
    assert len(whole.save().usual) <= MAX_FIELDS + 1


def test_many_fields_that_change_at_once_are_counted():
    records = [{"label": n % 2, "a" if n < 6000 else "b": list(range(40))} for n in range(9000)]
    watch = FieldWatch(Settings())
    watched(records, watch)
    # The 40 places, and the list itself, which has their categories. Ten are named.
    assert len(watch.warnings()) == 22 and watch.warnings()[-1].message.startswith("31 more fields")


def test_warnings_reach_the_log_the_page_and_a_restart_and_go_with_an_ignored_field(caplog):
    caplog.set_level("INFO", "stream_logit")
    records = streams.mixed(15_000)
    records[10_000:] = changed(changed(records[10_000:], "rescale", "age")[0], "leak", None)[0]
    rig = Rig({"publish.every_records": 200, "publish.breaker": False}).send(records).idle()
    status = rig.look()
    assert status["verdict"]["level"] == "warning" and "label away" in status["verdict"]["headline"]
    assert any("'age' became about 100 times larger" in each for each in status["warnings"])
    assert all(caplog.text.count(each) == 1 for each in status["warnings"])
    heir = Rig(state=rig.state)
    assert heir.send(records[-10:]).look()["warnings"][:3] == status["warnings"][:3]
    ignoring = Rig({"records.ignore": ["outcome"]}, state=rig.state).drain().look()
    assert ignoring["warnings"] == [each for each in status["warnings"][:3] if "'age'" in each]
    assert ignoring["quality"]["classes"] == (0, 0)
    assert rig.send(streams.mixed(14_000, 1)).drain().look()["warnings"] == []
    assert "The warning leak on 'outcome' has cleared." in caplog.text


def test_evaluate_reports_a_change_that_has_passed(tmp_path):
    records = streams.mixed(20_000)
    records[8000:12_000] = changed(records[8000:12_000], "null", "income")[0]
    (warning,) = evaluate(streams.write_csv(tmp_path / "a.csv", records)).warnings
    assert re.match(r"'income' went from \d\d% of the records to 0% by record 10,000", warning)


def test_listing_the_allowed_fields_keeps_a_new_one_out():
    records = streams.mixed(12_000)
    records[7000:] = changed(records[7000:], "leak", None)[0]
    allowed = {"ignore": ["*"], "numeric": ["age", "income"], "categorical": ["city"]}
    rig = Rig({"records": allowed}).send(records).idle()
    assert rig.look()["warnings"] == [] and set(rig.models[-1].numeric) == {"age", "income"}
