"""The two distributions, built as a release builds them and installed outside the checkout."""

import json
import subprocess
import sys
import tomllib
import zipfile

import pytest

from tests.support.manual import blocks
from tests.support.processes import ROOT

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("wheels")]
SCORER = ROOT / "scorers/python"
MODEL = json.dumps({"format": 1, "intercept": -1, "categorical": {"plan": {"pro": 1}}})
SCORE = "import {0}; print({0}.Model.from_json({1!r}).probability(dict(plan='pro')))"
FOREIGN_IMPORTS = """
import sys
before = set(sys.modules)
import stream_logit_scorer
packages = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*sorted(packages - sys.stdlib_module_names))
"""


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def built(source, folder):
    """The wheel, which is built from the source distribution."""
    uv("build", source, "--out-dir", folder, "--python", sys.executable)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(folder, *arguments):
    options = ["--target", folder, "--python", sys.executable, "--compile-bytecode"]
    uv("pip", "install", *options, *arguments)


def run(folder, program, *options):
    """Run a program that finds the folder's packages first, and with -S no others."""
    command = [sys.executable, "-E", *options, "-c", program]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def scorer_wheel(tmp_path_factory):
    return built(SCORER, tmp_path_factory.mktemp("scorer"))


@pytest.fixture(scope="module")
def daemon_wheel(tmp_path_factory):
    return built(ROOT, tmp_path_factory.mktemp("daemon"))


@pytest.fixture
def alone(scorer_wheel, tmp_path):
    """A folder with the scorer, and whatever it depends on."""
    install(tmp_path, scorer_wheel)
    return tmp_path


def test_the_scorer_takes_under_two_megabytes(alone):
    size = sum(file.stat().st_size for file in alone.rglob("*") if file.is_file())
    assert 50_000 < size < 2_000_000


def test_the_scorer_imports_only_the_standard_library_even_where_more_is_installed(alone):
    assert run(alone, FOREIGN_IMPORTS).stdout.split() == ["stream_logit_scorer"]


def test_the_manuals_example_runs_with_the_scorer_alone(alone):
    (alone / "churn.json").write_text(MODEL)
    (example,) = [code for code in blocks("serving.md", "py") if "Model.load" in code]
    done = run(alone, example, "-S")
    assert done.stdout.splitlines() == ["0.5", "[('plan=pro', 1.0)]"], done.stderr


def test_a_follower_without_its_extra_says_what_to_install(alone):
    done = run(alone, "from stream_logit_scorer import *; ModelFollower('t')", "-S")
    assert "pip install './scorers/python[kafka]'" in done.stderr


def test_the_wheel_has_each_of_the_scorers_own_modules(scorer_wheel):
    own = {f"stream_logit_scorer/{file.name}" for file in SCORER.glob("stream_logit_scorer/*.py")}
    with zipfile.ZipFile(scorer_wheel) as wheel:
        assert own < set(wheel.namelist())


def test_the_daemon_installs_alone_or_beside_the_scorer(daemon_wheel, scorer_wheel, tmp_path):
    with zipfile.ZipFile(daemon_wheel) as daemons, zipfile.ZipFile(scorer_wheel) as scorers:
        assert not set(daemons.namelist()) & set(scorers.namelist())
        modules = {file.relative_to(ROOT).as_posix() for file in ROOT.glob("stream_logit/**/*.py")}
        assert modules < set(daemons.namelist())
    install(tmp_path, "--no-deps", daemon_wheel)
    assert run(tmp_path, SCORE.format("stream_logit", MODEL)).stdout == "0.5\n"
    install(tmp_path, scorer_wheel)
    both = "\n".join(SCORE.format(name, MODEL) for name in ("stream_logit", "stream_logit_scorer"))
    assert run(tmp_path, both).stdout == "0.5\n0.5\n"


def test_the_two_have_one_version():
    files = (ROOT / "pyproject.toml", SCORER / "pyproject.toml")
    daemons, scorers = (tomllib.loads(file.read_text("utf-8"))["project"] for file in files)
    assert daemons["version"] == scorers["version"]
