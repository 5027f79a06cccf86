"""Setting an encoder up for training: its rows of tokens, and the loop that runs stages on them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from acclimate._encoders.encoder import NetworkEncoder, NetworkMember, NetworkPredictor
from acclimate._evaluation.scoring import scoring_for
from acclimate._fitting.encoders import EncoderSpec, build_encoder
from acclimate._fitting.problem import Problem
from acclimate._heads.tags import as_tags
from acclimate._methods.stage import Context
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Predictor
from acclimate._runtime.rows import Row
from acclimate._seeds import digest, hash_code
from acclimate._training.checkpoints import Lineage
from acclimate._training.devices import seed_torch
from acclimate._training.learner import Learner
from acclimate._training.loop import Loop


def labelled_rows(problem: Problem, encoder: NetworkEncoder, examples: Sequence[Example]) -> list[Row]:
    """Rows with their examples' tags, domains and weights."""
    tags = iter(as_tags(problem.tags(examples)))
    pairs = ((row, examples[row.example]) for row in encoder.preprocessor.rows(examples))
    return [
        replace(row, labels=tuple(islice(tags, len(row.labels))), domain=example.domain, weight=example.weight)
        for row, example in pairs
    ]


def context_for(problem: Problem, encoder: NetworkEncoder) -> Context:
    examples, new = {**problem.examples, "names": problem.names}, problem.new
    rows = {role: labelled_rows(problem, encoder, found) for role, found in examples.items() if found}
    other = problem.task.labels.index(new.other) if new.other and new.other_is_new else None
    return Context(encoder, problem.task, rows, problem.prior, problem.job.start is not None, problem.new_tags, other)


def score_on_source(problem: Problem, predictor: NetworkPredictor) -> dict[str, float]:
    dev = problem.examples.get("source-dev")
    return scoring_for(problem.task).headline(dev, predictor.predict(dev)) if dev else {}


def _learner(problem: Problem, encoder: NetworkEncoder, name: str | None, *, adds_recall_offsets: bool) -> Learner:
    """Any but the first of a run has a `name`."""
    job = problem.job

    def log_scores() -> dict[str, float]:
        scores = score_on_source(problem, Predictor(problem.task, [learner.member()]))
        return {f"source_dev_{metric}": value for metric, value in scores.items()}

    only_head_learns = encoder.frozen and job.settings.tuning == "frozen"
    context = context_for(problem, encoder.cached() if only_head_learns else encoder)
    key = digest(hash_code(), job.seed, job.device.type, encoder.network.fingerprint())
    lineage, evaluate = (Lineage((name,), key), dict) if name else (Lineage((), key), log_scores)
    learner = Learner(
        Loop(context, job.seed, evaluate, problem.checkpoints, lineage, job.progress, name), adds_recall_offsets
    )
    return learner


def new_learner(problem: Problem, spec: EncoderSpec) -> Learner:
    encoder = build_encoder(problem.job, problem.inputs, problem.task, spec)
    encoder.network.start_at_prior(problem.tagset.count_tags(problem.tags(problem.labelled)))
    return _learner(problem, encoder, None, adds_recall_offsets=True)


def learner_from(problem: Problem, member: NetworkMember, name: str | None, *, unfreeze: bool) -> Learner:
    """One that goes on from a fitted member, and at first predicts the same."""
    job, was_tuned = problem.job, not member.encoder.frozen
    encoder = member.encoder.with_head(member.head.shifted(-problem.tagset.recall_offsets * was_tuned))
    if unfreeze and not was_tuned:
        seed_torch(job.device, job.seed, "network")
        encoder = replace(encoder, network=encoder.transformer.unfrozen(job.settings.tuning))
    if encoder.network.shape.came_fine_tuned:  # Few of its words are seen, and their table may be most of its weights.
        encoder.transformer.encoder.get_input_embeddings().requires_grad_(False)
    return _learner(problem, encoder, name, adds_recall_offsets=was_tuned)
