"""Logistic regression on fixed features, regularised toward an existing head."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._heads.tags import stratified_folds, unit_losses, weighted_loss
from acclimate._runtime.encoder import Head

_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)  # On features of unit total variance, against a summed loss.
_BIAS_PENALTY = 0.01  # Only so that a class with no example keeps a finite logit.
_FOLDS = 3
_ENOUGH_FOR_ONE_FOLD = 3000
_ITERATIONS = 100
_ITERATIONS_FROM_START = 25
_LOG_FACTORS = (-3, 6)


Coefficients = tuple[Tensor, Tensor]  # W [tags, features] and b [tags], on scaled features.
Blocks = Sequence[tuple[int, float]]  # The width of each kind of feature, and the spread that it deserves.


class Scaler(NamedTuple):
    """Centres each block of features and brings it to its spread, so that one penalty serves every encoder."""

    mean: Tensor
    factors: Tensor

    @classmethod
    def fit(cls, states: Tensor, blocks: Blocks) -> Self:
        mean = states.mean(0)
        parts = (states - mean).split([width for width, _ in blocks], dim=1)
        factors = [
            (spread / part.square().sum(1).mean().sqrt().clamp(min=1e-4)).expand(width)
            for part, (width, spread) in zip(parts, blocks, strict=True)
        ]
        return cls(mean, torch.cat(factors))

    def apply(self, states: Tensor) -> Tensor:
        """A block with no spread is left out."""
        return ((states - self.mean) * self.factors)[:, self.factors > 0]

    def to_head(self, coefficients: Coefficients, start: Head | None = None) -> Head:
        """The head on unscaled states that adds the coefficients' logits to those of `start`."""
        kept, weight = self.factors > 0, self.factors.new_zeros(len(coefficients[1]), len(self.factors))
        weight[:, kept] = coefficients[0] * self.factors[kept]
        head = Head(weight.float().numpy(), (coefficients[1] - weight @ self.mean).float().numpy())
        return Head(start.weight + head.weight, start.bias + head.bias) if start else head


def logits_of(head: Head, states: Tensor) -> Tensor:
    return functional.linear(states, *(torch.tensor(part, dtype=states.dtype) for part in head))


@torch.enable_grad()
def solve(
    features: Tensor,
    offsets: Tensor,
    tags: Tensor,
    penalty: float,
    weights: Tensor | None = None,
    start: Coefficients | None = None,
) -> Coefficients:
    """The W and b that minimise Σ weights · cross-entropy(offsets + W x + b) + penalty ‖W‖² / 2.

    A `start` near the answer needs few iterations, so it gets few.
    """
    zeros = features.new_zeros(offsets.shape[1], features.shape[1]), features.new_zeros(offsets.shape[1])
    weight, bias = (part.clone().requires_grad_() for part in start or zeros)
    iterations = _ITERATIONS_FROM_START if start else _ITERATIONS
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=iterations, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        weight.grad = bias.grad = None
        logits = offsets + functional.linear(features, weight, bias)
        fit = unit_losses(logits, tags).sum() if weights is None else weighted_loss(logits, tags, weights)
        total = fit + (penalty * weight.square().sum() + _BIAS_PENALTY * bias.square().sum()) / 2
        total.backward()
        return total

    optimiser.step(loss)
    return weight.detach(), bias.detach()


def best_log_factor(loss: Callable[[float], float], units: int, bounds: tuple[int, int]) -> float:
    """Where a mean `loss` over so many units is least. A prior keeps it finite when every one of a few is right."""
    from scipy.optimize import minimize_scalar

    return minimize_scalar(lambda at: loss(at) + at**2 / units, bounds=bounds, method="bounded").x


def fit_temperature(logits: Tensor, tags: Tensor, weights: Tensor) -> tuple[float, float]:
    """The inverse temperature with the least weighted log loss on held-out `logits` [units, tags], and that loss."""

    def loss(log_factor: float) -> float:
        return float(weighted_loss(logits * math.exp(log_factor), tags, weights) / weights.sum())

    best = best_log_factor(loss, len(tags), _LOG_FACTORS)
    return math.exp(best), loss(best)


def _pick_penalty(features: Tensor, offsets: Tensor, tags: Tensor) -> float:
    """Weaken the penalty while the held-out loss falls by over a standard error. Stronger ones transfer better."""
    if len(tags) < 2 * _FOLDS:
        return _PENALTIES[len(_PENALTIES) // 2]
    folds = stratified_folds(tags, _FOLDS)
    held = [folds == fold for fold in range(1 if len(tags) >= _ENOUGH_FOR_ONE_FOLD else _FOLDS)]

    def held_out_losses(penalty: float) -> Tensor:
        heads = [solve(features[~out], offsets[~out], tags[~out], penalty) for out in held]
        logits = [offsets[out] + functional.linear(features[out], *head) for out, head in zip(held, heads, strict=True)]
        return unit_losses(torch.cat(logits), torch.cat([tags[out] for out in held]))

    best, losses = _PENALTIES[0], held_out_losses(_PENALTIES[0])
    for penalty in _PENALTIES[1:]:
        gains = losses - (found := held_out_losses(penalty))
        if gains.mean() <= gains.std() / len(gains) ** 0.5:
            break
        best, losses = penalty, found
    return best


def fit_head(states: Tensor, tags: Tensor, blocks: Blocks, penalty: float | None, toward: Head | None = None) -> Head:
    """The penalty holds it near the head `toward`, or zero. With no `penalty`, cross-validation chooses one."""
    scaler = Scaler.fit(states, blocks)
    scaled = scaler.apply(states)
    offsets = logits_of(toward, states) if toward else states.new_zeros(len(states), int(tags.max()) + 1)
    return scaler.to_head(solve(scaled, offsets, tags, penalty or _pick_penalty(scaled, offsets, tags)), toward)
