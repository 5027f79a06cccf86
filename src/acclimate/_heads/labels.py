"""The tags of a run's units, and the weighted samples that heads are fitted on. They are the same for every encoder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from acclimate._heads.tags import is_labelled, stratified_folds
from acclimate._heads.tagsets import Tagset
from acclimate._runtime.rows import NO_LABEL


class Sample(NamedTuple):
    """Some of a role's units, to train on."""

    role: str
    places: Tensor
    tags: Tensor
    weights: Tensor  # One for each of `tags`.

    def take(self, kept: Tensor) -> Self:
        return self._replace(places=self.places[kept], tags=self.tags[kept], weights=self.weights[kept])

    def folds(self, count: int) -> list[Tensor]:
        """Which units each fold holds out."""
        numbers = stratified_folds(self.tags, count)
        return [numbers == fold for fold in range(min(count, len(numbers)))]


@dataclass(frozen=True)
class Labels:
    tagset: Tagset
    tags: Mapping[str, Tensor]  # By role, the source first. NO_LABEL marks a unit that no head may learn.
    sample_weights: Mapping[str, Tensor]  # [units] by role, as the user gave them.
    prior: Tensor | None = None  # [groups]: the target's class shares, if the user knows them.
    new_tags: tuple[int, ...] = ()  # Those that only the shots have.
    trust: Tensor | None = None  # [source units]: a factor on the weight of each.

    def with_tags(self, role: str, tags: Tensor) -> Self:
        return replace(self, tags={**self.tags, role: tags})

    def trusting(self, trust: Tensor) -> Self:
        tags = self.tags["source"].index_put((trust == 0,), torch.tensor(NO_LABEL))
        return replace(self.with_tags("source", tags), trust=trust)

    @property
    def size(self) -> int:
        """The units that the source counts as, or with none, the first role that there is."""
        return len(next(iter(self.tags.values()))) if self.trust is None else int(self.trust.sum())

    def sample(self, role: str, total: float | None = None) -> Sample:
        """A role's labelled units, with the classes balanced. Together they weigh as much as `total` units would."""
        tags = self.tags[role]
        (places,) = is_labelled(tags).nonzero(as_tuple=True)
        weights = self.tagset.balance(tags[places]) * (total or len(places)) / max(len(places), 1)
        if ((given := self.sample_weights[role][places]) != 1).any():
            if self.tagset.task.exclusive:  # Within each class, so that the classes stay balanced.
                groups = self.tagset.groups(tags[places])
                given = given * (torch.bincount(groups) / torch.bincount(groups, given))[groups]
            weights = weights * (given if weights.ndim == 1 else given[:, None])
        if role == "source" and self.trust is not None:
            weights = weights * self.trust[places].view(-1, *[1] * (tags.ndim - 1))
        return Sample(role, places, tags[places], weights).take(weights > 0 if tags.ndim == 1 else weights.any(-1))
