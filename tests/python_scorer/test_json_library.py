"""The scorer's JSON, on the standard library, against the daemon's, on pydantic-core."""

import dataclasses
import enum
import random
import uuid
from collections import deque
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_address
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stream_logit_scorer import RecordError
from stream_logit_scorer.model import json_codec as scorers

import stream_logit
from stream_logit.model import json_codec as daemons
from tests.support import fuzzed_json


class Plan(enum.Enum):
    PRO = "pro"


@dataclasses.dataclass
class Point:
    x: float
    seen: date


VALUES = [
    datetime(2026, 1, 2, 3, 4, 5, 120_000, UTC),
    datetime(2026, 1, 2, tzinfo=timezone(timedelta(hours=-2))),
    time(1, 2, tzinfo=UTC),
    pd.Timestamp("2026-01-02 03:04:05.123456789"),
    pd.NaT,
    timedelta(0),
    Decimal("1.50"),
    Fraction(1, 3),
    uuid.UUID(int=7),
    ip_address("192.0.2.1"),
    Path("a/b"),
    b"\xfb\xff",
    Plan.PRO,
    Point(float("inf"), date(2026, 1, 2)),
    (1, {2}, deque([None])),
    MappingProxyType({1: 1, None: 2, False: 3, 1.5: 4, (1, 2): 5, Plan.PRO: 6}),
    np.float32(0.1),
    np.float64(0.1),
    np.str_("a"),
    np.arange(4).reshape(2, 2),
    ("\ud800",),
    object(),
]


def outcome(function, argument):
    """What the function returns, as text so that NaN equals itself, or why it rejects."""
    try:
        return repr(function(argument))
    except (RecordError, stream_logit.RecordError) as error:
        return error.reason


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_python_value_becomes_the_same_json_value(value):
    assert outcome(scorers.plain, value) == outcome(daemons.plain, value)


@given(st.datetimes() | st.dates() | st.times() | st.timedeltas() | st.binary() | st.decimals())
def test_times_bytes_and_decimals_are_spelled_alike(value):
    assert scorers.plain(value) == daemons.plain(value)


def test_strict_json_has_null_for_what_is_not_finite():
    assert scorers.encode_json([float("nan"), 1.5], strict=True) == b"[null,1.5]"


def test_generated_messages_are_decoded_or_rejected_alike():
    draw = random.Random(0)
    messages = [rb'"\ud800"', rb'"\\ud800"', rb'"\ud83d\ude00"', rb'{"a": "\udc00", "a": 1}']
    messages += [b"[" * 5000 + b"]" * 5000, b"1" * 5000, '"a"'.encode("utf-16")]
    messages += [fuzzed_json.awkward(draw, {}) for _ in range(3000)]
    for message in filter(None, messages):
        expected = outcome(daemons.decode_json, message)
        assert outcome(scorers.decode_json, message) == expected, message
