import subprocess
import sys
from itertools import combinations, pairwise

import makers
import numpy as np
import pytest
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st

from acclimate._encoders.backbone import load_tokenizer
from acclimate._encoders.batch import collate, split_by_length
from acclimate._evaluation.scoring import Scoring, SpanScoring
from acclimate._runtime.examples import Example, Trigger
from acclimate._runtime.tasks import build_task
from acclimate._runtime.words import group_tags, split_windows, split_words

TYPES = ["Attack", "Move"]
SPANS = build_task("events", TYPES)
PIECES = st.one_of(
    st.text(max_size=6), st.sampled_from([" ", " hit ", "\u200b", "\u00ad", "é", "中文", "x" * 60, "[SEP]"])
)
TEXTS = st.lists(PIECES, max_size=25).map("".join)


@pytest.fixture(scope="module", params=["bert", "roberta"])
def tokenizer(request, backbones):
    return load_tokenizer(str(backbones(request.param)))


def rows_of(task, tokenizer, max_length, *examples, **options):
    return makers.preprocessor(task, tokenizer, max_length, **options).rows(examples)


def round_trip(example, rows):
    """The triggers of a model that predicts the gold tag for each unit of the rows."""
    tags = SPANS.tags([example])
    assert sum(len(row.labels) for row in rows) == len(tags)
    events = SPANS.decode_all([example], np.eye(SPANS.tag_count)[tags])[0]["events"]
    return tuple(Trigger(event["start"], event["end"], event["type"]) for event in events)


def test_predicting_needs_no_torch():
    code = "import sys, acclimate._runtime.predictor; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@given(TEXTS)
def test_words_cover_all_but_white_space(text):
    words = split_words(text)
    assert all(first[1] <= second[0] for first, second in pairwise(words))
    covered = {index for start, end in words for index in range(start, end)}
    assert all(character.isspace() for index, character in enumerate(text) if index not in covered)


@given(TEXTS, st.randoms(use_true_random=False), st.integers(8, 24), st.booleans())
def test_triggers_survive_encoding_and_windows(tokenizer, text, rng, max_length, whole):
    words, triggers, at = split_words(text), [], 0
    while at < len(words):
        last = min(at + rng.randint(0, 3), len(words) - 1)
        if rng.random() < 0.5:
            triggers.append(Trigger(words[at][0], words[last][1], rng.choice(TYPES)))
        at = last + 1
    example = Example(text, events=tuple(triggers))
    rows = rows_of("events", tokenizer, max_length, example, whole_sentences=whole)
    assert round_trip(example, rows) == example.events
    for row in rows:
        assert row.length <= max_length
        assert list(row.positions) == sorted(row.positions if whole else set(row.positions))
        assert 0 < row.positions[0] <= row.positions[-1] < row.length - 1


def test_each_word_points_at_its_own_first_token(tokenizer):
    words = ["the", *toys.FILLER["source"] * 3]
    rows = rows_of("events", tokenizer, 10, Example(" ".join(words)))
    assert len(rows) > 2
    assert [tokenizer.decode(row.views[0].ids[at]).strip() for row in rows for at in row.positions] == words


def test_a_sentence_is_one_row_with_the_tokenizer_s_own_ids(tokenizer):
    (row,) = rows_of("events", tokenizer, 64, Example("the server was hit, zebra left."))
    assert list(row.views[0].ids) == tokenizer("the server was hit, zebra left.")["input_ids"]


def test_a_word_with_no_subword_is_still_a_unit(bert):
    tokenizer = load_tokenizer(str(bert))
    assert tokenizer.tokenize("\u200b") == []
    example = Example("the \u200b hit", events=(Trigger(4, 5, "Move"), Trigger(6, 9, "Attack")))
    assert round_trip(example, rows_of("events", tokenizer, 16, example)) == example.events


@given(st.lists(st.integers(1, 4), max_size=60), st.integers(8, 20))
def test_windows_own_each_word_once_and_fit(sizes, budget):
    windows = list(split_windows(sizes, budget))
    assert [word for window in windows for word in window.owned] == list(range(len(sizes)))
    for seen, owned in windows:
        assert set(owned) <= set(seen)
        assert sum(sizes[word] for word in seen) <= budget


def test_inner_windows_see_context_on_both_sides():
    assert list(split_windows([1] * 30, 12))[1] == (range(6, 18), range(9, 15))


def test_adjacent_triggers_stay_apart_and_a_stray_inside_tag_begins_one():
    assert group_tags([1, 1, 2, 0, 2, 4, 4]) == [(0, 0, 0), (1, 2, 0), (4, 4, 0), (5, 6, 1)]


def test_unreachable_triggers_are_counted(tokenizer):
    triggers = (Trigger(0, 11, "Attack"), Trigger(7, 11, "Move"), Trigger(14, 18, "Move"))
    example = Example("opened fire unwent", events=triggers)
    assert SPANS.count_unreachable([example]) == 2
    assert round_trip(example, rows_of("events", tokenizer, 16, example)) == triggers[:1]


def test_events_score_by_exact_span_and_type():
    gold = Example("x" * 20, events=tuple(Trigger(start, start + 2, "Attack") for start in (0, 4, 8, 12)))
    found = [(0, 2, "Attack"), (4, 6, "Attack"), (8, 10, "Move"), (12, 15, "Attack"), (18, 20, "Attack")]
    scores = SpanScoring().headline([gold], [{"events": [Trigger(*event)._asdict() for event in found]}])
    assert scores == pytest.approx({"precision": 2 / 5, "recall": 2 / 4, "f1": 4 / 9})


def test_labels_score_by_accuracy_and_macro_f1():
    scores = Scoring().headline([Example("x", label=label) for label in "aaab"], [{"label": label} for label in "aabb"])
    assert scores == pytest.approx({"accuracy": 0.75, "macro_f1": (4 / 5 + 2 / 3) / 2})


def test_only_texts_past_the_limit_count_as_cut(tokenizer):
    rows = rows_of("classify", tokenizer, 8, *(Example(" ".join(["the"] * count)) for count in (5, 6, 7)))
    assert [(row.length, row.cut) for row in rows] == [(7, False), (8, False), (8, True)]


def test_a_joined_pair_splits_into_its_two_texts(tokenizer):
    rows = rows_of("match", tokenizer, 32, Example("the [SEP] soup", "our log"))
    (chunk,) = collate(rows, tokenizer.pad_token_id, torch.device("cpu")).chunks
    first, second = (half.ids[half.mask.bool()].tolist() for half in chunk.views[0].halves())
    assert first.count(tokenizer.sep_token_id) == 1
    assert tokenizer.decode(first[-2]).strip() == "soup"
    assert second[-3:] == tokenizer("our log")["input_ids"][1:]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=7).map(sorted), st.integers(0, 40))
def test_chunks_cost_least(lengths, overhead):
    def cost(edges):
        return sum(overhead + (end - start) * lengths[end - 1] for start, end in pairwise(edges))

    inner = range(1, len(lengths))
    best = min(cost([0, *cuts, len(lengths)]) for count in range(len(lengths)) for cuts in combinations(inner, count))
    assert cost([0, *(run.stop for run in split_by_length(lengths, overhead))]) == best
