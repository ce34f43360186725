"""A running daemon against each release: its metrics, its routes, and taking over from it."""

import signal
import subprocess
import sys

import pytest

from stream_logit import Model
from tests.support import audit, streams, surface
from tests.support.offline import unbroken_weights
from tests.support.oracles import weights_of
from tests.support.processes import COMMAND, QUICK, ROOT, Running
from tests.support.services import unavailable
from tests.support.surface import breaks, releases

RECORDS = streams.mixed(3000)


def test_metrics_and_routes_keep_their_names_and_shapes(kafka, on, start):
    daemon = start(on(kafka.filled(RECORDS)) | {"publish.every_records": 1000})
    daemon.until_published(3000)
    daemon.until(lambda: daemon.samples("consumer_lag_records"))
    for metrics, routes in zip(releases("metrics"), releases("routes"), strict=True):
        assert not breaks(metrics, surface.metrics(daemon.get("/metrics").text))
        assert not breaks(routes, surface.routes(daemon, RECORDS[0]))


@pytest.fixture(params=releases("commit"))
def release(request):
    """Its source. Pytest's cache keeps it, and so its compiled kernels, between runs."""
    folder = request.config.cache.mkdir(f"release-{request.param}")
    if not (folder / "stream_logit").exists():
        archive = ["git", "archive", request.param, "stream_logit"]
        found = subprocess.run(archive, cwd=ROOT, capture_output=True)
        if found.returncode:
            unavailable(f"the history does not hold commit {request.param}")
        subprocess.run(["tar", "-x"], input=found.stdout, cwd=folder, check=True)
    return folder


@pytest.mark.long
def test_it_takes_over_from_a_release_in_mid_stream(kafka, on, start, release):
    messages, sent = audit.with_bad_ones(streams.steady(30_000)), 0
    settings = on(topic := kafka.create()) | (fixed := {"model.alpha_floor": 0.01})

    def flowing(daemon, least):
        nonlocal sent
        kafka.send(topic, messages[sent : (sent := min(sent + 300, 29_000))])
        return daemon.metric("checkpointed_records") >= least

    with Running(QUICK | settings, command=(*COMMAND, "run"), cwd=release) as old:
        old.until(lambda: old.metric("shards"), 400, every=1)
        old.until(lambda: flowing(old, 3000))
        (new := start(settings)).until_state("standby")
        flowing(old, 0)
        old.process.send_signal(signal.SIGKILL)
        new.until(lambda: flowing(new, 6000))
    kafka.send(topic, messages[sent:])
    served = new.until_published(len(good := audit.good_ones(messages)))
    assert weights_of(served) == unbroken_weights(good, fixed)
    assert not audit.objections(kafka, topic, messages)


@pytest.mark.long
def test_a_releases_follower_reads_a_large_model_and_its_rollback(kafka, on, start, cli, release):
    settings = on(topic := kafka.filled(records := streams.clicks(6000)))
    start(settings).until_published(6000)
    version = int(cli("rollback", "--to", 1, "--yes", settings).out.split()[-1].rstrip("."))
    program = (
        "import stream_logit, sys; print(stream_logit.__file__); "
        f"print(stream_logit.ModelFollower(*sys.argv[1:]).wait({version}).probability({records[0]}))"
    )
    command = [sys.executable, "-c", program, f"{topic}.weights", kafka.address]
    source, chance = subprocess.check_output(command, cwd=release, text=True).splitlines()
    first = Model(**kafka.models(topic)[0])
    assert source.startswith(str(release)) and first.size > 5000
    assert float(chance) == pytest.approx(first.probability(records[0]))
