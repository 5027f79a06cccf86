"""Learning from a labeller whose errors depend on the class (Dawid and Skene, 1979, with a probe as the prior).

A unit with features x and machine label z has the true tag y with probability q(y) ∝ p(x | y) π(y) C[y, z]. Heads that
have not seen z give p(x | y) up to a factor, and EM finds the class shares π and the labeller's confusion matrix C.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._heads.labels import Labels, Sample
from acclimate._heads.logistic import fit_temperature
from acclimate._heads.pooling import out_of_fold
from acclimate._heads.probe import PENALTY, Probe
from acclimate._heads.source import offsets_like, offsets_to_prior
from acclimate._runtime.encoder import Head

ROLE = "machine-labels"
_FOLDS, _EM_STEPS = 3, 20
_PENALTIES = (8 * PENALTY, PENALTY)  # By round. The first has all the wrong labels, and must not learn them.
_PSEUDO_COUNT = 10  # Pulls each row of C toward that of a labeller whose errors ignore the class.
_WEIGHT, _MOST_UNIT_WEIGHT = 2, 6  # Of all the machine labels beside all the source, and of one beside one.


class Denoised(NamedTuple):
    tags: Tensor  # The likeliest true ones.
    weights: Tensor  # The probability of each of `tags`.
    right: Tensor  # The probability of each of the labeller's.
    held_out: Tensor  # [units, tags]: the cross-fitted logits that these came from.


def posterior(likelihoods: Tensor, given: Tensor) -> Tensor:
    """q [..., units, classes], from p(x | y) and the one-hot machine labels, both of that shape."""
    found, said = (given + functional.normalize(likelihoods, p=1, dim=-1)) / 2, given.mean(-2, keepdim=True)
    for _ in range(_EM_STEPS):
        counts, shares = found.mT @ given, found.mean(-2, keepdim=True)
        agreement, chance = (found * given).sum(-1, keepdim=True).mean(-2, keepdim=True), shares @ said.mT
        kappa = ((agreement - chance) / (1 - chance).clamp(min=1e-6)).clamp(0, 0.99)
        prior = kappa * torch.eye(given.shape[-1]) + (1 - kappa) * said
        confusion = functional.normalize(counts + _PSEUDO_COUNT * prior, p=1, dim=-1)
        found = functional.normalize(likelihoods * (found.sum(-2, keepdim=True) + 1) * (given @ confusion.mT), 1, -1)
    return found


def _total(labels: Labels) -> int:
    return max(labels.size, len(labels.tags[ROLE]))


def _sample(labels: Labels, tags: Tensor, weights: Tensor) -> Sample:
    sample = labels.with_tags(ROLE, tags).sample(ROLE, min(_WEIGHT * _total(labels), _MOST_UNIT_WEIGHT * len(tags)))
    return sample._replace(weights=sample.weights * weights[sample.places])


def _shots(labels: Labels, shot_weight: float) -> list[Sample]:
    return [labels.sample("shots", shot_weight * _total(labels))] if shot_weight and "shots" in labels.tags else []


def denoise(probe: Probe, folds: Tensor, shot_weight: float, rounds: int | None = None) -> Denoised:
    """Each round's heads learn the source, the shots, and the last round's tags of the other `folds` [units]."""
    labels, given, shots = probe.labels, probe.labels.tags[ROLE], _shots(probe.labels, shot_weight)
    found = Denoised(given, torch.ones(given.shape), torch.ones(given.shape), torch.empty(0))
    for penalty in _PENALTIES[:rounds]:
        sample, logits = _sample(labels, found.tags, found.weights), torch.zeros_like(probe.start_logits[ROLE])
        for fold in range(_FOLDS):
            out = folds % _FOLDS == fold
            logits[out] = probe.logits(probe.fit([*shots, sample.take(~out[sample.places])], penalty), ROLE)[out]
        likelihoods = labels.tagset.probabilities(logits).clamp(1e-6, 1 - 1e-6)
        if labels.tagset.task.exclusive:  # By Bayes' rule, with the shares that the heads trained on.
            parts = [*probe.source, *shots, sample]
            shares = sum(torch.bincount(part.tags, part.weights, logits.shape[1]) for part in parts) + 1
            chances = posterior(likelihoods / shares, labels.tagset.truths(given).float())
        else:  # Each label is a problem of two classes, which the heads saw balanced.
            both = torch.stack([1 - likelihoods.T, likelihoods.T], dim=-1)
            chances = posterior(both, functional.one_hot(given.T, 2).float()).transpose(0, 1)
        weights, tags = chances.max(-1)
        found = Denoised(tags, weights, chances.gather(-1, given[..., None])[..., 0], logits)
    return found


def denoised_head(probe: Probe, found: Denoised, shot_weight: float) -> Head:
    labels, factor = probe.labels, 1.0
    shots, sample = _shots(labels, shot_weight), _sample(labels, found.tags, found.weights)
    change = probe.fit([*shots, sample])
    if not labels.tagset.task.exclusive:
        return probe.head(change, labels.tagset.threshold_offsets(found.held_out, found.tags))
    if shots and (held_out := out_of_fold(probe, shots[0], sample)) is not None:  # Wrong labels make a head unsure.
        factor = fit_temperature(held_out, shots[0].tags, torch.ones(len(held_out)))[0]
    if labels.prior is not None:
        offsets = offsets_to_prior(labels, [*probe.source, *shots, sample])
    elif shots:
        offsets = offsets_like(labels, shots[0].tags)
    else:  # Some of the labeller's bias is left in its shares, so they count half.
        offsets = offsets_like(labels, found.tags) / 2
    return probe.head(change, offsets, factor)


def only(probe: Probe, kept: Tensor) -> Probe:
    """The probe with only the `kept` [units] of the machine-labelled ones."""

    def cut(table: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {**table, ROLE: table[ROLE][kept]}

    labels = replace(probe.labels, tags=cut(probe.labels.tags), sample_weights=cut(probe.labels.sample_weights))
    return replace(probe, labels=labels, features=cut(probe.features), start_logits=cut(probe.start_logits))
