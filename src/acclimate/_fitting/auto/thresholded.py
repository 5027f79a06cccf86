"""Heads on frozen encoders for tags that do not exclude each other. A threshold takes the place of class shares."""

from collections.abc import Collection

import torch
from torch import Tensor

from acclimate._fitting.auto.frozen import FrozenHeads
from acclimate._fitting.auto.race import Standing
from acclimate._inference.member import Member

_SHOT_WORTH = 10  # In source texts, as evidence of where the threshold belongs.


class ThresholdedHeads(FrozenHeads):
    def _threshold(self, *shots: tuple[Tensor, Tensor]) -> Tensor:
        """Offsets [tags], from the out-of-fold logits and the tags of the source and of any shots."""
        evidence = [*shots] * _SHOT_WORTH
        source = [probe.held_out["source"] for probe in self._probes if "source" in probe.held_out]
        if source:
            logits = torch.stack([weight * own for weight, own in zip(self._weights, source, strict=True)]).sum(0)
            evidence.append((logits, self._source[0].tags))
        if not evidence:
            return torch.zeros(self._task.tag_count)
        return self._task.threshold_offsets(*map(torch.cat, zip(*evidence, strict=True)))

    def unadapted(self, *, with_prior: bool = False) -> list[Member]:
        return self._members(self._fit([]), 1, self._threshold())

    def _without_shots(self) -> list[Member]:
        return self.unadapted()

    def _with_shots(self, without: Collection[int]) -> list[Member]:
        shots = self._shots(without)
        logits = self._out_of_fold(shots)
        offsets = self._threshold() if logits is None else self._threshold((logits, shots.tags))
        return self._members(self._fit([shots]), 1, offsets)


def heads_for(standing: Standing) -> FrozenHeads:
    return (FrozenHeads if standing.probes[0].task.exclusive else ThresholdedHeads)(standing)
