"""The Java scorer, built by Maven and driven from Python."""

import base64
import json
import os
import subprocess
from contextlib import contextmanager

from stream_logit.model.parts import split_model
from tests.support.processes import ROOT
from tests.support.services import program

# These runs are short, so the optimizing compiler would only take a core from other tests.
QUICK_START = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")


class JavaBuild:
    """scorers/java, built in a folder outside the checkout."""

    def __init__(self, folder):
        self.folder = folder

    def maven(self, *arguments):
        program("javac")
        command = [program("mvn"), "--batch-mode", f"-Dbuild.folder={self.folder}", *arguments]
        options = " ".join([*QUICK_START, os.environ.get("MAVEN_OPTS", "")])
        done = subprocess.run(
            command,
            cwd=ROOT / "scorers/java",
            env=os.environ | {"MAVEN_OPTS": options},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr
        return done.stdout

    def compile(self):
        listing = f"-Dmdep.outputFile={self.folder / 'classpath'}"
        self.maven("test-compile", "dependency:build-classpath", listing)
        return self

    def command(self, *arguments, options=QUICK_START):
        """The command that runs Driver.java."""
        own = [str(self.folder / name) for name in ("classes", "test-classes")]
        classes = os.pathsep.join([*own, (self.folder / "classpath").read_text()])
        return [program("java"), *options, "-cp", classes, "streamlogit.Driver", *arguments]

    def run(self, *arguments, messages=(), options=QUICK_START):
        """Run Driver.java on these messages, and return what it wrote on each line."""
        lines = b"".join(base64.b64encode(message) + b"\n" for message in messages)
        command = self.command(*arguments, options=options)
        done = subprocess.run(command, input=lines, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return [json.loads(line) for line in done.stdout.splitlines()]

    def file_of(self, model, part_bytes=20_000):
        """Write a model for Driver.java, in parts."""
        file = self.folder / "model.jsonl"
        file.write_bytes(b"\n".join(split_model(model, part_bytes)))
        return file

    def score(self, model, messages):
        """For each message, its logit, probability and explanation, or why it is rejected."""
        return self.run("score", self.file_of(model), messages=messages)

    @contextmanager
    def follower(self, topic, servers):
        command = self.command("follow", topic, servers)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield JavaFollower(process)
                process.stdin.close()
                assert process.wait(60) == 0
            finally:
                process.kill()


class JavaFollower:
    """A ModelFollower in a Java process."""

    def __init__(self, process):
        self._process = process

    def ask(self, record):
        """Return its `version`, its `error`, and the record's `probability` if it has a model."""
        self._process.stdin.write(base64.b64encode(json.dumps(record).encode()) + b"\n")
        self._process.stdin.flush()
        return json.loads(self._process.stdout.readline())

    @property
    def version(self):
        return self.ask({})["version"]

    @property
    def error(self):
        return self.ask({})["error"]

    def probabilities(self, records):
        return [self.ask(record)["probability"] for record in records]
