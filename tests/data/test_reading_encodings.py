"""Bytes to text."""

import pytest
from samples import CSV, ROWS

from acclimate import AcclimateWarning, InputError

TEXTS = {
    "cp1250": ["Świetna jakość i szybka wysyłka", "Zepsuło się już następnego dnia"],
    "cp1251": ["Чайник быстро закипает и не шумит", "Крышка сломалась через неделю"],
    "cp1252": ["Très déçu du résultat", "The entrée cost €9"],
    "gbk": ["水壶烧水很快而且很安静", "盖子一个星期就坏了"],
    "shift_jis": ["お湯がすぐに沸いて静かです", "ふたが一週間で壊れました"],
}


@pytest.mark.parametrize(("encoding", "plain_lines"), [*((name, 1) for name in TEXTS), ("cp1252", 12_000)])
def test_a_code_page_is_read_and_named(convert, encoding, plain_lines):
    texts = ["The kettle boils fast"] * plain_lines + TEXTS[encoding]
    with pytest.warns(AcclimateWarning, match="is not Unicode. It was read as"):
        rows = convert({"a.txt": "\n".join(texts).encode(encoding)})
    assert [row["text"] for row in rows] == texts


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_needs_no_warning(convert, encoding):
    assert convert({"a.csv": CSV.encode(encoding)}) == ROWS


@pytest.mark.parametrize("text", ["a ~{<:~} b", "plain\n%PDF-1.4 café", "plain\n" * 40_000 + "café"])
def test_utf8_is_not_mistaken_for_something_else(convert, text):
    assert [row["text"] for row in convert({"a.txt": text})] == text.split("\n")


@pytest.mark.parametrize(("written", "named"), [("mac-roman", "mac-roman"), ("utf-16-be", "utf-16")])
def test_a_named_encoding_wins(convert, written, named):
    assert convert({"a.csv": CSV.encode(written)}, encoding=named) == ROWS


def test_a_line_that_does_not_decode_is_named(convert):
    with pytest.raises(InputError, match="line 2: not UTF-8"):
        convert({"a.txt": b"tea\ncaf\xe9\n"}, encoding="utf-8")
