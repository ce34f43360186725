import importlib
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from stream_logit.cli.main import execute
from stream_logit.local.jars import NoLocalKafkaError, kafka_jars
from tests.support.processes import QUICK, Running, flags
from tests.support.services import shared_kafka

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="a folder of public streams, with streams.yaml")
    parser.addoption("--faults", type=int, default=10, help="faults in the fault run")
    parser.addoption("--fuzz", type=int, default=40_000, help="messages for the scanner")
    parser.addoption("--seed", type=int, default=0, help="for the fault run and the fuzzing")


def pytest_sessionstart(session):
    """Fetches and compiles once, before several workers would each do so."""
    if session.config.getoption("numprocesses") and not hasattr(session.config, "workerinput"):
        with suppress(NoLocalKafkaError):
            kafka_jars()
        importlib.import_module("tests.support.preloaded")


@pytest.fixture(autouse=True)
def no_settings_from_the_environment(monkeypatch):
    for variable in [name for name in os.environ if name.startswith("STREAM_LOGIT_")]:
        monkeypatch.delenv(variable)


@pytest.fixture(scope="session")
def data(request):
    return request.config.getoption("data") or pytest.skip("needs public streams: pass --data=DIR")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with shared_kafka(tmp_path_factory.mktemp("kafka")) as running:
        yield running


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. A dict among the arguments holds settings."""

    def run(*arguments, expect=0):
        capsys.readouterr()
        words = [w for a in arguments for w in (flags(a) if isinstance(a, dict) else [str(a)])]
        result = Result(execute(words), *capsys.readouterr())
        assert expect in (None, result.code), result
        return result

    return run


@pytest.fixture
def start():
    """Starts daemons, and kills what is left of them."""
    with ExitStack() as stack:
        yield lambda settings, *more, **options: stack.enter_context(
            Running(QUICK | settings, *more, **options)
        )


@pytest.fixture
def on(kafka):
    """The settings for a topic of the shared Kafka."""
    return lambda topic: {"kafka.bootstrap_servers": kafka.address, "kafka.topic": topic}
