"""Compiled kernels are kept, but never past a change to what they were compiled from."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import ROOT

KERNEL = """
from stream_logit.compiled.jit import kernel
from stream_logit.compiled.inner import factor

@kernel
def scaled(x):
    return x * factor()
"""
INNER = "from stream_logit.compiled.jit import inline\nfactor = inline(lambda: %d)\n"
PROGRAM = """
from stream_logit.compiled.outer import scaled
print(scaled(1), len(scaled.stats.cache_hits))
"""


@pytest.fixture
def compiled(tmp_path):
    """A copy of the package's base, with a kernel that takes a function from another file."""
    for name in ("base", "compiled"):
        copy, fresh = tmp_path / "stream_logit" / name, shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "stream_logit" / name, copy, ignore=fresh)
    (tmp_path / "stream_logit/__init__.py").touch()
    (copy / "outer.py").write_text(KERNEL)
    (copy / "inner.py").write_text(INNER % 2)
    return copy


def run(compiled, **env):
    usual = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.check_output(command, cwd=compiled.parents[1], env=usual | env).split()


@pytest.mark.long
@pytest.mark.parametrize("inner", ["stream_logit.compiled.inner", ".inner"])
def test_a_change_in_another_file_is_compiled_anew(compiled, inner):
    (compiled / "outer.py").write_text(KERNEL.replace("stream_logit.compiled.inner", inner))
    assert [run(compiled), run(compiled)] == [[b"2", b"0"], [b"2", b"1"]]
    (compiled / "inner.py").write_text(INNER % 3)
    assert run(compiled) == [b"3", b"0"]


@pytest.mark.long
def test_it_runs_where_nothing_can_be_written(compiled):
    (file := compiled / "__pycache__").touch()  # not even root can make a folder in a file
    assert run(compiled, HOME=str(file), XDG_CACHE_HOME=str(file)) == [b"2", b"0"]


AFTER_WARM_UP = """
import gc
from numba.core.dispatcher import Dispatcher
from stream_logit.daemon.warm_up import warm_up
from stream_logit.settings.sources import validate_settings
from stream_logit.learning import watching
from stream_logit.records import batch
from tests.support import streams
from tests.support.engine import Rig

def ready():
    kernels = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
    return {(each.__name__, str(types)) for each in kernels for types in each.signatures}

warm_up(validate_settings({}))
assert watching.change_kind.signatures and batch._place.signatures
before = ready()
records = streams.mixed(3000)
for record in records[::5]:
    record["age"] = -999
model = Rig().send(streams.in_bursts(records, 300)).idle().models[-1]
assert "-999" in model.categorical["age"]
assert ready() == before, {name for name, _ in ready() - before}
"""


@pytest.mark.long
def test_what_only_messy_records_need_is_compiled_before_the_first_record():
    subprocess.run([sys.executable, "-c", AFTER_WARM_UP], cwd=ROOT, check=True)
