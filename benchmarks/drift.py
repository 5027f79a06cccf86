"""How often `check` flags a batch: fresh target text, and the same with a quarter from elsewhere.

    python benchmarks/drift.py DATA/shifts DATA/wide-shifts --shifts curated-to-live youtube-to-sms

A model is fitted once, on at most 1,000 source examples. For each split, the first 1,000 of `target` and all of `dev`
are dealt, by document or question, into a reference and fresh text. "Elsewhere" is the rest of the source, a near
domain with the same classes. For curated-to-live it is curated-to-open's out-of-scope queries, and that shift's other
queries join the pool. No `test` file is read.
"""

import argparse
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import acclimate
from acclimate._bench.tables.text import markdown_table
from acclimate._evaluation.drift import Reference
from acclimate._seeds import sample
from acclimate._verify.batch import Survey, _labels_of, survey

BATCH, MOST_READ, MOST_IN_REFERENCE, BATCHES_PER_SPLIT = 200, 1000, 1000, 5
FOREIGN = (0, 50, 200)  # Texts from elsewhere, in a batch.
OUT_OF_SCOPE = "none of these"
HEADER = [
    "Shift",
    "Reference",
    "False alarms",
    "A quarter: flagged",
    "All: flagged",
    "Unfamiliar: none, a quarter, all",
]
Rows = list[dict[str, Any]]


def read(shift: Path, role: str) -> Rows:
    return [json.loads(line) for line in (shift / f"{role}.jsonl").read_text(encoding="utf-8").split("\n") if line]


def deal_texts(shift: Path) -> tuple[Rows, Rows, Rows]:
    """To train on, the target's, and those from elsewhere."""
    source, pool = read(shift, "source"), read(shift, "target")[:MOST_READ] + read(shift, "dev")
    source = sample(source, len(source), "drift")
    if shift.name != "curated-to-live":
        return source[:MOST_READ], pool, source[MOST_READ:][:500]
    queries = [row for role in ("target", "dev") for row in read(shift.with_name("curated-to-open"), role)]
    inside, outside = ([row for row in queries if (row["label"] == OUT_OF_SCOPE) == out] for out in (False, True))
    return source, pool + inside, outside


def by_group(found: Survey, rng: np.random.Generator) -> Any:
    """The texts in random order, with each group's together."""
    return np.argsort(rng.permutation(found.groups.max() + 1)[found.groups], kind="stable")


def gather(labels: Sequence[str], *parts: tuple[Survey, Any]) -> tuple[Any, Any, Any]:
    """The embeddings, groups and shares of some texts of each survey."""
    groups = np.concatenate([len(parts) * found.groups[at] + side for side, (found, at) in enumerate(parts)])
    marks = [[label in _labels_of(found.predictions[one]) for label in labels] for found, at in parts for one in at]
    embeddings = np.vstack([found.embeddings[at] for found, at in parts])
    return embeddings, np.unique(groups, return_inverse=True)[1], np.mean(marks, 0)


def measure(shift: Path, backbone: str | None, splits: int) -> list[str]:
    source, *rest = deal_texts(shift)
    with warnings.catch_warnings(action="ignore", category=acclimate.AcclimateWarning):
        model = acclimate.fit(source, backbone=backbone, settings={"tune": False}, progress=False)
        predictor, rng, results = model._caching_predictor(), np.random.default_rng(0), []
        pool, foreign = (survey(predictor, model._read_target(rows, None)[1]) for rows in rest)
    assert pool
    assert foreign
    has_head = predictor.task.field == "label" and len(model.labels) > 2
    head = np.column_stack(predictor.members[0].head) if has_head else np.empty(0)
    size = min(MOST_IN_REFERENCE, len(pool.rows) - BATCH)
    for _ in range(splits):
        known, fresh = np.split(by_group(pool, rng), [size])
        reference = Reference.fit(["target"], *gather(model.labels, (pool, known)), head)
        for _ in range(BATCHES_PER_SPLIT):
            order, others = by_group(pool, rng), by_group(foreign, rng)
            order = order[np.isin(order, fresh)]
            mixed = (gather(model.labels, (pool, order[: BATCH - n]), (foreign, others[:n])) for n in FOREIGN)
            results.append(
                [(bool(found.alarms), found.unfamiliar.mean()) for found in (reference.compare(*m) for m in mixed)]
            )
    flagged, unfamiliar = np.mean(results, 0).T
    return [shift.name, str(size), *(f"{rate:.1%}" for rate in flagged), ", ".join(f"{s:.0%}" for s in unfamiliar)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--shifts", nargs="+", required=True)
    parser.add_argument("--backbone", help="auto's own choice by default")
    parser.add_argument("--splits", type=int, default=20)
    options = parser.parse_args()
    folders = {path.name: path for data in options.data for path in data.iterdir()}
    rows = [measure(folders[name], options.backbone, options.splits) for name in options.shifts]
    print(markdown_table([HEADER, *rows]))


if __name__ == "__main__":
    main()
