"""From frozen encoders and examples to the tensors that `_heads` works on, and from its heads back to a model."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from acclimate._encoders.encoder import NetworkEncoder, NetworkPredictor
from acclimate._fitting.problem import Problem
from acclimate._fitting.shortlist import short_name
from acclimate._fitting.subsets import Subsets
from acclimate._heads.labels import Labels
from acclimate._heads.probe import Ensemble, Probe
from acclimate._runtime.encoder import Head
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member, Predictor
from acclimate._training.progress import stage_progress

_ROWS_AT_ONCE = 128  # Between two writes to the cache.


class Probed(NamedTuple):
    """An encoder with the probe on its states."""

    encoder: NetworkEncoder
    probe: Probe
    weight: float = 1.0


def _encode(problem: Problem, encoder: NetworkEncoder, role: str, examples: Sequence[Example]) -> Tensor:
    rows = encoder.preprocessor.rows(examples)
    ordered, firsts = sorted(rows, key=lambda row: -row.length), range(0, len(rows), _ROWS_AT_ONCE)
    title = f"{short_name(encoder.backbone)}: encoding the {role}"
    with stage_progress(title, range(len(firsts)), shown=problem.job.progress and len(firsts) > 1) as advance:
        for done, first in enumerate(firsts, start=1):
            encoder.features(ordered[first : first + _ROWS_AT_ONCE])
            advance(done, f"{min(first + _ROWS_AT_ONCE, len(rows))} rows")
    return encoder.states(rows)


def probe_on(problem: Problem, encoder: NetworkEncoder, subsets: Subsets, start: Head | None = None) -> Probe:
    states = {role: _encode(problem, encoder, role, examples) for role, examples in subsets.items()}
    return Probe.build(problem.tagset, states, encoder.network.feature_blocks, start)


def labels_of(problem: Problem, subsets: Subsets) -> Labels:
    """The shots' come from the `problem`, which may be a fold."""
    read = {role: problem.examples["shots"] if role == "shots" else found for role, found in subsets.items()}
    weights = {
        role: torch.tensor([item.weight for item in found])[problem.task.owners(found)] for role, found in read.items()
    }
    tags, prior = {role: problem.tags(found) for role, found in read.items()}, problem.prior
    return Labels(problem.tagset, tags, weights, torch.tensor(prior) if prior else None, problem.new_tags)


def ensemble_of(probed: Sequence[Probed], labels: Labels) -> Ensemble:
    return Ensemble([item.probe for item in probed], [item.weight for item in probed], labels)


def predictor_of(problem: Problem, probed: Sequence[Probed], heads: Sequence[Head]) -> NetworkPredictor:
    members = [Member(item.encoder, head, item.weight) for item, head in zip(probed, heads, strict=True)]
    return Predictor(problem.task, members)
