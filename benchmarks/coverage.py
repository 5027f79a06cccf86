"""Hold the verdict's intervals against a simulated target, where the truth is known. It needs no model or data.

    python benchmarks/coverage.py --draws 2000

The target has two classes. The baseline is right on 75% of it, and disagrees with each adapted candidate on about a
fifth. Each draw labels some shots, chooses a candidate and estimates its gain and score, as `auto` does. Every kind of
shots is tried where the candidates gain nothing, and where they gain 8 points. Beside the verdict stands a paired
t-test that is told which candidate to test, and so has no choice to pay for.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy.special import expit, stdtrit

from acclimate._evaluation.gain import LEVEL, Evidence, estimate_gain, estimate_score, pick, pick_adapted
from acclimate._evaluation.groups import find_distinct, find_groups, sum_by_group
from acclimate._evaluation.metrics import ACCURACY, MACRO_F1, Metric, formula_of
from acclimate._evaluation.sampling import find_skew
from acclimate._runtime.examples import Example

TARGET, POOL, BASELINE, GAIN = 60_000, 500, 0.75, 0.08


class Kind(NamedTuple):
    """Of shots, and of the target that they come from."""

    shots: int = 100
    candidates: int = 3
    group: int = 1  # Answers to each question.
    copies: int = 1  # Of each shot.
    rare: float = 0.5  # The second class's share of the target.
    picks: str = "random"
    tilt: float = 0.0  # What the candidates gain more on the second class, and pay for on the first.
    metric: Metric = ACCURACY


KINDS = {
    "independent": Kind(),
    "independent, 30 shots": Kind(shots=30),
    "independent, 12 candidates": Kind(candidates=12),
    "grouped, 20 questions": Kind(group=5),
    "grouped, 10 questions": Kind(group=10),
    "repeated, 25 texts": Kind(copies=4),
    "skewed 85:15": Kind(rare=0.15),
    "skewed, macro F1": Kind(rare=0.15, metric=MACRO_F1),
    "skewed, F1 of the rare class": Kind(rare=0.15, metric=formula_of("f1:rare")),
    "skewed, balanced shots, prior given": Kind(rare=0.15, picks="prior", tilt=0.12),
    "skewed, balanced shots, no prior": Kind(rare=0.15, picks="balanced", tilt=0.12),
    "suggested": Kind(picks="suggested"),
}


class Target:
    """Each model's probability of each example's true class, with the baseline first."""

    def __init__(self, kind: Kind, gain: float, rng: np.random.Generator) -> None:
        self.kind, self.rng = kind, rng
        self.classes = (rng.random(TARGET) < kind.rare).astype(int)

        def noise(models: int) -> np.ndarray:
            """Half of its variance is the question's."""
            shared = rng.normal(size=(models, TARGET // kind.group)).repeat(kind.group, 1)
            return (shared + rng.normal(size=(models, TARGET))) / 2**0.5

        adapted = 0.55 * noise(1) + 0.35 * noise(kind.candidates)
        margins = noise(1) + np.vstack([0.65 * noise(1), adapted])
        for label, tilt in enumerate((-kind.tilt * kind.rare / (1 - kind.rare), kind.tilt)):
            for model, own in enumerate(margins):
                accuracy = BASELINE + (gain + tilt) * (model > 0)
                own[self.classes == label] -= np.quantile(own[self.classes == label], 1 - accuracy)
        self.truths = expit(2 * margins)
        self.second = np.where(self.classes, self.truths[0], 1 - self.truths[0])  # The baseline's probability.
        self.scores = kind.metric.value(self.outcomes(np.arange(TARGET)).sum(1))

    def outcomes(self, rows: np.ndarray) -> np.ndarray:
        right, gold = self.truths[:, rows] > 0.5, np.eye(2)[self.classes[rows]]
        predicted = np.where(right[..., None], gold, 1 - gold)
        counts = np.stack(np.broadcast_arrays(predicted * gold, predicted, gold), 2)
        if self.kind.metric is MACRO_F1:
            return counts.reshape(*right.shape, -1)
        return counts.sum(-1) if self.kind.metric is ACCURACY else counts[..., 1]

    def draw(self) -> tuple[np.ndarray, np.ndarray]:
        """The shots' rows and weights."""
        kind, rng = self.kind, self.rng
        if kind.picks == "suggested":  # At the rates of `suggest`.
            doubts = np.minimum(self.second, 1 - self.second)
            rates = 0.25 + 0.75 * doubts / doubts.mean()
            rows = rng.choice(TARGET, kind.shots, p=rates / rates.sum())
            return rows, 1 / rates[rows]
        if kind.picks != "random":
            rows = np.concatenate([rng.choice(np.flatnonzero(self.classes == at), kind.shots // 2) for at in (0, 1)])
            shares = np.array([1 - kind.rare, kind.rare] if kind.picks == "prior" else [0.5, 0.5])
            return rows, 2 * shares[self.classes[rows]]
        questions = rng.choice(TARGET // kind.group, kind.shots // kind.group // kind.copies, replace=False)
        rows = (kind.group * np.c_[questions] + np.arange(kind.group)).repeat(kind.copies)
        return rows, np.ones(len(rows))

    def evidence(self) -> Evidence:
        rows, weights = self.draw()
        shots = [Example(str(row // self.kind.group), str(row)) for row in rows.tolist()]
        kept = find_distinct(shots)
        rows, weights, skew = rows[kept], weights[kept], None
        if self.kind.picks in ("random", "balanced"):
            both = (np.c_[1 - self.second[own], self.second[own]] for own in (rows, self.rng.choice(TARGET, POOL)))
            skew = find_skew(next(both), self.classes[rows], next(both))
        outcomes, errors = self.outcomes(rows) * np.c_[weights], (1 - self.truths[:, rows]) ** 2 * weights
        return Evidence(self.kind.metric, outcomes, errors, find_groups([shots[at] for at in kept]), skew)


def _paired_test_helped(evidence: Evidence) -> bool:
    leads = sum_by_group(evidence.outcomes[1, :, 0] - evidence.outcomes[0, :, 0], evidence.groups)
    return leads.mean() > stdtrit(len(leads) - 1, (1 + LEVEL) / 2) * leads.std(ddof=1) / len(leads) ** 0.5


def simulate(kind: Kind, true_gain: float, draws: int, seed: int = 0) -> dict[str, float]:
    """Means over the draws."""
    target, rows = Target(kind, true_gain, np.random.default_rng([seed, round(100 * true_gain)])), []
    for draw in range(draws):
        evidence = target.evidence()
        gain, score = estimate_gain(evidence, draw), estimate_score(evidence, draw)
        gained, scored = target.scores[pick(evidence, pick_adapted)] - target.scores[0], target.scores[pick(evidence)]
        rows.append(
            {
                "covers": gain.low <= gained <= gain.high,
                "width": gain.high - gain.low,
                "error": gain.estimate - gained,
                "helped": gain.outcome == "helped",
                "paired": _paired_test_helped(evidence),
                "score covers": score.low <= scored <= score.high,
                "score width": score.high - score.low,
                "score error": score.estimate - scored,
            }
        )
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=300, help="for each kind of shots and each true gain")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", default="", help="only the kinds of shots whose names start so")
    options = parser.parse_args(arguments)
    header = ["Shots", "Covers the gain", "Width", "Mean error", "False `helped`", "`helped` at +8", "Paired test"]
    header += ["Covers the score", "Width", "Mean error"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for name, kind in KINDS.items():
        if not name.startswith(options.kinds):
            continue
        none, some = (simulate(kind, gain, options.draws, options.seed) for gain in (0, GAIN))
        both = {key: (none[key] + some[key]) / 2 for key in none}
        gain, score = (
            [f"{both[f'{of}covers']:.1%}", f"{100 * both[f'{of}width']:.1f}", f"{100 * both[f'{of}error']:+z.1f}"]
            for of in ("", "score ")
        )
        paired = f"{some['paired']:.0%}" if kind.metric is ACCURACY and kind.picks != "balanced" else ""
        print("|", " | ".join([name, *gain, f"{none['helped']:.1%}", f"{some['helped']:.0%}", paired, *score]), "|")


if __name__ == "__main__":
    main()
