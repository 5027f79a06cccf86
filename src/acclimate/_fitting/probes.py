"""From frozen encoders and examples to the tensors that `_heads` works on, and from its head back to a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from acclimate._encoders.encoder import NetworkEncoder, NetworkMember, NetworkPredictor
from acclimate._fitting.problem import Problem
from acclimate._fitting.shortlist import short_name
from acclimate._fitting.subsets import Subsets
from acclimate._heads.labels import Labels
from acclimate._heads.probe import Probe
from acclimate._runtime.encoder import Head
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member, Predictor
from acclimate._training.progress import stage_progress

_ROWS_AT_ONCE = 128  # For each process, between two writes to the cache.


class Probed(NamedTuple):
    """A probe with the encoder that it reads. A stored model may have several, whose states are put side by side."""

    encoders: Sequence[NetworkEncoder]
    probe: Probe

    def for_fold(self, problem: Problem) -> Probe:
        """The probe with the shots' labels as the `problem` has them."""
        return replace(self.probe, labels=self.probe.labels.with_tags("shots", problem.tags(problem.examples["shots"])))

    def predictor(self, head: Head) -> NetworkPredictor:
        ends = np.cumsum([encoder.network.last_layer.in_features for encoder in self.encoders])
        weights = np.split(head.weight * len(ends), ends[:-1], axis=1)
        members = [Member(encoder, Head(own, head.bias)) for encoder, own in zip(self.encoders, weights, strict=True)]
        return Predictor(self.probe.labels.tagset.task, members)


def _encode(problem: Problem, encoder: NetworkEncoder, role: str, examples: Sequence[Example]) -> Tensor:
    rows, size = encoder.preprocessor.rows(examples), _ROWS_AT_ONCE * problem.job.processes.size
    size *= 1 if problem.job.device.type == "cpu" else 16
    ordered, firsts = sorted(rows, key=lambda row: -row.length), range(0, len(rows), size)
    title = f"{short_name(encoder.backbone)}: encoding the {role}"
    with stage_progress(title, range(len(firsts)), shown=problem.job.progress and len(firsts) > 1) as advance:
        for done, first in enumerate(firsts, start=1):
            encoder.features(ordered[first : first + size])
            advance(done, f"{min(first + size, len(rows))} rows")
    return encoder.states(rows)


def _labels(problem: Problem, subsets: Subsets) -> Labels:
    weights = {
        role: torch.tensor([item.weight for item in found])[problem.task.owners(found)]
        for role, found in subsets.items()
    }
    tags, prior = {role: problem.tags(found) for role, found in subsets.items()}, problem.prior
    return Labels(problem.tagset, tags, weights, torch.tensor(prior) if prior else None, problem.new_tags)


def probe_encoder(problem: Problem, encoder: NetworkEncoder, subsets: Subsets) -> Probed:
    """A new head, cross-validated."""
    states = {role: _encode(problem, encoder, role, examples) for role, examples in subsets.items()}
    return Probed(
        [encoder], Probe.build(_labels(problem, subsets), states, encoder.network.feature_blocks).cross_validated()
    )


def probe_members(problem: Problem, members: Sequence[NetworkMember], subsets: Subsets) -> Probed:
    """One that starts from the weighted mean of fitted heads."""
    encoders, total = [member.encoder for member in members], sum(member.weight for member in members)
    heads = [member.head.scaled(member.weight / total) for member in members]
    start = Head(np.hstack([head.weight for head in heads]), np.sum([head.bias for head in heads], axis=0))
    blocks = [(width, spread / len(members) ** 0.5) for own in encoders for width, spread in own.network.feature_blocks]
    states = {
        role: torch.cat([_encode(problem, encoder, role, examples) for encoder in encoders], dim=1)
        for role, examples in subsets.items()
    }
    return Probed(encoders, Probe.build(_labels(problem, subsets), states, blocks, start))
