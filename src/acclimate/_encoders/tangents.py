"""The forward-mode rule of a whole frozen block.

PyTorch's own rules need unfused attention and many passes over memory, and cannot use an earlier forward pass. The
Jacobians of GELU, softmax and normalisation are symmetric, so their fused backward kernels push a tangent forward too.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.packing import Block, Packing, Trace

_aten = torch.ops.aten


def _through_norm(norm: nn.LayerNorm, states: Tensor, tangent: Tensor) -> Tensor:
    shape = norm.normalized_shape
    _, mean, scale = torch.native_layer_norm(states, shape, None, None, norm.eps)
    only_input = [True, False, False]
    return (
        _aten.native_layer_norm_backward(tangent, states, shape, mean, scale, None, None, only_input)[0] * norm.weight
    )


def _through_attention(block: Block, trace: Trace, tangent: Tensor, packing: Packing) -> Tensor:
    query, key, value = (part.contiguous() for part in trace.attended)
    d_query, d_key, d_value = (
        packing.by_head(functional.linear(tangent, project.weight), block.heads) for project in block.projections
    )
    scale = query.shape[-1] ** -0.5
    scores = (query @ key.mT).mul_(scale)
    weights = (scores if packing.mask is None else scores.masked_fill_(~packing.mask, -torch.inf)).softmax(-1)
    d_scores = (d_query @ key.mT).add_(query @ d_key.mT).mul_(scale)
    d_weights = _aten._softmax_backward_data(d_scores, weights, -1, weights.dtype)
    return (d_weights @ value).add_(weights @ d_value).transpose(1, 2)


@torch.no_grad()
def push_tangent(block: Block, trace: Trace, tangent: Tensor, given: Packing, wanted: Packing) -> Tensor:
    """The change of `trace.output` for a change `tangent` of the block's input, with no dropout."""
    mixed = wanted.pack(_through_attention(block, trace, tangent, given))
    tangent = wanted.take(tangent, given).addmm(mixed, block.mix.weight.T)
    tangent = _through_norm(block.first_norm, trace.first_sum, tangent)
    wide = _aten.gelu_backward(functional.linear(tangent, block.widen.weight).mT, trace.wide.mT).mT  # As in `gelu`.
    return _through_norm(block.last_norm, trace.last_sum, tangent.addmm_(wide, block.narrow.weight.T))
