import csv
import json
import re
import shlex
import subprocess
import sys

import pytest
import toys

import acclimate
from acclimate._methods import REGISTRY

QUICK = ("--set", "warmup_steps=2", "--set", "max_steps=2")


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = toys.examples("classify", "source", 20)
    for name, rows in {
        "source": source,
        "unlabelled": [{"text": row["text"]} for row in source],
        "one-class": source[::2],
        "numbered": [row | {"label": index % 2} for index, row in enumerate(source)],
        "pairs": toys.examples("match", "source", 20),
        "no-triggers": [{"text": "the soup", "events": []}],
    }.items():
        toys.write_jsonl(tmp_path / f"{name}.jsonl", rows)
    return tmp_path


@pytest.fixture
def model(cli, files, bert):
    assert (
        cli("fit", "--source", "source.jsonl", "--method", "source-only", "--backbone", bert, "--out", "m", *QUICK)[0]
        == 0
    )
    return files / "m"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--source unlabelled.jsonl --method source-only", "no labels in unlabelled.jsonl"),
        ("--source one-class.jsonl --method source-only", "only one class in the source, 'pos'"),
        ("--source no-triggers.jsonl --method source-only", "no span in the source"),
        ("--source source.jsonl --shots numbered.jsonl --method mwr", "has 'neg', 'pos'; the shots file has '0', '1'"),
        ("--source source.jsonl --method msp-da", "msp-da needs --target"),
        ("--source source.jsonl --method mwr", "mwr needs --shots"),
        ("--target source.jsonl --method msp-da", "msp-da needs --source"),
        ("--source pairs.jsonl --target source.jsonl --method msp-da", "matching needs two texts"),
        ("--target source.jsonl", "auto needs --source (labelled text from the source domain) or --shots"),
        ("--source source.jsonl --preset paper", "auto has no paper preset"),
        ("--source source.jsonl --set candidates=mwr", "need --target or --shots"),
        ("--source source.jsonl --target source.jsonl --set candidates=mwr", "candidate mwr needs --shots"),
        ("--source source.jsonl --target source.jsonl --set candidates=dann", "Unknown candidate 'dann'"),
        ("--source source.jsonl --target-prior good=0.5", "names 'good', but the labels are 'neg', 'pos'"),
        ("--source source.jsonl --target-prior pos=80", "must be from 0 to 1"),
        ("--source source.jsonl --target-prior pos=0.5 --target-prior neg=0.2", "sum to 0.7"),
        ("--source source.jsonl --target-prior pos", "takes one LABEL=SHARE"),
        ("--source source.jsonl --budget 0", "minutes above 0"),
        ("--shots source.jsonl --from nowhere", "no folder nowhere"),
        ("--source source.jsonl --method mrw", "Unknown method 'mrw'"),
        ("--source absent.jsonl --method source-only", "Cannot read absent.jsonl"),
        ("--source source.jsonl --method source-only --set beta=1", "'beta' for source-only. Its settings are epochs,"),
        ("--source source.jsonl --method source-only --set batch_size=x", "batch_size must be a whole number"),
        ("--source source.jsonl --method source-only --set learning_rate=nan", "must be a finite number"),
        ("--source source.jsonl --method source-only --set max_steps=0", "must be at least 1"),
        ("--source source.jsonl --method source-only --set tuning=lora", "one of 'adapters', 'full'"),
        ("--source source.jsonl --method source-only --set epochs", "--set takes KEY=VALUE"),
        ("--source source.jsonl --method source-only --config source.jsonl", "Cannot read the settings"),
        ("--source source.jsonl --method source-only --preset fast", "Unknown preset 'fast'"),
        ("--source source.jsonl --method source-only --task tagging", "Unknown task 'tagging'"),
        ("--source source.jsonl --method source-only --architecture bi-encoder", "compares two texts"),
        ("--source source.jsonl --method source-only --device cuda:99", "no device 'cuda:99'"),
        ("--source source.jsonl --method source-only --backbone ./no/such/model", "Cannot load the model"),
        ("--source source.jsonl --method source-only --backbone .", "Cannot load the model"),
    ],
)
def test_bad_input_is_refused_before_training(cli, files, monkeypatch, arguments, message):
    monkeypatch.setattr("acclimate._training.loop.Loop.run", lambda *args: pytest.fail("training started"))
    before = set(files.iterdir())
    status, out, err = cli("fit", "--out", "m", *arguments.split())
    assert (status, out) == (2, "")
    assert message in err
    assert set(files.iterdir()) == before


def test_nothing_is_overwritten(cli, model, files):
    before = {path: path.read_bytes() for path in files.rglob("*") if path.is_file()}
    for arguments in (
        ["fit", "--source", "source.jsonl", "--method", "source-only", "--out", "m"],
        ["fit", "--source", "source.jsonl", "--method", "source-only", "--out", "source.jsonl"],
        ["predict", "m", "source.jsonl", "--out", "source.jsonl"],
    ):
        status, _, err = cli(*arguments)
        assert status == 2
        assert "already exists" in err
    assert {path: path.read_bytes() for path in files.rglob("*") if path.is_file()} == before


def test_fit_takes_roles_a_config_and_an_empty_folder(cli, files, bert):
    (files / "m").mkdir()
    (files / "target.csv").write_text("note,n\nthe log was fine,1\nour patch was poor,2\n")
    (files / "run.toml").write_text("max_steps = 9\nbeta = 0.25\nmax_length = 8\n")
    flags = (
        "--source source.jsonl --source numbered.jsonl --target target.csv --text-column target:note --config run.toml"
    )
    maps = "--label-map source:0=pos --label-map 1=neg --method msp-da --out m"
    status, _, err = cli("fit", *flags.split(), *maps.split(), "--backbone", bert, *QUICK)
    assert status == 0
    assert "source texts were cut at max_length, 8 tokens" in err
    manifest, report = (json.loads((files / "m" / name).read_text()) for name in ("acclimate.json", "report.json"))
    assert (manifest["labels"], manifest["settings"]["beta"], manifest["settings"]["max_steps"]) == (
        ["neg", "pos"],
        0.25,
        2,
    )
    assert report["data"]["source"]["cut_at_max_length"] > 0
    assert report["data"]["source"]["examples"] + report["data"]["source-dev"]["examples"] == 40


def test_predict_and_evaluate_give_the_api_s_results(cli, model):
    loaded = acclimate.load(model)
    assert [json.loads(line) for line in cli("predict", model, "source.jsonl")[1].splitlines()] == loaded.predict(
        "source.jsonl"
    )
    assert json.loads(cli("evaluate", model, "source.jsonl", "--json")[1]) == loaded.evaluate("source.jsonl")
    printed = cli("evaluate", model, "source.jsonl")[1]  # One row was held out of training.
    assert (printed.startswith("examples: 1\naccuracy: "), "\ntrained on: 19 " in printed) == (True, True)
    status, _, err = cli("evaluate", model, "numbered.jsonl")
    assert status == 2
    assert "--label-map" in err


def test_a_formula_stays_text_in_a_csv(cli, model, files):
    toys.write_jsonl(files / "in.jsonl", [{"id": "@a", "text": "=1+1"}, {"id": "b", "text": "fine"}])
    assert cli("predict", model, "in.jsonl", "--out", "out.csv")[0] == 0
    with open("out.csv", encoding="utf-8-sig", newline="") as stream:
        assert [(row["id"], row["text"]) for row in csv.DictReader(stream)] == [("'@a", "'=1+1"), ("b", "fine")]


def test_methods_lists_needs_and_defaults(cli):
    status, out, _ = cli("methods")
    assert status == 0
    assert set(REGISTRY) <= set(out.splitlines())
    assert all(part in out for part in ("Needs --source and --target", "order=1", "max_length=128"))
    settings = [line.split(maxsplit=1) for line in out.splitlines() if line.startswith("    ")]
    assert ["keep_share=0.6667", "share of the source's units that is kept, nearest the target"] in settings
    assert all(re.match(r"    \w+=\S+  ", line) for line in out.splitlines() if line.startswith("    "))


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("--help", 0), ("convert source.jsonl", 0), ("fit --source one-class.jsonl --method mwr --out m", 2)],
)
def test_quick_answers_do_not_import_torch(files, arguments, status):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "acclimate", *arguments.split()], capture_output=True, text=True
    )
    assert run.returncode == status
    assert "typer" in run.stderr
    assert "torch" not in run.stderr


def test_convert_prints_the_examples(cli, files):
    assert cli("convert", "pairs.jsonl")[1] == (files / "pairs.jsonl").read_text()


def test_demo_prints_scores_and_commands_that_run(cli, bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # As with the built-in encoders. A named one is tuned too, which `make wheel-check` runs.
    monkeypatch.setattr("acclimate._fitting.start.asks_to_tune", lambda *args: False)
    mine = tmp_path / "acclimate-demo" / "source.csv"
    mine.parent.mkdir()
    mine.write_text("mine")
    status, out, _ = cli("demo", "--backbone", bert, "--device", "cpu")
    assert status == 0
    assert "model-written" in out
    assert "\nVerdict" in out
    scores = [line.split() for line in out.splitlines() if line.endswith("%")]
    assert [words[0] for words in scores] == ["before", "after", "after"]
    first, last = (float(words[-1].rstrip("%")) for words in scores[::2])
    assert float(out.split("Last less first: ")[1].split()[0]) == pytest.approx(last - first, abs=0.11)
    assert list(mine.parent.iterdir()) == [mine]
    assert mine.read_text() == "mine"
    assert (tmp_path / "acclimate-demo-2" / "model.run" / "report.html").is_file()

    predict, evaluate, fit = (shlex.split(line)[1:] for line in out.splitlines()[-3:])
    assert len(cli(*predict)[1].splitlines()) == 300
    assert f"{json.loads(cli(*evaluate, '--json')[1])['accuracy']:.1%}" == scores[-1][-1]
    assert cli(*fit, "--method", "linear-probe")[0] == 0


def test_demo_refuses_a_folder_it_cannot_use_before_training(cli, files, monkeypatch):
    before = sorted(files.iterdir())
    status, out, err = cli("demo", "--out", files)
    assert (status, out) == (2, "")
    assert "already exists" in err

    monkeypatch.setattr("os.access", lambda *_: False)  # File modes do not bind root.
    status, out, err = cli("demo")
    assert (status, out) == (2, "")
    assert "Pass --out" in err
    assert sorted(files.iterdir()) == before
