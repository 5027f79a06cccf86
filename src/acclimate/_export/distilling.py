"""One network of a standard shape, the student, that predicts as a model does, the teacher.

The student starts as the member whose states best explain the teacher's logits, with a head solved for them. Only if
the two then disagree too often, or where the teacher is sure, is one tuned.
"""

import math
import random
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from acclimate._encoders.layers import feed_forward
from acclimate._encoders.passes import unit_features
from acclimate._encoders.states import FrozenStates
from acclimate._export.measuring import agreement_of, expected_cost
from acclimate._export.ridge import solve
from acclimate._export.standard import network_of, standard_shape
from acclimate._export.texts import spliced
from acclimate._inference.ensemble import predict, probabilities
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member
from acclimate._runtime.rows import Row
from acclimate._runtime.tasks import TASKS
from acclimate._training.progress import stage_progress

# The agreement that needs no tuning. On a CPU tuning takes minutes, and does not settle the teacher's near ties.
_ENOUGH = {"cpu": 0.85, "cuda": 0.98, "mps": 0.98}
_MOST_COST = 0.005  # In accuracy. Half of what is aimed at, since few texts measure it.
_MOST_CHECKED = 200
_FEWEST_UNITS_PER_FEATURE, _MOST_UNITS_PER_FEATURE = 4, 16  # To solve a head from.
_BATCH = 16
_RATE = 5e-5 * 384  # Over the encoder's width.
_TEMPERATURE = 2.0
_MOST_PASSES = 20
_WORK = {"cpu": 3e12, "cuda": 1e15, "mps": 2e13}  # Tokens that are tuned on, times the encoder's weights.


class Student(NamedTuple):
    member: Member
    steps: int  # Of tuning.


def _as_student(member: Member) -> Member:
    """A copy of a standard shape. It keeps the member's head if that still fits, and else starts from zero."""
    old, shape = member.network.shape, standard_shape(member)
    network = deepcopy(network_of(member))
    network.shape = shape
    if shape.tuning != "adapters":
        network.adapters = nn.ModuleList()
    if replace(old, head=()) != shape:
        network.states = FrozenStates()
    if old.head or old.compares or (old.projection, old.own_head) != (shape.projection, shape.own_head):
        width = network.width + (shape.own_head[-1][0] if shape.own_head else 0)
        network.head = feed_forward([width, member.task.tag_count]).to(network.device)
        network.rescale(0, torch.zeros(member.task.tag_count))
    name = next(name for name, kind in TASKS.items() if kind.unit == member.task.unit)
    task = shape.build_task(name, member.task.labels, member.task.tokenizer)
    return Member(network, task, member.backbone, member.revision, (0.0,) * task.tag_count)


def _logits(teacher: Sequence[Member], examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
    """[units, tags], and [units]: whether they are known. No logit gives a probability of 0."""
    task, found = teacher[0].task, torch.cat(probabilities(teacher, examples)[0])
    return task.to_logits(found), (found > 0).all(-1)


def _solve_head(student: Member, examples: Sequence[Example], logits: Tensor, known: Tensor) -> float:
    """Returns the error. The penalty draws the head toward a multiple of itself, which a member's own deserves."""
    task, last = student.task, student.network.last_layer
    kept = known if known.sum() > 1 else torch.ones_like(known)
    features, weight, logits = (
        unit_features(student.network, task, task.encode(examples))[kept],
        last.weight.cpu(),
        logits[kept],
    )
    if task.exclusive:
        weight, logits = weight - weight.mean(0), logits - logits.mean(1, keepdim=True)
    own = (features - features.mean(0)) @ weight.T
    weight = weight * (own * logits).sum() / own.square().sum().clamp(min=1e-12)
    found = solve(features, logits - features @ weight.T)
    last.weight.copy_(weight + found.weight)
    last.bias.copy_(found.bias)
    return found.error


def _enough_to_solve(member: Member, examples: Sequence[Example]) -> list[Example]:
    width, some = network_of(member).width, examples[:_MOST_CHECKED]
    units = sum(len(row.labels) for row in member.task.encode(some)) / len(some)
    lacking = int(_FEWEST_UNITS_PER_FEATURE * width / units) - len(examples)
    more = spliced(examples, max(lacking, 0), random.Random(0))
    return [*examples, *more][: 1 + int(_MOST_UNITS_PER_FEATURE * width / units)]


def _lessons(
    teacher: Sequence[Member], student: Member, examples: Sequence[Example]
) -> Iterator[list[tuple[Row, Tensor]]]:
    """Batches of rows with the teacher's logits, without end. Half of each is new, so that none is learned by heart."""
    rng = random.Random(0)
    while True:
        shuffled = rng.sample(examples, len(examples))
        for start in range(0, len(shuffled), _BATCH // 2):
            some = [*shuffled[start : start + _BATCH // 2], *spliced(examples, _BATCH // 2, rng)]
            rows = student.task.encode(some)
            yield list(zip(rows, _logits(teacher, some)[0].split([len(row.labels) for row in rows]), strict=True))


def _learn(student: Member, lesson: Sequence[tuple[Row, Tensor]]) -> float:
    """Add the gradient of the cross-entropy with the teacher's softened probabilities. Returns how far off they are."""
    network, task = student.network, student.task
    batch = network.collate(task, [row for row, _ in lesson])
    wanted = task.probabilities(torch.cat([lesson[at][1] for at in batch.order]).to(network.device) / _TEMPERATURE)
    with torch.enable_grad():
        logits = torch.cat([network.logits(chunk) for chunk in batch.chunks]) / _TEMPERATURE
        errors = task.probabilities(logits).detach() - wanted
        (errors * logits).sum(-1).mean().backward()
    return float(errors.abs().amax(-1).mean())


def _count_steps(student: Member, examples: Sequence[Example]) -> int:
    some, network = examples[:_MOST_CHECKED], student.network
    tokens = _BATCH * sum(row.length for row in student.task.encode(some)) / len(some)
    return math.ceil(min(_WORK[network.device.type] / network.cost / tokens, _MOST_PASSES * len(examples) / _BATCH))


def _tuned(teacher: Sequence[Member], start: Member, examples: Sequence[Example]) -> Student:
    student = replace(start, network=deepcopy(start.network))
    network, steps = network_of(student), _count_steps(student, examples)
    network.states = None
    tables = {id(module.weight) for module in network.modules() if isinstance(module, nn.Embedding)}
    modules = (network.encoder, network.adapters, network.head)
    tuned = [value for module in modules for value in module.parameters() if id(value) not in tables]
    network.requires_grad_(False)
    optimiser = torch.optim.Adam([value.requires_grad_() for value in tuned], _RATE / network.width, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: min(10 * (done + 1) / steps, 1 - done / steps))
    with stage_progress("distil", range(steps), shown=True) as advance:
        for step, lesson in zip(range(1, steps + 1), _lessons(teacher, student, examples), strict=False):
            gap = _learn(student, lesson)
            nn.utils.clip_grad_norm_(tuned, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            advance(step, f"gap {gap:.3f}")
    return Student(student, steps)


def _gap(teacher: Sequence[Member], student: Member, examples: Sequence[Example]) -> float:
    """Between their probabilities. On a few texts it tells two students apart, where their agreement is mostly luck."""
    expected, found = (torch.cat(probabilities(members, examples)[0]) for members in (teacher, [student]))
    return float((expected - found).square().mean())


def _is_near(teacher: Sequence[Member], student: Member, examples: Sequence[Example]) -> bool:
    expected, found = (predict(members, examples)[0] for members in (teacher, [student]))
    if student.task.field == "label" and expected_cost(expected, found) > _MOST_COST:
        return False
    return agreement_of(student.task, expected, found) >= _ENOUGH[student.network.device.type]


@torch.no_grad()
def distil(teacher: Sequence[Member], starts: Sequence[Member], examples: Sequence[Example]) -> Student:
    """`starts` are the members that a student can be made from. The first few `examples` judge the tuning."""
    for member in teacher:  # A student that is one of them reads no text twice.
        member.network.states = FrozenStates() if member.network.states is None else member.network.states
    aside = min(_MOST_CHECKED, len(examples) // 5) or 1
    checked, learned = examples[:aside], examples[aside:] or examples
    solved_on = _enough_to_solve(starts[0], learned)
    logits, known = _logits(teacher, solved_on)
    # A bi-encoder has never read a joined pair.
    students = [*map(_as_student, [member for member in starts if not member.network.shape.compares] or starts)]
    errors = [(_solve_head(student, solved_on, logits, known), student) for student in students]
    _, nearest = min(errors, key=lambda item: item[0])
    if _is_near(teacher, nearest, checked):
        return Student(nearest, 0)
    # Where the work is capped, a smaller network makes up for a worse start with more steps.
    _, start = min(errors, key=lambda item: item[0] / _count_steps(item[1], learned))
    tuned = _tuned(teacher, start, learned)
    return min(Student(nearest, 0), tuned, key=lambda item: _gap(teacher, item.member, checked))
