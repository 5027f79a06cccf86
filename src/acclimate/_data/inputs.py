"""The inputs of one `fit`: read by role, checked against each other, and split."""

import os
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from acclimate._data.examples import Example, count_labels, detect_task
from acclimate._data.options import ReadOptions
from acclimate._data.reading import Data, read_examples, read_labelled
from acclimate._errors import InputError, listed

ROLES = ("source", "source-dev", "shots", "target")
_MOST_HELD_OUT = 1000


@dataclass(frozen=True)
class Inputs:
    task: str
    labels: list[str]
    examples: dict[str, list[Example]] = field(repr=False)  # By role; a role that was not given is absent.


def split_sources(source: Data | Sequence[Data] | None) -> list[Data]:
    """A list of paths, or of lists of dicts, is several source domains. Anything else is one."""
    if source is None:
        return []
    if isinstance(source, list | tuple) and source and all(_is_whole_input(item) for item in source):
        return list(source)
    return [source]  # type: ignore[list-item]


def _is_whole_input(item: object) -> bool:
    if isinstance(item, list):
        return all(isinstance(row, Mapping) for row in item)
    return isinstance(item, str | os.PathLike) or hasattr(item, "columns") or hasattr(item, "column_names")


def options_by_role(read: Mapping[str, Any]) -> dict[str, ReadOptions]:
    """A key such as `target:text_column` holds for one role and wins over the plain key. Label maps are merged."""
    options = {}
    common = {key: value for key, value in read.items() if key.partition(":")[0] not in ROLES}
    for role in ROLES:
        own = {key.removeprefix(f"{role}:"): value for key, value in read.items() if key.startswith(f"{role}:")}
        label_map = {**common.get("label_map", {}), **own.get("label_map", {})}
        options[role] = ReadOptions.parse(common | own | {"label_map": label_map})
    return options


def read_inputs(given: Mapping[str, list[Data]], options: Mapping[str, ReadOptions]) -> Inputs:
    """Read every role. The first labelled input fixes the task and the labels for the rest."""
    task: str | None = None
    examples: dict[str, list[Example]] = {}
    for role in ROLES:
        for domain, data in enumerate(given.get(role, [])):
            reading = replace(options[role], task=task or options[role].task)
            if role == "target":
                found = read_examples(data, reading, role=role, labels=False)
            else:
                found = read_labelled(data, reading, role=role)
            task = reading.task or detect_task(found)
            examples.setdefault(role, []).extend(replace(example, domain=domain) for example in found)
    first = "source" if "source" in examples else "shots"
    assert task is not None
    labels = list(count_labels(examples[first]))
    if task == "events" and not labels:
        raise InputError(f"Found no trigger in the {first}, so there is nothing to learn.")
    if task != "events" and len(labels) < 2:
        raise InputError(f"Found only one class in the {first}, {listed(labels)}. At least two are needed.")
    for role in ("source-dev", "shots"):
        if role in examples:
            # A few sentences cannot be expected to show every event type, nor a dev set every class.
            whole = role == "shots" and task != "events"
            _require_same_labels(labels, count_labels(examples[role]), role, whole=whole)
    return Inputs(task, labels, examples)


def _require_same_labels(source: Collection[str], found: Collection[str], role: str, *, whole: bool) -> None:
    if set(found) - set(source) or (whole and set(source) - set(found)):
        raise InputError(
            f"The label sets differ: the source has {listed(source)}; the {role} file has {listed(found)}. "
            f"Join them with --label-map {role}:OLD=NEW, or drop a class with --label-map OLD=."
        )


def hold_out(examples: list[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """Split into (train, held out) by whole documents. Training keeps at least half of every label."""
    documents: dict[object, list[int]] = defaultdict(list)
    for index, example in enumerate(examples):
        documents[index if example.doc_id is None else (example.domain, example.doc_id)].append(index)
    groups = list(documents.values())
    random.Random(seed).shuffle(groups)
    room = min(int(share * len(examples)), _MOST_HELD_OUT)
    spare = Counter({label: count // 2 for label, count in count_labels(examples).items()})
    held: set[int] = set()
    for group in groups:
        needed = Counter(count_labels(examples[index] for index in group))
        if len(held) + len(group) <= room and needed <= spare:
            held.update(group)
            spare -= needed
    train = [example for index, example in enumerate(examples) if index not in held]
    return train, [examples[index] for index in sorted(held)]
