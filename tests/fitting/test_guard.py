"""The methods that learn their own predictions keep the source model's class shares, unless there is evidence."""

import pytest
import torch
import toys

import acclimate
from acclimate._fitting import guard, spans
from acclimate._fitting.recipe import Recipe
from acclimate._methods import get_method

METHODS = ("msp-da", "self-train")


def fit(bert, method, task, **roles):
    source, settings = toys.examples(task, "source", 160), {"learning_rate": 5e-3, "explain": False, "epochs": 6}
    return acclimate.fit(source, method=method, backbone=bert, settings=settings, progress=False, **roles)


@pytest.mark.parametrize("method", METHODS)
def test_a_lopsided_target_is_not_pulled_to_the_source_s_shares(bert, method):
    even = toys.examples("classify", "target", 200)
    target = even[::2][:70] + even[1::2][:30]
    source_only, adapted = fit(bert, "source-only", "classify"), fit(bert, method, "classify", target=target)
    before, after = (sum(row["label"] == "pos" for row in own.predict(target)) for own in (source_only, adapted))
    assert before > 60
    assert after == pytest.approx(before, abs=4)


@pytest.mark.parametrize("method", METHODS)
def test_the_shares_move_only_through_the_default_s_own_gate(bert, monkeypatch, method):
    def likely_shares(**options):
        problem = toys.problem(bert, "events", method, **options)
        (learner,) = Recipe(problem).learners
        guard.guard(problem, learner, get_method(method).recipe(problem.job.settings, learner.context))
        return learner.context.likely_shares

    assert likely_shares() is None
    monkeypatch.setattr(spans, "_MIN_GROWTH", 0)
    shares = torch.tensor(likely_shares())
    assert shares.sum().item() == pytest.approx(1)
    assert 0.05 < shares[1:].sum() < 0.5
    assert likely_shares(target_prior={"Attack": 0.1, "Move": 0.1}) is None
