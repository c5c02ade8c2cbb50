"""The training job: one configuration is fitted on one split, and scored.

Screening, cross-validation, refitting, `train` and distillation all run it, with one failure policy: an
exception or a non-finite error is logged and returned as a `FitFailure`, and the caller decides whether that matters.
"""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from structsearch.data.dataset import Dataset
from structsearch.data.splits import Split
from structsearch.errors import StructSearchError
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.feature_selection import select_features
from structsearch.fitting.fitter import CandidateFitter, Checkpoint
from structsearch.fitting.scoring import Errors, SplitArrays, compute_errors, compute_split_outputs, get_split_targets
from structsearch.fitting.stacking import train_stacked
from structsearch.model.predictor import Predictor
from structsearch.network.network import Network
from structsearch.training.cost import estimate_scoring_cost
from structsearch.training.loop import TrainingResult
from structsearch.training.stopping import StopReason

logger = logging.getLogger(__name__)

MAX_RESTART_COUNT = 2


@dataclass(frozen=True, eq=False)
class FitJob:
    config: CandidateConfig
    split: Split
    seed: int | Sequence[int] | np.random.Generator
    deadline: float = math.inf  # a value of `time.time()`
    checkpoint: Checkpoint | None = None  # to continue from, instead of starting from new weights
    pruning_threshold: float = math.inf  # the check error, on the scaled targets, above which training is abandoned
    restart_threshold: float = math.inf  # the training error, in the target's units, that indicates a local minimum
    record_curve: bool = False  # measure the training error after every epoch


@dataclass(frozen=True, eq=False)
class FitResult:
    predictor: Predictor
    outputs: SplitArrays
    errors: Errors
    checkpoint: Checkpoint | None = None  # None for a stored trial's network, whose training cannot continue
    training: TrainingResult | None = None  # of the last training run
    cost: float = 0.0  # counted, in nominal seconds
    seconds: float = 0.0

    @property
    def stop_reason(self) -> str:
        return self.training.stop_reason if self.training else StopReason.CONVERGED


@dataclass(frozen=True)
class FitFailure:
    message: str
    error: Exception | None = None

    @classmethod
    def from_exception(cls, error: Exception, config: CandidateConfig) -> FitFailure:
        """Log `error` with its traceback, and describe it in one line."""
        logger.info("Training failed for %s", config, exc_info=error)
        return cls(str(error) if isinstance(error, StructSearchError) else f"{type(error).__name__}: {error}", error)


NOT_STARTED = FitFailure("the time limit was reached")


def score_predictor(predictor: Predictor, dataset: Dataset, split: Split, dtype: type = np.float64) -> FitResult:
    outputs = compute_split_outputs(predictor, dataset, split, dtype)
    return FitResult(predictor, outputs, compute_errors(outputs, get_split_targets(dataset, split), dataset))


def score_network(
    fitter: CandidateFitter, network: Network, config: CandidateConfig | None = None
) -> FitResult | FitFailure:
    """Score a network that `fitter` has trained, and add the cost of that to the fitter's.

    `config` is the configuration that would give such a network from new weights, if it is not the fitter's own.
    """
    config = config or fitter.config
    result = score_predictor(fitter.make_predictor(network, config), fitter.dataset, fitter.split, config.dtype)
    if not math.isfinite(result.errors.composite):
        logger.info("Training diverged for %s", config)
        return FitFailure("its training diverged")
    fitter.loop.cost += estimate_scoring_cost(network, sum(map(len, result.outputs)))
    checkpoint = fitter.make_checkpoint(network, config)
    return replace(result, checkpoint=checkpoint, training=fitter.last_result, cost=fitter.loop.cost)


def _make_fitter(dataset: Dataset, job: FitJob) -> CandidateFitter:
    fitter = CandidateFitter(
        job.config,
        dataset,
        job.split,
        np.random.default_rng(job.seed),
        job.deadline,
        preprocessor=job.checkpoint.preprocessor if job.checkpoint else None,
        pruning_threshold=job.pruning_threshold,
    )
    fitter.loop.record_curve = job.record_curve
    return fitter if job.checkpoint else select_features(fitter)


def _fit_with_restarts(dataset: Dataset, job: FitJob) -> FitResult | FitFailure:
    """A small network can end in a local minimum. Then it is restarted from other weights, and the best is kept."""
    job, results = replace(job, seed=np.random.default_rng(job.seed)), list[FitResult]()
    for _ in range(1 + MAX_RESTART_COUNT):
        fitter = _make_fitter(dataset, job)
        outcome = score_network(fitter, fitter.fit_network(job.checkpoint))
        if isinstance(outcome, FitFailure):
            break
        results.append(outcome)
        has_hidden_units = bool(job.config.hidden_layer_sizes)
        if outcome.errors.train <= job.restart_threshold or not has_hidden_units or fitter.loop.is_past_deadline:
            break
    if not results:
        return outcome
    return replace(min(results, key=lambda result: result.errors.train), cost=sum(result.cost for result in results))


def _fit_stack(dataset: Dataset, jobs: Sequence[FitJob]) -> list[FitResult | FitFailure]:
    fitters = [_make_fitter(dataset, job) for job in jobs]
    networks = [fitter.prepare_network(job.checkpoint) for fitter, job in zip(fitters, jobs, strict=True)]
    pairs = zip(fitters, train_stacked(fitters, networks, jobs[0].config), strict=True)
    return [score_network(fitter, fitter.prune_network(network)) for fitter, network in pairs]


@np.errstate(all="ignore")  # an overflow shows as a non-finite error
def fit_and_score_stack(dataset: Dataset, jobs: Sequence[FitJob]) -> list[FitResult | FitFailure]:
    """Run `jobs`, which share a configuration and a deadline, together if the configuration is stackable.

    Jobs whose deadline has passed are not started.
    """
    config, start_time = jobs[0].config, time.perf_counter()
    if time.time() > jobs[0].deadline:
        return [NOT_STARTED] * len(jobs)
    try:
        results = (
            _fit_stack(dataset, jobs) if config.is_stackable else [_fit_with_restarts(dataset, job) for job in jobs]
        )
    except Exception as error:
        return [FitFailure.from_exception(error, config)] * len(jobs)
    seconds = (time.perf_counter() - start_time) / len(jobs)
    return [replace(result, seconds=seconds) if isinstance(result, FitResult) else result for result in results]


def fit_and_score(dataset: Dataset, job: FitJob) -> FitResult | FitFailure:
    """Run one job."""
    return fit_and_score_stack(dataset, [job])[0]
