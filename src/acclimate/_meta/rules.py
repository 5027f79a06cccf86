"""Layer rules for the layer-wise path, from a layer's input x and output gradient δ.

Both have the shape [rows, tokens, ...]. `products` gives each row's <gradient, g> as [rows]; `accumulate` adds the
gradient of the rows it is given. Parameters go by their names in the layer, and frozen ones are absent.
"""

from typing import Any, Protocol

from torch import Tensor, nn
from torch.nn import functional

from acclimate._meta.vectors import Vector


class Rule(Protocol):
    def products(self, layer: Any, x: Tensor, delta: Tensor, direction: Vector) -> Tensor: ...

    def accumulate(self, layer: Any, x: Tensor, delta: Tensor, total: Vector) -> None: ...


class _AffineRule:
    """The bias of y = f(x; weight) + bias. Subclasses give the weight's part."""

    def weight_products(self, layer: Any, x: Tensor, delta: Tensor, direction: Tensor) -> Tensor:
        raise NotImplementedError

    def accumulate_weight(self, layer: Any, x: Tensor, delta: Tensor, total: Tensor) -> None:
        raise NotImplementedError

    def products(self, layer: Any, x: Tensor, delta: Tensor, direction: Vector) -> Tensor:
        found = delta.new_zeros(len(delta))
        if "weight" in direction:
            found += self.weight_products(layer, x, delta, direction["weight"])
        if "bias" in direction:
            found += delta.sum(1) @ direction["bias"]
        return found

    def accumulate(self, layer: Any, x: Tensor, delta: Tensor, total: Vector) -> None:
        if "weight" in total:
            self.accumulate_weight(layer, x, delta, total["weight"])
        if "bias" in total:
            total["bias"].add_(delta.sum((0, 1)))


class _LinearRule(_AffineRule):
    """a = Σ_tokens δ·(G x)"""

    def weight_products(self, layer: nn.Linear, x: Tensor, delta: Tensor, direction: Tensor) -> Tensor:
        if layer.in_features < layer.out_features:  # The same sum, through the narrower side.
            return ((delta @ direction) * x).sum((1, 2))
        return ((x @ direction.T) * delta).sum((1, 2))

    def accumulate_weight(self, layer: nn.Linear, x: Tensor, delta: Tensor, total: Tensor) -> None:
        total.addmm_(delta.flatten(0, 1).T, x.flatten(0, 1))


class _LayerNormRule(_AffineRule):
    """a = Σ_tokens δ·(G * normalised x)"""

    @staticmethod
    def _by_row(layer: nn.LayerNorm, x: Tensor, delta: Tensor) -> Tensor:
        return (delta * functional.layer_norm(x, layer.normalized_shape, eps=layer.eps)).sum(1)

    def weight_products(self, layer: nn.LayerNorm, x: Tensor, delta: Tensor, direction: Tensor) -> Tensor:
        return self._by_row(layer, x, delta) @ direction

    def accumulate_weight(self, layer: nn.LayerNorm, x: Tensor, delta: Tensor, total: Tensor) -> None:
        total.add_(self._by_row(layer, x, delta).sum(0))


class _EmbeddingRule:
    """a = Σ_tokens δ·G[id]. Here x holds ids as [rows, tokens, 1], and the padding id has no gradient."""

    @staticmethod
    def _without_padding(layer: nn.Embedding, x: Tensor, delta: Tensor) -> Tensor:
        return delta if layer.padding_idx is None else delta * (x != layer.padding_idx)

    def products(self, layer: nn.Embedding, x: Tensor, delta: Tensor, direction: Vector) -> Tensor:
        return (self._without_padding(layer, x, delta) * direction["weight"][x[..., 0]]).sum((1, 2))

    def accumulate(self, layer: nn.Embedding, x: Tensor, delta: Tensor, total: Vector) -> None:
        total["weight"].index_add_(0, x.flatten(), self._without_padding(layer, x, delta).flatten(0, 1))


# By exact type: a subclass may compute something else.
RULES: dict[type[nn.Module], Rule] = {
    nn.Linear: _LinearRule(),
    nn.LayerNorm: _LayerNormRule(),
    nn.Embedding: _EmbeddingRule(),
}
