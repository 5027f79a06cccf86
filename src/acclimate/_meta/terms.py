"""What every alignment path takes and gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from torch import Tensor

from acclimate._meta.vectors import Vector

# Each part runs the module once and returns loss terms [n]. The parts' terms are joined in order.
Parts: TypeAlias = Sequence[Callable[[], Tensor]]


@dataclass(frozen=True)
class Alignment:
    terms: Tensor  # [terms]: t_i
    products: Tensor  # [terms]: <∇t_i, g>
    gradient: Callable[[Tensor], Vector]  # From weights [terms] to ∇ Σ w_i t_i, with no new forward pass. Call once.


class NoFastRuleError(NotImplementedError):
    """The module uses a parameter in a way that this path cannot split by term."""
