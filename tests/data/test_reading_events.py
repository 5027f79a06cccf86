"""Annotated corpora. Every document here is invented, the ACE ones too."""

import json

import pytest
import samples
from samples import SGM, apf

from acclimate import AcclimateWarning, InputError
from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples


@pytest.fixture
def read(tmp_path):
    return lambda files, **options: read_examples(samples.write(tmp_path, files), ReadOptions(**options))


def triggers(examples):
    return [(example.text[start:end], kind) for example in examples for start, end, kind in example.events]


@pytest.mark.parametrize("kind", samples.CORPORA)
def test_a_file_and_its_folder_give_the_trigger(read, tmp_path, kind):
    expected = [("resigned", "Job:Quit" if kind == "ace" else "Quit")]
    assert triggers(read(samples.CORPORA[kind])) == expected
    assert triggers(read_examples(tmp_path, ReadOptions())) == expected


def test_triggers_keep_their_offsets_and_come_in_order_once(read):
    first, second, dropped = ({"start": at, "end": at + 1, "type": kind} for at, kind in ((2, "A"), (4, "B"), (4, "C")))
    line = json.dumps({"text": "  a b ", "events": [second, dropped, first, second]})
    (example,) = read({"a.jsonl": line}, label_map={"C": ""})
    assert example.to_json() == {"text": "  a b ", "events": [first, second]}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-X I-X O B-X", [("a #", "X"), ("d", "X")]),
        ("B-X B-X I-Y O", [("a", "X"), ("#", "X"), ("c", "Y")]),
        ("B-X E-X S-X O", [("a #", "X"), ("c", "X")]),
        ("EVENT O O O", [("a", "EVENT")]),
        ("O EVENT EVENT O", [("#", "EVENT"), ("c", "EVENT")]),
    ],
)
def test_conll_tags(read, tags, expected):
    lines = "".join(f"{token}\t{tag}\n" for token, tag in zip("a#cd", tags.split(), strict=True))
    assert triggers(read({"a.tsv": f"{lines}\ne\tO\nf\tO\n"})) == expected


def test_conll_documents_get_ids(read):
    examples = read({"a.conll": "-DOCSTART- O\n\na O\n\nb O\n\n-DOCSTART- O\n\nc B-X\n"})
    assert [(example.text, example.doc_id) for example in examples] == [("a", "a-1"), ("b", "a-1"), ("c", "a-2")]


@pytest.mark.parametrize("text", ["Hi.\nZoë left.", "Hi.\r\nZoë left.", "\ufeffHi.\nZoë left."])
def test_standoff_survives_an_editor_that_saved_the_text_again(read, text):
    assert triggers(read({"a.ann": "T1\tMove 8 12\tleft\r\n", "a.txt": text})) == [("left", "Move")]


def test_a_discontinuous_trigger_is_kept_and_reported(read):
    with pytest.warns(AcclimateWarning, match="1 spans .* are discontinuous"):
        examples = read({"a.ann": "T1\tQuit 3 7;11 13\tgave up\n", "a.txt": "We gave it up."})
    assert triggers(examples) == [("gave it up", "Quit")]


def test_no_sentence_ends_inside_a_trigger(read):
    examples = read({"a.ann": "T1\tX 3 13\tleft. Then\n", "a.txt": "We left. Then it rained. It was late."})
    assert [example.text for example in examples] == ["We left. Then it rained.", "It was late."]


def test_ace_reads_each_document_once_with_its_genre_as_its_domain(tmp_path):
    documents = {"nw/adj/a.1": [], "nw/timex2norm/a.1": [(21, 28, "resigned")], "wl/adj/b.2": [(21, 28, "resigned")]}
    for name, anchors in documents.items():
        samples.write(tmp_path / "English", {f"{name}.sgm": SGM, f"{name}.apf.xml": apf(*anchors)})
    examples = read_inputs({"source": [tmp_path]}, options_by_role({})).examples["source"]
    assert [(example.doc_id, example.genre, example.domain) for example in examples] == [
        ("a.1", "nw", 0),
        ("b.2", "wl", 1),
    ]
    assert {example.text for example in examples} == {"Zoë of R&D resigned."}
    assert triggers(examples) == [("resigned", "Job:Quit")] * 2


def test_ace_counts_past_a_tag_of_several_lines_and_keeps_a_headline(read):
    sgm = '<DOC><HEADLINE>Boss quits</HEADLINE>\n\n<QUOTE A="x\ny">She left.</QUOTE></DOC>'
    examples = read({"fsh_1.sgm": sgm, "fsh_1.apf.xml": apf((5, 9, "quits"), (16, 19, "left"))})
    assert [word for word, _ in triggers(examples)] == ["quits", "left"]
    assert {example.genre for example in examples} == {"cts"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.ann": "T1\tX 0 4\tleft\n", "a.txt": "Zoë left."}, "a.ann, line 1: the offsets give 'Zoë '"),
        ({"a.ann": "E1\tX:T9\n", "a.txt": "Zoë left."}, "line 1: the event names the span T9"),
        ({"a.ann": "T1\tX 4 8\tleft\n"}, "has no .txt file"),
        ({"a.sgm": SGM, "a.apf.xml": apf((17, 24, "resigned"))}, "mention m17: the offsets give"),
        ({"a.conll": "a O\nb O\nc\n"}, "line 3: expected 2 columns"),
        ({"a.tml": "<TimeML>\n<TEXT>R&D</TEXT></TimeML>"}, "line 2: not valid XML"),
        ({"a.tml": '<!DOCTYPE a [<!ENTITY b "c">]><TimeML><TEXT>&b;</TEXT></TimeML>'}, "never expanded"),
        ({"a.json": json.dumps(samples.LAYOUTS["OneIE"] | {"tokens": ["Zoë"]})}, "does not fit a sentence of 1"),
    ],
)
def test_refuses(read, files, message):
    with pytest.raises(InputError, match=message):
        read(files)
