import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acclimate import AcclimateWarning, InputError
from acclimate._data.examples import Example, count_labels
from acclimate._data.inputs import hold_out, options_by_role, read_inputs, split_sources
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1).map(str.strip).filter(bool)
ONE_LINE = TEXT.filter(lambda text: not set(text) & set("\t\r\n"))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def run(name, content, **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [example.to_json() for example in read_examples(folder / name, ReadOptions(**options))]

    return run


def rows_of(text):
    return st.lists(
        st.fixed_dictionaries({"text": text, "label": st.sampled_from(["a", "NA", "1"])}), min_size=1, max_size=4
    )


@given(rows_of(TEXT))
def test_json_lines_and_csv_round_trip(read, rows):
    assert read("a.jsonl", "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)) == rows
    stream = io.StringIO()
    csv.writer(stream).writerows([["text", "label"], *((row["text"], row["label"]) for row in rows)])
    assert read("a.csv", stream.getvalue()) == rows


@given(rows_of(ONE_LINE), st.sampled_from(["\n", "\r\n", "\r"]))
def test_tsv_and_plain_text_round_trip(read, rows, end):
    assert read("a.tsv", end.join(["text\tlabel", *("\t".join((row["text"], row["label"])) for row in rows)])) == rows
    assert read("a.txt", end.join(row["text"] for row in rows), format="text") == [
        {"text": row["text"]} for row in rows
    ]


@given(
    st.sampled_from(["jsonl", "csv", "tsv"]),
    st.sampled_from([b"", b"text,label\n", b'{"text": "a", "events": ']),
    st.binary(max_size=30),
)
def test_any_bytes_give_examples_or_the_input_error(read, suffix, start, rest):
    try:
        found = read(f"a.{suffix}", start + rest)
    except InputError as error:
        found = str(error)
    assert all(row["text"].strip() for row in found) if isinstance(found, list) else f"a.{suffix}" in found


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("a.csv", "\ufeff Review ,Sentiment\n ok ,1.0\n", {}, {"text": "ok", "label": "1"}),
        ("a.csv", "premise,hypothesis,gold_label\na,b,-\n", {}, {"text": "a", "text_pair": "b"}),
        ("a.csv", "question,sentence,label\na,b,c\n", {"task": "classify"}, {"text": "b", "label": "c"}),
        ("a.csv", "x,y,z\n  \na,b,c\n", {"text_column": "z", "pair_column": "1"}, {"text": "c", "text_pair": "b"}),
        ("a.tsv", '0\t"a\n', {"text_column": 1, "label_column": 0}, {"text": '"a', "label": "0"}),
        ("a.csv", "text\ncafé".encode("cp1252"), {"encoding": "cp1252"}, {"text": "café"}),
        ("a.txt", '{"id": 7, "doc_id": "d", "text": "a"}', {}, {"id": 7, "doc_id": "d", "text": "a"}),
        ("a.csv", "text,label\na,0\nb,1\n", {"label_map": {"0": "neg", "1": ""}}, {"text": "a", "label": "neg"}),
    ],
)
def test_reads(read, name, content, options, expected):
    assert read(name, content, **options) == [expected]


def test_triggers_keep_their_offsets_and_come_in_order_once(read):
    first, second, dropped = ({"start": at, "end": at + 1, "type": kind} for at, kind in ((2, "A"), (4, "B"), (4, "C")))
    line = json.dumps({"text": "  a b ", "events": [second, dropped, first, second]})
    assert read("a.jsonl", line, label_map={"C": ""}) == [{"text": "  a b ", "events": [first, second]}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n\n{"text": ', "line 3: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"txt": "b"}', "line 2: has no 'text'"),
        ("a.jsonl", '{"text": "a", "label": ["x", "y"]}', "line 1: expected one label"),
        ("a.jsonl", '{"text": "a", "events": [{"start": 0, "end": 2, "type": "A"}]}', "line 1: the offsets 0 to 2"),
        ("a.jsonl", '{"text": "\\ud800"}', "line 1: .* surrogate"),
        ("a.csv", 'text,label\n"a\nb",x\nc,d,e\n', "line 4: expected 2 fields, found 3"),
        ("a.csv", 'text,label\n"a,x\nb,y\n', "line 2: broken CSV"),
        ("a.csv", "review,body\na,b\n", "could be the text. Pass --text-column"),
        ("a.csv", "good,1\nbad,0\n", "no text column"),
        ("a.csv", b"text\ncaf\xe9", "line 2: not UTF-8"),
        ("a.csv", "", "it is empty"),
        ("a.xlsx", b"PK\x03\x04\0\xff", "binary file"),
        ("a.dat", "text", "Pass --format"),
    ],
)
def test_refuses(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_a_skipped_row_is_reported(read):
    with pytest.warns(AcclimateWarning, match=r"Skipped 1 of 2 rows .*line 3"):
        assert len(read("a.csv", "text,label\na,x\n ,y\n")) == 1


def test_a_role_limits_an_option_to_one_input():
    options = options_by_role(
        {"text_column": "a", "target:text_column": "b", "label_map": {"x": "y"}, "shots:label_map": {"0": "y"}}
    )
    assert (options["source"].text_column, options["target"].text_column) == ("a", "b")
    assert (options["source"].label_map, options["shots"].label_map) == ({"x": "y"}, {"x": "y", "0": "y"})


def test_several_sources_are_several_domains():
    first, second = [{"text": "a", "label": "x"}], [{"text": "b", "label": "y"}]
    assert split_sources(first) == [first]
    inputs = read_inputs({"source": split_sources([first, second])}, options_by_role({}))
    assert [example.domain for example in inputs.examples["source"]] == [0, 1]


@pytest.mark.parametrize("seed", range(10))
def test_holding_out_takes_whole_documents_and_spares_a_rare_class(seed):
    examples = [Example(str(at), label="rare" if at == 0 else "usual", doc_id=at // 5) for at in range(40)]
    train, held = hold_out(examples, 0.5, seed)
    assert 0 < len(held) <= 20
    assert len(train) + len(held) == 40
    assert not {example.doc_id for example in train} & {example.doc_id for example in held}
    assert "rare" in count_labels(train)
