"""The mathematics of heads on frozen states, each against another way to get it."""

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from acclimate._heads.labels import Labels
from acclimate._heads.logistic import fit_temperature, logits_of, solve
from acclimate._heads.probe import Probe
from acclimate._heads.tagsets import tagset_for
from acclimate._runtime.encoder import Head
from acclimate._runtime.tasks import build_task


def test_a_weighted_head_is_scikit_learn_s():
    torch.manual_seed(0)
    features, weights = torch.randn(300, 5, dtype=torch.float64), 3 * torch.rand(300, dtype=torch.float64)
    tags = (features[:, :3] + torch.randn(300, 3)).argmax(-1)
    ours = functional.linear(features, *solve(features, features.new_zeros(300, 3), tags, 4.0, weights)).softmax(-1)
    theirs = LogisticRegression(C=1 / 4, tol=1e-9).fit(features.numpy(), tags.numpy(), weights.numpy())
    assert ours.numpy() == pytest.approx(theirs.predict_proba(features.numpy()), abs=1e-3)


def test_calibration_finds_the_factor_that_made_the_labels():
    torch.manual_seed(0)
    logits = torch.randn(20_000, 3)
    tags = torch.multinomial((2.5 * logits).softmax(-1), 1)[:, 0]
    assert fit_temperature(logits, tags, torch.ones(len(tags)))[0] == pytest.approx(2.5, rel=0.03)


@pytest.mark.parametrize("fitted", [False, True])
def test_a_head_on_raw_states_gives_the_logits_of_its_probe(fitted):
    torch.manual_seed(0)
    states, tagset = 3 + torch.randn(90, 7) * torch.arange(1, 8), tagset_for(build_task("classify", "abc"))
    labels = Labels(tagset, {"source": states[:, 2:5].argmax(-1)}, {"source": torch.ones(90)})
    start = Head(torch.randn(3, 7).numpy(), torch.randn(3).numpy()) if fitted else None
    probe = Probe.build(labels, {"source": states}, [(2, 0.0), (4, 1.0), (1, 0.5)], start)
    probe = probe.cross_validated()
    assert probe.inverse_temperature != 1
    expected = probe.logits(probe.on_source, "source")
    torch.testing.assert_close(
        logits_of(probe.head(probe.on_source, torch.zeros(3)), states), expected, atol=1e-4, rtol=1e-4
    )
