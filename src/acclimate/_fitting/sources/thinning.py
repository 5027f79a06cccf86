"""Starting a recipe from the sources' weights: each source example stays with its weight as the probability."""

import random
from dataclasses import replace

from acclimate._fitting.builder import Builder
from acclimate._fitting.sources.appraisal import Appraisal, build_appraiser
from acclimate._seeds import derive_seed
from acclimate._training.learner import Learner


def thin_sources(builder: Builder, learners: list[Learner]) -> Appraisal:
    """Take the others from the learners' rows, unless none would be left."""
    appraiser = build_appraiser(builder, learners[0])
    trust = appraiser.sources.weigh(appraiser.units(builder.examples["shots"]))
    rng = random.Random(derive_seed(builder.job.seed, "thin"))
    kept = [rng.random() < weight for weight in appraiser.weights(trust, builder.examples["source"])]
    if not any(kept):
        return Appraisal(appraiser, trust, "shots")
    for learner in learners:
        rows = learner.context.rows
        source = [row for row in rows["source"] if kept[row.example]]
        learner.loop.context = replace(learner.context, rows={**rows, "source": source})
    return Appraisal(appraiser, trust, "shots", list(map(float, kept)))
