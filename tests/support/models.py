"""The parts of a fitted model that tests look into."""

from dataclasses import replace

import acclimate


def predictor_of(model):
    return model._contents.predictor


def encoders_of(model):
    return [member.encoder for member in predictor_of(model).members]


def with_predictor(model, predictor):
    return acclimate.Model(replace(model._contents, predictor=predictor))


def uncalibrated(model):
    return with_predictor(model, replace(predictor_of(model), calibration=None))


def baseline_of(model):
    return with_predictor(model, model._contents.baseline)


def run_file(model, name):
    return model._contents.files[name]
