"""RealMLP with its tuned defaults (Holzmüller and others, 2024), from pytabkit."""

from collections.abc import Iterator

import torch

from . import Contender, FittedModel, Problem
from .peer_estimator import convert_categories, fit_estimator


def fit_models(problem: Problem, contender: Contender) -> Iterator[FittedModel]:
    torch.jit.script = lambda function: function  # pytabkit 1.8 imports this decorator, which PyTorch 2.16 lacks
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    estimator_class = RealMLP_TD_Classifier if problem.is_classification else RealMLP_TD_Regressor
    estimator = estimator_class(device="cpu", n_threads=1, random_state=problem.seed)
    medians = problem.train.median(numeric_only=True).fillna(0)  # RealMLP rejects missing numbers
    yield fit_estimator("realmlp", estimator, problem, lambda frame: convert_categories(frame.fillna(medians)))
