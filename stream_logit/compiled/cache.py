"""Numba's cache, keyed by all the source that a kernel can have been compiled from.

Numba itself looks only at the kernel's own file, so it would run old machine code after a change
to a function or a constant that the kernel takes from another.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from numba.core import caching

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"from ((?:stream_logit|\.)[\w.]*) import (\([^)]*\)|.*)")


@cache
def _source(module: str) -> bytes:
    """Return a module's source, or nothing for a name that is not a module's."""
    file = _ROOT / f"{module.replace('.', '/')}.py"
    return file.read_bytes() if file.is_file() else b""


@cache
def _source_hash(module: str) -> str:
    """Hash the module and all of this package that it imports, directly or not."""
    reached = [module]
    for name in reached:
        package = name.rpartition(".")[0]
        for written, names in _IMPORT.findall(_source(name)):
            origin = resolve_name(written.decode(), package)
            members = (f"{origin}.{each.decode()}" for each in re.findall(rb"\w+", names))
            reached += [each for each in (origin, *members) if each not in reached]
    return hashlib.sha256(b"\0".join(map(_source, reached))).hexdigest()


def cache_for(function: Callable[..., Any]) -> Any:
    """Return the on-disk cache for a kernel.

    Where no folder can be written, nothing is cached and each start compiles anew.
    """
    try:
        found = caching.FunctionCache(function)
    except RuntimeError:
        return caching.NullCache()
    # The version is compared before anything is unpickled, such as a class that has since moved.
    found._cache_file._version += function.__module__ + _source_hash(function.__module__)
    return found
