"""Self-training of probes: they label the target themselves, and learn from the labels that they are surest of."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._heads.labels import Labels, Sample
from acclimate._heads.probe import PENALTY, Change, Probe
from acclimate._heads.shares import estimate_shares, offsets_for_prior
from acclimate._heads.source import offsets_like
from acclimate._runtime.encoder import Head
from acclimate._runtime.tasks import Task

_NEIGHBOURS = 10
_SMOOTHING, _SMOOTHING_STEPS = 0.7, 5
_SUREST = 0.6
_LARGEST_MOVE = 0.5  # Of a logit, for class shares that are only estimated.
_LEAST_UNITS = 200  # Of the target.
_LEAST_UNITS_PER_CLASS = 20
_ROWS_AT_ONCE = 1024


def has_enough_target(task: Task, units: int) -> bool:
    """With less text, the target's classes cannot be told apart."""
    return units >= max(_LEAST_UNITS, _LEAST_UNITS_PER_CLASS * task.group_count)


def find_neighbours(probe: Probe) -> Tensor:
    """[units, neighbours] of the target, by the cosine of their states."""
    states = probe.features["target"]
    states = functional.normalize(states - states.mean(0))

    def nearest(some: Tensor) -> Tensor:
        return (states[some] @ states.T).scatter(1, some[:, None], -torch.inf).topk(_NEIGHBOURS).indices

    return torch.cat([nearest(some) for some in torch.arange(len(states)).split(_ROWS_AT_ONCE)])


def self_train_once(
    probe: Probe, logits: Tensor, neighbours: Tensor, total: int, shots: Sequence[Sample] = ()
) -> Change:
    """A head would learn nothing from its own predictions, so those of alike texts correct them.

    The pseudo-labels weigh as much as `total` units.
    """
    tagset = probe.labels.tagset
    smoothed = own = tagset.probabilities(logits)
    for _ in range(_SMOOTHING_STEPS):
        smoothed = own.lerp(smoothed[neighbours].mean(1), _SMOOTHING)
    labels = probe.labels.with_tags("target", tagset.pseudo_labels(smoothed.log(), _SUREST))
    return probe.fit([*shots, labels.sample("target", total)], 2 * PENALTY)


def _offsets_on_target(labels: Labels, logits: Tensor, usual: Tensor) -> Tensor:
    """[tags], for the user's prior or else for estimated shares. An estimate overshoots toward the extremes, so it
    may go only a little beyond even shares or the `usual` ones.
    """
    tagset = labels.tagset
    if labels.prior is not None:
        return offsets_for_prior(logits, tagset.membership, labels.prior)
    estimated = tagset.share_offsets(estimate_shares(logits, tagset.membership))
    return estimated.clamp(usual.clamp(max=0) - _LARGEST_MOVE, usual.clamp(min=0) + _LARGEST_MOVE)


def self_trained_head(probe: Probe, rounds: int) -> Head:
    labels, change = probe.labels, probe.fit()
    logits = probe.logits(change, "target")
    usual = offsets_like(labels, labels.tags.get("source", logits.argmax(-1)), labels.sample_weights.get("source"))
    offsets = 0 * usual if labels.prior is None else _offsets_on_target(labels, logits, usual)
    neighbours = find_neighbours(probe) if rounds else torch.empty(0)
    for number in range(1, rounds + 1):
        change = self_train_once(probe, logits + offsets, neighbours, labels.size)
        logits = probe.logits(change, "target")
        # While it learns, the shares stay near even ones, or a rare class would get no pseudo-labels.
        offsets = _offsets_on_target(labels, logits, usual * (number == rounds))
    return probe.head(change, offsets)
