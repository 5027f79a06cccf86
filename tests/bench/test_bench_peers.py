"""The peers are what their descriptions say, and are stored and compared like any system."""

import json
from importlib.metadata import PackageNotFoundError

import numpy as np
import pytest
import toys
import transformers
from sklearn.linear_model import LogisticRegression

from acclimate._bench import running, tables
from acclimate._bench.grid import plan_runs
from acclimate._bench.peers import embeddings, frozen, setfit
from acclimate._bench.results import ResultStore, score_of
from acclimate._bench.setup import Setup
from acclimate._encoders.transformer import TransformerNetwork
from acclimate._errors import InputError
from acclimate._runtime.examples import Example

KINDS = (*toys.TASKS, "sets")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shifts")
    for kind in KINDS:
        (folder / kind).mkdir()
        for role, count in {"source": 80, "shots": 16, "test": 40}.items():
            domain = "source" if role == "source" else "target"
            rows = toys.examples("classify" if kind == "sets" else kind, domain, count, role)
            if kind == "sets":
                rows = [{"text": row["text"], "labels": ["a", "c"] if row["label"] == "pos" else ["b"]} for row in rows]
            toys.write_jsonl(folder / kind / f"{role}.jsonl", rows)
    return folder


@pytest.fixture
def plan(data, bert):
    return lambda systems, cells, seeds=(): plan_runs(data, Setup("shifts", backbone=str(bert)), systems, cells, seeds)


def run_all(runs, folder):
    store = ResultStore(folder)
    assert running.run_all(runs, store) == 0
    return [store.finished(run.name) for run in runs]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def plain_states(folder, *columns):
    """[rows, tokens, width] and the tokenizer's output, by transformers alone."""
    tokenizer, model = (kind.from_pretrained(folder) for kind in (transformers.AutoTokenizer, transformers.AutoModel))
    tokens = tokenizer(*columns, padding=True, truncation=True, max_length=128, return_tensors="pt")
    return model(**tokens).last_hidden_state.detach().numpy(), tokens


def plain_embeddings(folder, texts):
    states, tokens = plain_states(folder, texts)
    mask = tokens["attention_mask"].numpy()[..., None]
    return unit((states * mask).sum(1) / mask.sum(1))


def embed(run, backbone, examples):
    return embeddings.embed(embeddings.frozen_encoder(run.job, run.inputs, str(backbone)), examples)


def test_the_frozen_features_are_those_of_plain_transformers(plan, bert, tmp_path):
    text, pair, word = plan(["frozen"], toys.TASKS)
    texts, others = ["the soup was great " * 50, "poor menu"], ["our build", "the log was fine"]
    u, v = plain_embeddings(bert, texts), plain_embeddings(bert, others)
    assert embed(text, bert, list(map(Example, texts))) == pytest.approx(u, abs=1e-5)
    pairs, compared = list(map(Example, texts, others)), np.hstack([u, v, abs(u - v), u * v, (u * v).sum(1)[:, None]])
    assert embed(pair, bert, pairs) == pytest.approx(compared, abs=1e-5)
    first_tokens = plain_states(bert, ["the xyz soup"])[0][0, [1, 2, 5]]
    assert embed(word, bert, [Example("the xyz soup")]) == pytest.approx(first_tokens, abs=1e-4)
    transformers.AutoModelForSequenceClassification.from_pretrained(bert).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(bert).save_pretrained(tmp_path)
    assert embed(pair, tmp_path, pairs) == pytest.approx(plain_states(bert, texts, others)[0][:, 0], abs=1e-4)


def test_the_frozen_head_centres_on_the_source_and_gives_the_shots_half_its_weight():
    rng = np.random.default_rng(0)
    features, test, tags = rng.normal(3, size=(50, 6)), rng.normal(3, size=(9, 6)), rng.choice([0, 1, 3], 50)
    features[40:] += 1
    centre, weights = features[:40].mean(0), [1] * 40 + [2] * 10

    def expected(tags):
        head = LogisticRegression(C=10).fit(unit(features - centre), tags, sample_weight=weights)
        return head.predict_proba(unit(test - centre))

    assert embeddings.fit_and_predict(features, tags, 40, test, 4) == pytest.approx(
        np.insert(expected(tags), 2, 0, 1), 1e-4
    )
    marks = embeddings.fit_and_predict(features, np.column_stack([tags == 1, tags == 2]).astype(int), 40, test, 2)
    assert marks == pytest.approx(np.column_stack([expected(tags == 1)[:, 1], np.zeros(9)]), 1e-4)


def test_the_frozen_peer_learns_every_task(plan, tmp_path):
    scores = {result["cell"]: score_of(result) for result in run_all(plan(["frozen"], KINDS), tmp_path)}
    assert list(scores) == list(KINDS)
    assert min(scores.values()) > 0.7, scores


def test_no_row_is_encoded_twice_and_the_tables_compare_auto_with_the_peer(plan, bert, tmp_path, monkeypatch):
    run_all(plan(["auto", "auto:no-shots"], ["classify"]), tmp_path)
    monkeypatch.setattr(TransformerNetwork, "features", None)
    fits, fit = [], embeddings.fit_and_predict
    monkeypatch.setattr(embeddings, "fit_and_predict", lambda *given: fits.append(len(given[0])) or fit(*given))
    results = run_all(plan(["frozen", "frozen:no-shots"], ["classify"], [0, 1]), tmp_path)
    assert (fits, results[0]["counts"]) == ([96, 80], results[2]["counts"])
    assert str(bert.parent) not in json.dumps(results)
    monkeypatch.setattr(tables, "draw_plots", lambda *_: [])
    markdown = tables.write_tables(ResultStore(tmp_path), Setup("shifts", backbone=str(bert)))
    assert "| auto less frozen " in markdown
    assert "| auto:no-shots less frozen:no-shots " in markdown
    assert "not all trained by the same code" not in markdown


def test_of_several_encoders_the_best_counts_and_the_notes_say_so(data, tmp_path, monkeypatch):
    (run,) = plan_runs(data, Setup("shifts"), ["frozen"], ["match"])
    right = [example.to_json() for example in run.cell.tests["target"].examples]

    def predict(self, job, inputs, texts):
        assert not any(text.labelled for text in texts)
        return {"half": [row | {"label": "pos"} for row in right], "all": right, "none": right[::-1]}

    monkeypatch.setattr(frozen.Frozen, "predict", predict)
    (result,) = run_all([run], tmp_path)
    assert (result["chosen"], result["tried"], score_of(result)) == ("all", {"half": 0.5, "all": 1, "none": 0}, 1)
    monkeypatch.setattr(tables, "draw_plots", lambda *_: [])
    markdown = tables.write_tables(ResultStore(tmp_path), Setup("shifts"))
    assert "On match, frozen has the best score of several encoders" in markdown
    assert "Small scale: each system's own choice of encoder, with" in markdown
    other = {"system": "source-only", "method": "source-only", "chooses_backbone": False}
    ResultStore(tmp_path).write("other.json", result | other)
    markdown = tables.write_tables(ResultStore(tmp_path), Setup("shifts"))
    assert "all-MiniLM-L6-v2, but for the encoders that frozen chose, with" in markdown


def test_a_peer_is_refused_what_it_cannot_do(plan, cli, data, tmp_path, monkeypatch):
    def missing(name):
        raise PackageNotFoundError(name)

    with pytest.raises(InputError, match="Ask for frozen, not frozen@bi-encoder"):
        plan(["frozen@bi-encoder"], ["match"])
    monkeypatch.setattr(setfit, "version", missing)
    with pytest.raises(InputError, match="Run pip install setfit"):
        plan(["setfit"], ["classify"])
    monkeypatch.setattr(setfit, "version", lambda name: "1")
    status, out, err = cli("bench", "shifts", "--data", data, "--out", tmp_path, "--methods", "setfit", "--dry-run")
    assert (status, out.count("not timed"), out.splitlines()[-1]) == (0, 2, "2 runs: 0 stored, 2 to do.")
    assert "Skipped setfit on events: it does not support the task events." in err


@pytest.mark.filterwarnings("ignore")  # The library's own.
def test_setfit_learns_classes_and_label_sets_from_the_shots(plan, tmp_path, capsys):
    pytest.importorskip("setfit", reason="It comes with the setfit extra, which dev leaves out.")
    results = run_all(plan(["setfit"], ["classify", "sets"]), tmp_path)
    assert [list(result["sizes"]) for result in results] == [["shots", "target-test"]] * 2
    assert min(map(score_of, results)) > 0.7
    assert capsys.readouterr().out == ""
