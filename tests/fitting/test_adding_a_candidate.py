import re
from pathlib import Path

import toys

import acclimate
from acclimate._fitting import auto

PAGE = Path(__file__).parents[2] / "docs" / "contributing.md"
SECTION = PAGE.read_text(encoding="utf-8").split("\n## Adding a candidate\n")[1].split("\n## ")[0]


def test_the_page_s_candidate_is_cross_validated_and_can_win(bert, monkeypatch, tmp_path):
    module, row = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)
    exec(module, names := {})
    monkeypatch.setattr(auto, "CANDIDATES", [eval(row, names)])
    source = [
        item | {"label": "pos" if item["label"] == "neg" else "neg"} for item in toys.examples("classify", "source", 60)
    ]
    shots, test = (toys.examples("classify", "target", 60, seed) for seed in (1, 2))
    model = acclimate.fit(source, shots=shots, backbone=bert, settings={"tune": False}, out=tmp_path / "m")
    assert (model.report["verdict"]["chosen"], model.report["verdict"]["outcome"]) == ("centroids", "helped")
    assert acclimate.load(tmp_path / "m").evaluate(test)["accuracy"] > 0.7
