"""The lines of corpus files whose layout is known, so that nothing has to be detected."""

from collections.abc import Iterator
from pathlib import Path

from acclimate._data.files import File
from acclimate._errors import InputError


def read_lines(path: Path) -> Iterator[str]:
    """Split on LF only and decoded one by one: FDU-MTL has U+0085 within rows, and Windows-1252 rows among UTF-8."""
    with File(path).open() as stream:
        for line in stream:
            try:
                text = line.decode("utf-8-sig")
            except UnicodeDecodeError:
                text = line.decode("cp1252", "replace")
            if text.strip():
                yield text.rstrip("\r\n")


def unexpected(path: Path, layout: str) -> InputError:
    return InputError(f"{path} is not laid out as its name promises: expected {layout}. Copy or download it again.")
