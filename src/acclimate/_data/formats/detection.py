"""Which reader a file or a folder gets."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from acclimate._data.files import File, suffix_of
from acclimate._data.formats import (
    ace,
    arrow,
    conll,
    delimited,
    fasttext,
    folders,
    json_files,
    markup,
    plain,
    standoff,
    webanno,
    workbook,
)
from acclimate._data.options import Request
from acclimate._data.parts import Part
from acclimate._errors import InputError, listed, warn

_READERS: dict[str, Callable[[File, Request], Part]] = {
    "jsonl": json_files.open_json,
    "json": json_files.open_json,
    "xlsx": workbook.open_workbook,
    "parquet": arrow.open_parquet,
    "arrow": arrow.open_arrow,
    "fasttext": fasttext.open_fasttext,
    "text": plain.open_lines,
    "document": plain.open_document,
    "timeml": markup.open_timeml,
    "webanno": webanno.open_webanno,
    "qa-pairs": markup.open_qa_pairs,
}
FORMATS = ("csv", "tsv", *_READERS, "conll", "brat", "bionlp", "ace")
_SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".conll", ".conllu", ".bio", ".iob", ".iob2", ".bioes", ".bmes"), "conll"),
    **{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".tml": "timeml"},
}
_MARKUP = re.compile(r"\s*(<\?xml|<!doctype|<html|<[a-z][^<>\r\n]*>[ \t]*[\r\n])", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"[._].*|~\$.*|(readme|licen[cs]e|copying|notice)(\.\w+)?|thumbs\.db|desktop\.ini|.*\.(md|conf|dtd)", re.IGNORECASE
)


def _format_by_start(file: File) -> str | None:
    """Formats that announce themselves, whatever the suffix says."""
    if file.head.startswith(workbook.STARTS):
        return "xlsx"
    if file.head.startswith(b"PAR1\x15") or (file.head.startswith(b"PAR1") and file.suffix == ".parquet"):
        return "parquet"
    if file.head.startswith(b"\xff\xff\xff\xff") and file.suffix == ".arrow":
        return "arrow"
    if file.head.startswith((b"ARROW1\0", b"FEA1")):
        raise InputError(f"{file.name} is a Feather file, which is not read. Save it with to_parquet or to_csv.")
    if file.suffix == ".spacy":
        raise InputError(
            f"{file.name} is a spaCy DocBin, which is not read. For each doc, write a line of JSON with its 'text' "
            "and its 'cats', or its 'entities' as [start_char, end_char, label]."
        )
    start = file.start()
    if start.startswith("#FORMAT=WebAnno TSV 3"):
        return "webanno"
    if json_files.START.match(start):
        return "json"
    if start.lstrip().startswith("<") and "<TimeML" in start:
        return "timeml"
    if start.lstrip().startswith("<QApairs"):
        return "qa-pairs"
    if _MARKUP.match(start) and file.suffix not in (".txt", ".tml"):
        raise InputError(
            f"{file.name} is XML or HTML, but not TimeML or ACE. Save the data as CSV or JSON Lines, "
            "or pass --format text to read its lines as they are."
        )
    return None


def _format_of(file: File, request: Request) -> str | None:
    """None is a table or plain text, which only its separators can tell."""
    kind = request.format or _format_by_start(file) or _SUFFIXES.get(file.suffix)
    if kind in (None, "csv", "tsv") and request.format is None:
        if fasttext.looks_like_fasttext(file, request):
            return "fasttext"
        if conll.looks_like_conll(file, request):
            return "conll"
    return kind


def _is_plain(path: Path, request: Request) -> bool:
    with warnings.catch_warnings(action="ignore"):  # They come when the file is read.
        file = File(path, request.encoding)
        return _format_of(file, request) is None and delimited.find_dialect(file, request, None) is None


def _open_file(path: Path, request: Request, *, in_folder: bool = False) -> Part:
    if request.format in ("brat", "bionlp") or (request.format is None and suffix_of(path) in standoff.SUFFIXES):
        return standoff.open_standoff(path, request)
    if request.format == "ace" or (request.format is None and ace.is_ace(path)):
        return ace.open_ace(path, request)
    if request.format is None and (twins := folders.twins(path)):
        return folders.open_twins(*twins, request)
    file = File(path, request.encoding)
    kind = _format_of(file, request)
    if kind == "conll":
        return conll.open_conll(file, request, in_folder=in_folder)
    if kind in (None, "csv", "tsv"):
        dialect = delimited.find_dialect(file, request, kind)
        if kind or dialect:
            return delimited.open_delimited(file, request, kind or "csv", dialect)
        kind = "document" if in_folder and request.task == "events" else "text"
    return _READERS["document" if kind == "text" and request.documents else str(kind)](file, request)


def _files_in(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    for parent, below, names in os.walk(folder, onerror=refuse):
        below[:] = [name for name in below if not name.startswith((".", "__"))]
        yield from (Path(parent, name) for name in names if not _NOT_DATA.fullmatch(name))


def _corpus(paths: list[Path], request: Request) -> tuple[list[Part], list[Path]] | None:
    """The documents of an annotated corpus, and the files that are no part of it."""
    suffixes = {path: suffix_of(path) for path in paths}
    if request.format in (None, "ace") and any(map(ace.is_ace, paths)):
        parts = [ace.open_ace(path, request) for path in ace.best_passes(filter(ace.is_ace, paths))]
        return parts, [path for path in paths if not ace.is_ace(path) and suffixes[path] not in (".xml", ".tab")]
    annotated = {path.parent for path in paths if suffixes[path] in standoff.SUFFIXES}
    if request.format in (None, "brat", "bionlp") and annotated:
        own = {path for path in paths if path.parent in annotated and suffixes[path] in (".txt", *standoff.SUFFIXES)}
        # An annotation file with no text stands for itself, and is refused.
        texts = dict.fromkeys(standoff.beside(path, ".txt") or path for path in paths if path in own)
        return [standoff.open_standoff(path, request) for path in texts], [path for path in paths if path not in own]
    if request.format in (None, "timeml") and ".tml" in suffixes.values():
        parts = [_open_file(path, request) for path in paths if suffixes[path] == ".tml"]
        return parts, [path for path in paths if suffixes[path] != ".tml"]
    return None


def _open_each(folder: Path, paths: list[Path], request: Request) -> list[Part]:
    parts = [_open_file(path, request, in_folder=True) for path in paths]
    below = {path.parent for path, part in zip(paths, parts, strict=True) if part.format == "text"} - {folder}
    if request.labels and request.format is None and len(below) > 1:
        names = listed(sorted(str(path.relative_to(folder)) for path in below), most=4)
        warn(f"{folder}: the folders {names} were not read as classes. Give one that holds nothing but class folders.")
    return parts


def open_path(path: Path, request: Request) -> list[Part]:
    """A file, or every file in and below a folder in name order."""
    if request.format not in (None, *FORMATS):
        raise InputError(f"Unknown format {request.format!r}. The formats are {listed(FORMATS)}.")
    if not os.path.exists(path):
        File(path)  # Says why.
    if not path.is_dir():
        return [_open_file(path, request)]
    paths = sorted(_files_in(path))
    corpus = (
        arrow.open_saved_dataset(path, paths, request)
        or _corpus(paths, request)
        or folders.open_twin_files(paths, request)
        or folders.open_class_folders(path, paths, request, lambda item: _is_plain(item, request))
    )
    if corpus is None:
        return _open_each(path, paths, request)
    parts, others = corpus
    if others:
        names = listed((str(item.relative_to(path)) for item in others), most=3)
        warn(f"{path} was read as {parts[0].format}. Its other files were left out: {names}.")
    return parts
