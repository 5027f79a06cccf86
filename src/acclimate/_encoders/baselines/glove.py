"""Reading a text file of word vectors: a word and its numbers on each line, after an optional word2vec header."""

from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate._errors import InputError

COMMON_WORDS = 50_000  # Such files begin with the commonest words, which serve for the text that a model sees later.
_CASED_SHARE = 0.01  # An uncased file may still have a marker or two with capitals.
_LARGEST = float(np.finfo(np.float32).max)
_FORMAT = "Give an unpacked GloVe or word2vec text file: on each line a word and its numbers, with spaces between."


class Glove(NamedTuple):
    vectors: dict[str, NDArray[np.float32]]
    cased: bool


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Non-blank lines with their line numbers. Only a line feed ends one: a word may hold any other break."""
    try:
        with path.open("rb") as stream:
            for number, raw in enumerate(stream, start=1):
                try:
                    line = raw.rstrip().decode("utf-8-sig" if number == 1 else "utf-8")
                except UnicodeDecodeError:
                    line = None
                if line is None or "\0" in line:
                    raise InputError(f"{path}, line {number}: this is binary, or not UTF-8 text. {_FORMAT}")
                if line:
                    yield number, line
    except OSError as error:
        raise InputError(f"Cannot read the word vectors in {path}: {error.strerror}.") from error


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _split(line: str, width: int) -> tuple[str, str]:
    """The word and the text of its numbers. Some words of GloVe 840B hold spaces, such as `. . .`."""
    found = line.count(" ")
    *parts, numbers = line.split(" ", max(1, found - width + 1))
    if found < width or (len(parts) > 1 and _is_number(parts[-1])):
        raise ValueError(f"expected a word and {width} numbers, but {found} follow {line.split(' ')[0]!r:.40}")
    return " ".join(parts), numbers


def _parse(numbers: str) -> NDArray[np.float32]:
    fields = numbers.split(" ")
    try:
        values = np.array(fields, dtype=np.float64)
    except ValueError:
        raise ValueError(f"{next(field for field in fields if not _is_number(field))!r:.40} is not a number") from None
    if not (finite := np.abs(values) <= _LARGEST).all():
        raise ValueError(f"{fields[finite.argmin()]!r:.40} is not a finite number")
    return values.astype(np.float32)


def _width_and_rows(path: Path) -> tuple[int, Iterator[tuple[int, str]]]:
    lines = _lines(path)
    if (first := next(lines, None)) is None:
        raise InputError(f"{path} holds no word vectors. {_FORMAT}")
    fields = first[1].split(" ")
    is_header = len(fields) == 2 and all(field.isdecimal() for field in fields)
    width = int(fields[1]) if is_header else len(fields) - 1
    if not width:
        raise InputError(f"{path}, line {first[0]}: found no numbers after a space. {_FORMAT}")
    return width, lines if is_header else chain([first], lines)


def read_glove(path: Path, wanted: Collection[str]) -> Glove:
    """The first `COMMON_WORDS` words, and the `wanted` ones wherever they are. Of a repeated word, the first.

    Every line is checked for its width, but only those that are kept are parsed: 840B has 660 million numbers.
    """
    width, rows = _width_and_rows(path)
    vectors: dict[str, NDArray[np.float32]] = {}
    count = capitalised = 0
    for count, (number, line) in enumerate(rows, start=1):
        try:
            word, numbers = _split(line, width)
            if word not in vectors and (count <= COMMON_WORDS or word in wanted):
                vectors[word] = _parse(numbers)
        except ValueError as problem:
            raise InputError(f"{path}, line {number}: {problem}. {_FORMAT}") from None
        capitalised += word != word.lower()
    if not vectors:
        raise InputError(f"{path} holds no word vectors. {_FORMAT}")
    return Glove(vectors, cased=capitalised > _CASED_SHARE * count)
