"""The inputs of one `fit`, and what it is told about them."""

import json

import pytest
import samples
from samples import CSV, ROWS

from acclimate import AcclimateWarning, InputError
from acclimate._data.hashes import fingerprint
from acclimate._data.inputs import hold_out, options_by_role, read_inputs, split_sources
from acclimate._data.options import ReadOptions
from acclimate._data.reading import Reader, read_examples, read_labelled
from acclimate._runtime.examples import Example, count_labels

DETECTED = options_by_role({})


def test_a_summary_says_what_was_read(tmp_path):
    path = samples.write(tmp_path, {"a.csv": f"{CSV},pos\nUnsure,\n".encode("utf-16")})
    assert read_inputs({"source": [path], "target": [["a", "b"]]}, DETECTED).summaries == [
        f"source {path}: csv; UTF-16; columns text='text', label='label'; 6 rows; labels neg 2, pos 2; "
        "skipped 1 for having no text, 1 for having no label",
        "target: list; columns text='text'; 2 rows; 0 skipped",
    ]


def test_an_example_knows_its_row_and_line_and_they_change_no_hash(tmp_path):
    path = samples.write(tmp_path, {"a.csv": 'Title\ntext,label\n"a\nb",x\n,\nc,y\n'})
    examples, bare = read_examples(path, ReadOptions()), [Example("a\nb", label="x"), Example("c", label="y")]
    assert [(example.row, example.line) for example in examples] == [(0, 3), (2, 6)]
    assert examples == bare
    # Saved models hold such hashes.
    assert (
        fingerprint(examples) == fingerprint(bare) == "32bb9f5b68f5cd25b698ceb6bbab6c151dcee8021d35ae1f115873f0e131ae95"
    )


def test_labels_that_differ_only_in_case_get_a_warning():
    with pytest.warns(AcclimateWarning, match="'Pos', 'pos' differ only in letter case"):
        read_inputs({"source": [[*ROWS, {"text": "a", "label": "Pos"}]]}, DETECTED)


def test_a_text_in_both_training_and_evaluation_data_gets_a_warning():
    with pytest.warns(AcclimateWarning, match="1 of 2 texts in the source-dev are also in the training data"):
        read_inputs({"source": [ROWS], "source-dev": [[ROWS[0], {"text": "a", "label": "pos"}]]}, DETECTED)


def test_one_text_with_two_labels_gets_a_warning():
    changed = ROWS[0] | {"label": "neg"}
    for role, given in (("source", [[*ROWS, changed, ROWS[1]]]), ("shots", [ROWS, [changed]])):
        with pytest.warns(AcclimateWarning, match=f"1 texts occur in the {role} with different labels.*The café"):
            read_inputs({role: given}, DETECTED)


@pytest.mark.filterwarnings("error")
def test_as_many_labels_as_rows_get_a_warning():
    rows = [{"text": f"row {at}", "label": f"ticket {at}"} for at in range(30)]
    with pytest.warns(AcclimateWarning, match="30 rows of the source have 30 different labels"):
        read_inputs({"source": [rows]}, DETECTED)
    read_inputs({"source": [rows * 2], "shots": [rows]}, DETECTED)


@pytest.mark.filterwarnings("error")
def test_the_label_map_drops_a_label_of_the_model_and_reports_one_that_nothing_has():
    model = {"task": "classify", "labels": ["mixed", "neg", "pos"]}
    assert read_inputs({"shots": [ROWS]}, options_by_role({"label_map": {"mixed": ""}}), **model).dropped == ["mixed"]
    with pytest.warns(AcclimateWarning, match="--label-map names 'Neg', but the labels are 'neg', 'pos'"):
        read_inputs({"source": [ROWS]}, options_by_role({"label_map": {"Neg": ""}}))


def test_evaluation_data_keeps_its_pick_weights(tmp_path):
    path = samples.write(tmp_path, {"picks.csv": "text,label,pick_weight\na,x,0.5\nb,y,2\n"})
    assert [example.pick_weight for example in read_labelled(path, ReadOptions(), role="data")] == [0.5, 2]


def test_a_blank_line_keeps_its_place_among_the_rows_to_predict(tmp_path):
    reader = Reader(samples.write(tmp_path, {"a.txt": "a\n\nb\n  \nc\n"}), ReadOptions(), labels=False)
    assert [entry.example.text for entry in reader.entries()] == ["a", "", "b", "", "c"]


def test_a_named_text_column_is_the_whole_input():
    rows = [{"question": "a", "answer": "b"}]
    with pytest.warns(AcclimateWarning, match="read 'question' alone. For pairs, add --pair-column 'answer'"):
        assert read_examples(rows, ReadOptions(text_column="question")) == [Example("a")]
    assert read_examples(rows, ReadOptions(text_column="question", task="match")) == [Example("a", "b")]


@pytest.mark.filterwarnings("error")
def test_a_later_input_is_read_by_the_columns_of_the_fit(tmp_path):
    mail = [{"subject": "Late", "body": topic, "topic": topic, "label": "old"} for topic in "xy"]
    options = options_by_role({"source:text_column": ["subject", "body"], "label_column": "topic"})
    columns = json.loads(json.dumps(read_inputs({"source": [mail], "target": [["a"]]}, options).columns))
    assert columns[-1] == {"text": ["subject", "body"], "pair": None, "label": "topic"}

    def read(content, **given):
        return read_examples(samples.write(tmp_path, {"a.csv": content}), ReadOptions(remembered=columns, **given))

    assert read("Body,Subject,label,topic\nb,a,old,x\n") == [Example("a b", label="x")]
    assert read("body,subject,label\nb,a,x\n", text_column="body") == [Example("b", label="x")]
    assert read("review\na\n") == [Example("a")]
    with pytest.warns(AcclimateWarning, match="fitted on the columns 'subject', 'body', but .* lacks 'subject'"):
        assert read("body\nb\n") == [Example("b")]
    assert read_inputs({"shots": [mail]}, options_by_role({}, columns)).columns == columns[::-1]


@pytest.mark.filterwarnings("error::acclimate.AcclimateWarning")
def test_a_class_may_be_forgotten_only_if_neither_the_source_nor_the_shots_have_it():
    model = {"task": "classify", "labels": ["pos", "neg", "mixed"]}
    read_inputs({"source": [[*ROWS, {"text": "so so", "label": "mixed"}]], "shots": [ROWS]}, DETECTED, **model)
    with pytest.warns(AcclimateWarning, match="no example of 'mixed' in the source or the shots"):
        read_inputs({"source": [ROWS], "shots": [ROWS]}, DETECTED, **model)


def test_a_fitted_model_fixes_the_task_and_the_labels():
    model = {"task": "classify", "labels": ["pos", "neg", "mixed"]}
    with pytest.warns(AcclimateWarning, match="no example of 'mixed' in the shots"):
        assert read_inputs({"shots": [ROWS]}, DETECTED, **model).labels == model["labels"]
    inputs = read_inputs({"target": [[{"question": "a", "sentence": "b"}]]}, DETECTED, **model)
    assert (inputs.task, inputs.examples) == ("classify", {"target": [Example("b")]})
    with pytest.raises(InputError, match=r"the model has 'pos', 'neg', 'mixed'; the shots file has 'other'"):
        read_inputs({"shots": [[{"text": "a", "label": "other"}]]}, DETECTED, **model)
    with pytest.raises(InputError, match="fitted for the task 'classify', not 'match'"):
        read_inputs({"shots": [ROWS]}, options_by_role({"task": "match"}), **model)


def test_target_documents_for_events_are_cut_into_sentences(tmp_path):
    source = samples.write(tmp_path / "source", samples.CORPORA["conll"])
    target = samples.write(tmp_path / "target", {"a.txt": "We left. It rained."}).parent
    examples = read_inputs({"source": [source], "target": [target]}, DETECTED).examples["target"]
    assert examples == [Example("We left.", doc_id="a"), Example("It rained.", doc_id="a")]


def test_a_role_limits_an_option_to_one_input():
    options = options_by_role(
        {"text_column": "a", "target:text_column": "b", "label_map": {"x": "y"}, "shots:label_map": {"0": "y"}}
    )
    assert (options["source"].text_column, options["target"].text_column) == ("a", "b")
    assert (options["source"].label_map, options["shots"].label_map) == ({"x": "y"}, {"x": "y", "0": "y"})


def test_several_files_of_shots_or_of_the_target_are_one_domain():
    inputs = read_inputs({"shots": [ROWS[:1], ROWS[1:]], "target": [["a"], ["b"]]}, DETECTED)
    assert [[example.domain for example in found] for found in inputs.examples.values()] == [[0] * 4, [0] * 2]


def test_picks_that_nobody_has_filled_in_are_called_that(tmp_path):
    path = samples.write(tmp_path, {"picks.csv": "text,label,pick_weight\na,,0.5\nb,,2\n"})
    with pytest.raises(InputError, match=r"picks\.csv holds picks .* that nobody has filled in"):
        read_inputs({"shots": [path]}, DETECTED)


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
