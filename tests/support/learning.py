"""Fitting a method on the toy data, and scoring it on the target."""

import toys

import acclimate

LEARN = {"epochs": 8, "learning_rate": 5e-3, "explain": False}


def fit(backbone, method, task, settings, **changes):
    arguments = toys.data(task, method) | changes
    return acclimate.fit(**arguments, method=method, backbone=backbone, settings=settings, progress=False, device="cpu")


def score(model, task):
    return model.evaluate(toys.examples(task, "target", 100, seed=2))["f1" if task == "events" else "accuracy"]
