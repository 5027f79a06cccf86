"""Drawing at known rates, and what the labels then say, held against the whole pool and against closed forms."""

import random
from collections import Counter

import numpy as np
import pytest
import verifying
from scipy import stats
from sklearn.metrics import f1_score

from acclimate._evaluation.choice import choose_metric
from acclimate._evaluation.metrics import ACCURACY, SPAN_F1
from acclimate._evaluation.scoring import Scoring
from acclimate._runtime.examples import Example, Trigger
from acclimate._verify import estimate as estimating
from acclimate._verify.estimate import estimate
from acclimate._verify.sample import AGREE, AGREE_ON_NOTHING, DISAGREE, Pool, Pooled, Sample


def pool_of(counts, rows=lambda at: 1):
    """From counts by three letters: the gold label, the model's and the baseline's."""
    kinds = [kind for kind, count in counts.items() for _ in range(count)]
    return [
        Pooled(Example(f"text {at}", label=gold, id=at), {"label": ours}, {"label": theirs}, rows(at))
        for at, (gold, ours, theirs) in enumerate(kinds)
    ]


def labelled(texts, sample, count=100):
    return {at: texts[text.example.id].example for at, text in enumerate(sample.texts[:count])}


def judge(texts, count=100, metric=ACCURACY):
    sample = Pool(texts, metric, "the baseline").draw(0)
    return estimate(metric, sample, labelled(texts, sample, count))


def mean_of_draws(texts, metric, count, monkeypatch):
    """The score and the gain."""
    monkeypatch.setattr(estimating, "_DRAWS", 2)
    samples = map(Pool(texts, metric, "the baseline").draw, range(150))
    found = [estimate(metric, sample, labelled(texts, sample, count)) for sample in samples]
    return np.mean([(item.score.estimate, item.gain.estimate) for item in found], axis=0)


@pytest.mark.parametrize(
    ("agree", "differ", "expected"),
    [(900, 100, 60), (700, 300, 80), (980, 20, 20), (5, 300, 95), (20, 10, 10), (300, 0, 0), (0, 300, 100)],
)
def test_most_labels_go_to_disagreements_and_the_weights_add_up(agree, differ, expected):
    sample = Pool(pool_of({"aaa": agree, "aab": differ}), ACCURACY, None).draw(0)
    assert len({text.example.text for text in sample.texts}) == len(sample.texts) == min(100, agree + differ)
    assert sample.count(DISAGREE) == expected
    assert sum(text.weight for text in sample.texts if text.stratum == AGREE) == pytest.approx(agree)
    assert abs(sum(text.stratum == DISAGREE for text in sample.texts[:20]) - 20 * expected / len(sample.texts)) <= 2


@pytest.mark.parametrize(("name", "count"), [("accuracy", 100), ("accuracy", 40), ("macro-f1", 100), ("f1:c", 100)])
def test_on_average_the_estimate_is_the_whole_pools_score(name, count, monkeypatch):
    counts = {"aaa": 200, "bbb": 100, "baa": 30, "ccc": 20, "aab": 70, "bab": 30, "cca": 25, "acb": 10, "cab": 10}
    texts = pool_of(counts, rows=lambda at: 4 if at % 3 and 330 < at < 400 else 1)
    gold, rows = [text.example.label for text in texts], [text.rows for text in texts]
    options = {"accuracy": {"average": "micro"}, "f1:c": {"average": "macro", "labels": ["c"]}}
    ours, theirs = (
        f1_score(
            gold, [text[side]["label"] for text in texts], sample_weight=rows, **options.get(name, {"average": "macro"})
        )
        for side in (1, 2)
    )
    found = mean_of_draws(texts, choose_metric(name, Scoring(), "abc"), count, monkeypatch)
    assert found == pytest.approx([ours, ours - theirs], abs=0.015)


def test_sentences_with_more_spans_are_drawn_more_often_and_count_for_less(monkeypatch):
    rng, texts, totals = random.Random(0), [], np.zeros((2, 2))
    for at in range(400):
        gold = {Trigger(place, place + 1, "A") for place in range(rng.choice([0, 0, 1, 8]))}
        sides = [{span for span in gold if rng.random() < found} for found in (0.95 if len(gold) > 1 else 0.3, 0.6)]
        totals += [(2 * len(side), len(side) + len(gold)) for side in sides]
        predictions = ({"events": [span._asdict() for span in side]} for side in sides)
        texts.append(Pooled(Example(str(at), events=tuple(gold), id=at), *predictions))
    sample, (ours, theirs) = Pool(texts, SPAN_F1, None).draw(0), totals[:, 0] / totals[:, 1]
    assert sample.count(AGREE_ON_NOTHING) > 0
    assert len({round(text.weight, 6) for text in sample.texts if text.stratum == DISAGREE}) > 2
    assert mean_of_draws(texts, SPAN_F1, 100, monkeypatch) == pytest.approx([ours, ours - theirs], abs=0.01)


@pytest.mark.parametrize(("right", "wrong"), [(40, 10), (20, 0)])
def test_one_stratum_gives_a_beta_interval(right, wrong):
    found = judge(pool_of({"aaa": right, "baa": wrong}))
    ends = stats.beta.ppf(0.05, right + 0.25, wrong + 0.75), stats.beta.ppf(0.95, right + 0.75, wrong + 0.25)
    assert found.score.estimate == pytest.approx(right / (right + wrong))
    assert found.score[1:] == pytest.approx(ends, abs=0.008)
    assert found.gain.estimate == 0
    assert found.gain.low == -found.gain.high < 0


def test_the_interval_counts_the_pool_as_a_sample():
    """Every disagreement is labelled, so the pool's own gain is known. What is left is the paired test's error."""
    gain = judge(pool_of({"aaa": 950, "aab": 45, "bab": 5})).gain
    error = np.std([1] * 45 + [-1] * 5 + [0] * 950) / 1000**0.5
    assert gain.estimate == pytest.approx(0.04)
    assert gain.high - gain.low == pytest.approx(2 * 1.645 * error, rel=0.08)


def test_a_few_wins_prove_nothing_however_often_the_file_repeats_them():
    texts = pool_of({"aaa": 200, "aab": 3})
    once, often = judge(texts), judge([text._replace(rows=15) for text in texts])
    assert once.gain.outcome == "unclear"
    assert often.gain == once.gain
    assert judge(pool_of({"aaa": 200, "aab": 7})).gain.outcome == "helped"
    assert judge(pool_of({"aaa": 200, "bab": 7})).gain.outcome == "hurt"


def test_a_common_text_is_always_drawn_and_its_absence_shows():
    texts = pool_of({"bab": 1, "aab": 200, "aaa": 500}, rows=lambda at: 1 if at else 400)
    sample = Pool(texts, ACCURACY, None).draw(0)
    labels = labelled(texts, sample)
    assert sample.texts[0].example.id == 0
    assert estimate(ACCURACY, sample, labels).gain.estimate == pytest.approx(-200 / 1100)
    rest = {at: example for at, example in labels.items() if example.id}
    assert estimate(ACCURACY, sample, rest).gain == pytest.approx((200 / 1100, -200 / 1100, 600 / 1100), abs=0.03)


def test_texts_of_one_document_are_less_evidence():
    texts = pool_of({"aab": 40, "bab": 20, "aaa": 540})
    grouped = [
        text._replace(example=Example("t", label=text.example.label, id=at, doc_id=at // 10))
        for at, text in enumerate(texts)
    ]
    assert (judge(texts).gain.outcome, judge(grouped).gain.outcome) == ("helped", "unclear")


def test_labels_of_agreements_alone_leave_the_gain_open():
    texts = pool_of({"aaa": 800, "aab": 200})
    sample = Pool(texts, ACCURACY, None).draw(0)
    labels = {at: example for at, example in labelled(texts, sample).items() if sample.texts[at].stratum == AGREE}
    assert estimate(ACCURACY, sample, labels).gain == pytest.approx((0, -0.2, 0.2), abs=0.025)


def test_a_sample_is_stored_whole():
    sample = Pool(pool_of({"aaa": 200, "aab": 30}, rows=lambda at: 1 + at % 2), ACCURACY, "it").draw(0)
    again = Sample.loads(sample.dumps())
    assert again._replace(groups=again.groups.tolist()) == sample._replace(groups=sample.groups.tolist())
    assert Counter(text.example.label for text in again.texts) == {None: 100}


def test_the_benchmark_finds_the_aims_met_where_the_truth_is_set(monkeypatch):
    monkeypatch.setattr(estimating, "_DRAWS", 300)
    domain = verifying.Domain("toy", pool_of({"aaa": 800, "baa": 100, "aab": 30, "bab": 70}), 400, ACCURACY)
    truth, width, covers, helped, error, _, score_covers = verifying.replay(verifying.with_gain(domain, 0.05), 100)
    assert truth == pytest.approx(0.05)
    assert width < 0.06
    assert helped > 0.8
    assert abs(error) < 0.005
    assert 0.82 < covers < 0.98
    assert 0.82 < score_covers < 0.98
