import os
from functools import cache
from pathlib import Path

import pytest
import torch
import toys
from hypothesis import settings

from acclimate._cli import main

torch.set_num_threads(1)
# The expected numbers are float32's, so `auto` must not choose another engine where the CPU suits one.
_CAPABILITIES = {**torch.cpu.get_capabilities(), "avx512_bf16": False, "avx512_vnni": False, "avx_vnni": False}
torch.cpu.get_capabilities = lambda: _CAPABILITIES
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """From a family's name to the folder of a tiny random encoder."""
    return cache(lambda family: toys.save_backbone(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def bert(backbones):
    return backbones("bert")


@pytest.fixture(scope="session")
def shifts():
    folder = os.environ.get("ACCLIMATE_SHARED")
    if not folder:
        pytest.skip("set ACCLIMATE_SHARED to the folder that holds shifts/")
    return Path(folder) / "shifts"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """For the fits of shared fixtures, so that no test reads or fills the user's cache."""
    os.environ["ACCLIMATE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def _charts_only_where_tested(request, monkeypatch):
    """Drawing takes longer than most fits here."""
    if request.path.parent.name not in ("report", "cli"):
        monkeypatch.setattr("acclimate._report.page._draw", lambda charts: [])


@pytest.fixture
def no_onnx_graphs(monkeypatch):
    """For tests of an ONNX export's folder or card, since PyTorch's exporter takes seconds for the smallest network."""
    import onnx

    from acclimate._export import checking, onnx_folder

    monkeypatch.setattr(onnx_folder, "trace", lambda encoder: onnx.ModelProto())
    monkeypatch.setattr(onnx_folder, "_check", lambda *_, **__: checking.Agreement(0, 0, 0, 1))


@pytest.fixture
def cli(capsys):
    """Run the command in this process, and return (exit status, stdout, stderr)."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return run
