"""Labels as people write them in a spreadsheet."""

import pytest

from acclimate import InputError
from acclimate._runtime.examples import Example
from acclimate._verify.cells import FORMS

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
