"""The meta-SPL module: the age λ, which splits units into easy and hard, and the weighting nets f_v and f_w."""

import torch
from torch import Tensor, nn

from acclimate._encoders.layers import HIDDEN, feed_forward

_SMALLEST_AGE = 1e-6
_FEWEST_FOR_QUANTILE = 5


class Pacing(nn.Module):
    first_log_age: Tensor

    def __init__(self, group_count: int, layer_width: int, *, by_class: bool, layers: int = 2) -> None:
        super().__init__()
        self.log_age = nn.Parameter(torch.zeros(group_count if by_class else 1))
        self.register_buffer("first_log_age", self.log_age.detach().clone())
        hidden = (200, *HIDDEN)[-layers:]
        self.f_v = feed_forward([1, *hidden, 1])
        self.f_w = feed_forward([layer_width, *hidden, 1], last_bias=False)  # A softmax would cancel the bias.

    @torch.no_grad()
    def start(self, losses: Tensor, groups: Tensor, quantile: float) -> None:
        """Set each age to a quantile of its class's losses [units]; a class with too few takes that of all."""
        for group in range(len(self.log_age)):
            own = losses[groups == group] if len(self.log_age) > 1 else losses
            own = own if len(own) >= _FEWEST_FOR_QUANTILE else losses
            self.log_age[group] = own.quantile(quantile).clamp(min=_SMALLEST_AGE).log()
        self.first_log_age.copy_(self.log_age)

    def ages(self, groups: Tensor) -> Tensor:
        """λ for each unit: [units]."""
        return self.log_age.exp()[groups.clamp(max=len(self.log_age) - 1)]

    def first_ages(self, groups: Tensor) -> Tensor:
        """λ as it started, for each unit: [units]."""
        return self.first_log_age.exp()[groups.clamp(max=len(self.log_age) - 1)]

    def unit_weights(self, losses: Tensor, groups: Tensor) -> Tensor:
        """Eq. 3: v = f_v(u) with u = max(0, 1 − l/λ). The form u·sigmoid(MLP(u)) is 0 at 0 and stays within [0, 1]."""
        easiness = (1 - losses / self.ages(groups)).clamp(min=0)
        return easiness * self.f_v(easiness.unsqueeze(-1)).squeeze(-1).sigmoid()

    def layer_weights(self, summaries: Tensor) -> Tensor:
        """Eq. 7: weights [layers] that sum to 1, from each layer's mean bottleneck [layers, width]."""
        return self.f_w(summaries).squeeze(-1).softmax(0)


def normalise(weights: Tensor, easy: Tensor, is_source: Tensor) -> Tensor:
    """Weights [units] with a mean of 1 over each domain's easy units, so that f_v cannot just shrink them all."""
    sides = torch.stack([easy & is_source, easy & ~is_source]).to(weights)
    return weights * ((sides.sum(1) / (sides @ weights).clamp(min=1e-6)) @ sides)


def set_layer_weights(summaries: Tensor, scheme: str) -> Tensor:
    """Weights [layers] that sum to 1 and are `constant`, or go `up` or `down` in equal steps from the first layer."""
    rising = torch.arange(1, len(summaries) + 1, device=summaries.device).to(summaries)
    weights = {"constant": torch.ones_like(rising), "up": rising, "down": rising.flip(0)}[scheme]
    return weights / weights.sum()


def trade_places(ratios: Tensor, scheme: str, generator: torch.Generator) -> Tensor:
    """The same values of l/λ [units], dealt out at `random`, or `reversed` so that the hardest unit gets the least.

    Each side of the split keeps its size, and its weights.
    """
    if scheme == "random":
        return ratios[torch.randperm(len(ratios), generator=generator)]
    return ratios.sort(descending=True).values[ratios.argsort(stable=True).argsort()]


def split_at_age(ratios: Tensor, is_source: Tensor, quantile: float) -> tuple[Tensor, Tensor | float]:
    """The easy units [units], from each one's l/λ, and the factor by which λ was stretched to find them.

    If the age leaves a side of the source empty, the source is split by rank at `quantile`, and the age is stretched
    to that cut for this step. It keeps its gradient, so it can find its way back.
    """
    easy = ratios < 1
    own = ratios[is_source]
    if len(own) < 2 or 0 < int(easy[is_source].sum()) < len(own):
        return easy, 1.0
    order = own.argsort(stable=True)
    count = min(max(round(quantile * len(own)), 1), len(own) - 1)
    cut = own[order[count]].clamp(min=_SMALLEST_AGE)
    easy = ratios < cut
    easy[is_source] = order.argsort() < count
    return easy, cut
