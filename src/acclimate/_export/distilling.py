"""One network of a standard shape, the student, that predicts as a model does, the teacher.

The student starts as the member whose states best explain the teacher's logits, with a head solved for them. Only if
the two then disagree too often, or where the teacher is sure, is it tuned.
"""

import math
import random
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from acclimate._encoders.architectures import build_network
from acclimate._encoders.encoder import NetworkEncoder, NetworkMember, NetworkPredictor
from acclimate._export.measuring import affordable, agreement_of, as_gold, expected_cost
from acclimate._export.ridge import solve
from acclimate._export.standard import find_obstacle, standard_shape
from acclimate._export.texts import spliced
from acclimate._runtime.encoder import Head
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member, Predictor
from acclimate._runtime.tasks import Array, Indices, Task, build_task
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
WORK = {"cpu": 3e12, "cuda": 1e15, "mps": 2e13}  # For each part of distilling: tokens, times the encoder's weights.


def plain_task(task: Task) -> Task:
    """With the same units, but decoded as `pipeline` does."""
    kept = {name: value for name, value in task.options.items() if name in ("label_sets", "fine_words")}
    return build_task(task.name, task.labels, **kept)


def _as_student(task: Task, member: NetworkMember) -> NetworkMember:
    """A copy of a standard shape. It keeps the member's head if that still fits, and else starts from zero."""
    old, shape = member.encoder, standard_shape(task, member.encoder)
    copied = deepcopy(old.transformer.encoder)
    for module in copied.modules():
        module._forward_hooks.clear()  # They run the teacher's adapters.
    network = build_network(copied, shape, task, old.tokenizer).to(old.network.device).eval()
    for name in ("projection", "own_head"):
        if getattr(shape, name):
            setattr(network, name, getattr(old.network, name))
    encoder = NetworkEncoder.build(network, task, old.tokenizer, old.backbone, old.revision)
    fits = not old.network.shape.head and encoder.head.weight.shape == member.head.weight.shape
    return Member(encoder, member.head if fits else encoder.head.scaled(0))


def _decoded_tags(model: NetworkPredictor, examples: Sequence[Example], probabilities: Array) -> Indices:
    decoded = zip(examples, model.decode(examples, probabilities), strict=True)
    return model.task.tags([replace(example, events=as_gold(own).events) for example, own in decoded])


def _targets(teacher: NetworkPredictor, examples: Sequence[Example]) -> Array:
    """Its probabilities [units, tags]. Where its decoder overrules the plain one, its tag swaps with the likeliest."""
    task, found = teacher.task, teacher.probabilities(examples)
    if task.unit == "word":
        taken = _decoded_tags(teacher, examples, found)
        plain = _decoded_tags(replace(teacher, task=plain_task(task)), examples, found)
        (units,) = (taken != plain).nonzero()
        taken, best = taken[units], found[units].argmax(-1)
        found[units, best], found[units, taken] = found[units, taken], found[units, best]
    return found


def _solve_head(
    task: Task, start: NetworkMember, examples: Sequence[Example], targets: Array
) -> tuple[float, NetworkMember]:
    """With its error. The penalty draws the head toward a multiple of itself, which a member's own deserves."""
    known = (targets > 0).all(-1)  # No logit gives a probability of 0.
    kept = known if known.sum() > 1 else np.ones_like(known)
    states, logits = (
        torch.tensor(own[kept]) for own in (start.encoder.encode(examples).values, task.to_logits(targets))
    )
    weight = torch.tensor(start.head.weight)
    if task.exclusive:
        weight, logits = weight - weight.mean(0), logits - logits.mean(1, keepdim=True)
    own = (states - states.mean(0)) @ weight.T
    weight = weight * (own * logits).sum() / own.square().sum().clamp(min=1e-12)
    found = solve(states, logits - states @ weight.T)
    return found.error, replace(start, head=Head((weight + found.weight).numpy(), found.bias.numpy()))


def _enough_to_solve(task: Task, width: int, examples: Sequence[Example]) -> list[Example]:
    units = sum(task.count_units(examples)) / len(examples)
    lacking = int(_FEWEST_UNITS_PER_FEATURE * width / units) - len(examples)
    more = spliced(examples, max(lacking, 0), random.Random(0))
    return [*examples, *more][: 1 + int(_MOST_UNITS_PER_FEATURE * width / units)]


def _batches(examples: Sequence[Example]) -> Iterator[list[Example]]:
    """Without end. Half of each is new, so that none is learned by heart."""
    rng = random.Random(0)
    while True:
        shuffled = rng.sample(examples, len(examples))
        for start in range(0, len(shuffled), _BATCH // 2):
            yield [*shuffled[start : start + _BATCH // 2], *spliced(examples, _BATCH // 2, rng)]


def _learn(teacher: NetworkPredictor, student: NetworkEncoder, examples: Sequence[Example]) -> float:
    """Add the gradient of the cross-entropy with the teacher's softened probabilities. Returns how far off they are."""
    task, network, rows = teacher.task, student.network, student.preprocessor.rows(examples)
    softened = torch.tensor(task.probabilities(task.to_logits(_targets(teacher, examples)) / np.float32(_TEMPERATURE)))
    by_row, batch = softened.split([len(row.labels) for row in rows]), network.collate(rows)
    wanted = torch.cat([by_row[at] for at in batch.order]).to(network.device)
    with torch.enable_grad():
        logits: Tensor = torch.cat([network.logits(chunk) for chunk in batch.chunks]) / _TEMPERATURE
        errors = (logits.softmax(-1) if task.exclusive else logits.sigmoid()).detach() - wanted
        (errors * logits).sum(-1).mean().backward()
    return float(errors.abs().amax(-1).mean())


def _count_steps(student: NetworkEncoder, examples: Sequence[Example]) -> int:
    some, network = examples[:_MOST_CHECKED], student.network
    tokens = _BATCH * sum(row.length for row in student.preprocessor.rows(some)) / len(some)
    return math.ceil(min(WORK[network.device.type] / network.cost / tokens, _MOST_PASSES * len(examples) / _BATCH))


def _tuned(teacher: NetworkPredictor, start: NetworkMember, examples: Sequence[Example], steps: int) -> NetworkMember:
    student = replace(start.encoder, network=deepcopy(start.encoder.network))
    network = student.transformer.requires_grad_(False)
    network.set_head(start.head)
    tables = {id(module.weight) for module in network.modules() if isinstance(module, nn.Embedding)}
    tuned = [value for own in (network.encoder, network.head) for value in own.parameters() if id(value) not in tables]
    optimiser = torch.optim.Adam([value.requires_grad_() for value in tuned], _RATE / network.width, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: min(10 * (done + 1) / steps, 1 - done / steps))
    with stage_progress("distil", range(steps), shown=True) as advance:
        for step, batch in zip(range(1, steps + 1), _batches(examples), strict=False):
            gap = _learn(teacher, student, batch)
            nn.utils.clip_grad_norm_(tuned, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            advance(step, f"gap {gap:.3f}")
    return Member(student, student.head)


def _is_near(teacher: NetworkPredictor, student: NetworkPredictor, examples: Sequence[Example]) -> bool:
    expected, found = teacher.predict(examples), student.predict(examples)
    if student.task.field == "label" and expected_cost(expected, found) > _MOST_COST:
        return False
    return agreement_of(student.task, expected, found) >= _ENOUGH[student.members[0].encoder.network.device.type]


@torch.no_grad()
def distil(teacher: NetworkPredictor, examples: Sequence[Example]) -> tuple[NetworkPredictor, int]:
    """The student, and its steps of tuning. The first few `examples` judge the tuning."""
    teacher = teacher.map_heads(lambda head: head)  # So a user's own tagger reads words as the student does.
    task, aside = plain_task(teacher.task), min(_MOST_CHECKED, len(examples) // 5)
    starts = [member for member in teacher.members if not find_obstacle(task, member.encoder)]
    # A bi-encoder has never read a joined pair.
    starts = [member for member in starts if not member.encoder.network.shape.compares] or starts
    first, learned = starts[0].encoder, examples[aside:]
    checked = affordable(first, examples[:aside], work := WORK[first.network.device.type])
    solved_on = affordable(first, _enough_to_solve(task, first.transformer.width, learned), work)
    targets = _targets(teacher, solved_on)
    solutions = [_solve_head(task, _as_student(task, start), solved_on, targets) for start in starts]
    solved = Predictor(task, [min(solutions, key=lambda item: item[0])[1]])
    if _is_near(teacher, solved, checked):
        return solved, 0
    # Where the work is capped, a smaller network makes up for a worse start with more steps.
    _, start = min(solutions, key=lambda item: item[0] / _count_steps(item[1].encoder, learned))
    steps, expected = _count_steps(start.encoder, learned), _targets(teacher, checked)
    students = (solved, 0), (Predictor(task, [_tuned(teacher, start, learned, steps)]), steps)
    # On a few texts, probabilities tell two students apart where their agreement is mostly luck.
    return min(students, key=lambda item: float(np.square(item[0].probabilities(checked) - expected).mean()))
