"""The manual's lines for Ray Data, on a local cluster. Ray is large and slow to start, so `dev` leaves it out."""

import re
from pathlib import Path

import pytest
import toys

import acclimate

ray = pytest.importorskip("ray", reason='pip install "ray[data]" to run this')
PAGE = Path(__file__).parents[2] / "docs" / "serving.md"


def test_ray_data_gives_the_model_s_labels(bert, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    exec(next(block for block in blocks if "map_batches" in block), names := {"__name__": "__main__"})
    source, rows = toys.examples("classify", "source", 40), toys.examples("classify", "target", 30)
    model = acclimate.fit(source, backbone=bert, settings={"tune": False}, out=tmp_path / "m")
    ray.init(num_cpus=3, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        found = names["predict_all"](ray.data.from_items([{"text": row["text"]} for row in rows]), str(tmp_path / "m"))
        assert sorted(row["label"] for row in found.take_all()) == sorted(row["label"] for row in model.predict(rows))
    finally:
        ray.shutdown()
