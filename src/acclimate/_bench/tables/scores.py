"""The numbers of one table, in points, as they go into its JSON."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, TypeAlias

import numpy as np

from acclimate._bench.peers import PEERS
from acclimate._bench.results import Result, counts_of, score_of
from acclimate._bench.tables.layouts import Layout
from acclimate._evaluation.intervals import Paired, compare
from acclimate._evaluation.metrics import OUTCOMES, Counts, formula_of, rates

DRAWS = 2000
Table: TypeAlias = dict[str, Any]
_Runs: TypeAlias = Mapping[str, Mapping[int, Result]]  # Of one system, by cell and seed.
_DIGITS = 4
_ALSO_COMPARED = (
    ("auto", "fine-tune"),  # Shots alone explain much of their gain.
    ("mwr", "fine-tune"),
    *(("auto", peer) for peer in PEERS),
    *(("auto:no-shots", f"{peer}:no-shots") for peer in PEERS),
)


def _points(share: float) -> float:
    return round(100 * share, _DIGITS)


def _scores(result: Result, test: str) -> dict[str, float]:
    totals = counts_of(result, test).sum(0).reshape(len(OUTCOMES), -1).sum(1)
    return rates(*totals.tolist()) | {"score": score_of(result, test)}


def _summarise(runs: _Runs, test: str, *, with_rates: bool) -> dict[str, Any]:
    """The mean over cells of the mean over seeds. It has a spread only if every cell has the same seeds."""
    scores = [{seed: _scores(result, test) for seed, result in by_seed.items()} for by_seed in runs.values()]

    def mean(name: str) -> float:
        return _points(fmean(fmean(found[name] for found in cell.values()) for cell in scores))

    seeds = sorted({seed for cell in scores for seed in cell})
    even = all(len(cell) == len(seeds) for cell in scores)
    by_seed = [_points(fmean(cell[seed]["score"] for cell in scores)) for seed in seeds] if even else []
    return {
        "score": mean("score"),
        "sd": round(stdev(by_seed), _DIGITS) if len(by_seed) > 1 else None,
        "seeds": seeds,
        "by_seed": by_seed or None,
        **({"precision": mean("precision"), "recall": mean("recall")} if with_rates else {}),
    }


def _against(ours: _Runs, theirs: _Runs, their_counts: str = "target") -> dict[str, Any] | None:
    """On the seeds and cells that both have. Cells with one test set, such as MWR's of one target, share its draws."""
    shared = {cell: seeds for cell in ours if (seeds := sorted(ours[cell].keys() & theirs.get(cell, {}).keys()))}
    if not shared:
        return None
    by_test: dict[tuple[str, str], list[tuple[Counts, Counts, float]]] = {}
    for cell, seeds in shared.items():
        for seed in seeds:
            result, weight = ours[cell][seed], 1 / (len(shared) * len(seeds))
            pair = counts_of(result), counts_of(theirs[cell][seed], their_counts), weight
            by_test.setdefault((result["metric"], result["data"]["target-test"]), []).append(pair)
    tests = []
    for (metric, _), pairs in by_test.items():
        first, second, weights = zip(*pairs, strict=True)
        tests.append(Paired(formula_of(metric), np.hstack(first), np.hstack(second), weights))
    found = compare(tests, DRAWS)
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


def _difference(name: str, ours: _Runs, theirs: _Runs, counts: str = "target") -> Iterator[dict[str, Any]]:
    if mean := _against(ours, theirs, counts):
        cells = {cell: _against({cell: ours[cell]}, theirs, counts) for cell in mean["seeds"]}
        yield {"name": name, "cells": cells, "mean": mean}


def _differences(layout: Layout, runs: Mapping[str, _Runs]) -> Iterator[dict[str, Any]]:
    pairs = [*((name, layout.reference) for name in runs if name != layout.reference), *_ALSO_COMPARED]
    for first, second in pairs if layout.differences else ():
        yield from _difference(f"{first} less {second}", runs.get(first, {}), runs.get(second, {}))
    for name, cells in runs.items():
        own = {cell: {seed: run for seed, run in cells[cell].items() if "baseline" in run["counts"]} for cell in cells}
        yield from _difference(f"{name} less its baseline", own, own, "baseline")


def build_table(layout: Layout, results: Sequence[Result]) -> Table:
    runs: dict[str, dict[str, dict[int, Result]]] = {system: {} for system in layout.systems}
    shown = [run for cell in layout.cells for run in results if run["cell"] == cell and run["system"] in runs]
    for result in shown:
        runs[result["system"]].setdefault(result["cell"], {})[result["seed"]] = result
    reference = runs.get(layout.reference, {})
    return {
        "name": layout.name,
        "title": layout.title,
        "metric": " or ".join(formula_of(name).title for name in sorted({result["metric"] for result in shown})),
        "reference": layout.reference,
        "cells": list(layout.cells),
        "rows": [_row(layout, name, runs[name], {} if name == layout.reference else reference) for name in runs],
        "differences": list(_differences(layout, runs)),
    }
