"""One file's bytes and text: gzip, encodings and line ends. A file can be read any number of times."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from acclimate._data.limits import LONGEST_LINE, LONGEST_TEXT, check_expansion, text_too_long
from acclimate._errors import InputError, warn

_HEAD_BYTES = 8192
_MARKS = (  # UTF-32's mark begins with UTF-16's.
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_BINARY_STARTS = (b"\x89PNG", b"%PDF-", b"\xff\xd8\xff", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")
SURROGATE = re.compile("[\ud800-\udfff]")


def stem(path: Path, suffix: str) -> str:
    """A file's name less `suffix` and `.gz`, as valid Unicode whatever the locale."""
    name = os.fsencode(path.name).decode("utf-8", "replace")
    return re.sub(rf"{re.escape(suffix)}(\.gz)?$", "", name, flags=re.IGNORECASE)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _unmarked_utf16(head: bytes) -> str | None:
    """Most scripts share spaces, digits and line ends with ASCII, so every other byte is often zero."""
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) < max(3, len(head) // 20) or min(even, odd) * 10 > max(even, odd):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _is_binary(head: bytes) -> bool:
    if head.startswith(_BINARY_STARTS):
        return True
    odd = b"\0" in head or "\ufffd" in codecs.getincrementaldecoder("utf-8")("replace").decode(head)
    return odd and len(_CONTROL_BYTE.findall(head)) > max(3, len(head) // 50)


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

    def _choose_codec(self) -> str:
        marked = next((codec for mark, codec in _MARKS if self.head.startswith(mark)), None)
        if self._asked is not None:
            try:
                "a".encode(self._asked)  # Also refuses codecs such as base64, which are not for text.
            except (LookupError, ValueError):
                raise InputError(f"Unknown encoding {self._asked!r}. Try utf-8, utf-16 or cp1252.") from None
            name = codecs.lookup(self._asked).name
            return (_unmarked_utf16(self.head) or "utf-16-le") if name == "utf-16" and not marked else name
        if marked:
            return marked
        if guess := _unmarked_utf16(self.head):
            warn(f"{self.name} has no byte order mark, and was read as {guess.upper()}. If not, pass --encoding.")
            return guess
        if _is_binary(self.head):
            raise InputError(
                f"{self.name} is a binary file, such as a picture or an archive, and not text, a workbook or Parquet. "
                "Unpack it, or save the data as CSV or JSON Lines. If it is text, pass --encoding."
            )
        return "utf-8"

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        if self._codec is None:
            self._codec = self._choose_codec()
            self.encoding = self._codec.upper()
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

    def _as_windows(self, line: str, number: int) -> str:
        """Line by line, since a file that was joined from several may hold both encodings."""
        place = f"{self.name}, line {number}"
        if self._asked is not None or self._codec != "utf-8":
            raise self._undecodable(place)
        try:
            line = line.removeprefix("\ufeff").encode("utf-8", "surrogateescape").decode("cp1252")
        except UnicodeError:
            raise self._undecodable(place) from None
        if self.encoding == "UTF-8":
            self.encoding = "Windows-1252 where not UTF-8"
            word = next(word for word in line.split(" ") if not word.isascii()).strip()[:40]
            warn(
                f"{place}: not UTF-8. Such lines were read as Windows-1252, which gives {word!r}. "
                "If that is wrong, pass --encoding."
            )
        return line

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
                    line = self._as_windows(line, number)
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
