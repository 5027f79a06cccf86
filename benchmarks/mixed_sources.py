"""Fit on several sources of unknown worth, and print the score and what each source was found to be worth.

python benchmarks/mixed_sources.py SHIFT_FOLDER SOURCE... --shots FILE --split dev --draws 5

The first fit has the given shots. Each further one draws as many from the shift's own.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

from acclimate._api.model import Model
from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._fitting.run import run
from acclimate._fitting.validation import plan_job
from acclimate._seeds import sample


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shift", type=Path)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--shots", type=Path, required=True)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--stage-cache", type=Path, default=Path(".stage-cache"))
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    given = {"source": options.sources, "shots": [options.shots], "target": [options.shift / "target.jsonl"]}
    inputs = read_inputs(given, options_by_role({}))
    pool = read_inputs({"shots": [options.shift / "shots.jsonl"]}, options_by_role({})).examples["shots"]
    job = replace(plan_job(inputs, options.method), stage_cache=options.stage_cache)
    for draw in range(options.draws):
        shots = sample(pool, len(inputs.examples["shots"]), draw) if draw else inputs.examples["shots"]
        model = Model(run(job, replace(inputs, examples=inputs.examples | {"shots": shots})))
        accuracy = model.evaluate(options.shift / f"{options.split}.jsonl")["accuracy"]
        print(f"draw {draw}: {100 * accuracy:.1f}", model.report.get("verdict", {}).get("chosen", ""))
        for source in model.report.get("sources", ()):
            flags = [name for name in ("inverted", "noisy") if source[name]]
            print(f"  {source['name']}: worth {source['worth']:+.2f}, weight {source['weight']:.2f}", *flags)


if __name__ == "__main__":
    main()
