"""Layer rules for the layer-wise path, from a layer's input x and output gradient δ.

Both have the shape [tokens, ...]. `products` gives each token's <gradient, g> as [tokens]; `accumulate` adds the
gradient of the tokens it is given, each times its weight. Parameters go by their names in the layer, and frozen ones
are absent.
"""

from typing import Any, Protocol

from torch import Tensor, nn
from torch.nn import functional

from acclimate._meta.vectors import Vector


class Rule(Protocol):
    def products(self, layer: Any, x: Tensor, delta: Tensor, direction: Vector) -> Tensor: ...

    def accumulate(self, layer: Any, x: Tensor, delta: Tensor, weights: Tensor, total: Vector) -> None: ...


class _AffineRule:
    """The bias of y = f(x; weight) + bias. Subclasses give the weight's part."""

    def weight_products(self, layer: Any, x: Tensor, delta: Tensor, direction: Tensor) -> Tensor:
        raise NotImplementedError

    def accumulate_weight(self, layer: Any, x: Tensor, delta: Tensor, weights: Tensor, total: Tensor) -> None:
        raise NotImplementedError

    def products(self, layer: Any, x: Tensor, delta: Tensor, direction: Vector) -> Tensor:
        found = delta @ direction["bias"] if "bias" in direction else delta.new_zeros(len(delta))
        if "weight" in direction:
            found += self.weight_products(layer, x, delta, direction["weight"])
        return found

    def accumulate(self, layer: Any, x: Tensor, delta: Tensor, weights: Tensor, total: Vector) -> None:
        if "weight" in total:
            self.accumulate_weight(layer, x, delta, weights, total["weight"])
        if "bias" in total:
            total["bias"].add_(weights @ delta)


class _LinearRule(_AffineRule):
    """a = δ·(G x). Elementwise products are taken on the narrower of x and δ."""

    def weight_products(self, layer: nn.Linear, x: Tensor, delta: Tensor, direction: Tensor) -> Tensor:
        if layer.in_features < layer.out_features:
            return (delta @ direction).mul_(x).sum(1)
        return (x @ direction.T).mul_(delta).sum(1)

    def accumulate_weight(self, layer: nn.Linear, x: Tensor, delta: Tensor, weights: Tensor, total: Tensor) -> None:
        if layer.in_features < layer.out_features:
            total.addmm_(delta.T, x * weights.unsqueeze(1))
        else:
            total.addmm_((delta * weights.unsqueeze(1)).T, x)


class _LayerNormRule(_AffineRule):
    """a = δ·(G * normalised x)"""

    @staticmethod
    def _by_token(layer: nn.LayerNorm, x: Tensor, delta: Tensor) -> Tensor:
        return functional.layer_norm(x, layer.normalized_shape, eps=layer.eps).mul_(delta)

    def weight_products(self, layer: nn.LayerNorm, x: Tensor, delta: Tensor, direction: Tensor) -> Tensor:
        return self._by_token(layer, x, delta) @ direction

    def accumulate_weight(self, layer: nn.LayerNorm, x: Tensor, delta: Tensor, weights: Tensor, total: Tensor) -> None:
        total.add_(weights @ self._by_token(layer, x, delta))


class _EmbeddingRule:
    """a = δ·G[id]. Here x holds ids as [tokens, 1], and the padding id has no gradient."""

    @staticmethod
    def _without_padding(layer: nn.Embedding, x: Tensor, delta: Tensor) -> Tensor:
        return delta if layer.padding_idx is None else delta * (x != layer.padding_idx)

    def products(self, layer: nn.Embedding, x: Tensor, delta: Tensor, direction: Vector) -> Tensor:
        return (self._without_padding(layer, x, delta) * direction["weight"][x[:, 0]]).sum(1)

    def accumulate(self, layer: nn.Embedding, x: Tensor, delta: Tensor, weights: Tensor, total: Vector) -> None:
        total["weight"].index_add_(0, x[:, 0], self._without_padding(layer, x, delta) * weights.unsqueeze(1))


# By exact type: a subclass may compute something else.
RULES: dict[type[nn.Module], Rule] = {
    nn.Linear: _LinearRule(),
    nn.LayerNorm: _LayerNormRule(),
    nn.Embedding: _EmbeddingRule(),
}
