import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import toys
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_validate

from acclimate import AcclimateClassifier, InputError

QUICK, LEARN = {"max_steps": 1}, {"max_steps": 40, "learning_rate": 5e-3}


def columns(task, domain, count):
    frame = pd.DataFrame(toys.examples(task, domain, count))
    return frame.pop("label"), frame


LABELS, FRAME = columns("classify", "source", 80)
TEXTS = FRAME["text"].tolist()


@pytest.fixture
def estimator(bert):
    return AcclimateClassifier("source-only", backbone=bert, settings=QUICK, device="cpu")


def test_a_search_finds_the_settings_that_learn(estimator):
    numbers = np.where(LABELS == "pos", 10, 2)  # As text, they sort the other way.
    search = GridSearchCV(estimator, {"settings": [QUICK, LEARN]}, cv=2, scoring="neg_log_loss").fit(TEXTS, numbers)
    assert search.best_params_ == {"settings": LEARN}
    assert search.classes_.tolist() == [2, 10]
    assert search.best_estimator_.score(TEXTS, numbers) > 0.9
    assert is_classifier(estimator)
    assert "Acclimate model" in search.best_estimator_._repr_mimebundle_()["text/html"]
    assert "Acclimate model" not in estimator._repr_mimebundle_()["text/html"]
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(TEXTS)


def test_every_fold_gets_all_the_target_and_shots(estimator):
    labels, target = columns("match", "target", 16)
    classes, source = columns("match", "source", 16)  # As long as the others, which would tempt a splitter.
    estimator.set_params(method="mwr", target=target.to_numpy(), shots=(target, labels == "pos"))
    estimator.set_params(settings={"warmup_steps": 1, "max_steps": 1, "shot_epochs": 0})
    source.columns = ["label", "id"]  # Columns count by position.
    found = cross_validate(estimator, source, classes == "pos", cv=2, return_estimator=True, error_score="raise")
    for fitted in found["estimator"]:
        sizes = {role: item["examples"] for role, item in fitted.model_.report["data"].items()}
        assert (fitted.model_.task, sizes) == ("match", {"source": 8, "shots": 16, "target": 16})
    assert fitted.predict([("the soup", "fine")]).dtype == bool
    with pytest.raises(InputError, match="fitted on pairs"):
        fitted.predict(["the soup"])


@pytest.mark.parametrize("classes", [("b", "a"), (1, -1), (True, False), (1.0, 0.0), (" x", "1.0")])
def test_classes_keep_their_type(estimator, classes):
    y = [classes[index % 4 == 0] for index in range(16)]
    estimator.fit(TEXTS[:16], y)
    assert [(type(value), value) for value in estimator.predict(TEXTS[:2]).tolist()] == [(type(y[1]), y[1])] * 2
    assert estimator.classes_.tolist() == sorted(classes)


def test_containers_agree_and_empty_texts_get_the_shares(estimator):
    estimator.set_params(settings={"max_steps": 3}).fit(FRAME[:15], LABELS[:15].astype("category"))
    expected = estimator.predict_proba(TEXTS[:5])
    for given in (np.array(TEXTS[:5]), pd.Series(TEXTS[:5], index=range(9, 4, -1)), FRAME[:5], tuple(TEXTS[:5])):
        np.testing.assert_array_equal(estimator.predict_proba(given), expected)
    np.testing.assert_allclose(estimator.predict_proba(["", None, TEXTS[0]])[:2], [[7 / 15, 8 / 15]] * 2)
    assert estimator.predict([]).shape == (0,)


@pytest.mark.parametrize(
    ("texts", "labels", "options", "cause"),
    [
        ("reviews.csv", ["a", "b"], {}, "Found a str"),
        ([("a", "b", "c")] * 2, ["a", "b"], {}, r"shape \(2, 3\)"),
        (["a", ("b", "c")], ["a", "b"], {}, "only texts or only pairs"),
        (["a", "b"], ["a"], {}, "has 2 rows"),
        (["a", "b"], ["a", None], {}, "item 1: None counts as no label"),
        (["a", "b", "c"], ["1", "1.0", "2"], {}, "read as the same label"),
        (["a", "b"], ["a", "b"], {"shots": ["a", "b", "c"]}, "must be a pair"),
    ],
)
def test_bad_input_is_refused(estimator, texts, labels, options, cause):
    with pytest.raises(InputError, match=cause):
        estimator.set_params(**options).fit(texts, labels)


def test_importing_acclimate_does_not_import_scikit_learn():
    subprocess.run([sys.executable, "-c", "import acclimate, sys; assert 'sklearn' not in sys.modules"], check=True)


def test_other_is_a_class_that_y_may_lack(estimator):
    estimator.set_params(other="none").fit(TEXTS, LABELS)
    assert estimator.classes_.tolist() == sorted(estimator.model_.labels) == ["neg", "none", "pos"]
    assert estimator.predict_proba(TEXTS[:2])[:, 1].all()
    with pytest.raises(InputError, match="other must be a string"):
        estimator.set_params(other=-1).fit(TEXTS, LABELS)


def test_a_fitted_estimator_s_pickle_holds_no_text_and_says_so_if_fitted_again(bert):
    texts, labels = (["our soup was great", "our soup was awful"] * 4, ["pos", "neg"] * 4)
    estimator = AcclimateClassifier("linear-probe", backbone=bert, shots=(["MARKER fine", "poor"], labels[:2]))
    assert b"MARKER" in pickle.dumps(estimator)  # Unfitted, as a search sends it to its workers.
    stored = pickle.dumps(estimator.fit(texts, labels))
    assert b"MARKER" not in stored
    assert estimator.shots[0][0] == "MARKER fine"
    with pytest.raises(InputError, match="left out"):
        pickle.loads(stored).fit(texts, labels)
