"""The unadapted head, and the offsets that put class shares or a threshold back into a head that learned without."""

from collections.abc import Sequence

import torch
from torch import Tensor

from acclimate._heads.labels import Labels, Sample
from acclimate._heads.probe import Probe
from acclimate._heads.shares import bayes_offsets
from acclimate._runtime.encoder import Head


def offsets_like(labels: Labels, tags: Tensor, weights: Tensor | None = None) -> Tensor:
    """[tags], for a domain whose classes are as common as among these. Units with no label do not count."""
    tagset, known = labels.tagset, tags >= 0
    weights = None if weights is None else weights[known]
    counts = torch.bincount(tagset.groups(tags[known]), weights, minlength=tagset.task.group_count) + 1
    return tagset.share_offsets(counts / counts.sum())


def offsets_to_prior(labels: Labels, samples: Sequence[Sample]) -> Tensor:
    """[tags], from the shares of the samples that heads trained on to the user's."""
    assert labels.prior is not None
    tagset, count = labels.tagset, labels.tagset.task.group_count
    trained = torch.stack([torch.bincount(tagset.groups(item.tags), item.weights, count) for item in samples]).sum(0)
    return bayes_offsets(tagset.membership, (trained + 0.5) / (trained + 0.5).sum(), labels.prior)


def threshold_offsets(probe: Probe, evidence: Sequence[tuple[Tensor, Tensor]] = ()) -> Tensor:
    """[tags], for label sets: from out-of-fold logits with their tags, the source's and any other `evidence`."""
    if (held_out := probe.held_out) is not None:
        evidence = [*evidence, (held_out, probe.source[0].tags)]
    tagset = probe.labels.tagset
    if not evidence:
        return torch.zeros(tagset.task.tag_count)
    return tagset.threshold_offsets(*map(torch.cat, zip(*evidence, strict=True)))


def source_offsets(probe: Probe) -> Tensor:
    """[tags]: the source's class shares or threshold. A head that came fitted has its own."""
    labels = probe.labels
    if probe.start:
        return torch.zeros(labels.tagset.task.tag_count)
    if not labels.tagset.task.exclusive:
        return threshold_offsets(probe)
    return offsets_like(labels, labels.tags["source"], labels.sample_weights["source"])


def source_head(probe: Probe, *, meets_prior: bool = False) -> Head:
    """The head that saw the source alone, or that came fitted."""
    by_prior = meets_prior and probe.labels.prior is not None
    return probe.head(
        probe.on_source, offsets_to_prior(probe.labels, probe.source) if by_prior else source_offsets(probe)
    )
