"""Seeded round trips, and damaged files."""

import csv
import io
import json
import random
import re
from xml.sax.saxutils import escape

import pytest
import samples
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate import InputError
from acclimate._data.options import ReadOptions
from acclimate._data.outputs import write_brat
from acclimate._data.reading import read_examples
from acclimate._data.sentences import split_sentences
from acclimate._data.writing import write_rows

# To chardet, a few bytes with a control code among them are a binary file.
VISIBLE = st.characters(codec="utf-8", exclude_categories=["Cc"], exclude_characters="\ufeff")
ANY = VISIBLE | st.sampled_from("\"',;\t\n\r =+-@.a\u2028\x85😀")
TEXT = st.text(ANY, min_size=1).map(str.strip).filter(bool)
ONE_LINE = TEXT.map(lambda text: re.sub("[\t\r\n]", " ", text))
# What XML can hold.
WORD = st.text(st.characters(categories=["L", "M", "N", "P", "S"]) | st.sampled_from("&<😀"), min_size=1, max_size=5)
GAP = st.sampled_from([" ", ". ", "\n", "\n\n", "\xa0", "\u2028", "! ", "。"])
WORDS = st.lists(st.tuples(WORD, st.booleans(), GAP), min_size=1, max_size=8)
few = settings(max_examples=40)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    return lambda files, **options: [
        example.to_json() for example in read_examples(samples.write(folder, files), ReadOptions(**options))
    ]


def rows_of(text):
    row = st.fixed_dictionaries({"text": text, "label": st.sampled_from(["a", "NA", "1", "-2"])})
    return st.lists(row, min_size=1, max_size=4)


@few
@given(rows_of(TEXT))
def test_json_and_parquet_round_trip(read, rows):
    assert read({"a.jsonl": "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)}) == rows
    assert read({"a.json": json.dumps(rows, indent=1)}) == rows
    assert read({"a.parquet": samples.parquet(rows)}) == rows


@given(rows_of(TEXT))
def test_a_guarded_csv_holds_no_formula_and_reads_back(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("out") / "a.csv"
    write_rows([{**row, "reason": "=unsure"} for row in rows], path)
    with path.open(encoding="utf-8-sig", newline="") as stream:
        assert not [cell for row in csv.reader(stream) for cell in row if cell.startswith(tuple("=+-@"))]
    assert [example.to_json() for example in read_examples(path, ReadOptions())] == rows


@few
@given(rows_of(TEXT.filter(lambda text: text[0] != "'")), st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-16"]))
def test_quoted_tables_round_trip(read, rows, separator, encoding):
    writer = csv.DictWriter(stream := io.StringIO(), ["text", "label"], delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    assert read({"a.csv": stream.getvalue().encode(encoding)}) == rows


@few
@given(rows_of(ONE_LINE.filter(lambda text: not text[0] == text[-1] == '"')), st.sampled_from(["\n", "\r\n", "\r"]))
def test_tsv_and_plain_text_round_trip(read, rows, end):
    assert read({"a.tsv": end.join(["text\tlabel", *("{text}\t{label}".format(**row) for row in rows)])}) == rows
    texts = [row["text"] for row in rows]
    assert [row["text"] for row in read({"a.txt": end.join(texts)}, format="text")] == texts


def document(words):
    text, events = "", []
    for word, is_trigger, gap in words:
        if is_trigger:
            events.append({"start": len(text), "end": len(text) + len(word), "type": "Quit"})
        text += word + gap
    return {"text": text, "events": events}


def event_files(words):
    row = document(words)
    write_brat([row], text := io.StringIO(), spans := io.StringIO())
    yield {"a.ann": spans.getvalue(), "a.txt": text.getvalue()}
    yield {"a.jsonl": json.dumps(row)}
    yield {"b.conll": "a\tO\n" + "".join(f"{word}\t{'B-Quit' if marked else 'O'}\n" for word, marked, _ in words)}
    marked = [(f'<EVENT class="Quit">{escape(word)}</EVENT>' if on else escape(word)) + gap for word, on, gap in words]
    yield {"a.tml": f"<TimeML><TEXT>{''.join(marked)}</TEXT></TimeML>"}
    written = document([(escape(word), *rest) for word, *rest in words])
    anchors = [(at["start"], at["end"] - 1, written["text"][at["start"] : at["end"]]) for at in written["events"]]
    yield {"a.sgm": f"<DOC><TEXT>{written['text']}</TEXT></DOC>", "a.apf.xml": samples.apf(*anchors)}


@few
@given(WORDS)
def test_offsets_survive_any_unicode_in_every_event_format(read, words):
    for files in event_files(words):
        found = [row["text"][event["start"] : event["end"]] for row in read(files) for event in row["events"]]
        assert found == [word for word, is_trigger, _ in words if is_trigger], files


@given(st.text(ANY | st.sampled_from("A.?! "), max_size=80))
def test_sentences_hold_all_of_a_text_once_and_in_order(text):
    pieces = [text[start:end] for start, end in split_sentences(text)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(piece and piece == piece.strip() for piece in pieces)


PIECES = [
    *(bytes([byte]) for byte in b'\0\t\n\r ",;:<>&[]{}-09\x81\xe9\xff'),
    *(b"null", b"[]", b"{}", b"true", b"1e999", b"-1", b'"a"', b"\\ud800", b"\xef\xbb\xbf", b"9" * 5000, b"label"),
]
OPTIONS = [{}, {}, {}, {"task": "events"}, {"task": "match"}, {"text_column": 1}, {"encoding": "utf-16"}]


def damaged(content, rng):
    content = bytearray(content if isinstance(content, bytes) else content.encode())
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randint(0, len(content)), rng.randint(0, len(content))
        new = rng.choice([b"", rng.choice(PIECES), rng.randbytes(2), content[other : other + 20]])
        content[at : at + rng.choice([0, 1, len(new), 8, 8, len(content)])] = new
    return bytes(content)


def is_sound(example):
    json.dumps(example, ensure_ascii=False).encode()
    events = example.get("events", [])
    return all(0 <= event["start"] < event["end"] <= len(example["text"]) for event in events)


@pytest.mark.parametrize("kind", [*samples.TABLES, *samples.CORPORA])
def test_a_damaged_file_gives_examples_or_the_input_error(read, kind):
    rng, files = random.Random(kind), (samples.TABLES | samples.CORPORA)[kind]
    refusals = []
    for _ in range(100):
        name = rng.choice(list(files))
        try:
            assert all(map(is_sound, read(files | {name: damaged(files[name], rng)}, **rng.choice(OPTIONS))))
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all("a." in message for message in refusals)


@given(st.sampled_from(["csv", "tsv", "json", "txt", "conll", "tml", "sgm", "xlsx", "gz"]), st.binary(max_size=40))
def test_any_bytes_give_examples_or_the_input_error(read, suffix, content):
    try:
        found = read({f"any.{suffix}": content})
    except InputError as error:
        found = str(error)
    assert all(map(is_sound, found)) if isinstance(found, list) else f"any.{suffix}" in found
