"""Alignment for a new linear head on fixed features, where it has a closed form.

At a head of zeros, unit i's gradient is −r_i x_iᵀ, with x_i its features and r_i its label less the mean label. Some
weighted units pull the head along their Newton step D = (Σ w_j x_j x_jᵀ + λI)⁻¹ Σ w_j x_j r_jᵀ, and a unit's alignment
with them is r_i · Dᵀx_i. A plain gradient in place of D would follow the features that vary most, which are topics.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_PENALTY = 16.0  # λ, on features of unit total variance. A weaker one learns wrong labels, and so finds fewer.
_BIAS_PENALTY = 1e-3


class Step(NamedTuple):
    direction: Tensor  # [features + 1, tags]: D, with the bias last.
    held_out: Tensor  # [units, tags]: each unit's logits under the step that all the others give.

    def logits(self, features: Tensor) -> Tensor:
        return features @ self.direction[:-1] + self.direction[-1]


def newton_step(features: Tensor, truths: Tensor, weights: Tensor) -> Step:
    """For `features` [units, features], `truths` [units, tags] and `weights` [units]. The bias takes their mean."""
    inputs = functional.pad(features, (0, 1), value=1.0)
    weighted = inputs * weights[:, None]
    penalties = functional.pad(features.new_full(features.shape[1:], _PENALTY), (0, 1), value=_BIAS_PENALTY)
    solved = torch.linalg.solve(weighted.T @ inputs + penalties.diag(), weighted.T)
    direction, leverage = solved @ truths, (inputs * solved.T).sum(1, keepdim=True)
    return Step(direction, (inputs @ direction - leverage * truths) / (1 - leverage).clamp(min=1e-4))


def _centred(values: Tensor, weights: Tensor) -> Tensor:
    return ((values - weights @ values / weights.sum().clamp(min=1e-6)) * weights[:, None].sqrt()).flatten()


def slope(logits: Tensor, truths: Tensor, weights: Tensor) -> float:
    """Some units' summed alignment with the step that gave them `logits`, over that of a step that would fit them.

    Both sides are centred, so a step earns nothing by favouring one class everywhere.
    """
    residuals = _centred(truths, weights)
    return float(_centred(logits, weights) @ residuals / residuals.square().sum().clamp(min=1e-6))


def cosine(logits: Tensor, truths: Tensor, weights: Tensor) -> float:
    """The same from −1 to 1, whatever the step's size."""
    return float(functional.cosine_similarity(_centred(logits, weights), _centred(truths, weights), dim=0, eps=1e-3))
