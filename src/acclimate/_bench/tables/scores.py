"""The numbers of one table, in points, as they go into its JSON."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, TypeAlias

import numpy as np

from acclimate._bench.results import Result
from acclimate._bench.tables.layouts import Layout
from acclimate._evaluation.intervals import Paired, compare
from acclimate._evaluation.metrics import OUTCOMES, SPAN_F1, Counts, rates

DRAWS = 2000
Table: TypeAlias = dict[str, Any]
_Runs: TypeAlias = Mapping[str, Mapping[int, Result]]  # Of one system, by cell and seed.
_DIGITS = 4


def _outcomes(result: Result, test: str = "target") -> Counts:
    return np.array([result["counts"][test][name] for name in OUTCOMES], dtype=np.int64).T


def _points(share: float) -> float:
    return round(100 * share, _DIGITS)


def _summarise(runs: _Runs, test: str, *, with_rates: bool) -> dict[str, Any]:
    """The mean over cells of the mean over seeds. It has a spread only if every cell has the same seeds."""
    scores = [
        {seed: rates(*_outcomes(result, test).sum(0).tolist()) for seed, result in by_seed.items()}
        for by_seed in runs.values()
    ]

    def mean(name: str) -> float:
        return _points(fmean(fmean(found[name] for found in cell.values()) for cell in scores))

    seeds = sorted({seed for cell in scores for seed in cell})
    even = all(len(cell) == len(seeds) for cell in scores)
    by_seed = [_points(fmean(cell[seed]["f1"] for cell in scores)) for seed in seeds] if even else []
    return {
        "score": mean("f1"),
        "sd": round(stdev(by_seed), _DIGITS) if len(by_seed) > 1 else None,
        "seeds": seeds,
        "by_seed": by_seed or None,
        **({"precision": mean("precision"), "recall": mean("recall")} if with_rates else {}),
    }


def _against(ours: _Runs, theirs: _Runs) -> dict[str, Any] | None:
    """On the seeds and cells that both have. Cells with one test set, such as MWR's of one target, share its draws."""
    shared = {cell: seeds for cell in ours if (seeds := sorted(ours[cell].keys() & theirs.get(cell, {}).keys()))}
    if not shared:
        return None
    by_test: dict[str, list[tuple[Counts, Counts, float]]] = {}
    for cell, seeds in shared.items():
        for seed in seeds:
            pair = _outcomes(ours[cell][seed]), _outcomes(theirs[cell][seed]), 1 / (len(shared) * len(seeds))
            by_test.setdefault(ours[cell][seed]["data"]["target-test"], []).append(pair)
    columns = (zip(*pairs, strict=True) for pairs in by_test.values())
    found = compare(
        [Paired(SPAN_F1, np.hstack(first), np.hstack(second), weights) for first, second, weights in columns], DRAWS
    )
    return {
        "difference": _points(found["difference"]),
        "interval": [_points(end) for end in found["interval"]],
        "p_value": round(found["p_value"], _DIGITS),
        "seeds": shared,
    }


def _row(layout: Layout, system: str, runs: _Runs, reference: _Runs) -> dict[str, Any]:
    def column(part: _Runs) -> dict[str, Any]:
        found = _summarise(part, "target", with_rates=layout.rates)
        if layout.in_domain:
            found["in_domain"] = _summarise(part, "in-domain", with_rates=layout.rates)
        return found | {"against": _against(part, reference)}

    vectors = [result["word_vectors"] for by_seed in runs.values() for result in by_seed.values()]
    return {
        "system": system,
        "reported": layout.systems[system],
        "embeddings_for_glove": any(item and item["file"] is None for item in vectors),
        "cells": {cell: column({cell: by_seed}) for cell, by_seed in runs.items()},
        "mean": column(runs) | {"complete": len(runs) == len(layout.cells)},
    }


def build_table(layout: Layout, results: Sequence[Result]) -> Table:
    runs: dict[str, dict[str, dict[int, Result]]] = {system: {} for system in layout.systems}
    tasks = set()
    for cell in layout.cells:
        for result in results:
            if result["cell"] == cell and result["system"] in runs:
                runs[result["system"]].setdefault(cell, {})[result["seed"]] = result
                tasks.add(result["task"])
    reference = runs.get(layout.reference, {})
    return {
        "name": layout.name,
        "title": layout.title,
        "metric": "F1" if tasks == {"events"} else "accuracy, or F1 for events" if "events" in tasks else "accuracy",
        "reference": layout.reference,
        "cells": list(layout.cells),
        "rows": [
            _row(layout, name, found, {} if name == layout.reference else reference) for name, found in runs.items()
        ],
    }
