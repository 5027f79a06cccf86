"""Alignment: for loss terms t_i at parameters θ and a direction g, a_i = <∇t_i(θ), g>.

Every meta-gradient of both papers is such a product, and only this package computes them.
"""

from acclimate._meta.paths import PATHS, align, choose_path
from acclimate._meta.terms import Alignment, Parts
from acclimate._meta.vectors import (
    Vector,
    call_with,
    dot,
    gradient,
    plain_attention,
    random_state,
    replay,
    trainable,
)

__all__ = [
    "PATHS",
    "Alignment",
    "Parts",
    "Vector",
    "align",
    "call_with",
    "choose_path",
    "dot",
    "gradient",
    "plain_attention",
    "random_state",
    "replay",
    "trainable",
]
