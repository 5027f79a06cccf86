"""Alignment in forward mode: one Jacobian-vector product along g gives every a_i, however the terms share rows."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from acclimate._meta.terms import Alignment, Parts
from acclimate._meta.vectors import Vector, call_with, gradient, plain_attention, trainable


def align_forward(module: nn.Module, parts: Parts, direction: Vector) -> Alignment:
    """Under `torch.no_grad()` this keeps no graph, and the result's `gradient` cannot be used."""
    point = trainable(module)

    def run(part: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
        # A level for each part: leaving it frees the tangents of all that the graph has saved.
        with plain_attention(), forward_ad.dual_level():  # In this order: a process has one level at a time.
            duals = {name: forward_ad.make_dual(value, direction[name]) for name, value in point.items()}
            primal, tangent = forward_ad.unpack_dual(call_with(module, duals, part))
            assert tangent is not None
            return primal, tangent.detach()

    primals, tangents = zip(*map(run, parts), strict=True)
    terms = torch.cat(primals)
    return Alignment(terms.detach(), torch.cat(tangents), lambda weights: gradient(terms @ weights, point))
