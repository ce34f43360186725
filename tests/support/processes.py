"""The product as its users run it: a process, its log and its HTTP routes."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.support.forking import Forked
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
COMMAND = (sys.executable, "-m", "stream_logit")
QUICK = {
    "publish.every_seconds": 0.5,
    "kafka.client.session_timeout_ms": 2000,
    "kafka.client.heartbeat_interval_ms": 200,
}


def flags(settings):
    return [
        part
        for key, value in settings.items()
        for part in ("--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}")
    ]


class Running:
    """`verb`, forked; or any `command`, started from nothing."""

    def __init__(
        self, settings, *arguments, command=None, env=None, cwd=ROOT, prepare=None, verb="run"
    ):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        arguments = [*flags({"http.address": "127.0.0.1:0"} | settings), *map(str, arguments)]
        if command:
            output = {"stdout": self._log, "stderr": self._log}
            env = os.environ | (env or {})
            self.process = subprocess.Popen([*command, *arguments], env=env, cwd=cwd, **output)
        else:
            self.process = Forked([verb, *arguments], self._log.name, env or {}, prepare)
        self._url, self.http = None, requests.Session()
        self.http.trust_env = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def until(self, condition, seconds=90, every=0.1):
        def holds():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, f"It ended with {self.process.returncode}:\n{self.log}"
            return value

        return wait_for(holds, seconds, lambda: self.log, every)

    def until_logged(self, pattern):
        return self.until(lambda: re.search(pattern, self.log))

    @property
    def url(self):
        self._url = self._url or self.until_logged(r"Metrics: (http://\S+?)/metrics")[1]
        return self._url

    def request(self, method, path, **options):
        def answered():
            try:
                return [self.http.request(method, self.url + path, timeout=30, **options)]
            except requests.ConnectionError:
                return None

        return self.until(answered)[0]

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def samples(self, name=""):
        lines = self.get("/metrics").text.split("\n")
        wanted = "\n".join(line for line in lines if line.startswith(f"stream_logit_{name}"))
        families = text_string_to_metric_families(wanted)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(
            sample.value
            for sample in self.samples(name)
            if sample.name == f"stream_logit_{name}" and labels.items() <= sample.labels.items()
        )

    def until_metric(self, name, least, **labels):
        self.until(lambda: self.metric(name, **labels) >= least)
        return self

    def until_published(self, records):
        return self.until_metric("published_records", records).get("/model").json()

    def until_state(self, state):
        def reached():
            answer = self.get("/readyz").json()
            return answer["state"] == state and answer

        return self.until(reached)

    def exit_code(self, seconds=60):
        wait_for(lambda: self.process.poll() is not None, seconds, lambda: self.log)
        assert "Traceback" not in self.log, self.log
        return self.process.returncode

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.exit_code() == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.http.close()
