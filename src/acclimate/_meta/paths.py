"""The three paths by name, and picking one that is right for a given encoder."""

from collections.abc import Sequence

import torch
from torch import nn

from acclimate._errors import warn
from acclimate._meta.forward import align_forward
from acclimate._meta.layerwise import align_layerwise
from acclimate._meta.reference import align_reference
from acclimate._meta.terms import Alignment, Parts
from acclimate._meta.vectors import Vector, trainable

PATHS = {"layerwise": align_layerwise, "forward": align_forward, "reference": align_reference}
_TOLERANCE = 1e-2  # Far above float32 rounding, far below the error of a rule that does not apply.


def align(module: nn.Module, parts: Parts, direction: Vector, path: str) -> Alignment:
    """Run `parts` once, and align their terms with `direction`, a vector over the module's trainable parameters."""
    return PATHS[path](module, parts, direction)


def choose_path(module: nn.Module, probe: Parts, candidates: Sequence[str]) -> str:
    """The first candidate that gives the reference's products on `probe`, or else the reference.

    An encoder may use a layer in a way no rule foresees, and a wrong alignment would otherwise go unnoticed.
    The path must also run in training mode, whose dropout and precision allow no such comparison.
    """
    point = {name: value.detach() for name, value in trainable(module).items()}
    direction = {name: torch.randn_like(value) for name, value in point.items()}
    was_training = module.training
    module.eval()
    try:
        expected = align(module, probe, direction, "reference").products
        for path in candidates:
            try:
                align(module.train(), probe, direction, path)
                found = align(module.eval(), probe, direction, path).products
            except RuntimeError:  # NoFastRuleError, or torch's for an operation with no forward-mode rule.
                continue
            if (found - expected).norm() <= _TOLERANCE * expected.norm():
                return path
    finally:
        module.train(was_training)
    warn("No fast alignment path fits this encoder, so training takes the reference path, which is slower.")
    return "reference"
