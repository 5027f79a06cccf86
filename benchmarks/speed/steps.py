"""One step of each paper's method. Every side goes from rows to a gradient; none takes the optimiser's step."""

import copy
from collections.abc import Callable, Iterator

from acclimate._methods.stage import Drawn, Stage, mean_loss_gradient
from speed import unrolled
from speed.bed import Bed, draw, flat
from speed.timing import Row, compare, peak_mebibytes, require_same, take_turns


def _gradient_of(stage: Stage) -> Callable[[Drawn], dict]:
    def step(rows: Drawn) -> dict:
        found = []
        stage.update = lambda vector, *_: found.append(vector)
        stage.step(rows, 0)
        return found[0]

    return step


def _time(bed: Bed, stage: Stage, sides: dict[str, Callable], steps: int) -> dict[str, list[float]]:
    def one_round(side: Callable) -> Callable[[int], None]:
        def run(number: int) -> None:
            for step in range(number * steps, (number + 1) * steps):
                side(draw(stage, step), step)

        return run

    return take_turns({name: one_round(side) for name, side in sides.items()}, bed.rounds, bed.device)


def mwr_rows(bed: Bed, task: str, tuning: str) -> Iterator[Row]:
    stage = bed.stage(task, "mwr", tuning=tuning)
    context, ours, first = stage.context, _gradient_of(stage), draw(stage, 0)
    sides = {
        "ours": lambda rows, _: ours(rows),
        "plain": lambda rows, _: mean_loss_gradient(context.network, context.collate(rows["source"] + rows["shots"])),
    }
    expected = flat(ours(first))
    sides["plain"](first, 0)
    peers = {} if task == "events" else {"higher": unrolled.mwr_by_higher, "torch.func": unrolled.mwr_unrolled}
    for name, peer in peers.items():
        require_same(f"mwr by {name}", expected, flat(peer(stage, first)))
        sides[name] = lambda rows, _, peer=peer: peer(stage, rows)
    seconds, work = _time(bed, stage, sides, bed.steps), f"mwr step, {task}, {tuning}"
    yield compare(work, "plain step", seconds["ours"], seconds["plain"])
    peaks = {
        name: peak_mebibytes(lambda name=name: sides[name](first, 0), bed.device) for name in ["ours", *peers] if peers
    }
    for name in peers:
        yield compare(work, name, seconds["ours"], seconds[name], f"{peaks['ours']:.0f} against {peaks[name]:.0f} MiB")


def msp_da_rows(bed: Bed, task: str) -> Iterator[Row]:
    """By default the age and the weighting nets learn at one step in `meta_every`; in the paper, at each."""
    stage, uniform = bed.stage(task, "msp-da"), _gradient_of(bed.stage(task, "uniform"))
    remembered = copy.deepcopy(stage.balance.state_dict())

    def ours(rows: Drawn, with_pacing: bool) -> tuple:
        stage.balance.load_state_dict(remembered)  # So that every side splits a batch alike.
        return stage.gradients(stage.context.collate(rows["source"] + rows["target"]), with_pacing=with_pacing)[:2]

    def theirs(rows: Drawn, with_pacing: bool) -> tuple:
        stage.balance.load_state_dict(remembered)
        return unrolled.msp_da_unrolled(stage, rows, with_pacing=with_pacing)

    first = draw(stage, 0)
    for found, expected in zip(ours(first, True), theirs(first, True), strict=True):
        # The meta-gradient is a small difference of large products, so float32 leaves it fewer digits.
        require_same("msp-da unrolled", flat(found), flat(expected), 1e-2)
    uniform(first)
    sides = {
        "uniform": lambda rows, _: uniform(rows),
        "ours": lambda rows, _: ours(rows, False),
        "ours, meta": lambda rows, _: ours(rows, True),
        "theirs, meta": lambda rows, _: theirs(rows, True),
    }
    seconds, share = _time(bed, stage, sides, bed.steps), 1 / stage.settings.meta_every
    # With no meta-gradient to take there is nothing to unroll, so the peer's other steps are ours.
    for name in ("ours", "theirs"):
        pairs = zip(seconds[f"{name}, meta"], seconds["ours"], strict=True)
        seconds[f"{name}, mean"] = [share * meta + (1 - share) * other for meta, other in pairs]
    for kind, title in (("mean", "default"), ("meta", "meta_every=1")):
        work = f"msp-da step, {task}, {title}"
        yield compare(work, "uniform step", seconds[f"ours, {kind}"], seconds["uniform"])
        yield compare(work, "unrolled", seconds[f"ours, {kind}"], seconds[f"theirs, {kind}"])
