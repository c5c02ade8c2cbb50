"""The optimistic score: what a random split would have claimed for rows that depend on each other."""

import time
from dataclasses import replace
from functools import cache

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.splits import make_cv_splits
from structsearch.fitting.distillation import distill
from structsearch.fitting.job import FitJob, FitResult, fit_and_score
from structsearch.model.predictor import Predictor, build_ensemble
from structsearch.pipeline.candidates import ValidatedCandidate
from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.pipeline.model_selection import ModelSelection
from structsearch.selection.rules import MODEL_NAMES


def predict_random_split(
    context: SearchContext, selection: ModelSelection, deadline: float
) -> dict[str, tuple[IndexArray, FloatArray]]:
    """Retrain `best`, `compact` and `linear` on one fold of randomly drawn rows.

    Returns the fold's validation rows and their predictions, for each model whose training ended by `deadline`.
    """
    dataset = context.dataset
    independent = replace(dataset, groups=np.arange(len(dataset)), is_ordered=False, fold_roles=None)
    split = make_cv_splits(independent, 1, context.make_rng(RandomStream.RANDOM_SPLIT))[0]
    candidates = {name: selection.selected[name] for name in MODEL_NAMES}
    trained = [selection.teacher if model.distillation_job else model for model in candidates.values()]
    trials = {member.trial.number: member.trial for model in trained if model for member, _ in model.weighted_members}
    calls = [
        (FitJob(trial.config, split, context.make_seed(RandomStream.RANDOM_SPLIT, number), deadline),)
        for number, trial in trials.items()
        if trial.config
    ]
    results = zip(trials, context.executor.map(fit_and_score, dataset, calls), strict=True)
    predictors = {number: result.predictor for number, result in results if isinstance(result, FitResult)}

    @cache
    def build_predictor(candidate: ValidatedCandidate) -> Predictor | None:
        if (job := candidate.distillation_job) is None:
            members = [predictors.get(member.trial.number) for member, _ in candidate.weighted_members]
            weights = [weight for _, weight in candidate.weighted_members]
            return build_ensemble(list(filter(None, members)), weights) if all(members) else None
        if not (teacher := selection.teacher and build_predictor(selection.teacher)):
            return None
        job = replace(job, teacher=teacher, split=split, deadline=deadline)
        (students,) = context.executor.map(distill, dataset, [(job,)])
        return students[-1].predictor if len(students) == len(job.configs) else None

    return {
        name: (split.validation_indices, predictor.predict(dataset.x[split.validation_indices]))
        for name, candidate in candidates.items()
        if (predictor := build_predictor(candidate)) and time.time() < deadline
    }
