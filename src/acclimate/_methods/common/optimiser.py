"""AdamW with a schedule that depends on the step alone, and a state of plain tensors."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from acclimate._meta import Vector

_RAMP_SHARE = 0.1
_LARGEST_NORM = 1.0


def rate_factor(step: int, steps: int, *, decay: bool) -> float:
    """A linear rise over the first tenth of a stage, then level or a linear fall."""
    ramp = max(1, round(_RAMP_SHARE * steps))
    if step < ramp:
        return (step + 1) / ramp
    return (steps - step) / (steps - ramp + 1) if decay else 1.0


class Optimiser:
    def __init__(
        self, parameters: Vector, rate_of: Callable[[str], float], *, weight_decay: float = 0.0, eps: float = 1e-8
    ) -> None:
        self.parameters = dict(parameters)
        groups: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        for name, value in self.parameters.items():
            groups[rate_of(name), weight_decay if value.ndim > 1 else 0.0].append(value)
        self._adam = torch.optim.AdamW(
            [{"params": values, "peak": rate, "weight_decay": decay} for (rate, decay), values in groups.items()],
            eps=eps,
            fused=True,
        )

    def apply(self, gradient: Vector, factor: float = 1.0, skip: Tensor | None = None) -> None:
        """Take one step along the clipped gradient, at `factor` times the peak rates, unless `skip` is true."""
        if skip is not None and skip.is_mps and skip:  # Only the CPU's and CUDA's fused steps are known to heed it.
            return
        # How a gradient scaler has a fused optimiser leave out a step, with no wait for the device.
        vars(self._adam)["found_inf"] = None if skip is None else skip.float()
        for name, value in self.parameters.items():
            value.grad = gradient[name].contiguous()  # The fused step reads memory in order.
        torch.nn.utils.clip_grad_norm_(self.parameters.values(), _LARGEST_NORM)
        for group in self._adam.param_groups:
            group["lr"] = group["peak"] * factor
        self._adam.step()
        self._adam.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        state = self._adam.state_dict()["state"]
        return {f"{index}.{name}": value for index, moments in state.items() for name, value in moments.items()}

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        state: dict[int, dict[str, Any]] = defaultdict(dict)
        for key, value in tensors.items():
            index, name = key.split(".")
            state[int(index)][name] = value
        self._adam.load_state_dict({**self._adam.state_dict(), "state": dict(state)})
