"""Hold the verdict's score interval against a simulated target of many classes. It needs no model or data.

    python benchmarks/many_classes.py --draws 1000

Each class is a Gaussian, and its share falls with its rank. The baseline knows the classes' means only roughly. Two
candidates move them toward the shots' means, and are cross-validated in five folds, as in `auto`.
"""

import argparse

import numpy as np
from scipy.special import softmax

from acclimate._evaluation.gain import Evidence, estimate_score, pick
from acclimate._evaluation.metrics import ACCURACY, BALANCED_ACCURACY, MACRO_F1, Metric

CLASSES, SHOTS, FOLDS, WIDTH, TARGET = 19, 75, 5, 20, 20_000
PRIOR_SHOTS = (np.inf, 8, 2)  # What the baseline's mean counts for in each candidate.
ONE_HOT = np.eye(CLASSES)


def logits(means: np.ndarray, shots: np.ndarray, classes: np.ndarray, states: np.ndarray) -> np.ndarray:
    """[candidates, states, classes]"""
    counts, sums = np.c_[ONE_HOT[classes].sum(0)], ONE_HOT[classes].T @ shots
    moved = np.array([means + (sums - counts * means) / (counts + prior) for prior in PRIOR_SHOTS])
    return states @ moved.swapaxes(1, 2) - (moved**2).sum(-1)[:, None] / 2


def outcomes(metric: Metric, predicted: np.ndarray, gold: np.ndarray) -> np.ndarray:
    found = np.stack(np.broadcast_arrays(predicted * gold, predicted, gold), -2)
    return found.sum(-1) if metric is ACCURACY else found.reshape(*found.shape[:-2], -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=1000)
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, CLASSES + 1)
    true, error = 0.55 * rng.normal(size=(2, CLASSES, WIDTH))
    means, classes = true + 0.8 * error, rng.choice(CLASSES, TARGET, p=shares / shares.sum())
    states = true[classes] + rng.normal(size=(TARGET, WIDTH))
    found: dict[Metric, list[tuple[float, ...]]] = {metric: [] for metric in (ACCURACY, MACRO_F1, BALANCED_ACCURACY)}
    for draw in range(parser.parse_args().draws):
        own = np.sort(rng.choice(classes, SHOTS))
        shots, held_out = true[own] + rng.normal(size=(SHOTS, WIDTH)), np.zeros((len(PRIOR_SHOTS), SHOTS, CLASSES))
        for fold in (np.arange(SHOTS) % FOLDS == at for at in range(FOLDS)):
            held_out[:, fold] = logits(means, shots[~fold], own[~fold], shots[fold])
        errors = ((softmax(held_out, -1) - ONE_HOT[own]) ** 2).sum(-1) / 2
        saved = logits(means, shots, own, states).argmax(-1)
        for metric, rows in found.items():
            evidence = Evidence(metric, outcomes(metric, ONE_HOT[held_out.argmax(-1)], ONE_HOT[own]), errors)
            score, predicted = estimate_score(evidence, draw), saved[pick(evidence)]
            totals = np.array(
                [np.bincount(part, minlength=CLASSES) for part in (classes[predicted == classes], predicted, classes)]
            )
            truth = float(metric.value(totals.sum(1) if metric is ACCURACY else totals.ravel()))
            rows.append((truth, score.low <= truth <= score.high, score.high - score.low, score.estimate - truth))
    print("| Metric | True score | Covers the score | Width | Mean error |\n|---|---|---|---|---|")
    for metric, rows in found.items():
        truth, covers, width, error = 100 * np.mean(rows, 0)
        print(f"| {metric.title} | {truth:.1f} | {covers:.1f}% | {width:.1f} | {error:+z.1f} |")


if __name__ == "__main__":
    main()
