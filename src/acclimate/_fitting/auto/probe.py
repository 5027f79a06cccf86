"""Linear heads on the states of one frozen encoder. The states are computed once, and a head then takes moments."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._data.examples import Example
from acclimate._encoders.logistic import Head, calibrate, solve, standardise
from acclimate._inference.member import Member
from acclimate._inference.units import unit_features
from acclimate._tasks.batch import NO_LABEL, Row, unit_examples, unit_tags
from acclimate._tasks.tags import deal_tags, is_labelled
from acclimate._training.learner import Learner
from acclimate._training.progress import stage_progress

PENALTY = 1.0  # Under a shift, a head that fits the source more closely does no better.
_FOLDS = 3
_ROWS_AT_ONCE = 128  # Between two checkpoints.
_ABSENT = -1e4


class Labelled(NamedTuple):
    """Some of a role's units, to train on."""

    role: str
    places: Tensor
    tags: Tensor
    weights: Tensor  # One for each of `tags`.

    def take(self, kept: Tensor) -> Self:
        return self._replace(places=self.places[kept], tags=self.tags[kept], weights=self.weights[kept])

    def split(self, folds: int) -> list[Tensor]:
        """Which units each fold holds out, dealt tag by tag."""
        dealt = deal_tags(self.tags, folds)
        return [dealt == fold for fold in range(min(folds, len(dealt)))]


def _encode(base: Learner, role: str, rows: Sequence[Row]) -> Tensor:
    """In blocks that depend on the rows alone, so that a resumed run batches them as the first did."""
    network, task = base.context.network, base.context.task
    ordered = sorted(rows, key=lambda row: -row.length)
    firsts = range(0, len(rows), _ROWS_AT_ONCE)
    title = f"{base.loop.branch_name or base.member.backbone}: encoding the {role}"
    with stage_progress(title, range(len(firsts)), shown=base.loop.progress and len(firsts) > 1) as advance:
        for done, first in enumerate(firsts, start=1):
            unit_features(network, task, ordered[first : first + _ROWS_AT_ONCE])
            advance(done, f"{min(first + _ROWS_AT_ONCE, len(rows))} rows")
    return unit_features(network, task, rows)


class Probe:
    """Each head is a change to the network's own, which is zero unless the network came fitted."""

    def __init__(self, base: Learner, examples: Mapping[str, Sequence[Example]]) -> None:
        self.base, network, self.task = base, base.context.network, base.context.task
        if not base.context.fitted:
            network.rescale(0, torch.zeros(self.task.tag_count))
        rows = {role: found for role, some in examples.items() if (found := self.task.encode(some))}
        states = {role: _encode(base, role, found) for role, found in rows.items()}
        self.tags = {role: unit_tags(found) for role, found in rows.items()}
        self.owners = {role: unit_examples(found) for role, found in rows.items()}
        self.weights = {
            role: torch.tensor([item.weight for item in examples[role]])[self.owners[role]] for role in rows
        }
        self._mean, self._factors = standardise(next(iter(states.values())), network.feature_blocks)
        self._read = self._factors > 0
        self.features = {role: ((found - self._mean) * self._factors)[:, self._read] for role, found in states.items()}
        own = [part.detach().cpu() for part in (network.last_layer.weight, network.last_layer.bias)]
        self._own_logits = {role: functional.linear(found, *own) for role, found in states.items()}
        self.source_head: Head | None = None
        self.held_out: dict[str, Tensor] = {}  # Out-of-fold `logits` of the labelled units, by role.
        self.factor = 1.0  # Makes its logits as sure as they deserve to be.
        self.loss = 1.0  # On held-out units, as a share of the loss of guessing.
        self.trust: Tensor | None = None  # [source units]: a factor on the weight of each.

    def trusting(self, trust: Tensor) -> Self:
        probe, tags = copy(self), self.tags["source"].index_put((trust == 0,), torch.tensor(NO_LABEL))
        probe.trust, probe.tags, probe.held_out = trust, self.tags | {"source": tags}, {}
        return probe

    def labelled(self, role: str, tags: Tensor | None = None, total: float | None = None) -> Labelled:
        """A role's units under their own or other `tags`. Together they weigh as much as `total` units would."""
        tags = self.tags[role] if tags is None else tags
        (places,) = is_labelled(tags).nonzero(as_tuple=True)
        weights = self.task.balance(tags[places]) * (total or len(places)) / max(len(places), 1)
        if ((given := self.weights[role][places]) != 1).any():
            if self.task.exclusive:  # Within each class, so that the classes stay balanced.
                groups = self.task.groups(tags[places])
                given = given * (torch.bincount(groups) / torch.bincount(groups, given))[groups]
            weights = weights * (given if weights.ndim == 1 else given[:, None])
        if role == "source" and self.trust is not None:
            weights = weights * self.trust[places].view(-1, *[1] * (tags.ndim - 1))
        return Labelled(role, places, tags[places], weights).take(weights > 0 if tags.ndim == 1 else weights.any(-1))

    def fit(self, groups: Sequence[Labelled], penalty: float = PENALTY) -> Head:
        features, offsets = (
            torch.cat([table[group.role][group.places] for group in groups])
            for table in (self.features, self._own_logits)
        )
        tags, weights = torch.cat([group.tags for group in groups]), torch.cat([group.weights for group in groups])
        if self.base.context.fitted:  # What it knows of a class is not unlearned for lack of examples.
            offsets = offsets + _ABSENT * (self.task.truths(tags).sum(0) == 0)
        return solve(features, offsets, tags, penalty, weights, self.source_head)

    def _raw_logits(self, head: Head | None, role: str) -> Tensor:
        return self._own_logits[role] + (functional.linear(self.features[role], *head) if head else 0)

    def logits(self, head: Head | None, role: str) -> Tensor:
        """[units, tags]"""
        return self.factor * self._raw_logits(head, role)

    def cross_validate(self, role: str) -> None:
        """Set `factor` and `loss` from a role's labels, and if that is the source, fit its head."""
        group = self.labelled(role)
        if len(group.tags) >= 2 * _FOLDS:
            held_out = torch.zeros(len(group.tags), self.task.tag_count)
            for out in group.split(_FOLDS):
                held_out[out] = self._raw_logits(self.fit([group.take(~out)]), role)[group.places[out]]
            self.factor, loss = calibrate(held_out, group.tags, group.weights)
            self.held_out[role] = self.factor * held_out
            shares = torch.bincount(group.tags.flatten(), group.weights.flatten()) / group.weights.sum()
            self.loss = loss / max(float(torch.special.entr(shares).sum()), 1e-6)
        if role == "source":
            self.source_head = self.fit([group])

    @torch.no_grad()
    def member(self, head: Head | None, weight: float, factor: float, offsets: Tensor) -> Member:
        """A member that gives `factor` times the head's `logits`, plus `offsets`."""
        network = self.base.context.network.fork()
        if head:
            change = self._factors.new_zeros(self.task.tag_count, len(self._factors))
            change[:, self._read] = head[0] * self._factors[self._read]
            network.last_layer.weight.add_(change.to(network.device))
            network.last_layer.bias.add_((head[1] - change @ self._mean).to(network.device))
        network.rescale(factor * self.factor, offsets)
        # Balancing the tags has already done what a task's own offset is for.
        offset = self.base.member.logit_offset if self.base.context.fitted else (0.0,) * self.task.tag_count
        return replace(self.base.member, network=network.eval(), weight=weight, logit_offset=offset, adds_logits=True)
