"""Labels cannot steer the terminal or forge a line, and stay as they are in the data."""

import json

import pytest
import toys

import acclimate
from acclimate._errors import warn
from acclimate._terminal import printable

LABELS = {"neg": "a\x1b[2J\x9b\u202eb", "pos": "c\r\nVerdict: forged\u2028d"}
SHOWN = [r"a\x1b[2J\x9b\u202eb", r"c\r\nVerdict: forged\u2028d"]


@pytest.mark.usefixtures("no_onnx_graphs")
def test_no_command_prints_a_label_raw(cli, bert, tmp_path, monkeypatch):
    def run(command):
        status, out, err = cli(*command.split())
        assert status == 0, err
        assert all(line.isprintable() and not line.startswith("Verdict: forged") for line in (out + err).split("\n"))
        return out + err

    monkeypatch.chdir(tmp_path)
    rows = [row | {"label": LABELS[row["label"]]} for row in toys.examples("classify", "source", 20)]
    toys.write_jsonl(tmp_path / "a", rows)
    settings = "--set warmup_steps=1 --set tuning=full --set candidates=self-train --set max_steps=1"
    for command in (f"fit --source a --target a --backbone {bert} --out m {settings}", "evaluate m a"):
        printed = run(command)
        assert all(shown in printed for shown in SHOWN)
    assert SHOWN[0] in run("suggest m a -n 2 --out picks.csv")
    assert [json.loads(line) for line in run("convert a").splitlines()] == rows
    assert list(json.loads(run("predict m a").splitlines()[0])["scores"]) == list(LABELS.values())
    assert list(json.loads(run("evaluate m a --json").splitlines()[0])["per_class"]) == list(LABELS.values())
    run("export m --to onnx --out e")
    card = (tmp_path / "e" / "README.md").read_text(encoding="utf-8")
    assert all(line.isprintable() for line in card.split("\n"))
    assert r"a\\x1b\[2J\\x9b\\u202eb, c Verdict: forged d." in card


def test_an_error_and_a_warning_are_one_line(cli):
    status, _, err = cli("convert", LABELS["pos"])
    assert (status, err.count("\n"), SHOWN[1] in err) == (2, 1, True)
    with pytest.warns(acclimate.AcclimateWarning) as caught:
        warn(LABELS["neg"])
    assert str(caught[0].message) == SHOWN[0]


def test_ordinary_text_is_printed_as_it_is():
    text = "攻击 café\xa0👩\u200d💻 \u0645\u06cc\u200c\u0631\u0648\u0645 C:\\new"
    assert printable(text) == text
