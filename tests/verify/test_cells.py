"""Labels as people write them in a spreadsheet."""

from types import SimpleNamespace

import pytest

from acclimate import InputError
from acclimate._data.options import ReadOptions
from acclimate._runtime.examples import Example
from acclimate._verify.cells import FORMS
from acclimate._verify.sheet import read_sheet, write_sheet

TEXT = "They left; we opened  fire, then left [Ca2+] leftovers. See [it](here)."


def read(field, cell, labels):
    example = FORMS[field].read(cell, Example(TEXT), labels, "line 2")
    return example and getattr(example, field)


@pytest.mark.parametrize(
    ("cell", "labels", "expected"),
    [
        (" POS ", ["pos"], "pos"),
        ("A", ["a", "A"], "A"),
        ("1.0", ["0", "1"], "1"),
        ("1,0", ["0", "1"], "1"),
        (1.0, ["01", "02"], "01"),
        (0, ["0", "1"], "0"),
        ("TRUE", ["true", "false"], "true"),
        ("none", ["None", "some"], "None"),
        ("[1]", ["[1]", "[2]"], "[1]"),
        (" ", ["pos"], None),
        (float("nan"), ["pos"], None),
    ],
)
def test_a_class(cell, labels, expected):
    assert read("label", cell, labels) == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("b; A;", ("a", "b")),
        ("a,b", ("a", "b")),
        ("c, d; a", ("a", "c, d")),
        ('["b", "a"]', ("a", "b")),
        (["b"], ("b",)),
        ("None", ()),
        ("[]", ()),
        ("", None),
    ],
)
def test_a_set(cell, expected):
    assert read("labels", cell, ["a", "b", "c, d"]) == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("[opened fire](attack)", [(14, 26, "Attack")]),
        ("then [left](Move); they [left] (Move)", [(5, 9, "Move"), (33, 37, "Move")]),
        ("[we](Move), [leftovers](Move) [See](Move)", [(11, 13, "Move"), (45, 54, "Move"), (56, 59, "Move")]),
        (
            TEXT.replace("left;", "[left](Move);").replace("[Ca2+]", "[[Ca2+]](Move)"),
            [(5, 9, "Move"), (38, 44, "Move")],
        ),
        ('[{"start": 5, "end": 9, "type": "Move"}]', [(5, 9, "Move")]),
        ("none", []),
    ],
)
def test_spans(cell, expected):
    assert list(read("events", cell, ["Attack", "Move"])) == expected


@pytest.mark.parametrize(
    ("field", "cell", "message"),
    [
        ("label", "Walk", "no label 'Walk'. Its labels are 'Move'"),
        ("label", '["Move", "Move"]', "no label"),
        ("labels", "Move; Walk", "no label 'Walk'"),
        ("labels", "-", "no label '-'"),
        ("labels", "none; Move", "no label 'none'"),
        ("events", "[left](Move)", "occurs 2 times"),
        ("events", "[went](Move)", "is not in the text"),
        ("events", "[we](Walk)", "no label 'Walk'"),
        ("events", "[we](Move); fire", "'fire' marks no span"),
        ("events", "[we](Move) [fire](Move", "is not in the text"),
        ("events", "Move", "marks no span"),
    ],
)
def test_what_is_unclear_is_refused(field, cell, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(field, cell, ["Move"])


def verified(written, found, labels, **options):
    """The labels that a sheet of the texts `written` gives, when it comes back with the texts `found`."""
    sample = SimpleNamespace(texts=[SimpleNamespace(example=Example(text)) for text in written])
    keys = [line.partition(",")[0] for line in write_sheet(sample).splitlines()[1:]]
    rows = [{"key": key, "text": text, "label": label} for key, text, label in zip(keys, found, labels, strict=True)]
    task = SimpleNamespace(field="label", labels=["a", "b"])
    return {at: example.label for at, example in read_sheet(rows, ReadOptions(**options), sample, task).items()}


@pytest.mark.parametrize(
    ("written", "found"),
    [
        ("May 5", "05-May"),
        ("3 pm", "15:00:00"),
        ("true", "WAHR"),
        ("-so slow", "#NAME?"),
        ("a café", "a cafÃ©"),
    ],
)
def test_a_text_that_a_spreadsheet_changed_is_known_by_its_key(written, found):
    assert verified([written], [found], ["a"]) == {0: "a"}


def test_every_bad_row_is_listed_at_once():
    with pytest.raises(
        InputError, match=r"3 rows to mend:\n.*item 0: the text.*\n.*item 1: the text.*\n.*item 3: .*'c'"
    ):
        verified(["May 5", "May 6", "x", "y"], ["May 6", "May 5", "x", "y"], "aaac")


def test_the_label_map_renames_only_what_the_model_lacks():
    assert verified("xyz", "xyz", ["good", "a", "junk"], label_map={"good": "a", "a": "b", "junk": ""}) == {
        0: "a",
        1: "a",
    }
