"""The method in docs/contributing.md, as it is printed there."""

import ast
import re
import sys
from pathlib import Path

import pytest
import toys
from learning import LEARN, fit, score

from acclimate import _methods

PAGE = Path(__file__).parents[2] / "docs" / "contributing.md"
SECTION = PAGE.read_text(encoding="utf-8").split("\n## Adding a method\n")[1].split("\n## ")[0]
MODULE, LINE, TEST = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)


@pytest.fixture(autouse=True)
def _added(tmp_path, monkeypatch):
    (tmp_path / "coral.py").write_text(MODULE, encoding="utf-8")
    monkeypatch.setattr(_methods, "__path__", [*_methods.__path__, str(tmp_path)])
    monkeypatch.setitem(_methods.REGISTRY, *ast.literal_eval(LINE).popitem())
    yield
    sys.modules.pop("acclimate._methods.coral", None)


def test_its_own_test_passes(bert):
    names = {}
    exec(TEST, names)
    names["test_coral_closes_the_gap"](bert)


@pytest.mark.parametrize("task", toys.TASKS)
def test_it_learns_every_task(bert, task):
    assert score(fit(bert, "coral", task, LEARN), task) > 0.85


def test_the_command_lists_it(cli):
    assert "coral_weight=1.0" in cli("methods")[1]
