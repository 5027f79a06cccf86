"""An empty folder is filled in place: it may be the working directory, or a volume in a read-only folder."""

import errno
import os
from functools import partial
from pathlib import Path

import pytest
import toys

import acclimate

LOADED_BY = {"fit": "acclimate.json", "save": "acclimate.json", "onnx": "export.json", "transformers": "config.json"}


@pytest.fixture(scope="module")
def writers(bert):
    source, settings = toys.examples("classify", "source", 20), {"max_steps": 2, "tuning": "full", "pooling": "first"}
    fit = partial(acclimate.fit, source, method="source-only", backbone=bert, settings=settings, progress=False)
    model = fit()
    exports = {to: partial(model.export, to=to) for to in ("onnx", "transformers")}
    return {"fit": lambda out: fit(out=out), "save": model.save, **exports}


@pytest.fixture
def volume(tmp_path, monkeypatch):
    """The working directory. Nothing else in its parent can be written, even by the superuser."""
    (volume := tmp_path / "volume").mkdir()
    monkeypatch.chdir(volume)

    def outside(path):
        return Path(path).resolve().is_relative_to(tmp_path) and not Path(path).resolve().is_relative_to(volume)

    def mkdir(path, *args, original=os.mkdir, **options):
        if outside(path):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return original(path, *args, **options)

    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode, **options: not outside(path) and access(path, mode, **options))
    monkeypatch.setattr(os, "mkdir", mkdir)
    return volume


@pytest.mark.usefixtures("no_onnx_graphs")
@pytest.mark.parametrize("writer", LOADED_BY)
def test_the_folder_is_kept_and_the_file_that_loads_it_comes_last(writers, volume, monkeypatch, writer):
    moved, rename = [], Path.rename
    monkeypatch.setattr(Path, "rename", lambda old, new: moved.append(new) or rename(old, new))
    writers[writer](".")
    assert os.path.samefile(".", volume)
    assert os.listdir(volume.parent) == ["volume"]
    assert sorted(volume.iterdir()) == sorted(path for path in moved if path.parent == volume)
    assert moved[-1] == volume / LOADED_BY[writer]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.EIO, "Input/output error")])
def test_a_move_that_fails_leaves_the_folder_empty(writers, volume, monkeypatch, error):
    def rename(old, new, original=Path.rename):
        if new.name == "acclimate.json":
            raise error
        return original(old, new)

    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(type(error)):
        writers["save"](volume)
    assert os.listdir(volume) == []


def test_a_new_volume_and_a_killed_write_count_as_empty_but_a_hidden_file_does_not(writers, volume):
    for name in ("lost+found", ".volume.0123abcd.tmp", ".git"):
        (volume / name).mkdir()
    with pytest.raises(acclimate.InputError, match="holds something"):
        writers["save"](volume)
    (volume / ".git").rmdir()
    writers["save"](volume)
    assert acclimate.load(volume).labels == ["neg", "pos"]


def test_what_a_file_manager_leaves_counts_as_empty_and_is_kept(writers, volume):
    left = {".DS_Store", "._.DS_Store", ".directory", "Thumbs.db", "desktop.ini", ".gitkeep"}
    for name in left:
        (volume / name).touch()
    writers["save"](volume)
    assert acclimate.load(volume).labels == ["neg", "pos"]
    assert left < set(os.listdir(volume))


def test_an_empty_folder_that_cannot_be_written_is_refused(writers, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)
    with pytest.raises(acclimate.InputError, match=f"no permission to write in {tmp_path}"):
        writers["fit"](tmp_path)
