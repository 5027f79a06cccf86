"""Fit with machine labels of known quality, and print the score on `dev` beside the scores with true labels and none.

python benchmarks/machine_labels.py SHIFT_FOLDER --backbone NAME --shots 50 --older NAME

The labels are on the shift's target texts. `none` gives those texts with no label, and `true` gives their true labels
as more shots, which `correct` gives as machine labels. In `uniform` a quarter of the labels are another at random. In
`by-class` as many are wrong, but only in every other class, and always as the next class. `older` is a head that
learned the source on another encoder.
"""

import argparse
import json
import random
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import acclimate

Rows = list[dict[str, Any]]
WRONG = 0.25
CASES = ("none", "true", "correct", "uniform", "by-class", "random", "older")


def read(path: Path) -> Rows:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def labels_of(row: dict[str, Any]) -> list[str]:
    if "label" in row:
        return [row["label"]]
    return row["labels"] if "labels" in row else [span["type"] for span in row["events"]]


def corrupt(rows: Rows, case: str, seed: int) -> Rows:
    """A text's class, each of its labels or each span's type may change. A label or a span may be dropped too."""
    rng, counts = random.Random(seed), Counter(label for row in rows for label in labels_of(row))
    names: list[str | None] = [name for name, _ in counts.most_common()]
    prone = names[::2]
    rate = WRONG * counts.total() / sum(counts[str(name)] for name in prone)
    names += [] if "label" in rows[0] else [None]

    def change(label: str) -> str | None:
        if case == "correct":
            return label
        if case == "random":
            return rng.choice(names)
        if case == "uniform":
            return rng.choice([name for name in names if name != label]) if rng.random() < WRONG else label
        return names[(names.index(label) + 1) % len(names)] if label in prone and rng.random() < rate else label

    def relabel(row: dict[str, Any]) -> dict[str, Any]:
        new = list(map(change, labels_of(row)))
        if "events" in row:
            return {"events": [span | {"type": own} for span, own in zip(row["events"], new, strict=True) if own]}
        return {"label": new[0]} if "label" in row else {"labels": sorted(set(filter(None, new)))}

    return [row | relabel(row) for row in rows]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shift", type=Path)
    parser.add_argument("--backbone", required=True)
    parser.add_argument("--older", help="The encoder of the older model.")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--shots", type=int, nargs="+", default=[0, 50])
    parser.add_argument("--source-rows", type=int, default=1000)
    parser.add_argument("--target-rows", type=int, default=700)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    source, target, pool, dev = (read(options.shift / f"{name}.jsonl") for name in ("source", "target", "shots", "dev"))
    source = random.Random(options.seed).sample(source, min(len(source), options.source_rows))
    known = {label for row in source for label in labels_of(row)}
    target, pool = ([row for row in rows if set(labels_of(row)) <= known] for rows in (target, pool))
    target = target[: options.target_rows]
    settings = {"explain": False, "tune": False}
    common: dict[str, Any] = {"seed": options.seed, "progress": False, "settings": settings}
    field = next(name for name in ("label", "labels", "events") if name in target[0])
    for case in options.cases:
        machine = corrupt(target, case, options.seed) if case not in ("none", "true") else None
        if case == "older":
            if not options.older:
                continue
            said = acclimate.fit(source, backbone=options.older, **common).predict(target)
            machine = [row | {field: dict(own)[field]} for row, own in zip(target, said, strict=True)]
        for count in [max(options.shots)] if case in ("true", "correct") else options.shots:
            shots = pool[:count] + (target if case == "true" else [])
            roles = {"target": target, "shots": shots or None, "machine_labels": machine}
            model = acclimate.fit(source, backbone=options.backbone, **roles, **common)
            scores, verdict = model.evaluate(dev), model.report["verdict"]
            line = f"{options.shift.name}, {count} shots, {case}: {100 * scores.get('accuracy', scores.get('f1')):.1f}"
            if machine:
                right = sum(sorted(labels_of(a)) == sorted(labels_of(b)) for a, b in zip(machine, target, strict=True))
                line += f", {right / len(target):.0%} right, {model.report['machine_labels']['accuracy']:.0%} estimated"
            print(f"{line} ({verdict['chosen']})", flush=True)


if __name__ == "__main__":
    main()
