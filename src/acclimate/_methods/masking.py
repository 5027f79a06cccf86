"""Hiding a random share of a batch's tokens."""

from dataclasses import replace

import torch
from torch import Tensor

from acclimate._tasks import Task
from acclimate._tasks.batch import Batch, View


def mask_view(view: View, task: Task, share: float) -> tuple[View, Tensor]:
    """The view with some tokens hidden, and which they are [rows, tokens]. Special tokens stay."""
    tokenizer, device = task.tokenizer, view.ids.device
    special = torch.isin(view.ids, torch.tensor(tokenizer.all_special_ids, device=device))
    hidden = (torch.rand(view.ids.shape, device=device) < share) & view.mask.bool() & ~special
    blank = tokenizer.unk_token_id if tokenizer.mask_token_id is None else tokenizer.mask_token_id
    return view._replace(ids=view.ids.masked_fill(hidden, int(blank or 0))), hidden


def mask_batch(batch: Batch, task: Task, share: float) -> Batch:
    chunks = [
        replace(chunk, views=tuple(mask_view(view, task, share)[0] for view in chunk.views)) for chunk in batch.chunks
    ]
    return replace(batch, chunks=chunks)
