"""A value in acclimate.json that cannot be right is refused by its key."""

import json
import shutil

import pytest
import toys

import acclimate


@pytest.fixture
def edited(tmp_path):
    """A stored model of three members, with changes to its run and to every member."""

    def edit(run=(), member=(), weights=(1, 1, 1)):
        folder = shutil.copytree(toys.FIXTURES / "release-1" / "model", tmp_path / "m", dirs_exist_ok=True)
        manifest = json.loads((folder / "acclimate.json").read_text())
        for entry, weight in zip(manifest["members"], weights, strict=True):
            entry.update({"weight": weight, **dict(member)})
        (folder / "acclimate.json").write_text(json.dumps(manifest | dict(run)))
        return folder

    return edit


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("logit_offset", [0], "logit_offset of member-0 .* must have 2 numbers, not 1"),
        ("logit_offset", [0, 0, 0], "must have 2 numbers, not 3"),
        ("logit_offset", [0, float("nan")], "logit_offset in member 0 .* a finite number, not nan"),
        ("logit_offset", [0, 1e39], "logit_offset in member 0"),
        ("logit_offset", "00", "logit_offset in member 0"),
        ("weight", 0, "weights in acclimate.json sum to 0"),
        ("weight", 1e-60, "sum to 3e-60"),
        ("weight", -1, "weight in member 0 of acclimate.json must be greater than or equal to 0, not -1"),
        ("weight", 1e39, "weight in member 0 .* less than"),
        *(("weight", value, "weight in member 0 .* must be a valid number") for value in ("1", None, True)),
        ("max_length", 0, "max_length in member 0 .* greater than or equal to 8, not 0"),
        ("max_length", 100_000, r"max_length of member-0 .* at most \d+, not 100000"),
        ("adapter_size", 10**12, "adapter_size in member 0"),
        ("head", [-1], "head in member 0"),
        ("pooling", "max", "pooling .* one of 'first', 'mean', 'last', not 'max'"),
        ("architecture", [], "architecture in member 0"),
        ("architecture", "bi-encoder", "not a network for the task 'classify'"),
    ],
)
def test_a_bad_value_of_a_member(edited, key, value, message):
    with pytest.raises(acclimate.InputError, match=f"is damaged: .*{message}"):
        acclimate.load(edited(member={key: value}))


@pytest.mark.parametrize(
    ("key", "value"),
    [("task", "tag"), ("labels", ["a", "a"]), ("labels", "ab"), ("labels", [0, 1]), ("seen_shots", 3), ("members", {})],
)
def test_a_bad_value_of_the_run(edited, cli, tmp_path, key, value):
    (tmp_path / "a.txt").write_text("the soup was fine\n")
    status, out, err = cli("predict", edited(run={key: value}), tmp_path / "a.txt")
    assert (status, out) == (2, "")
    assert f"{key} in acclimate.json must be" in err


def test_some_members_may_weigh_nothing(edited):
    found = acclimate.load(edited(weights=(0, 2, 0))).predict(["the soup"])[0]["scores"]
    alone = json.loads((edited() / "acclimate.json").read_text())["members"][1:2]
    assert found == pytest.approx(acclimate.load(edited(run={"members": alone})).predict(["the soup"])[0]["scores"])
