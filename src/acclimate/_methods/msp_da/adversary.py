"""Which units the domain heads see, and with what weight."""

import torch
from torch import Tensor


def weigh_all(easy: Tensor, is_source: Tensor) -> Tensor:
    """Eq. 2 as written: a mean over the easy source units and every target unit."""
    used = (easy | ~is_source).float()
    return used / used.sum()


def weigh_by_class(easy: Tensor, is_source: Tensor, groups: Tensor, group_count: int) -> Tensor:
    """Weights [units] over easy units that give both domains one class mix, and half of the total each.

    Where the mixes differ, the class tells the domain, and fooling the heads means erasing the class.
    """
    cells = groups + group_count * is_source
    counts = torch.bincount(cells[easy], minlength=2 * group_count)
    shared = counts.view(2, group_count).amin(0)
    weights = easy * shared[groups] / counts[cells].clamp(min=1)
    return weights / (2 * shared.sum()).clamp(min=1)
