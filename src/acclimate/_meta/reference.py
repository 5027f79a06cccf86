"""Alignment by double backward: slow, and right for any layer."""

import torch
from torch import nn

from acclimate._meta.terms import Alignment, Parts
from acclimate._meta.vectors import Vector, dot, gradient, plain_attention, trainable


@torch.enable_grad()
def align_reference(module: nn.Module, parts: Parts, direction: Vector) -> Alignment:
    """a = ∂/∂w <∇ Σ w_i t_i, g>, which is linear in w."""
    point = trainable(module)
    with plain_attention():
        terms = torch.cat([part() for part in parts])
    probe = torch.zeros_like(terms, requires_grad=True)
    slope = dot(gradient(terms @ probe, point, create_graph=True), direction)
    (products,) = torch.autograd.grad(slope, probe, retain_graph=True)
    return Alignment(terms.detach(), products, lambda weights: gradient(terms @ weights, point))
