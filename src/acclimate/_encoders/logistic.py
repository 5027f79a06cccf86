"""Logistic regression on fixed features, regularised toward an existing head."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._tasks.tags import deal_tags, log_loss, weighted_log_loss

_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)  # On features of unit total variance, against a summed loss.
_BIAS_PENALTY = 0.01  # Only so that a class with no example keeps a finite logit.
_FOLDS = 3
_ENOUGH_FOR_ONE_FOLD = 3000
_ITERATIONS = 100
_ITERATIONS_FROM_START = 25
_LOG_FACTORS = (-3, 6)


Head = tuple[Tensor, Tensor]  # W [tags, features] and b [tags]


@torch.enable_grad()
def solve(
    features: Tensor,
    offsets: Tensor,
    tags: Tensor,
    penalty: float,
    weights: Tensor | None = None,
    start: Head | None = None,
) -> Head:
    """The head that minimises Σ weights · cross-entropy(offsets + W x + b) + penalty ‖W‖² / 2.

    A `start` near the answer needs few iterations, so it gets few.
    """
    zeros = features.new_zeros(offsets.shape[1], features.shape[1]), features.new_zeros(offsets.shape[1])
    weight, bias = (part.clone().requires_grad_() for part in start or zeros)
    iterations = _ITERATIONS_FROM_START if start else _ITERATIONS
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=iterations, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        weight.grad = bias.grad = None
        logits = offsets + functional.linear(features, weight, bias)
        fit = log_loss(logits, tags, "sum") if weights is None else weighted_log_loss(logits, tags, weights)
        total = fit + (penalty * weight.square().sum() + _BIAS_PENALTY * bias.square().sum()) / 2
        total.backward()
        return total

    optimiser.step(loss)
    return weight.detach(), bias.detach()


def best_log_factor(loss: Callable[[float], float], units: int, bounds: tuple[int, int]) -> float:
    """Where a mean `loss` over so many units is least. A prior keeps it finite when every one of a few is right."""
    from scipy.optimize import minimize_scalar

    return minimize_scalar(lambda at: loss(at) + at**2 / units, bounds=bounds, method="bounded").x


def calibrate(logits: Tensor, tags: Tensor, weights: Tensor) -> tuple[float, float]:
    """The factor on held-out `logits` [units, tags] that gives the least weighted log loss, and that loss."""

    def loss(log_factor: float) -> float:
        return float(weighted_log_loss(logits * math.exp(log_factor), tags, weights) / weights.sum())

    best = best_log_factor(loss, len(tags), _LOG_FACTORS)
    return math.exp(best), loss(best)


def standardise(features: Tensor, scales: Sequence[tuple[int, float]]) -> tuple[Tensor, Tensor]:
    """The mean and the factors [features] that centre each block of (width, spread) and bring it to its spread.

    One penalty then serves every encoder.
    """
    mean = features.mean(0)
    blocks = (features - mean).split([width for width, _ in scales], dim=1)
    factors = [
        (spread / block.square().sum(1).mean().sqrt().clamp(min=1e-4)).expand(width)
        for block, (width, spread) in zip(blocks, scales, strict=True)
    ]
    return mean, torch.cat(factors)


def _pick_penalty(features: Tensor, offsets: Tensor, tags: Tensor) -> float:
    """Weaken the penalty while the held-out loss falls by over a standard error. Stronger ones transfer better."""
    if len(tags) < 2 * _FOLDS:
        return _PENALTIES[len(_PENALTIES) // 2]
    folds = deal_tags(tags, _FOLDS)
    held = [folds == fold for fold in range(1 if len(tags) >= _ENOUGH_FOR_ONE_FOLD else _FOLDS)]

    def held_out_losses(penalty: float) -> Tensor:
        heads = [solve(features[~out], offsets[~out], tags[~out], penalty) for out in held]
        logits = [offsets[out] + functional.linear(features[out], *head) for out, head in zip(held, heads, strict=True)]
        return log_loss(torch.cat(logits), torch.cat([tags[out] for out in held]))

    best, losses = _PENALTIES[0], held_out_losses(_PENALTIES[0])
    for penalty in _PENALTIES[1:]:
        gains = losses - (found := held_out_losses(penalty))
        if gains.mean() <= gains.std() / len(gains) ** 0.5:
            break
        best, losses = penalty, found
    return best


def fit_change(
    features: Tensor, offsets: Tensor, tags: Tensor, scales: Sequence[tuple[int, float]], penalty: float | None
) -> tuple[Tensor, Tensor]:
    """What to add to the weight and bias of a head that now gives the logits `offsets` [units, tags]."""
    mean, factors = standardise(features, scales)
    scaled = (features - mean) * factors
    weight, bias = solve(scaled, offsets, tags, penalty or _pick_penalty(scaled, offsets, tags))
    return weight * factors, bias - (weight * factors) @ mean
