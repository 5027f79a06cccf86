"""What Prodigy, Label Studio, doccano, Argilla and spaCy write."""

import json

import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from samples import gold, jsonl, table

from acclimate import AcclimateWarning, InputError
from acclimate._data.options import ReadOptions
from acclimate._data.reading import Reader, read_examples
from acclimate._data.tools import doccano
from acclimate._data.tools.spans import parse_spans

TEXT = "Zoë resigned in May"
QUIT = [("resigned", "Quit")]
SPAN = {"start": 4, "end": 12, "label": "Quit"}
MARKED = {"start": 4, "end": 12, "text": "resigned", "labels": ["Quit"]}


def rows(*records):
    return {"a.jsonl": jsonl(*({"id": at, "text": TEXT} | record for at, record in enumerate(records)))}


def annotation(control="topic", *, more=(), **value):
    result = [{"from_name": control, "to_name": "text", "value": value}] if value else []
    return {"result": [*result, *more], "was_cancelled": False, "ground_truth": False}


def tasks(*annotations):
    guess = [annotation(choices=["guess"])]
    data = {"text": TEXT, "category": "imported"}
    found = [{"id": at, "data": data, "annotations": own, "predictions": guess} for at, own in enumerate(annotations)]
    return {"a.json": json.dumps(found)}


def sheet(*cells):
    header = ["annotation_id", "annotator", "id", "lead_time", "text", "topic"]
    lines = (
        [at, 1, at, 2.5, TEXT, cell] if cell is not None else ["", "", at, "", TEXT, ""]
        for at, cell in enumerate(cells)
    )
    return {"a.csv": table(header, *lines)}


def flat(*responses):
    """Argilla's records as in a dataset, from the (value, status) of each response."""
    return rows(
        *(
            {"status": "completed", "_server_id": "s", "topic.suggestion": "guess"}
            | {
                "topic.responses": [value for value, _ in own] or None,
                "topic.responses.status": [state for _, state in own] or None,
            }
            for own in responses
        )
    )


def nested(*records):
    """Argilla's records as in records.json, from the status and the values of each."""
    found = [
        {"id": at, "fields": {"text": TEXT}, "metadata": {"label": "imported"}, "status": status, "_server_id": "s"}
        | {"responses": {"topic": [{"value": value, "user_id": "u"} for value in values]} if values else {}}
        for at, (status, *values) in enumerate(records)
    ]
    return {"records.json": json.dumps(found)}


A, B = annotation(choices=["a"]), annotation(choices=["b"])
EXPORTS = {
    "Prodigy: yes or no": (
        rows(*({"label": "a", "answer": answer} for answer in ("reject", "accept", "ignore")), {"label": "a"}),
        ["not a", "a", None, None],
    ),
    "Prodigy: one choice": (rows({"accept": [2], "answer": "accept"}, {"accept": [], "answer": "accept"}), ["2", None]),
    "Prodigy: choices": (
        rows({"accept": ["b", "a"], "answer": "accept"}, {"accept": ["a"], "answer": "reject"}),
        [["b", "a"], None],
    ),
    "Prodigy: spans": (
        rows(
            {"answer": "accept"},
            {"spans": [SPAN, {"start": 0, "end": 3, "label": "No", "answer": "reject"}], "answer": "accept"},
            {"spans": [SPAN], "answer": "reject"},
        ),
        [[], QUIT, None],
    ),
    "Prodigy: as CSV": ({"a.csv": f"id,text,label,answer\n1,{TEXT},a,reject\n2,{TEXT},b,accept\n"}, [None, "b"]),
    "Label Studio: one choice": (
        tasks([A], [], [A | {"was_cancelled": True}], [annotation()]),
        ["a", None, None, None],
    ),
    "Label Studio: choices": (tasks([annotation(choices=["b", "a"])], [annotation()], []), [["b", "a"], [], None]),
    "Label Studio: annotators": (tasks([A, B, B], [A, B], [B, B, A | {"ground_truth": True}]), ["b", None, "a"]),
    "Label Studio: taxonomy": (tasks([annotation(taxonomy=[["a", "b"]])]), ["a > b"]),
    "Label Studio: spans": (
        tasks([annotation(**MARKED, more=[{"type": "relation"}])], [annotation()], []),
        [QUIT, [], None],
    ),
    "Label Studio: cloud storage": ({"7": json.dumps(A | {"task": {"id": 7, "data": {"text": TEXT}}})}, ["a"]),
    "Label Studio: CSV, one choice": (sheet("a", ""), ["a", None]),
    "Label Studio: CSV, choices": (sheet("a", '{"choices": ["b", "a"]}', "", None), [["a"], ["b", "a"], [], None]),
    "Label Studio: CSV, spans": (sheet("", json.dumps([MARKED]), None), [[], QUIT, None]),
    "Label Studio: JSON-MIN": (rows({"label": "a"}, {"label": {"choices": ["a", "b"]}}), [["a"], ["a", "b"]]),
    "doccano: label": (rows({"label": []}, {"label": [[4, 12, "Quit"]]}), [[], QUIT]),
    "doccano: labels": (rows({"labels": [[4, 12, "Quit"]], "meta": {}}), [QUIT]),
    "doccano: entities": (
        rows({"entities": [{"id": 3, "label": "Quit", "start_offset": 4, "end_offset": 12}], "relations": []}),
        [QUIT],
    ),
    "doccano: data": ({"a.jsonl": jsonl({"id": 1, "data": TEXT, "label": [[4, 12, "Quit"]]})}, [QUIT]),
    "doccano: classes": (rows({"label": ["a"], "Comments": []}, {"label": [], "Comments": []}), ["a", None]),
    "doccano: CSV": (
        {"a.csv": table(["id", "text", "label", "Comments"], [1, TEXT, "a#b", ""], [2, TEXT, "C##Tier#1", "why?"])},
        [["a", "b"], ["C#", "Tier#1"]],
    ),
    "Argilla: classes": (
        flat(
            [("a", "submitted"), ("b", "draft"), ("b", "discarded")],
            [("a", "submitted"), ("b", "submitted"), ("b", "submitted")],
            [("a", "discarded")],
            [],
        ),
        ["a", "b", None, None],
    ),
    "Argilla: spans": (flat([([SPAN], "submitted")], [([], "submitted")], [([SPAN], "draft")]), [QUIT, [], None]),
    "Argilla: version 1": (
        rows(*({"annotation": "a", "annotation_agent": "me", "status": state} for state in ("Validated", "Discarded"))),
        ["a", None],
    ),
    "Argilla: version 1, feedback": (
        rows(
            *(
                {"a": [{"value": "b", "status": state}], "a-suggestion": "c", "external_id": None}
                for state in ("draft", "submitted")
            )
        ),
        [None, "b"],
    ),
    "Argilla: nested": (nested(("completed", ["b", "a"]), ("pending", ["a"]), ("pending",)), [["b", "a"], None, None]),
    "spaCy: yes or no": (rows({"cats": {"a": 1}}, {"cats": {"a": 0}}, {"cats": {"a": None}}), ["a", "not a", None]),
    "spaCy: cats": (rows({"cats": {"a": 0.0, "b": 1.0}}, {"cats": {}}), ["b", None]),
    "spaCy: booleans": (rows({"cats": {"a": True, "b": True}}, {"cats": {"a": False, "b": False}}), [["a", "b"], []]),
    "spaCy: pairs in a list": ({"a.json": json.dumps([[TEXT, {"cats": {"a": 1, "b": 0}}]], indent=1)}, ["a"]),
    "spaCy: pairs on lines": (
        {"a.txt": jsonl([TEXT, {"entities": []}], [TEXT, {"entities": [[4, 12, "Quit"]]}])},
        [[], QUIT],
    ),
    "spaCy: pairs under a key": (
        {"a.json": json.dumps({"classes": ["Quit"], "annotations": [[TEXT, {"entities": [[4, 12, "Quit"]]}]]})},
        [QUIT],
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_gold_labels_and_names_its_tool(tmp_path, name):
    files, expected = EXPORTS[name]
    reader = Reader(samples.write(tmp_path, files), ReadOptions())
    examples = reader.examples()
    assert gold(example.to_json() for example in examples) == expected
    assert {example.text for example in examples} == {TEXT}
    assert f"in the {name.partition(':')[0]} layout" in reader.summary


@pytest.mark.parametrize("task", ["classify", "events"])
@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_texts_to_any_model(tmp_path, name, task):
    files, expected = EXPORTS[name]
    examples = read_examples(samples.write(tmp_path, files), ReadOptions(task=task), labels=False)
    assert [(example.text, example.labelled) for example in examples] == [(TEXT, False)] * len(expected)


@pytest.mark.parametrize(
    "files",
    [
        rows({"label": "a", "spans": [SPAN], "answer": "accept"}),
        rows({"cats": {"a": 1}, "entities": [[4, 12, "Quit"]]}),
        rows({"cats": ["a"], "entities": [[4, 12, "Quit"]], "Comments": []}),
        tasks([annotation(choices=["a"], more=annotation("where", **MARKED)["result"])]),
    ],
)
def test_the_task_chooses_between_classes_and_spans(convert, files):
    with pytest.warns(AcclimateWarning, match="pass --task spans"):
        assert gold(convert(files)) == ["a"]
    assert gold(convert(files, task="events")) == [QUIT]


@pytest.mark.parametrize("extra", [{"entities": [[4, 12, "Quit"]]}, {"spans": [SPAN]}, {"cats": {"b": 1}}])
def test_a_usual_label_wins_over_an_extra_key(convert, extra):
    assert gold(convert(rows({"sentiment": "a"} | extra))) == ["a"]


def test_one_of_several_controls_must_be_named(convert):
    files = tasks([annotation(choices=["a"], more=annotation("tone", choices=["b"])["result"])])
    with pytest.raises(InputError, match="any of 'topic', 'tone' could be the label"):
        convert(files)
    assert gold(convert(files, label_column="tone")) == ["b"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (tasks([A, B]), "disagree with no majority"),
        (tasks([annotation("summary", text=["She left."])]), "'summary' were left unread"),
        (rows({"cats": {"a": 0.7, "b": 0.3}}), "counts from 0.5"),
    ],
)
def test_a_doubt_is_reported(convert, files, message):
    with pytest.warns(AcclimateWarning) as caught:
        convert(files)
    assert any(message in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (tasks([annotation(**MARKED | {"text": "retired"})]), "line 1: the offsets give 'resigned'"),
        (rows({"label": [[4, 12, "Quit"]]}, {"label": [[4, 99, "Quit"]]}), "line 2: the offsets 4 to 99"),
        (rows({"label": [[4, 12, "Quit"]]}, {"label": ["a"]}), "line 2: expected a span"),
        (rows({"label": "a", "answer": " Accept"}, {"label": "a", "answer": "ok"}), "line 2: Prodigy's 'answer'"),
        (rows({"cats": {"a": "yes"}}), "line 1: 'cats' must give"),
    ],
)
def test_refuses(convert, files, message):
    with pytest.raises(InputError, match=message):
        convert(files)


def prodigy(*answers):
    return {"a.jsonl": jsonl(*({"text": TEXT, "_task_hash": 1, "answer": "accept"} | answer for answer in answers))}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (prodigy({"spans": [SPAN]}, {"spans": [{"start": 0, "end": 3, "label": "Who"}]}), [("Zoë", "Who"), *QUIT]),
        (prodigy({"spans": [SPAN], "answer": "reject"}, {"spans": []}), []),
        (prodigy({"label": "a"}, {"label": "b", "answer": "reject"}, {"label": "c"}), ["a", "c"]),
        (prodigy({"label": "a", "answer": "reject"}, {"label": "b"}), "b"),
        (prodigy({"accept": ["a"]}, {"accept": ["b"]}, {"accept": ["b"]}), "b"),
        (rows(*({"id": 1, "topic": topic, "annotator": 1, "annotation_id": 5} for topic in "abb")), "b"),
    ],
)
def test_the_rows_about_one_text_make_one_example(convert, files, expected):
    assert gold(convert(files)) == [expected]


@pytest.mark.parametrize(("known", "no"), [(["a", "b"], "b"), (["a", "not a", "b"], "not a"), (["a", "b", "c"], None)])
def test_a_no_is_called_what_the_model_calls_it(known, no):
    records = [{"text": answer, "label": "a", "answer": answer} for answer in ("accept", "reject")]
    assert [example.label for example in Reader(records, ReadOptions(), known_labels=known).examples()] == ["a", no]


def test_label_studio_annotations_win_over_imported_labels(convert):
    header = ["annotation_id", "annotator", "id", "label", "text", "tone"]
    done = [[at, 1, at, "old", TEXT, tone] for at, tone in enumerate("ab")]
    with pytest.raises(InputError, match="any of 'label', 'tone' could be the label"):
        convert({"a.csv": table(header, *done)})
    assert gold(convert({"a.csv": table(header, *done)}, label_column="tone")) == ["a", "b"]
    assert gold(convert({"a.csv": table(header, *done, ["", "", 9, "old", TEXT, ""])})) == ["a", "b", None]
    assert gold(convert({"a.csv": table([*header[:3], "_data_label", "text", "label"], *done)})) == ["a", "b"]
    minimal = {"text": TEXT, "label": "old", "id": 1, "tone": "a", "annotator": 1, "annotation_id": 1}
    assert gold(convert({"a.json": json.dumps([minimal])})) == ["a"]
    unread = {"text": TEXT, "label": "old", "id": 2, "annotator": None, "annotation_id": None}
    assert gold(convert({"a.json": json.dumps([unread | {"annotation_id": 1, "id": 1}, unread])})) == ["old", None]


@pytest.mark.parametrize("offsets", [[5, 9], [5, 10], [3, 7]], ids=["UTF-16", "with a space", "imported by a script"])
def test_doccano_counts_an_emoji_as_two(convert, offsets):
    record = {"text": "🎉🎉 Anna went home.", "label": [[*offsets, "Who"]], "Comments": []}
    assert gold(convert({"a.jsonl": jsonl(record)})) == [[("Anna", "Who")]]


def test_picks_for_doccano_count_an_emoji_as_two(convert):
    guess = {"text": "🎉 安娜回家了", "events": [{"start": 2, "end": 4, "type": "Who"}]}
    record = doccano.to_import({"text": guess["text"]}, guess)
    assert record["label"] == [[3, 5, "Who"]]
    assert gold(convert({"a.jsonl": jsonl(record)})) == [[("安娜", "Who")]]


def test_doccano_quotes_fasttext_lines_and_appends_comments(convert):
    lines = [
        '__label__a Slow, "very"\nslow __comment__why, though',
        " Unread, so far ",
        "__label__b Fine __comment__ok",
    ]
    found = convert({"a.txt": table(*([line] for line in lines))})
    assert found == [
        {"text": 'Slow, "very"\nslow', "label": "a"},
        {"text": "Unread, so far"},
        {"text": "Fine", "label": "b"},
    ]


def test_gliner_counts_the_last_token_in(convert):
    words = ["Zoë", "stepped", "down"]
    records = [{"tokenized_text": words, "ner": spans} for spans in ([[0, 0, "Who"], [1, 2, "Quit"]], [])]
    assert gold(convert({"a.json": json.dumps(records)})) == [[("Zoë", "Who"), ("stepped down", "Quit")], []]


WEBANNO = """#FORMAT=WebAnno TSV 3.3
#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue
#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value


#Text=Hi
1-1\t0-2\tHi\tX\t_\t_\t

#Sentence.id=s2
#Text=🎉 Bank of
#Text=Oslo's
2-1\t3-5\t🎉\tX\t_\t_\t
2-2\t6-10\tBank\tX\t*[1]\tBIG\\_ORG[1]\t
2-3\t11-13\tof\tX\t*[1]\tBIG\\_ORG[1]\t
2-4\t14-20\tOslo's\tX\t_\t_\t
2-4.1\t14-18\tOslo\t_\t*[1]|*[2]\tBIG\\_ORG[1]|LOC[2]\t
"""


def test_webanno_gives_stacked_spans_and_parts_of_tokens(convert):
    assert gold(convert({"a.tsv": WEBANNO})) == [[], [("Bank of\nOslo", "BIG_ORG"), ("Oslo", "LOC")]]
    assert gold(convert({"a.tsv": WEBANNO}, label_column="POS.PosValue"))[0] == [("Hi", "X")]
    with pytest.raises(InputError, match="line 13: the offsets give"):
        convert({"a.tsv": WEBANNO.replace("6-10", "11-13")})


@given(st.lists(st.tuples(st.text("é 😀\n", max_size=4), st.booleans()), max_size=6), st.booleans())
def test_a_stated_text_tells_code_points_from_utf16(gaps, in_utf16):
    size = (lambda text: len(text.encode("utf-16-le")) // 2) if in_utf16 else len
    text, spans, expected = "", [], []
    for at, (gap, emoji) in enumerate(gaps):
        text, word = text + gap, f"w{at}" + "🎉" * emoji
        spans.append({"start": size(text), "end": size(text + word), "text": word, "labels": ["T"]})
        expected.append((len(text), len(text + word), "T"))
        text += word
    assert list(parse_spans(spans, text, "here")) == expected


ODD_VALUES = [None, True, 3, -1.5, "", "x", [], [[]], [None], [1, 2, 3], {}, {"start": 1}, [{}], [{"value": 1}]]


def with_one_odd_value(value):
    yield from ODD_VALUES
    if isinstance(value, dict):
        yield from (value | {key: odd} for key in value for odd in with_one_odd_value(value[key]))
    elif isinstance(value, list):
        yield from (
            [*value[:at], odd, *value[at + 1 :]] for at in range(len(value)) for odd in with_one_odd_value(value[at])
        )


@pytest.mark.parametrize(
    "record",
    [
        {"text": TEXT, "spans": [SPAN], "accept": ["a"], "answer": "accept"},
        {"text": TEXT, "cats": {"a": 1}, "entities": [[4, 12, "Quit"]]},
        {"text": TEXT, "label": [[4, 12, "Quit"]], "Comments": [], "meta": {}},
        {"text": TEXT, "annotation_id": 1, "annotator": 1, "label": [MARKED], "topic": {"choices": ["a"]}},
        {"data": {"text": TEXT}, "annotations": [annotation(choices=["a"], more=annotation("at", **MARKED)["result"])]},
        {"fields": {"text": TEXT}, "responses": {"at": [{"value": [SPAN]}]}, "status": "completed", "metadata": {}},
        {"text": TEXT, "status": "completed", "topic.responses": ["a"], "topic.responses.status": ["submitted"]},
        {"key": "v00aa00-1", "text": TEXT, "label": "[resigned](Quit)"},
        {"tokenized_text": ["Zoë", "left"], "ner": [[0, 1, "Quit"]]},
        {"tokens": ["Zoë", "left"], "tags": ["O", "B-Quit"]},
        {"sentence_id": 1, "word": "left", "tag": "B-Quit"},
    ],
)
def test_an_odd_value_anywhere_gives_examples_or_the_input_error(record):
    outcomes = set()
    for odd in with_one_odd_value(record):
        for task in (None, "events"):
            try:
                outcomes.add(bool(read_examples([record, odd], ReadOptions(task=task))))
            except InputError:
                outcomes.add("refused")
    assert outcomes == {True, "refused"}
