"""A progress bar on a terminal, and a line now and then anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_LINES_PER_STAGE = 4


@contextmanager
def stage_progress(title: str, todo: range, *, shown: bool) -> Iterator[Callable[[int, str], None]]:
    """Yield a function to call with the steps done and a remark, such as the latest loss."""
    console = Console(stderr=True, markup=False, highlight=False, quiet=not shown)
    started, steps = time.monotonic(), todo.stop
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[remark]}", markup=False),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    live = shown and (console.is_terminal or console.is_jupyter)
    with Progress(*columns, console=console, disable=not live, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=steps, completed=todo.start, remark="")

        def advance(done: int, remark: str) -> None:
            bar.update(task, completed=done, remark=remark)
            if not live and (done == steps or done % max(10, steps // _LINES_PER_STAGE) == 0):
                left = timedelta(seconds=round((time.monotonic() - started) * (steps - done) / (done - todo.start)))
                console.print(f"{title}: step {done}/{steps}, {remark}, {left} remaining")

        yield advance
