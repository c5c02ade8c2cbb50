"""Training without a search: `train` fits one network of a given structure, and `compare` repeats that by method."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from typing import Any

import numpy as np

from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding
from structsearch.experiments.comparison import METHOD_OPTIONS, Comparison, MethodRuns
from structsearch.experiments.runs import RunResult, evaluate_config, train_network
from structsearch.experiments.settings import CompareSettings, TrainSettings
from structsearch.fitting.config import CandidateConfig
from structsearch.messages import translate_messages
from structsearch.model.model import Model
from structsearch.parallel.executor import Executor, count_usable_cores
from structsearch.preparation.problem import prepare_problem
from structsearch.training.cost import check_memory_limit
from structsearch.training.option_checks import require_applicable_options, require_task_support
from structsearch.training.options import choose_minibatch_learning_rate
from structsearch.training.trainers import TRAINERS

MAX_BAYES_PARAMETERS = 1500  # the default trainer of a larger network is adam
MIN_BATCH_SIZE = 8
MAX_BATCH_SIZE = 1024


@dataclass(frozen=True, eq=False)
class TrainedNetwork(RunResult):
    """The result of `train`: a run, with its model."""

    model: Model = field(repr=False)
    recipe: CandidateConfig = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)  # what was read, and what was excluded

    def predict(self, data: Any) -> np.ndarray:
        """Return the model's predictions.

        Args:
            data: The input rows, in any form that `Model.predict` accepts.
        """
        return self.model.predict(data)


def _build_config(settings: TrainSettings, dataset: Dataset) -> CandidateConfig:
    """Combine `settings` with the defaults. An unsupported combination raises InputError here, before any training."""
    feature_count = len(Encoding.from_statistics(dataset.column_statistics, CandidateConfig.encoding))
    layer_sizes = feature_count, *settings.hidden, dataset.y.shape[1]
    parameter_count = sum((input_count + 1) * unit_count for input_count, unit_count in pairwise(layer_sizes))
    trainer = settings.trainer or ("bayes" if parameter_count <= MAX_BAYES_PARAMETERS else "adam")
    check_memory_limit(trainer, parameter_count)
    require_task_support(settings.loss, settings.activation, dataset.is_classification)
    config = CandidateConfig(
        hidden_layer_sizes=settings.hidden,
        trainer=trainer,
        loss="cross-entropy" if dataset.is_classification else "squared",
        max_epochs=settings.epochs or TRAINERS[trainer].default_epochs,
        target_error=(settings.goal or 0.0) / dataset.target_scale,
    )
    if config.is_minibatch:
        batch_size = int(np.clip(min(len(dataset) / 10, 3 * math.sqrt(len(dataset))), MIN_BATCH_SIZE, MAX_BATCH_SIZE))
        config = replace(config, batch_size=batch_size, learning_rate=choose_minibatch_learning_rate(settings.hidden))
    return replace(config, **settings.config_overrides)


@translate_messages
def train(data: Any, **options: Any) -> TrainedNetwork:
    """Fit one network of a given structure to all the rows.

    Args:
        data: The table: a path or a DataFrame.
        **options: The options of the command `train`, such as `target`, `hidden` and `trainer`.
    """
    settings = TrainSettings.from_options(options)
    require_applicable_options([settings.trainer] if settings.trainer else [], dict(settings))
    problem = prepare_problem(data, settings, settings.read_options)
    config = _build_config(settings, problem.search_dataset)
    with Executor(1) as executor:
        [(run, predictor)] = executor.map(train_network, problem.search_dataset, [(config, settings.seed)])
    return TrainedNetwork(**vars(run), model=Model(problem.schema, predictor), recipe=config, notes=problem.notes)


@translate_messages
def compare(data: Any, *, progress: Callable[[float], None] | None = None, **options: Any) -> Comparison:
    """Train every combination of the listed trainers, initializers, activations and losses several times.

    The k-th run of every method has the seed `seed` + k, and so is what `train` gives with that seed.

    Args:
        data: The table: a path or a DataFrame.
        progress: Called after each run with the fraction of the runs that have finished.
        **options: The options of the command `compare`. `trainer`, `init`, `activation` and `loss` take lists.
    """
    compare_settings = CompareSettings.from_options(
        {name: options.pop(name) for name in CompareSettings.model_fields if name in options}
    )
    settings = TrainSettings.from_options(options)
    require_applicable_options(compare_settings.trainer, dict(settings))
    problem = prepare_problem(data, settings, settings.read_options)
    dataset = problem.search_dataset
    combinations = product(*(dict.fromkeys(getattr(compare_settings, name)) or [None] for name in METHOD_OPTIONS))
    configs = [
        _build_config(settings.model_copy(update=dict(zip(METHOD_OPTIONS, values, strict=True))), dataset)
        for values in combinations
    ]
    # The methods are interleaved, so that temporary load on the machine slows them all equally.
    calls = [(config, settings.seed + repeat) for repeat in range(compare_settings.repeats) for config in configs]
    runs: list[RunResult] = []
    with Executor(min(compare_settings.jobs or count_usable_cores(), len(calls))) as executor:
        for run in executor.map(evaluate_config, dataset, calls):
            runs.append(run)
            if progress:
                progress(len(runs) / len(calls))
    methods = tuple(
        MethodRuns(
            config.trainer, config.initializer, config.activation, str(config.loss), tuple(runs[index :: len(configs)])
        )
        for index, config in enumerate(configs)
    )
    return Comparison(methods, settings.goal, problem.notes)
