"""A linear layer for inference in each precision, with its weights laid out once. No token affects another."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

Product = Callable[[Tensor], Tensor]  # [tokens, inputs] to [tokens, outputs]

TILE = 256  # Tokens in each convolution. oneDNN picks a layout by the shape, and some are four times slower.
_MOST_INPUTS = 3072  # With more, it picks such a layout for this tile too.
_POINTWISE = ([0, 0], [1, 1], [1, 1], 1)  # A convolution's padding, stride, dilation and groups.
_WEIGHT_LEVELS = 63  # Without VNNI, x86 adds two products in 16 bits, which weights of 8 bits can saturate.


def in_tiles(function: Callable[..., Tensor], size: int, *inputs: Tensor) -> Tensor:
    """`function` on `size` tokens of the inputs at a time."""
    parts = list(map(function, *(states.split(size) for states in inputs)))
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def plain_product(weight: Tensor, bias: Tensor) -> Product:
    """In the precision of `weight`."""
    return lambda states: functional.linear(states.to(weight.dtype), weight, bias)


def convolved_product(weight: Tensor, bias: Tensor) -> Product:
    """As oneDNN's 1 by 1 convolution, which on AMD is a quarter faster than its matrix product or MKL's."""
    if weight.shape[1] > _MOST_INPUTS:
        return plain_product(weight, bias)
    filters = weight[:, None, None].permute(0, 3, 1, 2)
    packed = torch.ops.mkldnn._reorder_convolution_weight(filters, *_POINTWISE, [1, weight.shape[1], 1, TILE])

    def product(tile: Tensor) -> Tensor:
        if (spare := TILE - len(tile)) > TILE / 4:
            return functional.linear(tile, weight, bias)
        whole = functional.pad(tile, (0, 0, 0, spare)) if spare else tile
        image = whole[None, None].permute(0, 3, 1, 2)  # Channels last, so nothing is copied.
        found = torch.ops.mkldnn._convolution_pointwise(image, packed, bias, *_POINTWISE, "none", [], "")
        return found[0, :, 0, : len(tile)].T

    return partial(in_tiles, product, TILE)


def int8_product(weight: Tensor, bias: Tensor, sample: Tensor) -> Product:
    """Each token and each output has its own scale. `sample` [tokens, inputs] is some input of the layer.

    A few large channels would set a token's scale. So each is centred, and half of its spread moves to the weights,
    after SmoothQuant (Xiao et al. 2023, equation 4). Neither changes the layer's function.
    """
    centre = sample.mean(0)
    spread = (sample.std(0) + sample.std(0).mean() + 1e-12).sqrt() / (weight.norm(dim=0) + 1e-12).sqrt()
    factors, shifts = 1 / spread, -centre / spread
    weight, bias = weight * spread, bias + weight @ centre
    steps = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_LEVELS
    levels = (weight / steps[:, None]).round().to(torch.int8)
    packed, zeros = torch.ops.onednn.qlinear_prepack(levels, None), torch.zeros(len(steps), dtype=torch.long)
    sums = levels.sum(1) * steps

    def product(states: Tensor) -> Tensor:
        states = torch.addcmul(shifts, states, factors)
        least = states.amin(1, keepdim=True)
        step = (states.amax(1, keepdim=True) - least).clamp(min=1e-12) / 255
        codes = states.sub_(least - step / 2).div_(step).to(torch.uint8)
        found = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 0, packed, steps, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(bias, found, step, out=found).addcmul_(least, sums)

    return product
