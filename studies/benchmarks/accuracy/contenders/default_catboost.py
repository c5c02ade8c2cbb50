"""CatBoost with its default settings; then, in the same process, structsearch with half of CatBoost's time."""

from collections.abc import Iterator

from catboost import CatBoostClassifier, CatBoostRegressor

from . import Contender, FittedModel, Problem, network_search
from .peer_estimator import convert_categories, fit_estimator


def fit_models(problem: Problem, contender: Contender) -> Iterator[FittedModel]:
    estimator = (CatBoostClassifier if problem.is_classification else CatBoostRegressor)(
        cat_features=problem.train.drop(columns=problem.targets).select_dtypes(exclude="number").columns.tolist(),
        random_seed=problem.seed,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
        **({"loss_function": "MultiRMSE"} if len(problem.targets) > 1 else {}),
    )
    fitted = fit_estimator("catboost", estimator, problem, convert_categories)
    yield fitted
    network_search.load_search_modules()
    yield from network_search.run_search(problem, "half-catboost", time_limit=fitted.seconds / 2)
