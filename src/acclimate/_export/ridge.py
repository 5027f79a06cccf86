"""Least squares, with the penalty that leave-one-out likes best."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor

_PENALTIES = np.logspace(-5, 2, 15)  # Times a feature's usual sum of squares.


class Solution(NamedTuple):
    weight: Tensor  # [outputs, features]
    bias: Tensor  # [outputs]
    error: float  # The mean square, of units that are left out.


def solve(features: Tensor, targets: Tensor) -> Solution:
    """From [units, features] to [units, outputs]."""
    usual = len(features) * float(features.var(0).mean()) or 1.0
    ridge = RidgeCV(usual * _PENALTIES).fit(features.double().numpy(), targets.double().numpy())
    weight, bias = (torch.tensor(value).float() for value in (ridge.coef_, ridge.intercept_))
    return Solution(weight.view(targets.shape[1], -1), bias.view(-1), -float(ridge.best_score_))
