"""Vectors in parameter space, and running a module at another point of it or under the same dropout."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

Vector: TypeAlias = Mapping[str, Tensor]  # By parameter name.
_Result = TypeVar("_Result")
_SWITCHING = threading.RLock()  # The choice of kernel is the whole process's, so threads must restore it in turn.


def trainable(module: nn.Module) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def dot(first: Vector, second: Vector) -> Tensor:
    return torch.stack([(value * second[name]).sum() for name, value in first.items()]).sum()


def gradient(loss: Tensor, point: Vector, **options: Any) -> dict[str, Tensor]:
    """∇loss at `point`, with zeros for the parameters that it does not depend on."""
    found = torch.autograd.grad(loss, list(point.values()), materialize_grads=True, **options)
    return dict(zip(point, found, strict=True))


class _Caller(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, function: Callable[[], _Result]) -> _Result:
        return function()


def call_with(module: nn.Module, point: Vector, function: Callable[[], _Result]) -> _Result:
    """Call `function` while `point` stands in for the module's parameters of the same names."""
    values = {f"module.{name}": value for name, value in point.items()}
    return torch.func.functional_call(_Caller(module), values, (function,))


@contextmanager
def plain_attention() -> Iterator[None]:
    """Fused attention has no forward-mode rule and no second derivative, and on CUDA draws other dropout masks."""
    with _SWITCHING, sdpa_kernel(SDPBackend.MATH):
        yield


def random_state(device: torch.device) -> Tensor:
    return torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)


@contextmanager
def replay(state: Tensor, device: torch.device) -> Iterator[None]:
    """Draw again the dropout masks that followed `state`, and leave the generator as it was."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        if device.type == "cpu":
            torch.set_rng_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)
        yield
