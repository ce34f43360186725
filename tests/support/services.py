"""Where the tests' Kafka and other programs come from."""

import os
import shutil
from contextlib import ExitStack, contextmanager

import pytest

from stream_logit.demo.broker import LocalBroker
from stream_logit.demo.jars import NoLocalKafkaError, java, kafka_jars
from stream_logit.demo.ports import free_port
from tests.support.kafka import Kafka
from tests.support.waiting import wait_for

IMAGE = "apache/kafka:4.1.0"
_FOR_TESTS = {"log.cleaner.backoff.ms": 500, "auto.create.topics.enable": "true"}


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or unavailable(
        f"{names[0]} is not installed"
    )


def local_broker(folder, **options):
    try:
        java(), kafka_jars()
    except NoLocalKafkaError as error:
        unavailable(str(error))
    return LocalBroker(folder, **options)


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


def _container(stack):
    from testcontainers.core.container import DockerContainer

    port = free_port()
    properties = _FOR_TESTS | {
        "node.id": 1,
        "process.roles": "broker,controller",
        "listeners": "PLAINTEXT://:9092,INSIDE://:9094,CONTROLLER://:9093",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port},INSIDE://localhost:9094",
        "listener.security.protocol.map": ",".join(
            f"{name}:PLAINTEXT" for name in ("PLAINTEXT", "INSIDE", "CONTROLLER")
        ),
        "inter.broker.listener.name": "INSIDE",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": "1@localhost:9093",
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.replication.factor": 1,
    }
    container = DockerContainer(IMAGE).with_bind_ports(9092, ("127.0.0.1", port))
    for key, value in properties.items():
        container.with_env(f"KAFKA_{key.upper().replace('.', '_')}", str(value))
    stack.enter_context(container)
    wait_for(lambda: b"Kafka Server started" in b"".join(container.get_logs()), every=0.5)
    return f"127.0.0.1:{port}"


@contextmanager
def shared_kafka(folder):
    """It creates topics on demand, as many clusters do, so a test would see that happen."""
    with ExitStack() as stack:
        if _docker_answers():
            yield Kafka(_container(stack))
        else:
            yield Kafka(stack.enter_context(local_broker(folder, properties=_FOR_TESTS)).address)
