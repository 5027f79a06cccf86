"""What an engine changes beside float32, for the default's encoder and the head that learns the source alone.

    python benchmarks/engines.py int8 DATA/youtube-to-sms DATA/wikipedia-to-twitter ...

The share of `dev` with the same label is for one head, fitted in float32. For spans it counts words, and for label
sets each label of each text. The two scores are of heads that were fitted and used on one engine throughout.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples
from acclimate._fitting.problem import Problem
from acclimate._fitting.shortlist import load_shortlist
from acclimate._fitting.start import start_anew
from acclimate._fitting.validation import plan_job
from acclimate._runtime.examples import LABEL_THRESHOLD


def measure(shift: Path, engine: str) -> tuple[float, float, float]:
    """Return the percentage with the same label, the score in float32, and that on the engine."""
    inputs = read_inputs({role: [shift / f"{role}.jsonl"] for role in ("source", "target")}, options_by_role({}))
    dev, models, scores = read_examples(shift / "dev.jsonl", ReadOptions()), [], []
    for name in ("float32", engine):
        problem = Problem.of(plan_job(inputs, "auto", engine=name), inputs)
        models.append(start_anew(problem, load_shortlist(problem)).baseline)
        scores.append(100 * float(problem.metric.value(problem.metric.counts(dev, models[-1].predict(dev)).sum(0))))
    (member,) = models[0].members
    moved = replace(models[0], members=[replace(member, encoder=member.encoder.on_engine(engine).cached())])
    found = [model.probabilities(dev) for model in (models[0], moved)]
    exact, other = (own.argmax(-1) if problem.task.exclusive else own > LABEL_THRESHOLD for own in found)
    return 100 * float((exact == other).mean()), *scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine")
    parser.add_argument("shifts", nargs="+", type=Path, metavar="SHIFT")
    arguments, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    print(f"| Shift | Same label | float32 | {arguments.engine} |\n|---|---|---|---|")
    for shift in arguments.shifts:
        rows.append(measure(shift, arguments.engine))
        print("| {} | {:.1f}% | {:.1f} | {:.1f} |".format(shift.name, *rows[-1]), flush=True)
    print("| Mean | {:.1f}% | {:.2f} | {:.2f} |".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
