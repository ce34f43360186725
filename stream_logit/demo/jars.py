"""Apache Kafka's own jars and a Java to run them, fetched once into the user's cache."""

import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from rich.console import Console
from rich.progress import track

from stream_logit.base.errors import StreamLogitError, needs_extra

KAFKA_VERSION = "4.4.0"
_COORDINATES = f"org.slf4j:slf4j-simple:2.0.17+org.apache.kafka:kafka_2.13:{KAFKA_VERSION}"
_LEAST_JAVA = 17
_NEEDED = ("kafka_2.13-", "kafka-clients-", "kafka-server-", "scala-library-", "slf4j-simple-")


class NoLocalKafkaError(StreamLogitError):
    """Kafka's jars, or Java, cannot be had."""


def kafka_jars() -> Path:
    """Return the folder of Kafka's jars, downloading them on first use."""
    return fetched(f"kafka-{KAFKA_VERSION}", f"Apache Kafka {KAFKA_VERSION}", _download_kafka)


def fetched(name: str, title: str, download: Callable[[Path], None]) -> Path:
    """Return a folder in the user's cache, which appears only once `download` has filled it."""
    folder = _cache_folder() / name
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        Console(stderr=True).print(f"Fetching {title}, once.", highlight=False)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (draft := Path(scratch) / name).mkdir()
            download(draft)
            if not folder.is_dir():  # another process may have been quicker
                draft.rename(folder)
    except Exception as error:  # jgo has no error type of its own
        cause = str(error) or type(error).__name__
        raise NoLocalKafkaError(
            f"Cannot fetch {title} from Maven Central into {folder.parent}: "
            f"{cause}. Check the network and any proxy settings, and try again."
        ) from None
    return folder


def _cache_folder() -> Path:
    """Return our folder in the user's cache. Raises NoLocalKafkaError without the extra."""
    try:
        with needs_extra("broker"):
            import jgo  # noqa: F401  (or a download would blame the network for its absence)
            from platformdirs import user_cache_path
    except StreamLogitError as error:
        raise NoLocalKafkaError(f"Cannot run a local Kafka. {error}") from None
    return user_cache_path("stream-logit")


def download_jars(coordinates: str, folder: Path, needed: Iterable[str]) -> None:
    """Download Maven artifacts and their dependencies into a folder.

    jgo skips a dependency whose description fails to download, so `needed` are checked.
    """
    import jgo

    console = Console(stderr=True)
    with console.status("Finding its jars"):
        artifacts = jgo.resolve(coordinates)
    for artifact in track(artifacts, "Downloading", console=console, transient=True):
        jar = Path(artifact.resolve())
        if jar.suffix == ".jar" and not zipfile.is_zipfile(jar):  # an interrupted download
            jar.unlink()
            raise OSError(f"{jar.name} was incomplete")
        shutil.copy(jar, folder)
    for name in needed:
        if not any(folder.glob(f"{name}*.jar")):
            raise OSError(f"{name}*.jar did not arrive")


def _download_kafka(folder: Path) -> None:
    download_jars(_COORDINATES, folder, _NEEDED)


def java() -> str:
    """Return the path of the installed Java if it is new enough, or else of a downloaded one."""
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
