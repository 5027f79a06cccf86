"""A probe that learns the source and the shots together, and then self-trains on the target."""

import math

import torch
from torch import Tensor

from acclimate._heads.labels import Sample
from acclimate._heads.logistic import fit_temperature
from acclimate._heads.new_classes import useful_names
from acclimate._heads.probe import Probe
from acclimate._heads.source import offsets_like, offsets_to_prior, threshold_offsets
from acclimate._heads.unlabelled import after_shots
from acclimate._runtime.encoder import Head

_FOLDS = 4
_SHOT_FACTOR = 20  # The most source texts that a shot counts as. A fitted head stands in for a source of that size.
_MOST_NEW_WEIGHT = 2  # Of a new class, beside an average old one. Its few shots would else take their texts.
_SHOT_WORTH = 10  # In source texts, as evidence of where the threshold of label sets belongs.


def out_of_fold(probe: Probe, shots: Sample, *others: Sample) -> Tensor | None:
    """[units, tags]: each shot's logits from heads that did not see it, if there are enough."""
    if len(shots.tags) < 2 * _FOLDS:
        return None
    logits = torch.zeros(len(shots.tags), probe.labels.tagset.task.tag_count)
    for out in shots.folds(_FOLDS):
        logits[out] = probe.logits(probe.fit([shots.take(~out), *others]), "shots")[shots.places[out]]
    return logits


def _with_new_classes(probe: Probe, shots: Sample, total: int) -> list[Sample]:
    """The shots with no new class too heavy, and then the classes' names, each as one more shot."""
    labels = probe.labels
    if not (new := labels.new_tags):
        return [shots]
    is_new, totals = torch.isin(shots.tags, torch.tensor(new)), torch.bincount(shots.tags, shots.weights)
    limits = (_MOST_NEW_WEIGHT * total / labels.tagset.task.group_count / totals[shots.tags]).clamp(max=1)
    shots = shots._replace(weights=shots.weights * torch.where(is_new, limits, 1))
    if "names" not in labels.tags or not is_new.any():
        return [shots]
    names = labels.sample("names")
    kept = useful_names(probe.logits(probe.fit(), "names"), names.tags, new)
    if probe.source:  # Which says more of the old classes than their names do.
        kept &= torch.isin(names.tags, torch.tensor(new))
    return [shots, names._replace(weights=shots.weights[is_new].mean().expand(len(kept))).take(kept)]


def pooled_head(probe: Probe, shot_weight: float, *, self_trains: bool) -> Head:
    """All the shots weigh `shot_weight` times as much as all the source, unless they are too few for that."""
    labels = probe.labels
    total = labels.size * (_SHOT_FACTOR if probe.start and not probe.source else 1)
    most = math.inf if labels.tagset.task.unit == "word" else _SHOT_FACTOR * len(labels.sample("shots").tags)
    shots = labels.sample("shots", min(shot_weight * total, most))
    if not labels.tagset.task.exclusive:
        held_out = out_of_fold(probe, shots)
        evidence = [] if held_out is None else [(held_out, shots.tags)] * _SHOT_WORTH
        return probe.head(probe.fit([shots]), threshold_offsets(probe, evidence))
    shots, *names = _with_new_classes(probe, shots, total)
    change, held_out = probe.fit([shots, *names]), out_of_fold(probe, shots)
    factor = 1.0 if held_out is None else fit_temperature(held_out, shots.tags, torch.ones(len(held_out)))[0]
    if labels.prior is None:
        offsets = offsets_like(labels, shots.tags)
    else:
        offsets = offsets_to_prior(labels, [*probe.source, shots])
    return after_shots(probe, change, offsets, factor) if self_trains else probe.head(change, offsets, factor)
