"""A real registry, Apicurio, and its own serializers."""

import subprocess
import tarfile
from base64 import b64decode, b64encode
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from stream_logit.demo.jars import NoLocalKafkaError, download_jars, fetched, java
from stream_logit.demo.ports import free_port
from tests.support.services import unavailable
from tests.support.waiting import wait_for

VERSION = "2.3.1.Final"
_QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m")


def _download(folder):
    from jgo.maven import MavenContext

    app = MavenContext().project("io.apicurio", "apicurio-registry-app").at_version(VERSION)
    with tarfile.open(app.artifact(classifier="all", packaging="tar.gz").resolve()) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    serdes = [f"apicurio-registry-serdes-{kind}-serde" for kind in ("avro", "protobuf")]
    (folder / "serdes").mkdir()
    coordinates = "+".join(f"io.apicurio:{name}:{VERSION}" for name in serdes)
    download_jars(coordinates, folder / "serdes", [*serdes, "avro-", "kafka-clients-"])


def _installed():
    try:
        return java(), fetched(f"apicurio-{VERSION}", f"Apicurio Registry {VERSION}", _download)
    except NoLocalKafkaError as error:
        unavailable(str(error))


class Apicurio:
    def __init__(self, port):
        self.address = f"http://127.0.0.1:{port}"
        self.confluent_url = f"{self.address}/apis/ccompat/v6"
        self.url = f"{self.address}/apis/registry/v2"

    def answers(self):
        with suppress(requests.RequestException):
            return requests.get(f"{self.confluent_url}/subjects", timeout=5).ok

    def serialized(self, jobs):
        """For each format, topic, schema, plain value and settings: the message and its headers."""
        program, folder = _installed()
        if not Path(program).resolve().with_name("javac").exists():
            unavailable("Apicurio's serializers need a JDK")
        lines = []
        for kind, topic, schema, value, settings in jobs:
            settings = {"url": self.url, "auto-register": "true"} | settings
            fields = [kind, topic, b64encode(schema).decode(), b64encode(value).decode()]
            lines.append(fields + [f"apicurio.registry.{k}={v}" for k, v in settings.items()])
        source = Path(__file__).with_name("ApicurioWriter.java")
        done = subprocess.run(
            [program, *_QUICK_START, "-cp", folder / "serdes" / "*", source],
            input="".join("\t".join(line) + "\n" for line in lines),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return [_message(*line.split("\t")) for line in done.stdout.splitlines()]


def _message(value, *headers):
    pairs = (header.split("=", 1) for header in headers)
    return b64decode(value), {name: b64decode(content) for name, content in pairs}


@contextmanager
def running_apicurio(scratch):
    (program, folder), port, log = _installed(), free_port(), scratch / "apicurio.log"
    command = [program, *_QUICK_START, "-Dquarkus.http.host=127.0.0.1"]
    command += [f"-Dquarkus.http.port={port}", "-jar", next(folder.glob("*-runner.jar"))]
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=scratch, stdout=output, stderr=output) as server,
    ):
        try:
            registry = Apicurio(port)
            wait_for(lambda: server.poll() or registry.answers(), 180, log.read_text, every=0.3)
            assert server.poll() is None, log.read_text()
            yield registry
        finally:
            server.kill()
