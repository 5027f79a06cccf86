"""The inputs of one `fit`, and what it is told about them."""

import pytest
import samples
from samples import CSV, ROWS

from acclimate import AcclimateWarning, InputError
from acclimate._data.hashes import fingerprint
from acclimate._data.inputs import hold_out, options_by_role, read_inputs, split_sources
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples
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
