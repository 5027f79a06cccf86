"""What adapting without labels gains when the target's class shares change (after RLSbench, Garg et al. 2023).

    python benchmarks/class_shares.py DATA/youtube-to-sms DATA/storms-to-fires ...

Each target is thinned to shares drawn from a Dirichlet around its own. The gain over the source's head is scored on
`dev` weighted to the shares of the thinned text (matched), and on `dev` as it is (unmatched). The score is accuracy,
or micro F1 for label sets. The encoder is the default's, and its states come from the cache after the first run.
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples
from acclimate._fitting.candidates import SelfTrainedProbe
from acclimate._fitting.probes import Probed
from acclimate._fitting.problem import Problem
from acclimate._fitting.shortlist import load_shortlist
from acclimate._fitting.start import start_anew
from acclimate._fitting.validation import plan_job
from acclimate._fitting.without_labels import without_labels
from acclimate._heads.label_free.adjustment import Floats, Integers
from acclimate._runtime.encoder import Head

CONCENTRATIONS, DRAWS, FEWEST_KEPT = (0.5, 3, 10), 3, 200


class Split(NamedTuple):
    states: Floats  # [texts, features]
    marks: Floats  # [texts, labels]: 1 for each label of a text. A label that the source lacks has no column.


def thin(classes: Integers, concentration: float, rng: np.random.Generator) -> Integers:
    """Return the most rows that have the drawn shares. If those are too few, classes that have rows left give more."""
    present, counts = np.unique(classes, return_counts=True)
    shares = rng.dirichlet(concentration * counts / counts.sum()) + 1e-9
    size = (counts / shares).min()
    while (kept := np.minimum(counts, np.round(size * shares)).astype(int)).sum() < FEWEST_KEPT:
        size *= 1.02
    parts = (rng.permutation(np.flatnonzero(classes == own))[:count] for own, count in zip(present, kept, strict=True))
    return np.concatenate(list(parts))


def cases(target: Split, dev: Split, seed: int) -> Iterator[tuple[Integers, Floats]]:
    """Yield the target's rows and the matching weights of `dev`. A text with several labels goes by its rarest."""
    yield np.arange(len(target.marks)), np.ones(len(dev.marks))
    rng, rates = np.random.default_rng(seed), target.marks.mean(0) + 1e-3
    classes, in_dev = (np.where(own.marks.any(1), (own.marks / rates).argmax(1), len(rates)) for own in (target, dev))
    for concentration in np.repeat(CONCENTRATIONS, DRAWS if len(classes) > FEWEST_KEPT else 0):
        rows = thin(classes, concentration, rng)
        yield rows, np.bincount(classes[rows], minlength=len(rates) + 1)[in_dev] / np.bincount(in_dev)[in_dev]


def score(head: Head, dev: Split, weights: Floats, sets: bool) -> Floats:
    """Matched and unmatched, in points."""
    logits, both = head.logits(dev.states), np.stack([weights, np.ones(len(weights))])
    given = logits > 0 if sets else np.eye(logits.shape[1])[logits.argmax(1)]
    out_of = (given.sum(1) + dev.marks.sum(1)) / 2 if sets else np.ones(len(given))
    return 100 * (both @ (given * dev.marks).sum(1)) / np.maximum(both @ out_of, 1e-9)


def measure(shift: Path, seed: int) -> tuple[float, Floats]:
    """Return the baseline's score, and the gains [cases, 2]. The first case is the shift as it is."""
    inputs = read_inputs({role: [shift / f"{role}.jsonl"] for role in ("source", "target")}, options_by_role({}))
    problem = Problem.of(plan_job(inputs, "auto"), inputs)
    start, sets = start_anew(problem, load_shortlist(problem)), inputs.label_sets
    (encoder,), probe = start.probed

    def split(examples: list) -> Split:
        given = [example.labels or [example.label] for example in examples]
        marks = np.array([[name in own for name in inputs.labels] for own in given], np.float32)
        return Split(encoder.encode(examples).values, marks)

    # The target's labels decide only which texts each case has.
    by_row = {example.row: example for example in read_examples(shift / "target.jsonl", ReadOptions())}
    target = split([by_row[example.row] for example in start.subsets["target"]])
    dev, gains = split(read_examples(shift / "dev.jsonl", ReadOptions())), []
    for rows, weights in cases(target, dev, seed):
        texts = {"target": [start.subsets["target"][at] for at in rows]}
        tables = {name: getattr(probe, name) for name in ("features", "start_logits")}
        thinned = replace(probe, **{name: own | {"target": own["target"][rows]} for name, own in tables.items()})
        case = replace(problem, examples=problem.examples | texts)
        begun = replace(start, probed=Probed([encoder], thinned), subsets=start.subsets | texts)
        candidates = [item for item in [SelfTrainedProbe("probe")] if item.applies(case, begun)]
        models = start.baseline, without_labels(case, begun, candidates).predictor
        before, after = (score(model.members[0].head, dev, weights, sets) for model in models)
        gains.append(after - before)
    return before[1], np.array(gains)


def summarise(gains: Floats) -> str:
    return " | ".join(f"{own.mean():+.1f} | {own.min():+.1f} | {(own < -2).mean():.0%}" for own in gains.T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    warnings.simplefilter("ignore")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("shifts", nargs="+", type=Path, metavar="SHIFT")
    arguments, every = parser.parse_args(), []
    print(
        "| Shift | Baseline | As it is | Matched: mean | worst | lose over 2 | Unmatched: mean | worst | lose over 2 |"
    )
    print("|---" * 9 + "|")
    for shift in arguments.shifts:
        baseline, gains = measure(shift, arguments.seed)
        every.append(gains)
        print(f"| {shift.name} | {baseline:.1f} | {gains[0, 0]:+.1f} | {summarise(gains)} |", flush=True)
    print(f"| All {sum(map(len, every))} cases | | | {summarise(np.concatenate(every))} |")


if __name__ == "__main__":
    main()
