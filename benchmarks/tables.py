"""Markdown tables of scores, and of paired differences with bootstrap intervals."""

from collections import defaultdict
from typing import Any

import numpy as np

COMPARISONS = (
    ("auto-no-shots", "source-only"),
    ("auto", "fine-tune"),
    ("msp-da", "source-only"),
    ("mwr", "fine-tune"),
    ("mwr", "source-only"),
)
_RESAMPLES = 2000


def scores(counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Points [seeds, draws] from counts [seeds, 3, examples], each example taken `weights` [examples, draws] times."""
    correct, predicted, gold = (counts @ weights).swapaxes(0, 1)
    return 200 * correct / np.maximum(predicted + gold, 1)


def seed_scores(counts: np.ndarray) -> np.ndarray:
    return scores(counts, np.ones((counts.shape[-1], 1)))[:, 0]


def resampled_differences(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The difference of the means over seeds, on each resample of the examples. Both methods get the same ones."""
    examples = first.shape[-1]
    weights = rng.multinomial(examples, np.full(examples, 1 / examples), _RESAMPLES).T.astype(float)
    return scores(first, weights).mean(0) - scores(second, weights).mean(0)


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def _with_spread(values: np.ndarray) -> str:
    return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")


def render(results: list[dict[str, Any]]) -> str:
    runs = defaultdict(list)
    for result in results:
        runs[result["shift"], result["method"]].append([result["counts"][k] for k in ("correct", "predicted", "gold")])
    counts = {key: np.array(found) for key, found in runs.items()}
    shifts, methods = (list(dict.fromkeys(names)) for names in zip(*counts, strict=True))
    names = [*shifts, "**mean**"]

    def with_mean(by_shift: list[np.ndarray]) -> list[np.ndarray]:
        return [*by_shift, np.mean(by_shift, axis=0)]

    points = {method: with_mean([seed_scores(counts[shift, method]) for shift in shifts]) for method in methods}
    rows = [[name, *(_with_spread(points[method][at]) for method in methods)] for at, name in enumerate(names)]
    tables = [table(["Shift", *(f"`{method}`" for method in methods)], rows)]
    if pairs := [pair for pair in COMPARISONS if set(pair) <= set(methods)]:
        rows = [[name] for name in names]
        for first, second in pairs:
            rng = np.random.default_rng(0)
            draws = [resampled_differences(counts[shift, first], counts[shift, second], rng) for shift in shifts]
            for row, ours, theirs, found in zip(rows, points[first], points[second], with_mean(draws), strict=True):
                low, high = np.percentile(found, [2.5, 97.5])
                row.append(f"{(ours - theirs).mean():+.1f} ({low:+.1f}, {high:+.1f})" + " **loses**" * bool(high < 0))
        tables.append(table(["Shift", *(f"`{first}` − `{second}`" for first, second in pairs)], rows))
    return "\n\n".join(tables)
