"""Tables, JSON and plain text, in the forms that people save them."""

import json
import os
import re
import subprocess
import sys

import pytest
import samples
from samples import CELLS, CSV, JSONL, ROWS, TSV

from acclimate import AcclimateWarning, InputError
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples


@pytest.fixture
def read(tmp_path):
    def run(name, content, **options):
        path = samples.write(tmp_path, {name: content})
        return [example.to_json() for example in read_examples(path, ReadOptions(**options))]

    return run


def joined(separator, before="", after=""):
    return "".join(f"{before}{separator.join(cells)}{after}\n" for cells in CELLS)


HEADER, _, BODY = CSV.partition("\n")
COLUMNS = {name: [row[name] for row in ROWS] for name in ("text", "label")}
FORMS = {
    **{kind: next(iter(files.items())) for kind, files in samples.TABLES.items()},
    "mark and CRLF": ("a.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
    "bare CR": ("a.csv", CSV.replace("\n", "\r")),
    "Windows-1252": ("a.csv", CSV.encode("cp1252")),
    "UTF-16 with no mark": ("a.csv", CSV.encode("utf-16-be")),
    "semicolons": ("a.csv", CSV.replace('",', '";').replace("text,", "text;")),
    "declared separator": ("a.csv", f"sep=|\n{joined('|')}"),
    "spaces after commas": ("a.csv", CSV.replace('",', '", ').replace("text,", "text, ")),
    "tabs named csv": ("a.csv", joined("\t")),
    "quoted tabs": ("a.tsv", CSV.replace('",', '"\t').replace("text,", "text\t")),
    "empty edge columns": ("a.tsv", joined("\t", "\t", "\t\t")),
    "title rows": ("a.csv", f"Spring reviews\nCategory,Food\n\n{CSV}"),
    "metadata with no gap": ("a.csv", f"Category,Food\n{CSV}"),
    "blank rows and totals": ("a.csv", f"\n{HEADER}\n,\n\n{BODY}Total,4\n\n"),
    "two files joined": ("a.csv", CSV.replace("neg\n", f"neg\n\ufeff{HEADER}\n", 1)),
    "no header": ("a.csv", BODY),
    "no header, unknown suffix": ("a.train", TSV),
    "no header, row numbers": ("a.tsv", "".join(f"{at}\t{line}\n" for at, line in enumerate(TSV.splitlines()))),
    "a name of the user's own": ("a.csv", f"comment,Class\n{BODY}"),
    "JSON Lines named csv": ("a.csv", JSONL),
    "keys in two cases": ("a.jsonl", JSONL.replace('"text"', '"Text"', 1)),
    "lists by column": ("a.json", json.dumps(COLUMNS)),
    "pandas by column": ("a.json", json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()})),
    "pandas split": ("a.json", json.dumps({"columns": CELLS[0], "data": CELLS[1:]})),
    "second sheet": ("a.xlsx", samples.workbook(Notes=[["Read me"]], Data=[["Title"], [], *CELLS])),
    "workbook named csv": ("a.csv", samples.workbook(Data=CELLS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_examples(read, form):
    assert read(*FORMS[form]) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("a.csv", "\ufeff Review ,Sentiment\n ok ,1.0\n", {}, {"text": "ok", "label": "1"}),
        ("a.csv", "premise,hypothesis,gold_label\na,b,-\n", {}, {"text": "a", "text_pair": "b"}),
        ("a.csv", "question,sentence,label\na,b,c\n", {"task": "classify"}, {"text": "b", "label": "c"}),
        ("a.csv", "x,y,z\n  \na,b,c\n", {"text_column": "z", "pair_column": "1"}, {"text": "c", "text_pair": "b"}),
        ("a.tsv", '0\t"a\n', {"text_column": 1, "label_column": 0}, {"text": '"a', "label": "0"}),
        ("a.tsv", "text\tlabel\n'-ish'\tNone\n", {}, {"text": "'-ish'", "label": "None"}),
        ("a.csv", "text\ncafé".encode("cp1252"), {"encoding": "cp1252"}, {"text": "café"}),
        ("a.csv", "text\nWell, no, not really\n", {}, {"text": "Well, no, not really"}),
        ("a.txt", "a\u2028b\x0cc\x85d\n\n", {}, {"text": "a\u2028b\x0cc\x85d"}),
        ("a.txt", "\x01\x02\x03\x04 é a", {}, {"text": "\x01\x02\x03\x04 é a"}),
        ("a.txt", '{"id": 7, "doc_id": "d", "text": "a"}', {}, {"id": 7, "doc_id": "d", "text": "a"}),
        ("a.jsonl", '{"note": "a", "by": [{"x": 1}]}', {"text_column": "note"}, {"text": "a"}),
        ("a.csv", "text,label\na,0\nb,1\n", {"label_map": {"0": "neg", "1": ""}}, {"text": "a", "label": "neg"}),
    ],
)
def test_reads(read, name, content, options, expected):
    assert read(name, content, **options) == [expected]


@pytest.mark.parametrize(
    ("name", "content", "options", "texts"),
    [
        ("a.csv", "good,1\nbad,0\n", {}, ["good", "bad"]),
        ("a.csv", "text,kind\nfine,review\nsentence,review\ncontent,class\n", {}, ["fine", "sentence", "content"]),
        ("a.csv", "text,label\nFine,1\nAverage,2\nTotal,1\n", {}, ["Fine", "Average", "Total"]),
        ("a.tsv", "text\tlabel\nAnn\tO\nBo\tO\nCy\tA\n", {}, ["Ann", "Bo", "Cy"]),
        ("a.tsv", "x\tcontent\ny\tit was bad\nx\tit was fine\n", {}, ["content", "it was bad", "it was fine"]),
        ("a.tsv", "x\tgood\n" + "y\tit was bad\n" * 3, {"text_column": 1}, ["good", *["it was bad"] * 3]),
        ("a.tsv", "n/a\tso so\n" + "1\tit was bad\n" * 3, {}, ["so so", *["it was bad"] * 3]),
        ("a.tsv", "about 1\tIt was fine.\n" + "1\tIt was bad.\n" * 3, {}, ["It was fine.", *["It was bad."] * 3]),
        ("a.txt", "Quiz\nquestion, answer\nWell, no.\nYes.\n", {}, ["Quiz", "question, answer", "Well, no.", "Yes."]),
    ],
)
def test_an_example_is_not_taken_for_a_header_a_total_or_a_token(read, name, content, options, texts):
    assert [row["text"] for row in read(name, content, **options)] == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n\n{"text": ', "line 3: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"txt": "b"}', "line 2: has no 'text'"),
        ("a.jsonl", '{"text": "a", "label": [["x"], "y"]}', "line 1: expected a label"),
        ("a.jsonl", '{"text": "a", "events": [{"start": 0, "end": 2, "type": "A"}]}', "line 1: the offsets 0 to 2"),
        ("a.jsonl", '{"text": "\\ud800"}', "line 1: .* surrogate"),
        ("a.json", '[\n{"text": "a"},\n{"text": "b", "label": {}}]', "line 3: expected a label"),
        ("a.csv", 'text,label\n"a\nb",x\nc,d,e\n', "line 4: expected 2 fields, found 3"),
        ("a.csv", 'text,label\n"a,x\nb,y\n', "line 2: broken CSV"),
        ("a.csv", "review,body\na,b\n", "could be the text. Pass --text-column"),
        ("a.csv", "text,label,label\na,b,c\n", "line 1: the header repeats a name"),
        ("a.csv", "id,label\n1,x\n", "no text column"),
        ("a.json", "[{}]", "no text column"),
        (
            "a.tsv",
            "ok\tfirst\tsecond\n1\tIt was late.\tIt came too late.\n0\tIt was wet.\tIt was dry.\n",
            "--pair-column",
        ),
        ("a.feather", b"ARROW1\0\0\xff\xff\xff\xff", "a Feather file"),
        ("a.spacy", b"x\x9c\x03\0\0\0\0\x01", "a spaCy DocBin"),
        ("a.csv", "", "it is empty"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary file"),
        ("a.csv", "<html>\n<p>Not found</p>", "XML or HTML"),
        ("a.xlsx", b"PK\x03\x04\0\xff", "binary file"),
        ("a.csv.gz", FORMS["gzip"][1][:-9], "damaged gzip"),
        ("a.parquet", FORMS["parquet"][1][:-9], "not a whole Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_refuses(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("Windows-1252", "read as CP1252.*'café'"),
        ("title rows", "header is at line 4"),
        ("blank rows and totals", "Skipped 2 of 7 rows for having no text.*line 3"),
        ("blank rows and totals", "Skipped 1 of 7 rows for holding totals.*line 9"),
        ("a name of the user's own", "'comment' was read"),
        ("second sheet", "read the sheet 'Data' and not 'Notes'"),
    ],
)
def test_a_guess_or_a_skipped_row_is_reported(read, form, message):
    with pytest.warns(AcclimateWarning) as caught:
        read(*FORMS[form])
    assert any(re.search(message, str(warning.message)) for warning in caught)


def test_a_text_file_with_tabs_says_how_it_was_read(read):
    content = "From the front desk\tThe lift is out again\nFrom the night porter\tNobody came to mend it\n"
    with pytest.warns(AcclimateWarning, match="read as pairs of texts.*--format text"):
        assert read("a.txt", content)[0] == {"text": "From the front desk", "text_pair": "The lift is out again"}
    assert [row["text"] for row in read("a.txt", content, format="text")] == content.splitlines()


@pytest.mark.parametrize("names", ["sentence_A,sentence_B", "question1,question2"])
def test_names_of_pairs(read, names):
    assert read("a.csv", f"{names}\na,b\n") == [{"text": "a", "text_pair": "b"}]


def test_text_columns_are_joined_in_the_order_given(read):
    rows = read("a.csv", "body,title,label\n b ,a,x\n,c,y\n,,z\n", text_column=["title", "0"])
    assert rows == [{"text": "a b", "label": "x"}, {"text": "c", "label": "y"}]
    with pytest.raises(InputError, match="count in one text"):
        read("a.csv", "body,title,events\nb,a,[]\n", text_column=["title", "body"])


def test_a_folder_is_read_in_name_order(tmp_path):
    files = {"b.csv": "text\nb\n", "a/z.jsonl": '{"text": "a"}', "c.txt": "c", "README.md": "no", ".hidden": "no"}
    samples.write(tmp_path, files)
    assert [example.text for example in read_examples(tmp_path, ReadOptions())] == ["a", "b", "c"]


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe_is_read():
    out, into = os.pipe()
    with os.fdopen(into, "wb") as stream:
        stream.write(CSV.encode())
    assert [example.to_json() for example in read_examples(f"/dev/fd/{out}", ReadOptions())] == ROWS
    os.close(out)


def test_convert_imports_no_model_library_for_any_format(tmp_path):
    kinds = [*samples.TABLES.values(), *samples.CORPORA.values()]
    paths = [str(samples.write(tmp_path / str(index), files)) for index, files in enumerate(kinds)]
    script = (
        "import sys; from acclimate._cli import app\n"
        "for path in sys.argv[1:]: app(['convert', path], standalone_mode=False)\n"
        "print(sorted({'torch', 'transformers', 'sklearn'} & set(sys.modules)))"
    )
    run = subprocess.run([sys.executable, "-X", "utf8", "-c", script, *paths], capture_output=True, check=True)
    *rows, imported = run.stdout.splitlines()
    assert len(rows) > len(paths)
    assert imported == b"[]"
