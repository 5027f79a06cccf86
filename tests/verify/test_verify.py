"""From `fit` through verify.csv to the verdict."""

import csv
import html
import json
import pickle
import shutil
import warnings

import makers
import openpyxl
import pytest
import toys

import acclimate
from acclimate import AcclimateWarning, InputError
from acclimate._fitting.verify_sample import count_unseen
from acclimate._runtime.examples import Example

pytestmark = pytest.mark.xdist_group("verify")
ODD = ["=great", "-awful; poor", 'a "great",\nfine log', "great café 中文", "007"]
SHOTS = toys.examples("classify", "target", 24, seed=1)
# The source teaches the opposite of the target, so that the two models disagree.
SOURCE = [row | {"label": "pos" if row["label"] == "neg" else "neg"} for row in toys.examples("classify", "source", 40)]
FRESH = [*toys.examples("classify", "target", 70), *({"text": text, "label": "pos"} for text in ODD)]
TARGET = [*FRESH, *FRESH[:5], *SHOTS, *({"text": row["text"].upper()} for row in SOURCE[:5])]
GOLD = {row["text"]: row["label"] for row in FRESH}
QUICK = {"max_steps": 2, "explain": False}


def fit(bert, source=SOURCE, **options):
    options |= {} if "from_model" in options else {"backbone": bert}
    return acclimate.fit(source, progress=False, device="cpu", **options)


def run_of(folder):
    return folder.with_name(f"{folder.name}.run")


def read_rows(folder):
    with (run_of(folder) / "verify.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def write(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, errors="replace", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def filled(folder, label=GOLD.get):
    return [row | {"label": label(row["text"].removeprefix("'"))} for row in read_rows(folder)]


@pytest.fixture(scope="module")
def fitted(bert, tmp_path_factory):
    """The model, its folder, which stays as it is, and the filled rows."""
    folder = tmp_path_factory.mktemp("verify") / "model"
    model = fit(bert, target=TARGET, shots=SHOTS, settings={"tune": False, "folds": 2, "explain": False})
    acclimate.Model(model._contents).save(folder)
    return model, folder, filled(folder)


@pytest.fixture
def copy(fitted, tmp_path):
    shutil.copytree(run_of(fitted[1]), tmp_path / "model.run")
    return shutil.copytree(fitted[1], tmp_path / "model")


def test_the_sheet_holds_each_unseen_text_once_and_nothing_else(fitted):
    rows, trained = read_rows(fitted[1]), {row["text"] for row in (*SHOTS, *SOURCE)}
    assert list(rows[0]) == ["key", "text", "label"]
    assert sorted(row["text"].removeprefix("'") for row in rows) == sorted(GOLD.keys() - trained)
    assert {"'=great", "'-awful; poor"} <= {row["text"] for row in rows}
    assert {row["label"] for row in rows} == {""}


def test_the_pool_is_read_on_until_it_can_fill_the_sheet():
    target = [Example("same")] * 300 + [Example(f"text {at}") for at in range(300)]
    found = count_unseen(target, 200, [Example("Text  0")], ())
    assert (len(found), found[0][1], found[1][0].text) == (100, 300, "text 1")


def test_the_command_gives_the_true_scores_and_updates_the_report(cli, fitted, copy):
    model, _, rows = fitted
    status, out, _ = cli("verify", copy, write(run_of(copy) / "verify.csv", rows[:20]))
    assert (status, out.splitlines()[-1][:9]) == (0, "Verdict: ")
    assert "The saved model's accuracy on the target is an estimated" in out
    assert f"{len(rows) - 20} of the {len(rows)} texts have no label yet" in out
    status, out, _ = cli("verify", copy, write(run_of(copy) / "verify.csv", rows), "--json")
    report, verdict = json.loads((run_of(copy) / "report.json").read_text()), json.loads(out)
    assert json.loads((copy / "report.json").read_text())["verdict"]["gain"] == verdict["gain"]
    assert f"On {len(rows)} labelled target examples" in (copy / "README.md").read_text()
    assert verdict == report["verdict"]
    assert report["fit_verdict"] == model.report["verdict"]
    assert (verdict["outcome"], verdict["evidence"], verdict["notes"]) == ("helped", "verify", [])
    drawn = [row for row in TARGET if row["text"] in {row["text"].removeprefix("'") for row in rows}]
    baseline = acclimate.Model(type(model._contents)(model._contents.description, model._contents.baseline, [], {}))
    scores = model.evaluate(drawn, against=baseline)  # Every text is labelled, so nothing is estimated.
    assert (verdict["score"], verdict["gain"]) == pytest.approx((scores["accuracy"], scores["against"]["difference"]))
    assert report["target"]["per_class"]["pos"]["f1"] == pytest.approx(scores["per_class"]["pos"]["f1"])
    page = (run_of(copy) / "report.html").read_text(encoding="utf-8")
    assert "labels in verify.csv" in page
    assert f"{100 * verdict['score']:.1f}" in page


def as_workbook(path, rows):
    book = openpyxl.Workbook()
    for cells in (list(rows[0]), *(row.values() for row in rows)):
        book.active.append([7 if cell == "007" else cell for cell in cells])
    book.save(path := path.with_suffix(".xlsx"))
    return path


@pytest.mark.parametrize(
    "save",
    [
        lambda path, rows: write(path, rows[::-1], "cp1252", delimiter=";"),
        lambda path, rows: write(
            path, [{"Label": f" {row['label'].upper()}", "text": row["text"], "by": "A"} for row in rows]
        ),
        lambda path, rows: write(path, [*rows, rows[0], rows[1] | {"label": ""}], "utf-16", delimiter="\t"),
        as_workbook,
    ],
)
def test_a_file_that_was_saved_another_way_gives_the_same(fitted, tmp_path, save):
    model, rows = acclimate.Model(fitted[0]._contents), fitted[2]
    assert model.verify(save(tmp_path / "filled.csv", rows)) == model.verify(rows)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:9], "at least 10 labels, and .* has 9"),
        (lambda rows: [row | {"label": ""} for row in rows], "at least 10 labels, and .* has 0"),
        (lambda rows: [rows[0] | {"label": "good"}, *rows[1:]], "line 2: the model has no label 'good'"),
        (lambda rows: [rows[0] | {"text": "my own words"}, *rows[1:]], "line 2: the text is not the one"),
        (lambda rows: [rows[0] | {"label": "pos"}, rows[0] | {"label": "neg"}], "another label at .*line 2"),
        (lambda rows: [{"key": "", "text": "new", "label": "pos"}, *rows], "line 2: this row is not in"),
        (lambda rows: [row | {"key": f"x{row['key']}"} for row in rows], "is not this model's verify.csv"),
        (lambda rows: [{"text": row["text"], "mine": "pos"} for row in rows], "no column 'label'"),
    ],
)
def test_a_bad_file_is_refused_and_changes_nothing(fitted, copy, change, message):
    with pytest.raises(InputError, match=message):
        acclimate.load(copy).verify(write(copy.parent / "filled.csv", change(fitted[2])))
    assert (copy / "report.json").read_bytes() == (fitted[1] / "report.json").read_bytes()


def test_a_folder_with_no_sample_says_why(cli, copy):
    sheet = run_of(copy) / "verify.csv"
    assert "no sample to verify" in cli("verify", toys.FIXTURES / "format-1-match", sheet)[2]
    (run_of(copy) / "verify-key.json").write_text('{"texts": [1]}')
    assert "verify-key.json is damaged" in cli("verify", copy, sheet)[2]
    (run_of(copy) / "verify-key.json").unlink()
    assert cli("verify", copy, sheet)[0] == 2


def test_only_the_models_own_folder_is_updated(fitted, copy, tmp_path):
    sheet = write(run_of(copy) / "verify.csv", fitted[2], "cp1252")
    model = acclimate.load(copy)
    model.save(moved := tmp_path / "moved")
    assert (run_of(moved) / "verify.csv").read_bytes() == sheet.read_bytes()
    with pytest.raises(InputError, match="`run`"):
        pickle.loads(pickle.dumps(model)).verify(sheet)
    (moved / "README.md").write_text("My own card.")
    assert model.verify(sheet) == acclimate.load(moved).report["verdict"] != acclimate.load(copy).report["verdict"]
    assert (moved / "README.md").read_text() == "My own card."
    (run_of(moved) / "verify-key.json").write_text("{}")
    with pytest.warns(AcclimateWarning, match="no longer holds this model"):
        model.verify(sheet)


def test_a_named_method_is_compared_with_the_model_it_started_from(fitted, bert, tmp_path):
    start, options = fitted[0], {"method": "fine-tune", "settings": QUICK | {"learning_rate": 0.05}}
    target = [*FRESH[:30], *SHOTS]
    model = fit(bert, None, from_model=start, shots=SOURCE, target=target, out=tmp_path, **options)
    rows = filled(tmp_path)
    assert not {row["text"] for row in rows} & {row["text"] for row in SHOTS}
    drawn = [row for row in target if row["text"] in {row["text"] for row in rows}]
    assert model.verify(rows)["gain"] == pytest.approx(model.evaluate(drawn, against=start)["against"]["difference"])


def marked(row):
    text = row["text"]
    for span in reversed(row["events"]):
        text = f"{text[: span['start']]}[{text[span['start'] : span['end']]}]({span['type']}){text[span['end'] :]}"
    return text if row["events"] else "none"


def with_sets(rows):
    return [{"text": row["text"], "labels": [cue for cue in ("great", "fine") if cue in row["text"]]} for row in rows]


@pytest.mark.parametrize(
    ("make", "cell"),
    [
        (lambda domain: toys.examples("events", domain, 40), marked),
        (
            lambda domain: with_sets(toys.examples("classify", domain, 40)),
            lambda row: "; ".join(row["labels"]) or "none",
        ),
    ],
)
def test_spans_and_label_sets_with_no_baseline_get_their_score(cli, bert, tmp_path, make, cell):
    target = {row["text"]: row for row in make("target")}
    source, texts = (
        toys.write_jsonl(tmp_path / name, rows) for name, rows in (("s", make("source")), ("t", target.values()))
    )
    flags = ("--method=linear-probe", "--set=explain=false", "--backbone", bert, "--out", out := tmp_path / "m")
    err = cli("fit", "--source", source, "--target", texts, *flags)[2]
    assert err.splitlines()[-1] == f"  acclimate verify {out} {run_of(out) / 'verify.csv'}"
    model, rows = acclimate.load(out), filled(out, lambda text: cell(target[text]))
    verdict, true = model.verify(rows), model.evaluate([target[row["text"]] for row in rows])["f1"]
    assert (verdict["outcome"], verdict["gain"]) == ("unverified", None)
    assert verdict["score"] == pytest.approx(true)
    assert true > 0


def test_pairs_are_judged_by_the_models_metric_and_not_on_new_classes(bert, tmp_path):
    def rows(count, seed):
        found = toys.examples("match", "target", count, seed)
        return [
            row | {"label": "new", "text_pair": f"hit hit {at}"} if at % 3 == 0 else row for at, row in enumerate(found)
        ]

    target, options = rows(45, 0), {"metric": "macro-f1", "settings": {"tune": False, "folds": 2, "explain": False}}
    model = fit(bert, toys.examples("match", "source", 40), target=target, shots=rows(18, 1), out=tmp_path, **options)
    gold = {(row["text"], row["text_pair"]): row["label"] for row in target}
    sheet = [row | {"label": gold[row["text"], row["text_pair"]]} for row in read_rows(tmp_path)]
    verdict = model.verify(sheet)
    assert verdict["score"] == pytest.approx(model.evaluate(sheet)["macro_f1"])
    assert "cannot name 'new'" in verdict["notes"][0]
    assert f"from {sum(row['label'] != 'new' for row in sheet)} labels" in verdict["summary"]


@pytest.mark.parametrize(
    ("task", "method", "roles"),
    [
        ("classify", "auto", ("source", "shots")),
        ("events", "auto", ("shots",)),
        ("events", "linear-probe", ("source",)),
    ],
)
def test_the_baseline_is_the_users_own_model_as_it_came(bert, tmp_path, task, method, roles):
    names, kind = (("POS", "NEG"), "Sequence") if task == "classify" else (("O", "S-Move", "E-Attack"), "Token")
    with warnings.catch_warnings(action="ignore"):  # Of the E- tag, at which only the untouched tagger ends a span.
        own = acclimate.load(makers.own_model(bert, tmp_path / "own", names, kind))
    data = {"source": toys.examples(task, "source", 30), "shots": toys.examples(task, "target", 24, seed=1)}
    target = {row["text"]: row for row in toys.examples(task, "target", 40)}
    read, settings = {"label_map": {"POS": "pos", "NEG": "neg"}}, {"folds": 2} if method == "auto" else {}
    options = {"from_model": own, "method": method, "read": read, "settings": settings | {"explain": False}}
    given = {"source": None} | {role: data[role] for role in roles}
    fit(bert, **given, target=[*target.values()], out=(out := tmp_path / "m"), **options)
    model, rows = acclimate.load(out), filled(out, lambda text: target[text].get("label") or marked(target[text]))
    verdict, scores = model.verify(rows), model.evaluate([target[row["text"]] for row in rows], read=read, against=own)
    assert verdict["gain"] == pytest.approx(scores["against"]["difference"])
    assert verdict["gain"] > 0
    assert "Against the model it started from" in verdict["summary"] in html.unescape(model._repr_html_())
    with pytest.raises(InputError, match="no sample to verify"):
        own.verify(rows)
