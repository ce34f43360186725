"""Seeded streams whose truth is known."""

import csv
import gzip
import json

import numpy as np
import yaml

DRIFTS = ("none", "abrupt", "gradual", "recurring", "rotating")


def labelled(x, logits, draw):
    labels = draw.random(len(x)) < 1 / (1 + np.exp(-logits))
    names = [f"x{column}" for column in range(x.shape[1])]
    return [
        dict(zip(names, row, strict=True), label=int(label))
        for row, label in zip(x.round(4).tolist(), labels, strict=True)
    ]


def turning(angles, seed=0, norm=4.0, width=10):
    """Gaussian features. Each record's true weights are turned by its angle."""
    draw = np.random.default_rng(seed)
    x = draw.normal(size=(len(angles), width))
    plane = np.linalg.qr(draw.normal(size=(width, 2)))[0] * norm
    along, across = (x @ plane).T
    return labelled(x, along * np.cos(angles) + across * np.sin(angles), draw)


def steady(count, seed=0, **options):
    return turning(np.zeros(count), seed, **options)


def flipping(count, at, seed=0, **options):
    return turning(np.pi * (np.arange(count) >= at), seed, **options)


def drifting(kind, count, seed=0):
    share, chance = np.arange(count) / count, np.random.default_rng([seed, 1]).random(count)
    angles = {
        "none": 0 * share,
        "abrupt": np.pi / 2 * (share * 4 // 1),
        "gradual": np.pi / 2 * (chance < 2 * share - 0.5),
        "recurring": np.pi / 2 * (share * 10 // 1 % 2),
        "rotating": 2 * np.pi * share,
        "alternating": np.cumsum(share * 6 // 1 % 2) * 0.003,
    }
    return turning(angles[kind], seed)


def mixed(count, seed=0):
    """Numbers of several scales, categories and gaps."""
    draw = np.random.default_rng(seed)
    records = []
    for z, city, chance, gap in zip(
        draw.normal(size=(count, 3)).tolist(),
        draw.integers(6, size=count).tolist(),
        draw.random(count).tolist(),
        draw.random(count).tolist(),
        strict=True,
    ):
        logit = 2 * z[0] - 1.5 * z[1] + 0.6 * (city - 2.5)
        records.append(
            {
                "age": round(40 + 10 * z[0]),
                "income": None if gap < 0.1 else round(5e4 + 2e4 * z[1], 2),
                "noise": round(z[2], 3),
                "city": ("Berlin", "Köln", "New York", "Oslo", "São Paulo", "東京")[city],
                "label": int(chance < 1 / (1 + np.exp(-logit))),
            }
        )
    return records


def clicks(count, seed=0):
    """Thirteen counts and twenty-six categories with a long tail, as in click logs."""
    draw = np.random.default_rng(seed)
    counts = np.floor(draw.lognormal(2, 1.5, (count, 13))).astype(int)
    sizes = np.geomspace(4, 200_000, 26)
    codes = np.floor(sizes ** draw.random((count, 26))).astype(np.int64)
    hashed = (codes * 2654435761 + np.arange(26) * 40503) % (1 << 28) + (10 << 28)
    logits = np.log1p(counts[:, :3]).sum(axis=1) / 3 + np.sin(hashed[:, :8]).sum(axis=1) / 2 - 3.3
    labels = draw.random(count) < 1 / (1 + np.exp(-logits))
    return [
        {f"I{k}": value for k, value in enumerate(numbers, 1)}
        | {f"C{k}": f"{code:x}" for k, code in enumerate(categories, 1)}
        | {"label": int(label)}
        for numbers, categories, label in zip(counts.tolist(), hashed.tolist(), labels, strict=True)
    ]


def as_bytes(record):
    return record if isinstance(record, bytes | None) else json.dumps(record).encode()


def encoded(records):
    return [as_bytes(record) for record in records]


def write_csv(path, records, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(records[0]), **{"lineterminator": "\n", **dialect})
        writer.writeheader()
        writer.writerows(records)
    return path


def real_streams(folder):
    """By name: the file, its `records` settings and reference figures."""
    listed = yaml.safe_load((folder / "streams.yaml").read_text())
    return {name: stream | {"file": folder / stream["file"]} for name, stream in listed.items()}


def real_rows(stream):
    opener = gzip.open if stream["file"].suffix == ".gz" else open
    with opener(stream["file"], "rt", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
