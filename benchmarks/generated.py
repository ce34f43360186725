"""Quality on generated streams: drift, bursts of labels, and the three textbook rules."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import table
from stream_logit import evaluate, fit
from stream_logit.learning.lanes import FLOORS
from tests.support import streams
from tests.support.offline import live_loss

IMAGES = Path("docs/images")


def drift():
    rows = []
    for kind in (*streams.DRIFTS, "alternating"):
        records = streams.drifting(kind, 30_000)
        loss, floor = min((live_loss(records, {"model.alpha_floor": f}), f) for f in FLOORS)
        auto = live_loss(records)
        rows.append((kind, floor, f"{loss:.4f}", f"{auto:.4f}", f"{auto / loss:.3f}"))
    print(table(["drift", "best floor", "its loss", "auto", "ratio"], rows))


def bursts(file):
    clean, rows = streams.steady(40_000, norm=1.5), []
    ordered = [
        r
        for at in range(0, 40_000, 2000)
        for r in sorted(clean[at : at + 2000], key=lambda r: r["label"])
    ]
    cases = [("mixed", clean, None), ("bursts", ordered, None)]
    for name, records, window in cases + [("bursts", ordered, size) for size in (1000, 2000, 4000)]:
        settings = {"model": {"shuffle": True, "window": window}} if window else {}
        result = evaluate(streams.write_csv(file, records), settings)
        scores = (of[key] for of in (result.live, result.published) for key in ("log_loss", "auc"))
        rows.append((name, window or "off", *(f"{score:.3f}" for score in scores)))
    print(
        table(
            [
                "labels",
                "shuffled window",
                "live loss",
                "live AUC",
                "published loss",
                "published AUC",
            ],
            rows,
        )
    )


def textbook(file):
    draw = np.random.default_rng(0)
    x = draw.normal([0, 6], [1.2, 4.5], (100, 2))
    streams.write_csv(file, streams.labelled(x, 9 + 1.2 * x[:, 0] - 1.4 * x[:, 1], draw))
    rows = []
    for rule, passes in (("batch", 500), ("batch", 20), ("plain", 1), ("improved", 20)):
        fits = [
            fit(file, rule, passes=passes, seed=seed)
            for seed in range(50 if rule == "improved" else 1)
        ]
        rows.append((rule, passes, f"{np.mean([each.accuracy for each in fits]):.3f}"))
        if (rule, passes) != ("batch", 20):
            fits[0].plot(IMAGES / f"fit-{rule}.png")
    print(table(["rule", "passes", "accuracy"], rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        drift()
        bursts(Path(folder, "rows.csv"))
        textbook(Path(folder, "rows.csv"))
