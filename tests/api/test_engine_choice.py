import pytest
import torch
import toys
from models import encoders_of

import acclimate
from acclimate._encoders import engines
from acclimate._encoders.store import open_store

SOURCE, TEST = toys.examples("classify", "source", 60), toys.examples("classify", "target", 20)


def test_auto_follows_the_hardware_for_new_models_only(bert, tmp_path, monkeypatch):
    acclimate.fit(SOURCE, backbone=bert, settings={"tune": False}, out=tmp_path / "m", device="cpu", progress=False)
    monkeypatch.setattr(
        torch.cpu, "get_capabilities", lambda: {"architecture": "x86_64", "avx512_bf16": True, "sse4a": False}
    )
    new, old = (
        acclimate.load(path, device="cpu") for path in (tmp_path / "m", toys.FIXTURES / "release-2/models/classify")
    )
    assert (encoders_of(new)[0].engine, encoders_of(old)[0].engine) == ("bfloat16", "float32")
    exact = acclimate.load(tmp_path / "m", device="cpu", engine="float32").predict(TEST)
    assert [row["label"] for row in new.predict(TEST)] == [row["label"] for row in exact]
    assert new.predict(TEST) != exact


def test_engines_do_not_share_states(bert):
    sizes = []
    for engine in ("float32", "float32", "bfloat16"):
        acclimate.fit(toys.examples("classify", "source", 300), backbone=bert, settings={"tune": False}, engine=engine)
        sizes.append(open_store().size)
    assert sizes[0] == sizes[1] < sizes[2]
    with pytest.raises(acclimate.InputError, match="Unknown engine"):
        acclimate.fit(SOURCE, backbone=bert, engine="fast")


def test_a_model_on_a_rounding_engine_exports_as_in_float32(bert, tmp_path, monkeypatch):
    model = acclimate.fit(SOURCE, backbone=bert, settings={"tune": False}, engine="bfloat16", progress=False)
    model.save(tmp_path / "m")
    exact, plain = acclimate.load(tmp_path / "m", engine="float32").predict(TEST), engines.plain_product
    # So small a network rounds too little to tell.
    monkeypatch.setattr(engines, "plain_product", lambda w, b: plain(w * (4 if w.dtype == torch.bfloat16 else 1), b))
    rough = acclimate.load(tmp_path / "m", engine="bfloat16")
    rough.export(tmp_path / "onnx", to="onnx")
    scores = [row["scores"] for row in acclimate.load(tmp_path / "onnx").predict(TEST)]
    assert scores == [pytest.approx(row["scores"], abs=1e-4) for row in exact]
    assert scores != [pytest.approx(row["scores"], abs=1e-3) for row in rough.predict(TEST)]
