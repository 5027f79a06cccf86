"""Tokens and their tags in records: as two lists, or a token a row."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from acclimate._data.cells import unpacked
from acclimate._data.columns import SENTENCE_NUMBERS, chosen_label, fold, has_usual_label, has_usual_text
from acclimate._data.formats.tags import Tagging
from acclimate._data.formats.tokens import join_tokens
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._data.tools.common import Export, keys_of
from acclimate._data.values import parse_label, parse_text
from acclimate._errors import InputError

_LIST_KEYS = ("tags", "ner_tags", "labels")
_NO_TAG = {None, "-"}
# As `fold` spells them.
_TOKEN_NAMES = ("word", "words", "token", "tokens")
_TAG_NAMES = ("tag", "tags", "nertag", "nertags", "ner", "label", "labels")


def _named(keys: Iterable[str], names: Sequence[str]) -> str | None:
    folded = {fold(key): key for key in keys}
    return next((folded[name] for name in names if name in folded), None)


def _spelt_out(tags: Any, count: int, request: Request, place: str) -> list[str] | None:
    if tags is None or tags == "":
        return None
    if not isinstance(tags, list) or len(tags) != count:
        raise InputError(f"{place}: each token needs one tag, spelt out as in 'B-Attack' or 'O'.")
    if all(isinstance(tag, str) and not tag.isdecimal() for tag in tags):
        return tags
    names = {str(number): tag for number, tag in request.label_map.items()}
    found = [names.get(tag, tag) for tag in (parse_label(tag, place) or "O" for tag in tags)]
    if any(tag.isdecimal() for tag in found):
        raise InputError(
            f"{place}: the tags are numbers, and need to be spelt out as in 'B-Attack' or 'O'. Name each with "
            "--label-map 0=O and so on, or save the dataset with save_to_disk or as Parquet, which keep the names."
        )
    return found


def _joined(sentences: Records, token_key: str, tag_key: str | None, request: Request) -> Export:
    """From records that hold a sentence's tokens and its tags."""

    def split(record: Record) -> tuple[Any, list[str] | None]:
        tokens = unpacked(record.fields.get(token_key)) or []
        if not isinstance(tokens, list):
            raise InputError(f"{record.place}: the tokens must be a whole list of strings, found {tokens!r:.80}.")
        tags = unpacked(record.fields.get(tag_key)) if tag_key else None
        return tokens, _spelt_out(tags, len(tokens), request, record.place)

    tagging = Tagging({tag for record in sentences() for tag in split(record)[1] or ()} if tag_key else ())

    def rows() -> Iterator[Record]:
        for record in sentences():
            tokens, tags = split(record)
            text, events = join_tokens(tokens, None if tags is None else tagging.mentions(tags), record.place)
            kept = {key: value for key, value in record.fields.items() if key != "text"}
            yield record._replace(fields={**kept, token_key: text, **({tag_key: events} if tag_key else {})})

    return Export(rows, spans=tag_key, text=token_key)


def has_lists(fields: Fields, request: Request) -> bool:
    if "tokens" not in fields or request.task not in (None, "events") or "events" in fields:
        return False
    if not isinstance(unpacked(fields["tokens"]), list):
        return False
    keys = _LIST_KEYS if request.label_column is None else (str(request.label_column), *_LIST_KEYS)
    lists = [tags for key in keys if isinstance(tags := unpacked(fields.get(key)), list)]
    if "label" in fields and request.task is None and request.label_column is None:
        return False
    if has_usual_text(fields):  # Beside a text, a list may as well be its labels.
        return any("O" in tags for tags in lists) or (request.labels and bool(lists) and "ner_tags" in fields)
    others = (unpacked(value) for key, value in fields.items() if key != "tokens")
    has_prose = any(isinstance(value, str) and " " in value for value in others)
    return bool(lists) or not (has_prose or has_usual_label(fields) or request.choices)


def read_lists(records: Records, request: Request, name: str) -> Export:
    keys = keys_of(records)
    tags = chosen_label(keys, request, name) or next((key for key in _LIST_KEYS if key in keys), None)
    return _joined(records, "tokens", tags if request.labels else None, request)


@lru_cache(maxsize=64)  # It is asked of every record.
def is_token_header(names: tuple[str, ...]) -> bool:
    folded = set(map(fold, names))
    numbered, tokens = (not folded.isdisjoint(found) for found in (SENTENCE_NUMBERS, _TOKEN_NAMES))
    return numbered and tokens and not has_usual_text(folded)


def is_row(fields: Fields, request: Request) -> bool:
    return request.task in (None, "events") and is_token_header(tuple(fields))


def _numbered(records: Records, number_key: str, token_key: str) -> Iterator[tuple[str, Record]]:
    """Each token's row with its sentence's number, which may be given on the first row only."""
    number = ""
    for record in records():
        number = parse_text(record.fields.get(number_key), record.place).strip() or number
        if parse_text(record.fields.get(token_key), record.place).strip():
            yield number, record


def read_rows(records: Records, request: Request, name: str) -> Export:
    keys = list(next(record.fields for record in records() if is_row(record.fields, request)))
    number_key, token_key = _named(keys, SENTENCE_NUMBERS) or "", _named(keys, _TOKEN_NAMES) or ""
    tag_key = (chosen_label(keys, request, name) or _named(keys, _TAG_NAMES)) if request.labels else None
    listed = [key for key in keys if key not in (number_key, "id", "doc_id", "pick_weight")]

    def sentences() -> Iterator[Record]:
        numbered = _numbered(records, number_key, token_key)
        for (_, doc_id), group in groupby(numbered, lambda item: (item[0], item[1].fields.get("doc_id"))):
            rows = [record for _, record in group]
            fields: dict[str, Any] = {key: [row.fields.get(key) for row in rows] for key in listed}
            fields[token_key] = [parse_text(token, rows[0].place).strip() for token in fields[token_key]]
            if tag_key:
                tags = [parse_label(row.fields.get(tag_key), row.place) for row in rows]
                fields[tag_key] = ["O" if tag in _NO_TAG else tag for tag in tags] if set(tags) - _NO_TAG else None
            yield rows[0]._replace(fields=fields | ({} if doc_id is None else {"doc_id": doc_id}))

    return _joined(sentences, token_key, tag_key, request)
