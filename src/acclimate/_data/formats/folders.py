"""Labels that lie outside the texts' files: in the names of folders, or in a second file."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path

from acclimate._data.files import File, stem
from acclimate._data.formats.plain import open_lines
from acclimate._data.guessing import one_column
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part, parse_fields
from acclimate._errors import InputError, listed, warn

_TWIN = re.compile(r"(.*_)(text|labels)(\.txt(?:\.gz)?)")
_FILES_TRIED = 5  # Of each class: one text may happen to look like a table.
_SPLITS = {"train", "training", "dev", "val", "valid", "validation", "test", "testing"}


def twins(path: Path) -> tuple[Path, Path] | None:
    """`X_text.txt` and `X_labels.txt`, given either."""
    if match := _TWIN.fullmatch(path.name):
        texts, labels = (path.with_name(f"{match[1]}{kind}{match[3]}") for kind in ("text", "labels"))
        if texts.is_file() and labels.is_file():
            return texts, labels
    return None


def open_twins(text_path: Path, label_path: Path, request: Request) -> Part:
    texts, labels = File(text_path, request.encoding), File(label_path, request.encoding)
    if not request.labels:
        return open_lines(texts, request)
    columns = one_column(request, texts.name, labelled=True)

    def entries() -> Iterator[Entry]:
        for number, (text, label) in enumerate(zip_longest(texts.lines(), labels.lines()), start=1):
            if text is not None and label is not None:
                place = f"{texts.name}, line {number}"
                yield Entry(parse_fields({"text": text, "label": label}, columns, request, place, number), place)
            elif (text or label or "").strip():
                first, second = (sum(1 for _ in file.lines()) for file in (texts, labels))
                raise InputError(
                    f"{texts.name} has {first:,} lines and {labels.name} has {second:,}, so they cannot be paired. "
                    "Give each text one line, and its label the same line."
                )

    return Part("text with a file of labels", entries, texts, columns)


def open_twin_files(paths: list[Path], request: Request) -> tuple[list[Part], list[Path]] | None:
    pairs = dict.fromkeys(filter(None, map(twins, paths))) if request.format is None else {}
    if not pairs:
        return None
    return [open_twins(*pair, request) for pair in pairs], [path for path in paths if not twins(path)]


def _by_class(folder: Path, paths: list[Path]) -> dict[Path, list[Path]]:
    """The files of each subfolder, if those could be classes."""
    classes = defaultdict(list)
    for path in paths:
        if path.parent != folder:
            classes[path.parent].append(path)
    flat = all(parent.parent == folder for parent in classes)
    splits = {parent.name.lower() for parent in classes} <= _SPLITS
    return classes if flat and len(classes) > 1 and not splits else {}


def open_class_folders(
    folder: Path, paths: list[Path], request: Request, is_plain: Callable[[Path], bool]
) -> tuple[list[Part], list[Path]] | None:
    if request.format is not None or request.task in ("events", "match") or request.choices:
        return None
    classes = _by_class(folder, paths)
    loose = [path for path in paths if path.parent == folder]
    firsts = [path for files in classes.values() for path in files[:_FILES_TRIED]]
    if len(loose) * 2 >= len(paths) or sum(map(is_plain, firsts)) * 2 <= len(firsts):
        return None
    columns = one_column(request, str(folder), labelled=True)
    if any("\n" in File(path, request.encoding).start().strip() for path in firsts):
        warn(
            f"{folder} was read as a folder for each class, {listed((item.name for item in classes), most=3)}, "
            "so each file is one text. For one unlabelled text a line, pass --format text."
        )

    def entries() -> Iterator[Entry]:
        for parent, files in classes.items():
            label = os.fsencode(parent.name).decode("utf-8", "replace")
            for path in files:
                fields = {"text": File(path, request.encoding).document(), "label": label}
                fields["file"] = f"{label}/{stem(path, '')}"
                yield Entry(parse_fields(fields, columns, request, str(path), 1), str(path), fields)

    return [Part("a folder for each class", entries, None, columns, ["file"])], loose
