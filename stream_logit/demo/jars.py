"""Apache Kafka's own jars and a Java to run them, fetched once into the user's cache."""

import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import track

from stream_logit.base.errors import StreamLogitError

KAFKA_VERSION = "4.4.0"
_COORDINATES = f"org.slf4j:slf4j-simple:2.0.17+org.apache.kafka:kafka_2.13:{KAFKA_VERSION}"
_LEAST_JAVA = 17
# jgo skips a dependency whose description fails to download, so the result is checked.
_NEEDED = ("kafka_2.13-", "kafka-clients-", "kafka-server-", "scala-library-", "slf4j-simple-")


class NoLocalKafkaError(StreamLogitError):
    """Kafka's jars, or Java, cannot be had."""


def kafka_jars() -> Path:
    """The folder of jars. It appears only once it is complete."""
    folder = user_cache_path("stream-logit") / f"kafka-{KAFKA_VERSION}"
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = _download(Path(scratch))
            if not folder.is_dir():  # another process may have been quicker
                draft.rename(folder)
    except Exception as error:  # jgo has no error type of its own
        raise NoLocalKafkaError(
            f"Cannot fetch Apache Kafka {KAFKA_VERSION} from Maven Central into {folder.parent}: "
            f"{error}. Check the network and any proxy settings, and try again."
        ) from None
    return folder


def _download(scratch: Path) -> Path:
    import jgo

    console, draft = Console(stderr=True), scratch / "jars"
    draft.mkdir()
    console.print(f"Fetching Apache Kafka {KAFKA_VERSION}, once.", highlight=False)
    with console.status("Finding its jars"):
        artifacts = jgo.resolve(_COORDINATES)
    for artifact in track(artifacts, "Downloading", console=console, transient=True):
        jar = Path(artifact.resolve())
        if jar.suffix == ".jar" and not zipfile.is_zipfile(jar):  # an interrupted download
            jar.unlink()
            raise OSError(f"{jar.name} was incomplete")
        shutil.copy(jar, draft)
    for name in _NEEDED:
        if not any(draft.glob(f"{name}*.jar")):
            raise OSError(f"{name}*.jar did not arrive")
    return draft


def java() -> str:
    """The installed Java if it is new enough, or else one that is fetched."""
    home = os.environ.get("JAVA_HOME")
    for found in (home and shutil.which("java", path=Path(home) / "bin"), shutil.which("java")):
        if found:
            said = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
            version = re.search(r'version "(\d+)', said)
            if version and int(version[1]) >= _LEAST_JAVA:
                return found
    try:
        import cjdk

        return str(cjdk.java_home(vendor="temurin-jre", version="21") / "bin" / "java")
    except Exception as error:
        raise NoLocalKafkaError(
            f"Apache Kafka needs Java {_LEAST_JAVA} or later. None is installed, and fetching "
            f"one failed ({error}). Install Java, or set JAVA_HOME."
        ) from None
