"""The compiled fast path against the library path. `make fuzz` runs many more messages."""

import json
import random
import struct

import numpy as np
import pytest

from stream_logit.base.errors import RecordError
from stream_logit.records.json.scanner import Scanner
from stream_logit.records.messages import Messages
from stream_logit.records.reader import Reader
from stream_logit.settings.records import RecordSettings
from tests.support import streams

SETTINGS = [
    {},
    {"weight": "w", "ignore": ["skip*", "a.c"], "categorical": ["c"], "numeric": ["n"]},
    {"root": "a.b", "text": ["t"]},
    {"label": "a.label", "positive": "x", "categorical": ["*"]},
]
KEYS = ["a", "b", "c", "n", "t", "w", "skip", "a.b", "", "é", "0", "label", "k" * 13, "k" * 14]
KEYS += ["k" * 254, "abcde", "abcdef", "abcdefgh"]
SCALARS = """0 -0 1 -1 1.0 2.50 1e2 1E-2 1e+400 1e-400 0e999999999999999999999 -0.0 9007199254740993
    0.1234567890123456789012 123456789012345678 1234567890123456789 4.9e-324 12345678 123456789
    01 -01.5 1. -.5 1.e2 0.5e 1.2.3 --1 1234567. 123456.7
    true false null NaN Infinity -Infinity "" "NA" "?" "null" "x" "X" "1" "2.0" "007" "+1" ".5" "5."
    "1e3" "1e" "-" "yes" "é" "東京" "😀" "a\\nb" "\\u00e9" "-0" "NaN"
    "True" "FALSE" "true" "Truer" "Fals" """.split()  # noqa: SIM905
DAMAGE = [b"", *(bytes([byte]) for byte in b'{}[],:"\\ \n\t\0-+.e019\x1f\x7f\x80\xc3\xed\xf4\xff/')]


def number(draw):
    kind = draw.randrange(5)
    if kind == 4:
        return f"{draw.gauss() * 10 ** draw.randint(0, 8):.{draw.randint(0, 7)}f}"
    if kind == 0:
        return (
            repr(struct.unpack("d", draw.randbytes(8))[0]).replace("nan", "1").replace("inf", "1")
        )
    if kind == 1:
        return f"{draw.randrange(10 ** draw.randint(1, 19))}e{draw.randint(-70, 70)}"
    return f"{draw.gauss() * 10 ** draw.randint(-5, 12):.{draw.randint(0, 17)}f}"


def value(draw, depth):
    kind = draw.random()
    if kind < 0.12 and depth < 4:
        return record(draw, depth + 1)
    if kind < 0.22 and depth < 4:
        return f"[{','.join(value(draw, depth + 1) for _ in range(draw.randrange(4)))}]"
    return draw.choice(SCALARS) if kind < 0.6 else draw.choice(["%s", '"%s"']) % number(draw)


def record(draw, depth=0):
    gap = draw.choice(["", "", " ", "\n\t"])
    if draw.random() < 0.3:  # the same keys again and again, as the scanner expects
        members = [f'"{key}":{value(draw, 4)}' for key in ("abcde", "0", "b", "k" * 14)]
        return '{"label":1,' + ",".join(members + members[1:] * (draw.random() < 0.05)) + "}"
    keys = sorted(draw.sample(KEYS, draw.randrange(5))) + draw.choices(KEYS, k=draw.random() < 0.1)
    pairs = [(key, value(draw, depth)) for key in keys] + [
        ("label", draw.choice(["0", "1", '"x"']))
    ]
    return "{" + f",{gap}".join(f'"{key}":{gap}{text}' for key, text in pairs) + gap + "}"


def message(draw, settings):
    text = record(draw)
    if "root" in settings or "label" in settings:
        text = f'{{"skip":{value(draw, 2)},"a":' + (
            f'{{"b":{text}}}}}' if "root" in settings else f"{text}}}"
        )
    data = bytearray(draw.choice([b"", b"", b"", b"\0\0\0\0\1"]) + text.encode())
    while draw.random() < 0.3:
        at = draw.randrange(len(data) + 1)
        data[at : at + draw.choice([0, 1, 1, 1, 999])] = draw.choice(DAMAGE)
    return bytes(data)


def by_library(reader, payload):
    try:
        example = reader.example(payload)
    except RecordError as error:
        return error.reason
    return example and (example.label, example.weight, repr(list(example.features.items())))


def by_both_paths(reader, payloads):
    reading = reader.read(Messages.of(payloads))
    assert np.array_equal(reading.batch.keys, reading.batch.names.keys())
    results = {each.offset: each.reason for each in reading.rejections}
    for number, position in enumerate(reading.kept.tolist()):
        one = reading.batch.cut(number, number + 1)
        features = list(zip(one.names.each(), one.values.tolist(), strict=True))
        results[position] = one.labels[0], one.weights[0], repr(features)
    return [results.get(position) for position in range(len(payloads))]


@pytest.mark.timeout(0)
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_both_paths_give_the_same_features_or_the_same_rejection(request, settings):
    draw, reader = (
        random.Random(request.config.getoption("seed")),
        Reader(RecordSettings(**settings)),
    )
    scanner, taken = Scanner(reader.rules), []
    for _ in range(request.config.getoption("fuzz") // len(SETTINGS) // 500):
        payloads = [message(draw, settings) for _ in range(500)]
        for payload, result in zip(payloads, by_both_paths(reader, payloads), strict=True):
            assert result == by_library(reader, payload), payload
        taken.append(scanner.scan(Messages.of(payloads))[1].mean())
    assert np.mean(taken) > 0.05  # or the library would only have been compared with itself


@pytest.mark.parametrize("make", [streams.steady, streams.clicks, streams.mixed])
def test_ordinary_records_all_take_the_fast_path(make):
    payloads = [json.dumps(each, ensure_ascii=False).encode() for each in make(500)]
    reader = Reader(RecordSettings())
    assert Scanner(reader.rules).scan(Messages.of(payloads))[1].all()
    assert by_both_paths(reader, payloads) == [by_library(reader, each) for each in payloads]


def test_a_cut_off_message_is_never_completed_by_the_bytes_after_it():
    whole = b'{"label":1,"long_name":12345.678,"s":"abcdefghijk","t":true,"n":null}'
    scanner = Scanner(Reader(RecordSettings()).rules)
    assert scanner.scan(Messages.of([whole]))[1].all()
    for cut in range(1, len(whole)):
        assert not scanner.scan(Messages.of([whole[:cut], whole[cut:]]))[1].any()


def test_more_field_names_than_the_scanner_remembers_are_all_read():
    reader = Reader(RecordSettings())
    for first in range(0, 60_000, 20_000):
        payloads = [b'{"label":1,"f%d":%d}' % (n, n) for n in range(first, first + 20_000)]
        assert by_both_paths(reader, payloads) == [by_library(reader, each) for each in payloads]
