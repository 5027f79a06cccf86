"""Fit `auto` once on each shift, replay `verify` on many draws, and hold each verdict against the truth.

    python benchmarks/verifying.py DATA --shifts products-to-movies
    python benchmarks/verifying.py --simulate 10 20 30

The domain is a shift's target and split together, with their own labels and the two models' predictions. Each draw
takes a new pool from it, with replacement and whole groups at a time, draws verify.csv from that pool, and fills it
in. The true gain and score are those on the whole domain. `--simulate` needs no data and no model: it makes up a
domain for each percentage of texts on which the two models disagree.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acclimate._bench.grid import Run, plan_runs
from acclimate._bench.setup import Setup
from acclimate._bench.suites.shifts import read_with_labels
from acclimate._bench.tables.text import markdown_table
from acclimate._evaluation.choice import choose_metric
from acclimate._evaluation.metrics import ACCURACY, Array, Metric
from acclimate._evaluation.scoring import Scoring
from acclimate._fitting import run as fitting
from acclimate._fitting.verify_sample import count_unseen
from acclimate._runtime.examples import Example
from acclimate._seeds import sample
from acclimate._verify.estimate import estimate
from acclimate._verify.sample import SIZE, Pool, Pooled, number_groups

GAIN = 0.05
TOLERANCE = 0.002  # Of a gain that is set.
RARE_SHARE = 0.15
FEW_LABELS = 30
SIMULATED, SIMULATED_POOL, RIGHT_IF_AGREED = 10_000, 1000, 0.88
COLUMNS = ["True gain", "Width", "Covers", "helped", "Error", "Score's width", "Score covers"]


class Domain(NamedTuple):
    name: str
    texts: list[Pooled]  # With their labels. `rows` is how common each is.
    pool: int  # The size of `fit`'s own. So many of the first texts are the target's.
    metric: Metric
    labels: int = SIZE  # How many rows of verify.csv are filled in.


def fit_domain(run: Run, data: Path, stage_cache: Path) -> Domain:
    contents, cell = fitting.run(replace(run.job, stage_cache=stage_cache), run.inputs), run.cell
    target = read_with_labels(data / cell.name, "target", cell.task, cell.labels, label_sets=cell.label_sets)
    labelled = [example for role, found in run.inputs.examples.items() if role != "target" for example in found]
    unseen = count_unseen(sample(target, len(target), run.job.seed, "probe"), len(target), labelled, ())
    pool = contents.report["verify"]["pool"]
    examples = [example for example, _ in unseen[:pool]] + cell.tests["target"].examples
    texts = list(map(Pooled, examples, *(own.predict(examples) for own in (contents.predictor, contents.baseline))))
    name = cell.name + ", no shots" * ("shots" not in run.inputs.examples)
    return Domain(name, texts, pool, cell.scoring.metric)


def simulate_domain(percent: int) -> Domain:
    """Of two classes. Where the models disagree, each is as likely to be right."""
    rng, texts = random.Random(0), []
    for at in range(SIMULATED):
        gold, wrong = rng.sample("ab", 2)
        agreed = [gold if rng.random() < RIGHT_IF_AGREED else wrong] * 2
        sides = rng.sample("ab", 2) if rng.random() < percent / 100 else agreed
        texts.append(Pooled(Example(str(at), label=gold), *({"label": side} for side in sides)))
    return Domain(f"simulated, {percent}% disagree", texts, SIMULATED_POOL, ACCURACY)


def count(metric: Metric, texts: Sequence[Pooled]) -> Array:
    """[texts, 2, counts]: the model's and the baseline's."""
    found = [[metric.count(text.example, text.prediction), metric.count(text.example, text.baseline)] for text in texts]
    return np.array(found) * np.array([text.rows for text in texts], dtype=float)[:, None, None]


def gain_of(metric: Metric, totals: Array) -> float:
    return float(np.subtract(*metric.value(totals)))


def with_gain(domain: Domain, aim: float) -> Domain | None:
    """Swap the two models' predictions on random texts until the gain is `aim`. They disagree as often as before."""
    texts, counts = list(domain.texts), count(domain.metric, domain.texts)
    totals = counts.sum(0)
    for at in random.Random(0).sample(range(len(texts)), len(texts)):
        swapped = totals - counts[at] + counts[at, ::-1]
        if abs(gain_of(domain.metric, swapped) - aim) < abs(gain_of(domain.metric, totals) - aim):
            totals, texts[at] = (
                swapped,
                texts[at]._replace(prediction=texts[at].baseline, baseline=texts[at].prediction),
            )
    return domain._replace(texts=texts) if abs(gain_of(domain.metric, totals) - aim) < TOLERANCE else None


def repeated(domain: Domain) -> Domain:
    """The text of rank k is 1 / k as common as the first, as in a log of queries."""
    ranks = random.Random(0).sample(range(1, len(domain.texts) + 1), len(domain.texts))
    texts = [text._replace(rows=1 / rank) for text, rank in zip(domain.texts, ranks, strict=True)]
    return domain._replace(texts=texts)


def skewed(domain: Domain) -> Domain | None:
    """Of two classes the first is made rare, and the metric is macro F1."""
    labels = sorted({text.example.label or "" for text in domain.texts})
    if len(labels) != 2:
        return None
    rare, common = ([text for text in domain.texts if text.example.label == label] for label in labels)
    rare = random.Random(0).sample(rare, min(len(rare), round(len(common) * RARE_SHARE / (1 - RARE_SHARE))))
    metric = choose_metric("macro-f1", Scoring(), labels)
    return domain._replace(texts=common + rare, metric=metric)


CASES = {
    "as fitted": lambda domain: domain,
    "gain of 5": lambda domain: with_gain(domain, GAIN),
    "no gain": lambda domain: with_gain(domain, 0),
    "repeated texts": repeated,
    "skewed, macro F1": skewed,
    f"{FEW_LABELS} labels": lambda domain: domain._replace(labels=FEW_LABELS),
}


def draw_pools(domain: Domain, draws: int) -> Iterator[list[Pooled]]:
    """Each text's `id` is its place in the domain."""
    rng, texts = random.Random(0), domain.texts
    groups: dict[int, list[int]] = {}
    for at, group in enumerate(number_groups([text.example for text in texts])):
        groups.setdefault(group, []).append(at)
    for _ in range(draws):
        if len({text.rows for text in texts}) > 1:
            rows = Counter(rng.choices(range(len(texts)), [text.rows for text in texts], k=domain.pool))
            found = [(at, at, times) for at, times in rows.items()]
        else:  # A group that comes up twice stands for two alike ones.
            drawn = rng.choices(list(groups.values()), k=round(domain.pool * len(groups) / len(texts)))
            found = [(at, number, 1) for number, group in enumerate(drawn) for at in group]
        yield [
            texts[at]._replace(example=Example(texts[at].example.text, id=at, doc_id=group), rows=times)
            for at, group, times in found
        ]


def replay(domain: Domain, draws: int) -> list[float]:
    """The values of COLUMNS, as fractions of 1."""
    metric, totals, found = domain.metric, count(domain.metric, domain.texts).sum(0), []
    gain, score = gain_of(metric, totals), float(metric.value(totals[0]))
    for seed, pool in enumerate(draw_pools(domain, draws)):
        drawn = Pool(pool, metric, "the baseline").draw(seed)
        labels = {at: domain.texts[text.example.id].example for at, text in enumerate(drawn.texts[: domain.labels])}
        (estimated, low, high), (_, least, most), _ = estimate(metric, drawn, labels)
        found.append([high - low, low <= gain <= high, low > 0, estimated - gain, most - least, least <= score <= most])
    return [gain, *np.mean(found, axis=0)]


def _row(names: list[str], values: Sequence[float]) -> list[str]:
    return [*names, *(f"{100 * value:z.1f}" for value in values)]


def render(domains: Sequence[Domain], draws: int, cases: Sequence[str] = tuple(CASES)) -> str:
    """In points, or percent of the draws. A mean is over the domains with one label for each text."""
    rows = [["Case", "Domain", *COLUMNS]]
    for case in cases:
        results = [(domain, replay(domain, draws)) for domain in map(CASES[case], domains) if domain]
        rows += [_row([case, domain.name], values) for domain, values in results]
        if classes := [values for domain, values in results if domain.texts[0].example.label is not None]:
            rows.append(_row([case, f"Mean of {len(classes)}"], np.mean(classes, axis=0)))
    parts = [
        ["Domain", "Pool", "Disagree", "Gain on the target", "Gain on the split", "Score on the target", "On the split"]
    ]
    for domain in domains:
        metric, counts = domain.metric, count(domain.metric, domain.texts)
        totals = [part.sum(0) for part in np.split(counts, [domain.pool])]
        values = [(counts[:, 0] != counts[:, 1]).any(1).mean(), *(gain_of(metric, own) for own in totals)]
        parts.append(_row([domain.name, str(domain.pool)], [*values, *(metric.value(own[0]) for own in totals)]))
    return f"{markdown_table(rows)}\n\n{markdown_table(parts)}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--simulate", type=int, nargs="+", default=[], metavar="PERCENT")
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--shifts", nargs="+", default=[], help="all in DATA by default")
    parser.add_argument("--methods", nargs="+", default=["auto", "auto:no-shots"])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--backbone")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--stage-cache", type=Path, default=Path(".stage-cache"))
    options = parser.parse_args(arguments)
    settings = dict(item.split("=", 1) for item in options.set)
    setup = Setup("shifts", split=options.split, backbone=options.backbone, settings=settings)
    if not (options.data or options.simulate):
        parser.error("give DATA or --simulate")
    runs = plan_runs(options.data, setup, options.methods, options.shifts) if options.data else []
    domains = [fit_domain(run, options.data, options.stage_cache) for run in runs]
    print(render([*domains, *map(simulate_domain, options.simulate)], options.draws, options.cases))


if __name__ == "__main__":
    main()
