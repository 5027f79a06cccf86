"""What ASP-MTL and DAEA share: their settings, and a loss for telling domains apart."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from acclimate._methods.settings import Settings, setting

READER_PAPER = {"tuning": "full", "learning_rate": 1e-3, "head_rate_factor": 1.0, "schedule": "constant", "epochs": 10}


@dataclass(frozen=True)
class ReaderSettings(Settings):
    warmup_steps: int | None = setting(0, "source-only steps before the main stage; auto: from epochs", least=0)
    learning_rate: float | None = setting(2e-3, "peak rate", above=0)
    head_rate_factor: float | None = setting(1.0, "multiplies the rate of heads", above=0)
    dropout: bool = setting(True, "use dropout on the word vectors in training")
    target_batch_size: int = setting(8, "target rows in a step", least=1)


def domain_numbers(logits: Tensor, domains: Tensor) -> dict[str, Tensor]:
    """The loss and accuracy of `logits` [units, domains] on `domains` [units], with each domain counting the same."""
    members = functional.one_hot(domains, logits.shape[1]).to(logits.dtype)
    weights = 1 / (members @ members.sum(0))
    weights = weights / weights.sum()
    return {
        "domain_loss": functional.cross_entropy(logits, domains, reduction="none") @ weights,
        "domain_accuracy": (logits.argmax(-1) == domains).to(weights.dtype) @ weights,
    }
