"""The inputs of one `fit`: read by role, checked against each other, and split."""

import os
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from acclimate._data.checks import warn_of_conflicts, warn_of_odd_labels, warn_of_shared_texts, warn_of_unique_labels
from acclimate._data.classes import check_other, extend_labels
from acclimate._data.hashes import loose_spelling
from acclimate._data.labels import as_label_set
from acclimate._data.options import ColumnNames, ReadOptions
from acclimate._data.reading import Data, Reader
from acclimate._data.sentences import sentences_of
from acclimate._errors import InputError, listed, warn
from acclimate._runtime.examples import Example, are_label_sets, count_labels, detect_task

ROLES = ("source", "source-dev", "shots", "machine-labels", "target")
_MOST_HELD_OUT = 1000


class Source(NamedTuple):
    name: str  # A file's or folder's own, since its path would tell of the user's machine.
    domains: frozenset[int]


@dataclass(frozen=True)
class Inputs:
    task: str
    labels: list[str]
    examples: dict[str, list[Example]] = field(repr=False)  # By role; a role that was not given is absent.
    summaries: list[str] = field(default_factory=list, repr=False, compare=False)  # A line for each input.
    other: str | None = field(default=None, kw_only=True)  # The class for texts that fit no other.
    label_sets: bool = False  # A text may have several labels, or none.
    sources: list[Source] = field(default_factory=list, compare=False)  # In the order given.
    columns: list[ColumnNames] = field(default_factory=list, compare=False)  # For `ReadOptions.remembered`.
    dropped: list[str] = field(default_factory=list, compare=False)  # The model's labels that the label map drops.
    label_map: dict[str, str] = field(default_factory=dict, compare=False)  # For labels of the target.

    def source_of(self, example: Example) -> int:
        return next((at for at, source in enumerate(self.sources) if example.domain in source.domains), 0)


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


def options_by_role(read: Mapping[str, Any], remembered: Sequence[ColumnNames] = ()) -> dict[str, ReadOptions]:
    """A key such as `target:text_column` holds for one role and wins over the plain key. Label maps are merged."""
    options = {}
    common = {key: value for key, value in read.items() if key.partition(":")[0] not in ROLES}
    for role in ROLES:
        own = {key.removeprefix(f"{role}:"): value for key, value in read.items() if key.startswith(f"{role}:")}
        label_map = {**common.get("label_map", {}), **own.get("label_map", {})}
        options[role] = replace(ReadOptions.parse(common | own | {"label_map": label_map}), remembered=remembered)
    return options


def _name_source(data: Data, index: int) -> str:
    name = Path(os.path.abspath(data)).name if isinstance(data, str | os.PathLike) else ""
    return name or f"source {index + 1}"


def _read_role(
    role: str, given: Sequence[Data], options: ReadOptions, task: str | None, known: Collection[str]
) -> tuple[str, list[Example], list[Reader], list[Source]]:
    """The task, the examples, their readers and the sources. Each source is a domain, and so is each genre of one."""
    examples: list[Example] = []
    readers = []
    domains: dict[tuple[int, str | None], int] = {}
    for index, data in enumerate(given):
        reading = replace(options, task=task or options.task, label_sets=are_label_sets(examples) or options.label_sets)
        known = known or count_labels(examples)
        reader = Reader(data, reading, role=role, labels=role != "target", known_labels=known)
        found = reader.examples(labelled=role != "target")
        readers.append(reader)
        task = task or options.task or detect_task(found)
        if task == "events" and any(part.format == "document" for part in reader.parts):
            found = [sentence for document in found for sentence in sentences_of(document)]
        if task == "events" and any(example.labelled and example.events is None for example in found):
            raise InputError(f"Some files in {reader.name} hold events and some classes. Pass --task, or part them.")
        for example in found:
            domain = domains.setdefault((index, example.genre), len(domains)) if role == "source" else 0
            examples.append(replace(example, domain=domain) if domain else example)
    assert task is not None
    sources = [
        Source(_name_source(data, index), frozenset(domain for (owner, _), domain in domains.items() if owner == index))
        for index, data in enumerate(given if role == "source" else ())
    ]
    return task, examples, readers, sources


def read_inputs(
    given: Mapping[str, list[Data]],
    options: Mapping[str, ReadOptions],
    *,
    task: str | None = None,
    labels: Sequence[str] | None = None,
    other: object = None,
    label_sets: bool | None = None,
) -> Inputs:
    """Read every role. What is given of a fitted model, or else found in the first labelled input, holds for all."""
    if task and (asked := {item.task for item in options.values()} - {None, task}):
        raise InputError(f"This model was fitted for the task {task!r}, not {listed(asked)}.")
    examples: dict[str, list[Example]] = {}
    readers: list[Reader] = []
    sources = []
    for role in ROLES:
        if given.get(role):
            known = labels or count_labels(examples.get("source", []))
            own = options[role] if label_sets is None else replace(options[role], label_sets=label_sets)
            task, examples[role], opened, named = _read_role(role, given[role], own, task, known)
            label_sets = are_label_sets(examples[role]) or label_sets
            readers += opened
            sources += named
    if label_sets:
        examples = {role: _as_label_sets(role, found) for role, found in examples.items()}
    if "machine-labels" in examples:
        examples["target"] = _with_texts_of(examples["machine-labels"], examples.get("target", []))
    counts = {role: count_labels(found) for role, found in examples.items() if role != "target"}
    _warn_of_labels(examples, labels or ())
    renames = {old: new for role in counts for old, new in options[role].renames.items()}
    _warn_of_unused(renames, readers, labels or ())
    dropped = [label for label in labels or () if any(options[role].renames.get(label) == "" for role in examples)]
    if task is None or (labels is None and not counts.keys() & {"source", "shots"}):
        raise InputError("There is nothing to learn from. Give labelled examples with --source or --shots.")
    other = None if other is None else check_other(other, takes_one=task != "events" and not label_sets)
    if labels is None:
        labels = _labels_to_learn(task, counts, other)
    else:
        old = [label for label in labels if label != other and label not in dropped]
        labels = extend_labels("model", labels, counts, other)
        _check_against_model(old, counts, task)
    summaries = [reader.summary for reader in readers]
    # The target's columns come first, since later inputs are most like it.
    columns = [names for reader in reversed(readers) for names in reader.column_names]
    columns += next(iter(options.values())).remembered
    columns = [names for at, names in enumerate(columns) if names not in columns[:at]]
    reading = columns, dropped, options.get("shots", ReadOptions()).renames
    return Inputs(task, list(labels), examples, summaries, bool(label_sets), sources, *reading, other=other)


def _with_texts_of(labelled: list[Example], target: list[Example]) -> list[Example]:
    known = set(map(loose_spelling, target))
    return [*target, *(example.without_labels() for example in labelled if loose_spelling(example) not in known)]


def _warn_of_labels(examples: Mapping[str, list[Example]], known: Collection[str]) -> None:
    labelled = {role: found for role, found in examples.items() if role != "target"}
    warn_of_odd_labels(label for found in (known, *map(count_labels, labelled.values())) for label in found)
    for role, found in labelled.items():
        warn_of_conflicts(found, role)
        warn_of_unique_labels(found, known, role)
        known = known or count_labels(found)
    if "source-dev" in examples:
        training = (example for role in ("source", "shots") for example in examples.get(role, []))
        warn_of_shared_texts(training, examples["source-dev"], "source-dev")


def _warn_of_unused(renames: Mapping[str, str], readers: Sequence[Reader], known: Collection[str]) -> None:
    """Numbers may have named tags, and a name that the model has may have renamed one of its own labels."""
    found = set(known).union(*(reader.labels_found for reader in readers))
    if unused := [old for old, new in renames.items() if not (old in found or old.isdecimal() or new in known)]:
        warn(f"--label-map names {listed(unused)}, but the labels are {listed(sorted(found), most=12)}.")


def _as_label_sets(role: str, examples: list[Example]) -> list[Example]:
    if any(example.label is not None for example in examples):
        warn(f"Texts in the {role} have one label each, but later ones have several, so the model may give several.")
    return list(map(as_label_set, examples))


def _labels_to_learn(task: str, counts: Mapping[str, Collection[str]], other: str | None) -> list[str]:
    first = "source" if "source" in counts else "shots"
    labels = list(counts[first])
    if task == "events" and not labels:
        raise InputError(f"Found no span in the {first}, so there is nothing to learn.")
    if task != "events" and len(labels) < 2:
        raise InputError(f"Found only one class in the {first}, {listed(labels)}. At least two are needed.")
    return extend_labels(first, labels, counts, other)


def _check_against_model(labels: Sequence[str], counts: Mapping[str, Collection[str]], task: str) -> None:
    """The model knows every class already, so one that no labelled input has is only worth a warning."""
    roles = [role for role in ("source", "shots") if role in counts]
    absent = [label for label in labels if not any(label in counts[role] for role in roles)]
    if task != "events" and roles and absent:
        where, them = " or the ".join(roles), "them" if len(absent) > 1 else "it"
        warn(f"Found no example of {listed(absent)} in the {where}, so the model may stop predicting {them}.")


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
