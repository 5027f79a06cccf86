"""The unlabelled texts that a model folder keeps, so that an export can learn from them and be measured on them."""

import json
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from acclimate._errors import InputError
from acclimate._runtime.examples import Example
from acclimate._seeds import sample
from acclimate._storage.model_folder import TEXTS

_MOST_KEPT = {"target": 2000, "shots": 2000, "source": 1000}  # In all, once that role's are added.
_LONGEST = 4000  # Characters.
_MOST_HELD_OUT, _FEWEST_HELD_OUT = 300, 20
_COMMON_TOKENS = 8000  # Vocabularies are in order of frequency, more or less.
_RANDOM_LENGTHS = (4, 24)


class Texts(NamedTuple):
    learned: list[Example]  # The target's first.
    held_out: list[Example]
    role: str  # Of those held out.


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


def _read(stored: str) -> dict[str, list[Example]]:
    found: dict[str, list[Example]] = {"target": [], "source": []}
    try:
        for row in map(json.loads, filter(str.strip, stored.split("\n"))):
            found[row["role"]] += _bare([Example(row["text"], row.get("text_pair"))])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"The model's {TEXTS} is damaged ({error!r:.100}). Remove it, and give texts with --target."
        ) from error
    return found


def split_texts(files: Mapping[str, str], given: Sequence[Example]) -> Texts:
    """A quarter is held out: of the target's if there are enough, and else of all."""
    stored = _read(files.get(TEXTS, ""))
    target = _bare([*given, *stored["target"]])
    everything = _bare([*sample(target, len(target), "export"), *stored["source"]])
    enough = len(target) >= 4 * _FEWEST_HELD_OUT
    count = min(len(target if enough else everything) // 4, _MOST_HELD_OUT)
    role = "target" if count <= len(target) else "target and source" if target else "source"
    return Texts(everything[count:], everything[:count], role)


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


def random_words(tokenizer: Any, count: int, *, pairs: bool) -> list[Example]:
    """For a model that has no texts at all."""
    rng = random.Random(0)
    spellings = tokenizer.batch_decode([[token] for token in range(min(len(tokenizer), _COMMON_TOKENS))])
    words = [word for word in map(str.strip, spellings) if word.isalpha() and len(word) > 1] or spellings
    weights = [1 / (rank + 10) for rank in range(len(words))]

    def text() -> str:
        return " ".join(rng.choices(words, weights, k=rng.randint(*_RANDOM_LENGTHS)))

    return [Example(text(), text() if pairs else None) for _ in range(count)]
