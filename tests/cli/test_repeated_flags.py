"""A flag given twice is pooled or warned of, and never dropped in silence."""

import json
import re
from pathlib import Path

import pytest
import toys
from typer.core import TyperOption
from typer.main import get_command

import acclimate
from acclimate._cli import app
from acclimate._data.hashes import SeenTexts
from acclimate._runtime.examples import Example

SOURCE, SHOTS = toys.examples("classify", "source", 20), toys.examples("classify", "target", 8)


class Planned(Exception):
    """Stops a fit when its inputs have been read."""


@pytest.fixture
def read_by_fit(monkeypatch):
    def plan_job(inputs, *args, **kwargs):
        raise Planned(inputs.examples)

    def read(**inputs):
        with pytest.raises(Planned) as stopped:
            acclimate.fit(**{"source": SOURCE, **inputs})
        return stopped.value.args[0]

    monkeypatch.setattr("acclimate._api.fit.plan_job", plan_job)
    return read


@pytest.fixture
def passed_to_fit(cli, monkeypatch):
    """The keywords that the command gives to `fit`, and its warnings."""
    passed = {}

    def fit(source, **keywords):
        passed.update(keywords)
        raise acclimate.InputError("enough")

    def run(flags):
        *warnings, _ = cli("fit", "--out", "m", *flags.split())[2].splitlines()
        return passed, warnings

    monkeypatch.setattr("acclimate._api.fit.fit", fit)
    return run


def test_pooled_files_give_the_model_of_one_joined_file(cli, bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Neither round has both classes.
    for name, rows in {"source": SOURCE, "a": SHOTS[::2], "b": SHOTS[1::2], "ab": SHOTS[::2] + SHOTS[1::2]}.items():
        toys.write_jsonl(Path(name), rows)
    common = f"fit --source source --method mwr --backbone {bert} --set warmup_steps=1 --set max_steps=1"
    for flags in ("--shots a --shots b --target a --target b --out pooled", "--shots ab --target ab --out joined"):
        status, _, err = cli(*common.split(), *flags.split())
        assert (status, "was given" in err) == (0, False)
    pooled, joined = (json.loads(Path(out, "acclimate.json").read_text()) for out in ("pooled", "joined"))
    assert pooled == joined
    assert all(Example(row["text"]) in SeenTexts.of(pooled) for row in SHOTS)


@pytest.mark.parametrize("role", ["shots", "target"])
def test_python_pools_a_list_of_inputs(read_by_fit, tmp_path, role):
    found = read_by_fit(**{role: [toys.write_jsonl(tmp_path / "a.jsonl", SHOTS[:3]), SHOTS[3:]]})[role]
    assert [example.text for example in found] == [row["text"] for row in SHOTS]


def test_strings_given_as_the_target_stay_texts_even_if_they_name_files(read_by_fit, tmp_path):
    names = [str(toys.write_jsonl(tmp_path / name, SHOTS)) for name in "ab"]
    with pytest.warns(acclimate.AcclimateWarning, match="read as texts.*pass Path objects"):
        found = read_by_fit(target=names, shots=names)
    assert ([example.text for example in found["target"]], len(found["shots"])) == (names, 16)


@pytest.mark.parametrize("pair", [list, tuple])
def test_pairs_given_as_the_target_stay_pairs(read_by_fit, pair):
    target = [pair(["a", "b"]), pair(["c", "d"])]
    found = read_by_fit(source=toys.examples("match", "source", 8), target=target)["target"]
    assert [(example.text, example.text_pair) for example in found] == [("a", "b"), ("c", "d")]


def test_every_option_of_every_command_that_takes_one_value_warns(cli):
    options = [
        (name, option.opts[0])
        for name, command in get_command(app).commands.items()
        for option in command.params
        if isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
    ]
    assert {("fit", "--from"), ("suggest", "-n"), ("bench", "--jobs"), ("demo", "--device")} <= set(options)
    for name, flag in options:
        err = cli(name, flag, "1", flag, "2", "--help")[2]
        assert err == f"warning: {flag} was given 2 times. The last value won: '2'.\n"


def test_help_names_each_option_s_value_and_gives_a_flag_none(cli):
    commands = get_command(app).commands
    assert {"fit", "bench", "serve"} <= set(commands)
    for command in [(), *zip(commands)]:
        options = cli(*command, "--help")[1].partition("Options")[2]
        assert "--help" in options
        assert not re.search(r"<(bool|str|int|float|path|list)", options), command


def test_the_last_value_wins_for_each_key(passed_to_fit):
    passed, warnings = passed_to_fit(
        "--seed 1 --seed=2 --resume --resume --set a=1 --set b=2 --set a=3 --target-prior x=0.1 --target-prior x=20%"
    )
    assert (passed["seed"], passed["settings"], passed["target_prior"]) == (2, {"a": "3", "b": "2"}, {"x": 0.2})
    assert warnings == [
        "warning: --seed was given 2 times. The last value won: '2'.",
        "warning: --set was given 2 times for 'a'. The last value won: '3'.",
        "warning: --target-prior was given 2 times for 'x'. The last value won: 0.2.",
    ]


def test_reading_flags_count_by_role(passed_to_fit):
    passed, warnings = passed_to_fit(
        "--format csv --format target:tsv --format target:jsonl --encoding a --encoding b "
        "--text-column title --text-column body --text-column shots:note "
        "--label-map a=b --label-map shots:a=c --label-map a=d --label-map e="
    )
    assert passed["read"] == {
        **{"format": "csv", "target:format": "jsonl", "encoding": "b"},
        **{"text_column": ["title", "body"], "shots:text_column": "note"},
        **{"label_map": {"a": "d", "e": ""}, "shots:label_map": {"a": "c"}},
    }
    assert warnings == [
        "warning: --format was given 2 times for 'target'. The last value won: 'jsonl'.",
        "warning: --encoding was given 2 times. The last value won: 'b'.",
        "warning: --label-map was given 2 times for 'a'. The last value won: 'd'.",
    ]
