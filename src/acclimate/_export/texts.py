"""The unlabelled texts that a run keeps, so that an export can learn from them and be measured on them."""

import json
import random
from collections.abc import Mapping, Sequence

from acclimate._errors import InputError
from acclimate._runtime.examples import Example
from acclimate._seeds import sample
from acclimate._storage.contents import TEXTS

_MOST_KEPT = {"target": 2000, "shots": 2000, "source": 1000}  # In all, once that role's are added.
_LONGEST = 4000  # Characters.
_MOST_HELD_OUT = 300


def _bare(examples: Sequence[Example]) -> list[Example]:
    """Each text once, and nothing else of its example."""
    cut = (Example(item.text[:_LONGEST], item.text_pair and item.text_pair[:_LONGEST]) for item in examples)
    return list(dict.fromkeys(example for example in cut if example.text.strip()))


def keep_texts(examples: Mapping[str, Sequence[Example]], seed: int) -> str:
    """The file's contents. The source only makes up for a small target."""
    roles: dict[Example, str] = {}
    for role, most in _MOST_KEPT.items():
        for example in _bare(sample(examples.get(role, ()), max(most - len(roles), 0), seed, "texts")):
            roles.setdefault(example, "source" if role == "source" else "target")
    return "".join(json.dumps({"role": role, **example.to_json()}) + "\n" for example, role in roles.items())


def read_texts(files: Mapping[str, str]) -> list[Example]:
    """Those that `keep_texts` wrote, which have the target's first."""
    try:
        rows = map(json.loads, filter(str.strip, files.get(TEXTS, "").split("\n")))
        return _bare([Example(row["text"], row.get("text_pair")) for row in rows])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"The run's {TEXTS} is damaged ({error!r:.100}). Remove it, and give texts with --target."
        ) from error


def split_texts(texts: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Those to learn from, and a quarter that is held out. It is drawn from the first half, where the target's are."""
    distinct = _bare(texts)
    held_out = sample(distinct[: len(distinct) // 2], min(len(distinct) // 4, _MOST_HELD_OUT), "export")
    apart = set(held_out)
    return [example for example in distinct if example not in apart], held_out


def _splice(first: str, second: str, rng: random.Random) -> str:
    start, end = (text.split() if " " in text else list(text) for text in (first, second))
    parts = [*start[: rng.randint(1, len(start) or 1)], *end[rng.randrange(len(end) or 1) :]]
    return " ".join(parts) if " " in first + second else "".join(parts)


def spliced(examples: Sequence[Example], count: int, rng: random.Random) -> list[Example]:
    """New texts, each the start of one and the end of another. A pair keeps its first text, so its two stay related."""
    pairs = zip(rng.choices(examples, k=count), rng.choices(examples, k=count), strict=True)
    return [
        Example(_splice(first.text, second.text, rng))
        if first.text_pair is None
        else Example(first.text, _splice(first.text_pair, second.text_pair or "", rng))
        for first, second in pairs
    ]
