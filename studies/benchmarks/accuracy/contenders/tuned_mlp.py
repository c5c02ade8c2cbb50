"""scikit-learn's MLP, tuned by Optuna's TPE and refitted on all training rows.

One search serves every budget: the best trial at each is refitted afterwards. The refit is allowed on top of the
budget, and is counted in the time reported.
"""

import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import optuna
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from . import Contender, FittedModel, Problem, get_peak_megabytes

MAX_CROSS_VALIDATION_ROWS = 2000
MAX_TRIAL_FRACTION = 0.25  # of the budget; without a cap, one large network would take the whole search
FIRST_TRIALS = [
    {"solver": "adam", "depth": 2, "width": 128, "activation": "relu", "alpha": 1e-4, "learning_rate_init": 2e-3},
    {"solver": "lbfgs", "depth": 1, "width": 32, "activation": "tanh", "alpha": 0.1, "iterations": 300},
]


class Encoding:
    """Imputed, scaled and one-hot inputs; standardized values or one-hot classes as outputs."""

    def __init__(self, problem: Problem) -> None:
        numeric_pipeline = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
        self.columns = make_column_transformer(
            (numeric_pipeline, make_column_selector(dtype_include="number")),
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
        )
        self.inputs = self.columns.fit_transform(problem.train.drop(columns=problem.targets))
        self.classes: list[str] | None = None
        self.targets: np.ndarray
        if problem.is_classification:
            classes, self.targets = np.unique(problem.train[problem.targets[0]].astype(str), return_inverse=True)
            self.classes = classes.tolist()
            self.outputs = np.eye(len(classes))[self.targets]
        else:
            self.scaler = StandardScaler()
            self.outputs = self.scaler.fit_transform(problem.train[problem.targets].to_numpy(float))
            self.targets = self.outputs.squeeze()

    def compute_outputs(self, network: Any, inputs: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return network.predict(inputs).reshape(len(inputs), -1)
        probabilities = np.zeros((len(inputs), len(self.classes)))
        probabilities[:, network.classes_] = network.predict_proba(inputs)
        return probabilities

    def predict(self, network: Any, frame: pd.DataFrame) -> np.ndarray:
        outputs = self.compute_outputs(network, self.columns.transform(frame))
        return outputs if self.classes else self.scaler.inverse_transform(outputs)


def fit_models(problem: Problem, contender: Contender) -> Iterator[FittedModel]:
    start_cpu_time = time.process_time()
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "Training interrupted|Got `batch_size`")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    encoding = Encoding(problem)
    sampler = optuna.samplers.TPESampler(seed=problem.seed, n_startup_trials=6)
    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner())
    for parameters in FIRST_TRIALS:
        study.enqueue_trial(parameters)
    stages = []
    for budget in contender.budgets:
        _tune_hyperparameters(study, encoding, problem, budget)
        stages.append(
            (budget, study.best_trial, len(study.trials), time.process_time() - start_cpu_time, get_peak_megabytes())
        )
    for budget, best_trial, trial_count, search_seconds, peak_memory in stages:
        start_cpu_time = time.process_time()
        options = _suggest_options(optuna.trial.FixedTrial(best_trial.params), len(encoding.inputs))
        network = _train_network(
            options, encoding, np.arange(len(encoding.inputs)), problem.seed, MAX_TRIAL_FRACTION * budget
        )
        yield FittedModel(
            model=f"mlp-{budget}",
            predict=partial(encoding.predict, network),
            classes=encoding.classes,
            seconds=search_seconds + time.process_time() - start_cpu_time,
            peak_megabytes=peak_memory,
            weights=sum(array.size for array in network.coefs_ + network.intercepts_),
            description=f"{trial_count} trials; {best_trial.params}",
        )


def _tune_hyperparameters(study: optuna.Study, encoding: Encoding, problem: Problem, budget: int) -> None:
    row_count = len(encoding.inputs)
    if row_count < MAX_CROSS_VALIDATION_ROWS:
        splitter = KFold(5 if row_count < 500 else 3, shuffle=True, random_state=problem.seed)
    else:
        splitter = ShuffleSplit(1, test_size=0.15, random_state=problem.seed)
    folds = list(splitter.split(encoding.inputs))

    def compute_validation_error(trial: optuna.Trial) -> float:
        """Mean squared error of the outputs, which for classes is the Brier score."""
        options = _suggest_options(trial, row_count)
        seconds = max(0.5, min(MAX_TRIAL_FRACTION * budget, budget - problem.get_elapsed_seconds())) / len(folds)
        errors = []
        for step, (training_indices, validation_indices) in enumerate(folds):
            network = _train_network(options, encoding, training_indices, problem.seed, seconds)
            errors.append(
                np.mean(
                    (
                        encoding.compute_outputs(network, encoding.inputs[validation_indices])
                        - encoding.outputs[validation_indices]
                    )
                    ** 2
                )
            )
            trial.report(float(np.mean(errors)), step)
            if step + 1 < len(folds) and trial.should_prune():
                raise optuna.TrialPruned
        return float(np.mean(errors))

    # scikit-learn raises ValueError when training diverges, or a class is too rare for early stopping.
    study.optimize(compute_validation_error, timeout=budget - problem.get_elapsed_seconds(), catch=(ValueError,))


def _suggest_options(trial: optuna.trial.BaseTrial, row_count: int) -> dict[str, Any]:
    options: dict[str, Any] = {
        "hidden_layer_sizes": (trial.suggest_int("width", 8, 256, log=True),) * trial.suggest_int("depth", 1, 3),
        "activation": trial.suggest_categorical("activation", ["relu", "tanh"]),
        "alpha": trial.suggest_float("alpha", 1e-6, 30, log=True),
        "solver": trial.suggest_categorical("solver", ["adam", "lbfgs"]),
    }
    if options["solver"] == "lbfgs":
        return options | {"max_iter": trial.suggest_int("iterations", 30, 2000, log=True), "tol": 1e-7}
    return options | {
        "learning_rate_init": trial.suggest_float("learning_rate_init", 3e-4, 3e-2, log=True),
        "early_stopping": row_count >= MAX_CROSS_VALIDATION_ROWS
        or trial.suggest_categorical("early_stopping", [False, True]),
        "max_iter": 500,
        "n_iter_no_change": 20,
        "tol": 1e-5,
    }


def _train_network(
    options: dict[str, Any], encoding: Encoding, row_indices: np.ndarray, seed: int, seconds: float
) -> Any:
    """Fit for at most `seconds`. An interrupted MLP keeps the weights it has reached."""
    network = (MLPClassifier if encoding.classes else MLPRegressor)(random_state=seed, **options)
    precision = np.float32 if options["solver"] == "adam" else np.float64
    inputs = encoding.inputs[row_indices].astype(precision)
    targets = encoding.targets[row_indices] if encoding.classes else encoding.targets[row_indices].astype(precision)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            network.fit(inputs, targets)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return network
