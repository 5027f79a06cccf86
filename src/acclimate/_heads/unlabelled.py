"""The label-free step, for a head on a probe's encoder."""

from typing import NamedTuple

import torch
from torch import Tensor

from acclimate._heads.label_free.adjustment import Adjustment, Texts
from acclimate._heads.label_free.boundary import Target, pseudo_labels
from acclimate._heads.label_free.clusters import Source
from acclimate._heads.label_free.label_sets import threshold_drop
from acclimate._heads.label_free.self_training import self_train
from acclimate._heads.label_free.shares import offsets_for_shares, predicted_shares
from acclimate._heads.probe import Change, Probe
from acclimate._heads.source import source_offsets
from acclimate._runtime.encoder import Head


class Outcome(NamedTuple):
    head: Head | None  # None if it should stay as it is.
    reason: str
    cluster_weight: float = 0.0


def texts_of(probe: Probe, role: str, logits: Tensor) -> Texts:
    return Texts(probe.features[role].numpy(), logits.numpy())


def adjusted(probe: Probe, head: Head, adjustment: Adjustment) -> Head:
    change = torch.tensor(adjustment.weight).float(), torch.tensor(adjustment.bias).float()
    return probe.scaler.to_head(change, head.scaled(adjustment.scale))


def after_shots(probe: Probe, change: Change, offsets: Tensor, factor: float) -> Head:
    """The shots have placed the boundary, so it only turns."""
    target = texts_of(probe, "target", factor * probe.logits(change, "target") + offsets)
    return adjusted(probe, probe.head(change, offsets, factor), self_train(target).adjustment)


def without_shots(probe: Probe) -> Outcome:
    labels, offsets = probe.labels, source_offsets(probe)
    head = probe.head(probe.on_source, offsets)
    target = texts_of(probe, "target", probe.logits(probe.on_source, "target") + offsets)
    held_out = None if probe.held_out is None else (probe.held_out + offsets).numpy()
    if not labels.tagset.task.exclusive:
        if held_out is None:
            return Outcome(None, "only a head that this run fits on a source shows how labels are usually given")
        if not (drop := threshold_drop(held_out, target.logits)):
            return Outcome(None, "the target shows no sign of more or fainter labels than the source")
        return Outcome(
            head.shifted(drop), "The threshold was lowered, since the target's labels are more frequent or fainter."
        )
    source = None
    if probe.source:
        texts = texts_of(probe, "source", probe.logits(probe.on_source, "source") + offsets)
        source = Source(texts, labels.tags["source"].numpy(), held_out)
    adapted = self_train(target, source, None if labels.prior is None else labels.prior.numpy())
    return Outcome(adjusted(probe, head, adapted.adjustment), adapted.reason, adapted.cluster_weight)


def taught(probe: Probe, head: Head, logits: Tensor, teacher: Tensor) -> Head:
    """The `head`, which gives these `logits` on the target, turned toward a teacher's and brought to its shares."""
    turned, left_out = Target(texts_of(probe, "target", logits)).turn(pseudo_labels(teacher.numpy()))
    return adjusted(probe, head, turned.shifted(offsets_for_shares(left_out, predicted_shares(teacher.numpy()))))
