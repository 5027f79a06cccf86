"""Logistic regression on fixed features, regularised toward an existing head."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)  # On features of unit total variance, against a summed loss.
_BIAS_PENALTY = 0.01  # Only so that a class with no example keeps a finite logit.
_FOLDS = 3
_ENOUGH_FOR_ONE_FOLD = 3000
_ITERATIONS = 100


def solve(features: Tensor, offsets: Tensor, tags: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """W [tags, features] and b [tags] that minimise Σ cross-entropy(offsets + W x + b) + penalty ‖W‖² / 2."""
    weight = features.new_zeros(offsets.shape[1], features.shape[1], requires_grad=True)
    bias = features.new_zeros(offsets.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        fit = functional.cross_entropy(offsets + functional.linear(features, weight, bias), tags, reduction="sum")
        total = fit + (penalty * weight.square().sum() + _BIAS_PENALTY * bias.square().sum()) / 2
        total.backward()
        return total

    optimiser.step(loss)
    return weight.detach(), bias.detach()


def _pick_penalty(features: Tensor, offsets: Tensor, tags: Tensor) -> float:
    """Weaken the penalty while the held-out loss falls by over a standard error. Stronger ones transfer better."""
    if len(tags) < 2 * _FOLDS:
        return _PENALTIES[len(_PENALTIES) // 2]
    folds = tags.argsort(stable=True).argsort() % _FOLDS
    held = [folds == fold for fold in range(1 if len(tags) >= _ENOUGH_FOR_ONE_FOLD else _FOLDS)]

    def held_out_losses(penalty: float) -> Tensor:
        heads = [solve(features[~out], offsets[~out], tags[~out], penalty) for out in held]
        logits = [offsets[out] + functional.linear(features[out], *head) for out, head in zip(held, heads, strict=True)]
        return functional.cross_entropy(torch.cat(logits), torch.cat([tags[out] for out in held]), reduction="none")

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
    """What to add to the weight and bias of a head that now gives the logits `offsets` [units, tags].

    `scales` cuts `features` [units, features] into blocks of (width, spread). Each is centred and brought to its
    spread, so that one penalty serves every encoder.
    """
    mean = features.mean(0)
    blocks = (features - mean).split([width for width, _ in scales], dim=1)
    factors = torch.cat(
        [
            (spread / block.square().sum(1).mean().sqrt().clamp(min=1e-4)).expand(width)
            for block, (width, spread) in zip(blocks, scales, strict=True)
        ]
    )
    scaled = (features - mean) * factors
    weight, bias = solve(scaled, offsets, tags, penalty or _pick_penalty(scaled, offsets, tags))
    return weight * factors, bias - (weight * factors) @ mean
