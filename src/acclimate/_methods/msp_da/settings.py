"""MSP-DA's settings, and the values that give the paper's literal form."""

from dataclasses import dataclass, replace
from typing import Self

from acclimate._methods.common.alignment import alignment_setting
from acclimate._methods.method import MSP_DA_PAPER
from acclimate._methods.settings import Settings, setting, tuning_or_frozen
from acclimate._methods.stage import Context

_RISING_AGE = (0.25, 0.95)
_TARGET_WEIGHT = 2.0
_UNMASKED_TARGET_WEIGHT = 0.5  # With nothing hidden, pseudo-labels do little but confirm the model.


@dataclass(frozen=True)
class MspDaSettings(Settings):
    tuning: str = tuning_or_frozen()
    target_batch_size: int = setting(8, "target rows in a step", least=1)
    beta: float = setting(2.0, "β, the weight of the meta-test loss", least=0)
    inner_rate: float = setting(1e-2, "α, the size of the meta-train step", above=0)
    order: int = setting(1, "1 drops the second-order term of the model's update; 2 is exact", choices=(1, 2))
    meta_rate: float = setting(1e-3, "learning rate of f_v and f_w", above=0)
    age_rate: float = setting(0.02, "learning rate of the log of the age", above=0)
    meta_every: int = setting(4, "steps between inner steps of the whole network, and updates of f_w", least=1)
    head_steps: bool = setting(True, "at the other steps, an inner step of the head alone teaches the age and f_v")
    age_quantile: float = setting(0.7, "quantile of the source losses at which the age starts", above=0, most=0.99)
    age_by_class: bool = setting(True, "learn one age for each class")
    normalise_weights: bool = setting(True, "scale the weights of each domain's easy units to a mean of 1")
    target_weight: float | None = setting(
        1.0, "multiplies the weights of pseudo-labels; auto: 2, or 0.5 with no tokens hidden", least=0
    )
    temperature: float = setting(0.0, "of the pseudo-labels: 0 makes them hard, 1 keeps the prediction", least=0)
    mask_share: float | None = setting(
        0.0, "share of the tokens hidden after pseudo-labelling; auto: 0.15, or 0 for pairs", least=0, most=0.9
    )
    balance_labels: bool = setting(True, "keep pseudo-labels to class shares, and rank them within each class")
    prior_pull: float | None = setting(
        None, "those shares: 0 as the warmed-up model predicts, 1 the source's; auto: by evidence", least=0, most=1
    )
    domain_weight: float = setting(0.1, "strength of the reversed gradient of the domain heads", least=0)
    domain_warmup: float = setting(0.25, "share of the steps before that reversal begins", least=0, most=1)
    align_by_class: bool = setting(True, "show the domain heads the same class mix from both domains")
    alignment: str = alignment_setting("layerwise")
    meta_layers: int = setting(2, "hidden layers in f_v and f_w", choices=(2, 3))
    meta_spl: bool = setting(True, "false gives weights of 0 or 1, a rising age and equal layer weights")
    split: str = setting("age", "which source units are trained on first", choices=("age", "random", "reversed"))
    age: str = setting(
        "learned", "fixed holds it at age_quantile of each batch", choices=("learned", "fixed", "rising")
    )
    layer_weights: str = setting("learned", "of the domain losses", choices=("learned", "constant", "up", "down"))

    def age_share(self, progress: float) -> float:
        """The share of units that are meant to be easy, at `progress` from 0 to 1 through the stage."""
        first, last = _RISING_AGE
        return first + progress * (last - first) if self.age == "rising" or not self.meta_spl else self.age_quantile

    def for_data(self, context: Context) -> Self:
        """With `mask_share` and `target_weight` filled in."""
        share = context.defaults.mask_share if self.mask_share is None else self.mask_share
        share *= not context.frozen
        usual = _TARGET_WEIGHT if share else _UNMASKED_TARGET_WEIGHT
        return replace(
            self, mask_share=share, target_weight=usual if self.target_weight is None else self.target_weight
        )

    def reversal(self, progress: float) -> float:
        return self.domain_weight * (progress >= self.domain_warmup)


LITERAL = {
    "head_steps": False,
    "age_rate": 0.05,
    "normalise_weights": False,
    "prior_pull": 1.0,
    "domain_warmup": 0.0,
    "meta_every": 1,
    "age_by_class": False,
    "balance_labels": False,
    "domain_weight": 1.0,
    "align_by_class": False,
}
PAPER = {
    **MSP_DA_PAPER,
    **LITERAL,
    "tuning": "adapters",
    "adapter_size": 96,
    "batch_size": 80,
    "target_batch_size": 20,
    "inner_rate": 1e-4,
    "meta_rate": 1e-4,
}
