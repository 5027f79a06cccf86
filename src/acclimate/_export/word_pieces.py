"""A byte-level tokenizer, such as RoBERTa's, spelt so that a token classification pipeline finds its words.

A pipeline takes a token to go on with a word if its name is not as long as its text, as with BERT's "##ing". Without
such names it splits at spaces alone, and the span in "they left," takes in the comma. So here "Ġleft" is renamed, with
one wide letter in place of "Ġl", and a piece within a word gets a second id, named "##ing".
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

_SPACE, _WITHIN = "Ġ", "##"
_WIDE = {chr(code): chr(code + 0xFEE0) for code in range(ord("!"), ord("~") + 1)}
# Beyond ASCII a character is several bytes, so a token that begins a word with one gets a name of one private letter.
_LATER_BYTE = "¡-¿Ģ-Ń"
_BEGINS = {0xE000: f"{_SPACE}?[Ââð][{_LATER_BYTE}]*", 0xF000: f"{_SPACE}[Ã-áã-ï][{_LATER_BYTE}]*"}  # Signs; letters.
_SIGN = r"!-/:-@\[-`{-~"
# GPT-2's rule for what no token may cross, but that digits stay with letters, as in Acclimate's words.
_WORD = "|".join(
    (
        "'(?:s|t|re|ve|m|ll|d)",
        f"[{_SIGN}\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff5e][{_SIGN}]*",
        f"[\ue000-\uefff][{_LATER_BYTE}]*",
        f"[{_SPACE}\uf000-\uff5e]?[a-zA-Z0-9À-ÿ{_LATER_BYTE}]*",
    )
)


def is_byte_level(described: dict[str, Any]) -> bool:
    kinds = (described["model"]["type"], (described["pre_tokenizer"] or {}).get("type"))
    return kinds == ("BPE", "ByteLevel") and not described["model"].get("continuing_subword_prefix")


def _private_names(tokens: Iterable[str]) -> dict[str, str]:
    """The longest tokens first, as they must be replaced."""
    ordered = sorted(tokens, key=lambda token: (not token.startswith(_SPACE), -len(token), token))
    return {
        token: chr(first + at)
        for first, pattern in _BEGINS.items()
        for at, token in enumerate(filter(re.compile(pattern).fullmatch, ordered))
    }


def _renamed(token: str) -> str:
    return _WIDE[token[1]] + token[2:] if token[:1] == _SPACE and token[1:2] in _WIDE else token


def _merges(merges: list[list[str]], copies: dict[str, str]) -> Iterator[tuple[str, str]]:
    """In the same order. Adds to `copies` each new name, with the token that it stands for."""
    made: set[str] = set()
    for first, second in merges:
        made.add(first + second)
        if first == _SPACE and second[0] in _WIDE:
            continue  # The wide letter holds its space from the start.
        if _SPACE not in second:
            yield _renamed(first), _WITHIN + second
        if _SPACE not in first + second:
            yield _WITHIN + first, _WITHIN + second
            # So until the old tokenizer would have joined that space, the letter merges as a bare one does.
            if _renamed(_SPACE + first) in copies and _SPACE + first not in made:
                copies.setdefault(_renamed(_SPACE + first + second), first + second)
                yield _renamed(_SPACE + first), _WITHIN + second


def _model(described: dict[str, Any], private: dict[str, str], embeddings: int) -> tuple[models.BPE, list[int]]:
    old, special = described["model"], {item["content"] for item in described["added_tokens"]}
    ids: dict[str, int] = old["vocab"]
    vocabulary = {_renamed(token): index for token, index in ids.items()}
    copies = {_WITHIN + token: token for token in ids if _SPACE not in token and token not in special}
    copies |= {name: token for token, name in (_WIDE | private).items()}
    merges = list(dict.fromkeys(_merges(old["merges"], copies)))
    added = [name for name in copies if name not in vocabulary]
    vocabulary |= {name: embeddings + at for at, name in enumerate(added)}
    options = {"continuing_subword_prefix": _WITHIN, "ignore_merges": old.get("ignore_merges", False)}
    return models.BPE(vocabulary, merges, **options), [ids[copies[name]] for name in added]


def mark_words(described: dict[str, Any], embeddings: int) -> tuple[Tokenizer, list[int]]:
    """The new tokenizer, and for each id from `embeddings` on, the one that it copies. Old ids keep their meaning."""
    core, private = Tokenizer.from_str(json.dumps(described)), _private_names(described["model"]["vocab"])
    core.model, copied = _model(described, private, embeddings)
    names = {_SPACE + plain: wide for plain, wide in _WIDE.items()} | private
    core.normalizer = normalizers.Sequence(
        [
            *([core.normalizer] if core.normalizer else []),
            *([normalizers.Prepend(" ")] if described["pre_tokenizer"]["add_prefix_space"] else []),
            normalizers.ByteLevel(),
            *(normalizers.Replace(old, new) for old, new in names.items()),
        ]
    )
    core.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "isolated")
    restoring = (decoders.Replace(new, old) for old, new in names.items())
    core.decoder = decoders.Sequence(
        [decoders.Replace(Regex(f"^{_WITHIN}(?=.)"), ""), *restoring, decoders.ByteLevel()]
    )
    return core, copied
