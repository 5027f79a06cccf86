"""The losses of one MSP-DA step and their gradients. Nothing here changes a parameter."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.batch import Batch
from acclimate._encoders.transformer import Memory, Output, TransformerNetwork
from acclimate._heads.tags import unit_losses
from acclimate._meta import Vector, align, call_with, dot, gradient, trainable
from acclimate._methods.common.reversal import DomainHeads, scale_gradient
from acclimate._methods.msp_da.pacing import Pacing, normalise, set_layer_weights
from acclimate._methods.msp_da.settings import MspDaSettings


@dataclass(frozen=True)
class Split:
    """What a step decides from its first pass, and then holds fixed."""

    is_source: Tensor  # [units]
    labels: Tensor  # [units, tags]: source labels and target pseudo-labels, as probabilities
    groups: Tensor  # [units]
    paces: Tensor  # [units]: the loss that is compared with the age
    easy: Tensor  # [units]
    reversal: float  # The strength of the domain heads' reversed gradient.
    domain_weights: Tensor  # [units]: each unit's part in a layer's domain loss
    summaries: Tensor  # [layers, width]: f_w's input
    batch: Batch

    @property
    def hard(self) -> Tensor:
        return self.is_source & ~self.easy

    def own(self, values: Tensor) -> Tensor:
        """[units + layers] to [this process's units + layers]."""
        return torch.cat([values[self.batch.own], values[len(self.labels) :]])

    def join(self, own: Tensor) -> Tensor:
        """The other way. A layer's value is the sum of the processes' parts."""
        units, layers = own.detach().tensor_split([-len(self.summaries)])
        return torch.cat([self.batch.gather(units), self.batch.add_up(layers)])


class Objective(nn.Module):
    """Its parameters are the paper's θ: the adapters, the task head and the domain heads."""

    def __init__(self, network: TransformerNetwork, settings: MspDaSettings, *, frozen: bool = False) -> None:
        super().__init__()
        self.network = network
        self.frozen = frozen  # Then the features are the one layer, and nothing lies below them.
        self.layer_width = network.feature_count if self.frozen else network.layer_width
        self.domain = DomainHeads(1 if self.frozen else network.layer_count, self.layer_width)
        self.settings = settings

    def _losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """[units], against soft `labels` [units, tags]."""
        if self.network.shape.label_sets:
            return unit_losses(logits, labels)
        return functional.cross_entropy(logits, labels, reduction="none")

    def encode(self, batch: Batch, memory: Memory | None = None) -> tuple[Tensor, Output]:
        """The features [units, features], and what is made of them."""
        if self.frozen:
            features = torch.cat([self.network.read(chunk) for chunk in batch.chunks])
            layers = features.unsqueeze(0)
        else:
            features, layers = self.network.features_and_layers(batch, memory)
        return features, Output(self.network.head(features), layers)

    def terms(self, output: Output, split: Split, *, reverse: bool = True) -> Tensor:
        """[units + layers]: each unit's loss l_i, then each layer's domain loss, over this process's units."""
        own = split.batch.own
        layers = scale_gradient(output.layers, -split.reversal) if reverse else output.layers
        units = self._losses(output.logits, split.labels[own])
        return torch.cat([units, self.domain(layers, split.is_source[own], split.domain_weights[own])])

    def weights(self, pacing: Pacing, split: Split) -> Tensor:
        """[units + layers], so that the meta-train loss of Eq. 2 is terms @ weights."""
        settings = self.settings
        scale = torch.where(split.is_source, 1.0, settings.target_weight or 0.0) * split.easy
        units = pacing.unit_weights(split.paces, split.groups) if settings.meta_spl else torch.ones_like(split.paces)
        if settings.normalise_weights:
            units = normalise(units, split.easy, split.is_source)
        scheme = "constant" if settings.layer_weights == "learned" and not settings.meta_spl else settings.layer_weights
        learned = scheme == "learned"
        layers = pacing.layer_weights(split.summaries) if learned else set_layer_weights(split.summaries, scheme)
        return torch.cat([units * scale / split.is_source.sum(), layers])

    def inner_step(self, train_gradient: Vector) -> dict[str, Tensor]:
        """Eq. 4: θ~ = θ − α ∇L_tr."""
        rate = self.settings.inner_rate
        return {name: value.detach() - rate * train_gradient[name] for name, value in trainable(self).items()}

    def meta_test_loss(self, batch: Batch, source_units: Tensor) -> Tensor:
        """Eq. 5, on a batch of the hard units."""
        return torch.cat([self.network.losses(chunk) for chunk in batch.chunks]).sum() / source_units

    def meta_test(self, train_gradient: Vector, batch: Batch, source_units: Tensor) -> tuple[Tensor, Vector]:
        """L_ts(θ~), and its gradient g with respect to θ~."""
        moved = {name: value.requires_grad_() for name, value in self.inner_step(train_gradient).items()}
        loss = call_with(self, moved, lambda: self.meta_test_loss(batch, source_units))
        return batch.add_up(loss.detach()), batch.add_up_each(gradient(loss, moved))

    def pacing_gradient(
        self, pacing: Pacing, split: Split, weights: Tensor, direction: Vector, path: str, memory: Memory | None
    ) -> Vector:
        """Eq. 8, right: ∂L_ts/∂weight_i = −α <∇term_i, g>, carried back through f_v, λ and f_w."""
        with torch.no_grad():
            found = align(self, [lambda: self.terms(self.encode(split.batch, memory)[1], split)], direction, path)
            products = split.join(found.products)
        return gradient(-self.settings.inner_rate * (products @ weights), trainable(pacing))

    def head_meta_test(self, features: Tensor, split: Split, train_loss: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 4 and 5 with the head alone moved (ANIL), which needs no second pass through the encoder.

        Gives this process's part of L_ts, still in the first pass's graph, and each unit's <∇l_i, g>: [units].
        """
        head, batch = self.network.head, split.batch
        point, labels = trainable(head), split.labels[batch.own]
        inner = batch.add_up_each(gradient(train_loss, point, retain_graph=True))
        moved = {name: value - self.settings.inner_rate * inner[name] for name, value in point.items()}
        losses = call_with(head, moved, lambda: self._losses(head(features), labels))
        loss = (losses * split.hard[batch.own]).sum() / split.is_source.sum()
        direction = batch.add_up_each(gradient(loss, moved, retain_graph=True))
        found = align(head, [lambda: self._losses(head(features.detach()), labels)], direction, "reference")
        return loss, batch.gather(found.products)

    def through_inner_step(self, output: Output, split: Split, weights: Tensor, direction: Vector) -> Vector:
        """dL_ts/dθ = g − α (H_ce g + H_d S g), where S is the reversal: −domain_weight on the network, 1 on the heads.

        H_d is the Hessian of the unreversed domain loss. Double backward through the reversal would give S H_d S.
        """
        point, units = trainable(self), len(output.logits)
        weighted = self.terms(output, split, reverse=False) * split.own(weights)
        reversed_direction = {
            name: -split.reversal * value if name.startswith("network.") else value for name, value in direction.items()
        }
        slope = dot(gradient(weighted[:units].sum(), point, create_graph=True), direction)
        slope = slope + dot(gradient(weighted[units:].sum(), point, create_graph=True), reversed_direction)
        curvature = split.batch.add_up_each(gradient(slope, point))
        return {name: direction[name] - self.settings.inner_rate * curvature[name] for name in point}
