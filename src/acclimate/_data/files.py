"""One file's bytes and text: gzip, encodings and line ends. A file can be read any number of times."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, cast

import chardet

from acclimate._data.limits import LONGEST_LINE, LONGEST_TEXT, check_expansion, text_too_long
from acclimate._errors import InputError, listed, warn

_HEAD_BYTES = 8192
_DETECTED_BYTES = 2**24  # An English file may have its first accent many pages in.
_NOT_ASCII = re.compile(r"[A-Za-z]{0,15}+[^\x00-\x7f]\S{0,15}")
SURROGATE = re.compile("[\ud800-\udfff]")


def stem(path: Path, suffix: str) -> str:
    """A file's name less `suffix` and `.gz`, as valid Unicode whatever the locale."""
    name = os.fsencode(path.name).decode("utf-8", "replace")
    return re.sub(rf"{re.escape(suffix)}(\.gz)?$", "", name, flags=re.IGNORECASE)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


class File:
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.name = str(path)
        self.suffix = suffix_of(path)
        self.encoding: str | None = None  # For people: known once the text has been read.
        self._asked = encoding
        self._codec: str | None = None
        self._piped: bytes | None = None
        self._packed = False
        with self.open() as stream:
            if not stream.seekable():  # A pipe can be read only once.
                self._piped = stream.read()
        self.size = path.stat().st_size if self._piped is None else len(self._piped)
        with self.open() as stream:
            if stream.read(2) == b"\x1f\x8b":
                self._check_archive(stream)
                self._packed = True
        with self.open() as stream:
            self.head = stream.read(_HEAD_BYTES)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.path.open("rb") if self._piped is None else io.BytesIO(self._piped) as stream:
                yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if self._packed else stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is a damaged gzip file ({error}). Copy or download it again.") from None
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror or error}.") from None

    def _check_archive(self, stream: IO[bytes]) -> None:
        stream.seek(0)
        archive, size = gzip.GzipFile(fileobj=stream), 0
        while block := archive.read(2**20):
            size += len(block)
            check_expansion(self.name, stream.tell(), size)

    def _detected_codec(self) -> str:
        with self.open() as stream:
            content = stream.read(_DETECTED_BYTES + 1)  # One more tells chardet that a last character may be cut.
        # With the code pages of DOS and the old Mac to choose from, short Windows files are mistaken for them.
        era = chardet.EncodingEra.MODERN_WEB
        codec = chardet.detect(content, encoding_era=era, max_bytes=_DETECTED_BYTES, compat_names=False)["encoding"]
        if codec is None:
            raise InputError(
                f"{self.name} is a binary file, such as a picture or an archive, and not text, a workbook or Parquet. "
                "Unpack it, or save the data as CSV or JSON Lines. If it is text, pass --encoding."
            )
        if not codec.startswith(("utf", "ascii")):
            words = (word[0] for word in _NOT_ASCII.finditer(content.decode(codec, "replace")))
            warn(
                f"{self.name} is not Unicode. It was read as {codec.upper()}, which gives {listed(islice(words, 3))}. "
                "If that is wrong, pass --encoding."
            )
        return "utf-8" if codec == "ascii" else codec

    def _named_codec(self, name: str) -> str:
        try:
            "a".encode(name)  # Also refuses codecs such as base64, which are not for text.
        except (LookupError, ValueError):
            raise InputError(f"Unknown encoding {name!r}. Try utf-8, utf-16 or cp1252.") from None
        codec = codecs.lookup(name).name
        if codec == "utf-16" and not self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16-be" if self.head.startswith(b"\0") else "utf-16-le"  # Python's own insists on a mark.
        return codec

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        if self._codec is None:
            self._codec = self._detected_codec() if self._asked is None else self._named_codec(self._asked)
            self.encoding = self._codec.removesuffix("-sig").upper()
        # With newline="", only LF, CRLF and CR end a line, and they are kept as written.
        with self.open() as raw, io.TextIOWrapper(raw, self._codec, "surrogateescape", newline="") as stream:
            try:
                yield stream
            except UnicodeError:
                raise self._undecodable(self.name) from None

    def _undecodable(self, place: str) -> InputError:
        return InputError(
            f"{place}: not {self.encoding} text, or cut short. Name its encoding, for example --encoding cp1251."
        )

    def start(self) -> str:
        """The first few thousand characters, to tell the format by."""
        with self._text() as stream:
            return stream.read(_HEAD_BYTES).removeprefix("\ufeff")

    def lines(self, longest: int = LONGEST_LINE) -> Iterator[str]:
        """Each line with its end. `longest` is a count of characters, or -1 for any length."""
        with self._text() as stream:
            for number, line in enumerate(iter(lambda: stream.readline(longest), ""), start=1):
                if len(line) == longest:
                    raise text_too_long(f"{self.name}, line {number}")
                if not line.isascii() and SURROGATE.search(line):
                    raise self._undecodable(f"{self.name}, line {number}")
                yield line.removeprefix("\ufeff") if number == 1 else line

    def numbered(self) -> Iterator[tuple[int, str]]:
        """Each line without its end, numbered from 1."""
        return enumerate((line.rstrip("\r\n") for line in self.lines()), start=1)

    def document(self) -> str:
        """The whole file as one text."""
        lines, size = [], 0
        for line in self.lines():
            lines.append(line)
            size += len(line)
            if size > LONGEST_TEXT:
                raise text_too_long(self.name)
        return "".join(lines)
