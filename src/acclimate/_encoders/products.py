"""A linear layer for inference in each precision, with its weights laid out once. No token affects another."""

import math
from collections.abc import Callable
from functools import partial

import torch
from scipy.linalg import hadamard
from torch import Tensor
from torch.nn import functional

Product = Callable[[Tensor], Tensor]  # [tokens, inputs] to [tokens, outputs]

TILE = 256  # Tokens in each convolution. oneDNN picks a layout by the shape, and some are four times slower.
_MOST_INPUTS = 3072  # With more, it picks such a layout for this tile too.
_POINTWISE = ([0, 0], [1, 1], [1, 1], 1)  # A convolution's padding, stride, dilation and groups.
_ROTATED_TOGETHER = 32  # Channels. More cost time, and gain little.
_ROW_TRAILER = 8  # Bytes after a token's codes: its step and its least value, as two floats. Their weights are 0.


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


def has_vnni() -> bool:
    """Whether the CPU multiplies bytes and adds them in 32 bits with one instruction."""
    return any(map(torch.cpu.get_capabilities().get, ("avx512_vnni", "avx_vnni")))


def int8_product(weight: Tensor, bias: Tensor, sample: Tensor) -> Product:
    """Each token and each output has its own scale. `sample` [tokens, inputs] is some input of the layer.

    A few large channels would set a token's scale. So each is centred, and half of its spread moves to the weights,
    after SmoothQuant (Xiao et al. 2023, equation 4). A rotation then spreads what still stands out over its
    neighbours, after QuaRot (Ashkboos et al. 2024). Neither changes the layer's function.
    """
    centre, size = sample.mean(0), math.gcd(weight.shape[1], _ROTATED_TOGETHER)
    spread = (sample.std(0) + sample.std(0).mean() + 1e-12).sqrt() / (weight.norm(dim=0) + 1e-12).sqrt()
    factors, shifts, rotation = 1 / spread, -centre / spread, torch.tensor(hadamard(size)) / math.sqrt(size)

    def rotate(rows: Tensor) -> Tensor:
        return (rows.reshape(-1, size) @ rotation).view(rows.shape)

    weight, bias = rotate(weight * spread), bias + weight @ centre
    # Without VNNI, x86 adds two products in 16 bits, which weights of 8 bits can saturate.
    steps = weight.abs().amax(1).clamp(min=1e-12) / (127 if has_vnni() else 63)
    levels = (weight / steps[:, None]).round().to(torch.int8)
    packed = torch.ops.onednn.qlinear_prepack(functional.pad(levels, (0, _ROW_TRAILER)), None)
    zeros, sums = torch.zeros(len(steps), dtype=torch.long), levels.sum(1) * steps

    def product(states: Tensor) -> Tensor:
        codes = torch.ops.quantized.embedding_bag_byte_prepack(rotate(torch.addcmul(shifts, states, factors)))
        step, least = codes[:, -_ROW_TRAILER:].contiguous().view(torch.float32).split(1, dim=1)
        found = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 0, packed, steps, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(bias, found, step, out=found).addcmul_(least, sums)

    return product
