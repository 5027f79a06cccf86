"""The processes that train one model together. All that passes between them goes through a `ProcessGroup`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from acclimate._errors import InputError

if TYPE_CHECKING:
    import torch
    from torch import Tensor

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """The main process alone reads checkpoints, writes files and prints."""
        return self.rank == 0

    def add_up(self, parts: Sequence["Tensor"]) -> list["Tensor"]:
        """Each tensor's sum over the processes, in one exchange. They have one type and device."""
        if self.size == 1:
            return list(parts)
        import torch

        flat = torch.cat([part.detach().flatten() for part in parts])
        torch.distributed.all_reduce(flat)
        return [sums.view(part.shape) for sums, part in zip(flat.split([p.numel() for p in parts]), parts, strict=True)]

    def on_main(self, work: Callable[[], _Result]) -> _Result:
        """Do `work` in the main process alone. Every process gets its result, or raises its error."""
        if self.size == 1:
            return work()
        from torch import distributed

        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = work()
            except Exception as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]

    def agrees_on(self, value: object) -> bool:
        if self.size == 1:
            return True
        from torch import distributed

        values: list[object] = [None] * self.size
        distributed.all_gather_object(values, value)
        return all(item == values[0] for item in values)


ONE_PROCESS = ProcessGroup()


def launched_processes() -> ProcessGroup:
    """The group that `torchrun` or `accelerate launch` has put this process in."""
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    return (
        ProcessGroup(int(rank), int(size)) if rank.isdecimal() and size.isdecimal() and int(size) > 1 else ONE_PROCESS
    )


def connect(processes: ProcessGroup, device: "torch.device") -> None:
    """Wait for the other processes, unless the caller's program has already connected them."""
    import atexit

    import torch
    from torch import distributed

    if processes.size == 1:
        return
    if device.type == "cuda":  # NCCL sends objects through the current device, whoever connected the processes.
        torch.cuda.set_device(device)
    if distributed.is_initialized():
        return
    # Imported later, its default arguments would keep the group's threads alive, and those can abort Python's exit.
    import torch.distributed.nn.functional

    try:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    except ValueError as error:
        raise InputError(
            f"RANK and WORLD_SIZE say that this is one of {processes.size} processes, but it cannot find the others "
            f"({error}). Start it with torchrun, or unset WORLD_SIZE to train alone."
        ) from error
    atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
