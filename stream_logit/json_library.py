"""The library that parses and writes JSON: here pydantic-core, which is quick.

`model/json_codec.py` imports this module by a relative name. So in `stream_logit_scorer` it gets
that package's own, which is built on the standard library.
"""

from collections.abc import Callable
from typing import Any

import pydantic_core


def parse(text: bytes) -> Any:
    """Parse JSON in UTF-8, with NaN and the infinities as numbers. Raises ValueError."""
    return pydantic_core.from_json(text, allow_inf_nan=True, cache_strings="keys")


def write(value: object, fallback: Callable[[Any], object], *, strict: bool = False) -> bytes:
    """Write a value as JSON. `fallback` converts one of an unknown type, or raises ValueError.

    If `strict`, NaN and the infinities become null.
    """
    return pydantic_core.to_json(
        value,
        inf_nan_mode="null" if strict else "constants",
        bytes_mode="base64",
        fallback=fallback,
    )
