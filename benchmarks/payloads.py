"""The records that the benchmarks send. Each maker gives a pool that is sent over and over."""

import io
import json
import math
from functools import cache
from itertools import count, cycle

import fastavro
import numpy as np

from tests.support import streams
from tests.support.schemas import avro_schema, proto_class

_POOL = 200_000
_PLACES = ("Köln", "São Paulo", "東京", "Москва", "القاهرة", "Αθήνα", "서울", "Łódź 🙂")
_FOREIGN_STEMS = ("größe", "déjà", "привет", "東京", "καλό", "şehir")
_WORDS, _VOCABULARY = 20, 30_000
_COLUMNS = {int: ("long", "int64"), float: ("double", "double"), str: ("string", "string")}
_REGISTRY_PREFIX = b"\0\0\0\0\1"


@cache
def payloads(kind):
    """`dense` or `click`. The label is named as Vowpal Wabbit needs it."""
    records = streams.steady(_POOL) if kind == "dense" else streams.clicks(_POOL)
    return [{"_label": 2 * record.pop("label") - 1} | record for record in records]


def compact(record):
    return json.dumps(record, separators=(",", ":")).encode()


def plain(kind):
    return map(compact, payloads(kind))


def wrapped(root):
    return (compact({root: record}) for record in payloads("click"))


def for_fwumious_wabbit():
    """Clicks as lines of its own format. It does not scale numbers, so they come as logarithms."""
    for record in payloads("click"):
        numbers = (f"{k}:{math.log1p(v):.2f}" for k, v in record.items() if k.startswith("I"))
        categories = (k + v for k, v in record.items() if k.startswith("C"))
        yield f"{record['_label']} |I {' '.join(numbers)} |C {' '.join(categories)}\n".encode()


def escaped():
    """Two of the categories have escapes: one as `json.dumps` writes it, one beside raw UTF-8."""
    for record, place in zip(payloads("click"), cycle(_PLACES)):
        line = compact(record | {"C1": f"{place} {record['C1']}", "C2": f'@ "{record["C2"]}"'})
        yield line.replace(b"@", _PLACES[len(line) % len(_PLACES)].encode())


def with_text():
    """Vowpal Wabbit splits a field named `_text` at its spaces, and so gets the same words."""
    draw = np.random.default_rng(0)
    letters = draw.choice(list("etaoinshrdlucmfwyp"), (_VOCABULARY, 9)).tolist()
    words = ["".join(word[: 3 + n % 7]) for n, word in enumerate(letters)]
    foreign = [stem + word[:3] for stem, word in zip(cycle(_FOREIGN_STEMS), words)]
    ranks = (_VOCABULARY ** draw.random((_POOL, _WORDS))).astype(int).tolist()
    for record, chosen in zip(payloads("click"), ranks, strict=True):
        text = " ".join((words if n % 10 else foreign)[rank] for n, rank in enumerate(chosen, 3))
        yield compact(record | {"_text": text})


def _nested(record):
    numbers = [record[f"I{n}"] for n in range(1, 14)]
    codes = [record[f"C{n}"] for n in range(1, 27)]
    return {
        "_label": record["_label"],
        "user": {"age": numbers[0], "geo": {"country": codes[0], "city": codes[9]}},
        "visits": numbers[1:9],
        "tags": codes[1:9],
        "device": {f"C{n}": code for n, code in enumerate(codes[10:22], 11)},
        "cart": [{"sku": sku, "count": n} for sku, n in zip(codes[22:], numbers[9:], strict=True)],
    }


def in_debezium_envelopes():
    """A click's values, nested, as the row that a change event inserts."""
    for n, record in enumerate(payloads("click")):
        at = 1_767_225_600_000 + n
        source = {"version": "3.0.8.Final", "connector": "postgresql", "name": "shop", "ts_ms": at}
        source |= {"snapshot": "false", "db": "shop", "schema": "public", "table": "clicks"}
        source |= {"txId": 7000 + n, "lsn": 24_023_128 + 96 * n, "xmin": None}
        event = {"before": None, "after": _nested(record), "source": source, "op": "c"}
        yield compact(event | {"ts_ms": at + 40, "transaction": None})


def unnested():
    """What is learned from those envelopes, for Vowpal Wabbit, which reads no list of strings."""
    for record in map(_nested, payloads("click")):
        yield compact(record | {"tags": dict.fromkeys(record["tags"], 1)})


def unlabelled():
    return (line.replace(b'"_label"', b'"other"') for line in plain("click"))


def with_new_names():
    """Without end, as no name may come twice."""
    return (b'%s,"seen_%d":1}' % (line[:-1], n) for n, line in zip(count(), cycle(plain("click"))))


def _types(kind):
    return {name: _COLUMNS[type(value)] for name, value in payloads(kind)[0].items()}


def nullable_avro_schema(kind):
    return avro_schema({name: ["null", avro] for name, (avro, _) in _types(kind).items()})


def as_avro(kind):
    schema = fastavro.parse_schema(nullable_avro_schema(kind))
    for record in payloads(kind):
        fastavro.schemaless_writer(body := io.BytesIO(), schema, record)
        yield _REGISTRY_PREFIX + body.getvalue()


def proto_schema(kind):
    numbered = enumerate(_types(kind).items(), 1)
    fields = " ".join(f"{proto} {name} = {n};" for n, (name, (_, proto)) in numbered)
    return f'syntax = "proto3"; message Event {{ {fields} }}'


def as_protobuf(kind, folder):
    event = proto_class(folder, proto_schema(kind))
    for record in payloads(kind):
        yield _REGISTRY_PREFIX + b"\0" + event(**record).SerializeToString()
