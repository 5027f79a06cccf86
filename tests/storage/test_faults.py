"""When writing or training fails, the error says why and what was there stays."""

import os
import resource
import signal
from contextlib import contextmanager

import pytest
import toys

import acclimate
from acclimate._errors import TrainingError
from acclimate._methods.plain import PlainStage
from acclimate._training.stopping import Timer


@contextmanager
def files_limited_to(size):
    """The system refuses to let a file grow, as it does on a full disk."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def fit(bert, out=None, settings=(), **changes):
    settings = {"max_steps": 6, "adapter_size": 2, **dict(settings)}
    source = toys.examples("classify", "source", 20)
    return acclimate.fit(
        source, method="source-only", backbone=bert, settings=settings, out=out, progress=False, **changes
    )


def test_a_full_disk_keeps_the_checkpoints_and_no_half_model(bert, tmp_path):
    whole = fit(bert, tmp_path / "whole")
    # Room for a checkpoint of the adapters, but not for the encoder.
    with files_limited_to(30_000), pytest.raises(OSError, match=r"Cannot write .*m: File too large") as caught:
        fit(bert, tmp_path / "m")
    assert "--resume" in caught.value.__notes__[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.partial", "whole", "whole.run"]
    assert fit(bert, tmp_path / "m", resume=True).predict(["fine"]) == whole.predict(["fine"])


def test_a_full_disk_leaves_no_half_output(bert, tmp_path, cli):
    fit(bert, tmp_path / "m")
    path = toys.write_jsonl(tmp_path / "in.jsonl", toys.examples("classify", "target", 400))
    with files_limited_to(20_000):
        status, _, err = cli("predict", tmp_path / "m", path, "--out", tmp_path / "out.csv")
    assert status == 1
    assert f"Cannot write {tmp_path / 'out.csv'}: File too large" in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "m", "m.run"]


def test_a_folder_without_write_permission_is_refused_before_training(bert, tmp_path, monkeypatch):
    tmp_path.chmod(0o555)
    if os.access(tmp_path, os.W_OK):  # The superuser may write anywhere.
        monkeypatch.setattr(os, "access", lambda path, mode: os.stat(path).st_mode & 0o200)
    with pytest.raises(acclimate.InputError, match="no permission to write in"):
        fit(bert, tmp_path / "runs" / "m")
    assert list(tmp_path.iterdir()) == []


def test_too_high_a_rate_is_named_and_no_model_is_written(bert, tmp_path):
    with pytest.raises(TrainingError, match=r"at step \d+ of source\. The likely cause is too high a learning_rate"):
        fit(bert, tmp_path / "m", {"max_steps": 20, "learning_rate": 1e30})
    assert not (tmp_path / "m").exists()


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(bert, tmp_path, monkeypatch):
    def poisoned(self, rows, step):
        if step == 4:
            self.context.network.last_layer.bias.data.fill_(float("nan"))
        return original(self, rows, step)

    original = PlainStage.step
    monkeypatch.setattr(Timer, "due", True)
    with monkeypatch.context() as patch:
        patch.setattr(PlainStage, "step", poisoned)
        with pytest.raises(TrainingError, match="The loss is nan at step 5 of source") as caught:
            fit(bert, tmp_path / "m")
    assert caught.value.__notes__ == [f"The last good checkpoint is in {tmp_path / 'm.partial'}."]
    assert fit(bert, tmp_path / "m", resume=True).history == fit(bert).history
