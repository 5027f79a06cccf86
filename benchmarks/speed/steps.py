"""One step of each paper's method. Every side goes from rows to a gradient; none takes the optimiser's step."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

from acclimate._methods.stage import Drawn, Stage, mean_loss_gradient
from speed import unrolled
from speed.timing import compare, peak_mebibytes, require_same, take_turns
from speed.workload import Workload, draw, flat


def _gradient_of(stage: Stage, number: int = 0) -> Callable[[Drawn], dict]:
    """The stage's step of that number."""

    def step(rows: Drawn) -> dict:
        found = []
        stage.update = lambda vector, *_: found.append(vector)
        stage.step(rows, number)
        return found[0]

    return step


def _time(workload: Workload, stage: Stage, sides: dict[str, Callable]) -> dict[str, list[float]]:
    def one_round(side: Callable, number: int) -> None:
        for step in range(number * workload.steps, (number + 1) * workload.steps):
            side(draw(stage, step))

    rounds = {name: partial(one_round, side) for name, side in sides.items()}
    return take_turns(rounds, workload.rounds, workload.device)


def mwr_rows(workload: Workload, task: str, tuning: str) -> Iterator[str]:
    stage = workload.stage(task, "mwr", tuning=tuning)
    context, ours, first = stage.context, _gradient_of(stage), draw(stage, 0)

    def plain(rows: Drawn) -> dict:
        return mean_loss_gradient(context.network, context.collate(rows["source"] + rows["shots"]))

    sides = {"ours": ours, "plain": plain}
    expected = flat(ours(first))
    plain(first)
    peers = {} if task == "events" else {"higher": unrolled.mwr_by_higher, "torch.func": unrolled.mwr_unrolled}
    for name, peer in peers.items():
        require_same(f"mwr by {name}", expected, flat(peer(stage, first)))
        sides[name] = partial(peer, stage)
    seconds, work = _time(workload, stage, sides), f"mwr step, {task}, {tuning}"
    yield compare(work, "plain step", seconds["ours"], seconds["plain"])
    peaks = {name: peak_mebibytes(partial(sides[name], first), workload.device) for name in ["ours", *peers] if peers}
    for name in peers:
        yield compare(work, name, seconds["ours"], seconds[name], f"{peaks['ours']:.0f} against {peaks[name]:.0f} MiB")


def msp_da_rows(workload: Workload, task: str) -> Iterator[str]:
    """By default the inner step moves the whole network at one step in `meta_every`; in the paper, at each."""
    stage, uniform = workload.stage(task, "msp-da"), _gradient_of(workload.stage(task, "uniform"))
    remembered, every = copy.deepcopy(stage.balance.state_dict()), stage.settings.meta_every

    def ours(rows: Drawn) -> tuple:
        stage.balance.load_state_dict(remembered)  # So that both sides split a batch alike.
        return stage.gradients(stage.context.collate(rows["source"] + rows["target"]), with_pacing=True)[:2]

    def theirs(rows: Drawn) -> tuple:
        stage.balance.load_state_dict(remembered)
        return unrolled.msp_da_unrolled(stage, rows)

    first = draw(stage, 0)
    for found, expected in zip(ours(first), theirs(first), strict=True):
        # The meta-gradient is a small difference of large products, so float32 leaves it fewer digits.
        require_same("msp-da unrolled", flat(found), flat(expected), 1e-2)
    steps = {"uniform": uniform, "whole": _gradient_of(stage, every), "head": _gradient_of(stage, every + 1)}
    for step in steps.values():
        step(first)
    seconds = _time(workload, stage, steps | {"ours": ours, "unrolled": theirs})
    pairs = zip(seconds["whole"], seconds["head"], strict=True)
    mean = [(whole + (every - 1) * head) / every for whole, head in pairs]
    yield compare(f"msp-da step, {task}, default", "uniform step", mean, seconds["uniform"])
    work = f"msp-da step, {task}, meta_every=1 and mask_share=0"
    yield compare(work, "uniform step", seconds["ours"], seconds["uniform"])
    yield compare(work, "unrolled", seconds["ours"], seconds["unrolled"])
