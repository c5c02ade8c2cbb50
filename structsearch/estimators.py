"""The search as scikit-learn estimators."""

import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from structsearch.api.studies import Study, search
from structsearch.api.tables import MACHINE_MISSING_TOKENS, convert_arrow_table, normalize_label, to_labels
from structsearch.array_types import FloatArray
from structsearch.errors import InputError, import_extra, make_unknown_name_error

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import Tags, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

MODEL_NAMES = ("best", "compact", "linear")
SIZE_NAME_PATTERN = r"size-[0-9]{1,12}"
PICKLE_KEYS = {"_input_names": "_names", "_class_indices": "_order"}  # the stored keys of the private attributes


class _BaseSearchEstimator(BaseEstimator):
    study_: Study

    def __init__(
        self,
        *,
        trials: int | None = None,
        time_limit: float | str | None = None,
        pick: str = "best",
        max_weights: int | None = None,
        options: Mapping[str, Any] | None = None,
        cv: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.trials = trials
        self.time_limit = time_limit
        self.pick = pick
        self.max_weights = max_weights
        self.options = options
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.warm_start = warm_start

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.time_limit is not None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __getstate__(self) -> dict[str, Any]:
        """The other attributes are public, and `study_` and `model_` pickle through their versioned formats."""
        return {PICKLE_KEYS.get(name, name): value for name, value in super().__getstate__().items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = {key: name for name, key in PICKLE_KEYS.items()}
        super().__setstate__(
            {"cv": None, "warm_start": False} | {names.get(key, key): value for key, value in state.items()}
        )

    def _convert_to_frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Return X with the column names of `fit`. The search's table reader infers the column types."""
        X = convert_arrow_table(X)
        if isinstance(X, pd.DataFrame):
            frame = X
        else:
            # Without dtype=object, NumPy converts all numbers of a list to strings if one cell is a string.
            cells = np.array(X, object) if isinstance(X, list | tuple) else X
            min_rows = 2 if reset else 1
            frame = pd.DataFrame(
                check_array(
                    cells, dtype=None, ensure_all_finite="allow-nan", ensure_min_samples=min_rows, estimator=self
                )
            )
        validate_data(self, X if hasattr(X, "columns") else frame, reset=reset, skip_check_array=True)
        if reset:
            self._input_names = list(
                getattr(self, "feature_names_in_", (f"x{index}" for index in range(frame.shape[1])))
            )
        return frame.set_axis(self._input_names, axis="columns")

    def _prepare_inputs(self, X: Any) -> Any:
        """Return X in a form that the model takes. Conversion costs more than predicting a row, so it is avoided."""
        check_is_fitted(self)
        if hasattr(self, "feature_names_in_"):
            is_ready = isinstance(X, pd.DataFrame) and X.columns.tolist() == self._input_names
        else:
            is_matrix = type(X) is np.ndarray and X.dtype == np.float64 and X.shape[1:] == (len(self._input_names),)
            is_ready = is_matrix and self.model_.inputs == self._input_names
        return X if is_ready else self._convert_to_frame(X, reset=False)

    def explain(self, X: Any) -> pd.DataFrame:
        """Return each prediction as a base plus each input's contribution, as `Model.explain` does."""
        inputs = self._prepare_inputs(X)
        return self.model_.explain(inputs)

    def _require_target(self, y: Any) -> None:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")

    def _run_search(
        self, frame: pd.DataFrame, targets: np.ndarray, y: Any, task: str, sample_weight: Any, groups: Any
    ) -> None:
        """`targets` is (rows, targets). `y` is the caller's object, which may have their names."""
        if self.pick not in MODEL_NAMES and not re.fullmatch(SIZE_NAME_PATTERN, str(self.pick)):
            raise make_unknown_name_error("pick", self.pick, (*MODEL_NAMES, "size-N"))
        check_consistent_length(frame, targets)
        names = _choose_target_names(y, targets.shape[1], set(frame.columns))
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        estimator_options = {
            "target": names,
            "task": task,
            "trials": self.trials,
            "time_limit": self.time_limit,
            "max_weights": self.max_weights,
            "seed": int(seed),
            "jobs": effective_n_jobs(self.n_jobs),
        }
        row_columns = _build_row_columns(len(frame), sample_weight, groups)
        column_names = {
            option: _make_unique_name(option_column.name, {*frame.columns, *names})
            for option, option_column in row_columns.items()
        }
        estimator_options |= column_names | ({} if self.cv is None else {"cv": self.cv})
        if conflicts := estimator_options.keys() & dict(self.options or {}):
            raise InputError(f"Remove '{min(conflicts)}' from options: the estimator's own parameters and fit set it.")
        table = pd.concat([frame, pd.DataFrame(targets, index=frame.index, columns=names)], axis="columns")
        table = table.assign(**{column_names[option]: column.values for option, column in row_columns.items()})
        if self.warm_start and hasattr(self, "study_"):
            _require_same_row_columns(self.study_, row_columns, dict(self.options or {}))
            self.study_ = self.study_.refit(table, cv=self.cv, jobs=estimator_options["jobs"])
        else:
            self.study_ = search(table, **{"holdout": 0, **(self.options or {}), **estimator_options})
        self.model_ = self.study_.model(_resolve_pick(self.study_, self.pick))


def _require_same_row_columns(study: Study, row_columns: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    """A refit keeps the settings of `study`, so it cannot gain or lose weights or groups."""
    for option, argument in (("weight_column", "sample_weight"), ("group", "groups")):
        if option not in options and bool(study.storage["settings"].get(option)) != (option in row_columns):
            raise InputError(f"With warm_start, pass {argument} to every fit or to none.")


def _resolve_pick(study: Study, pick: str) -> str:
    """Each fit has its own front, so size-N falls back to the largest point of at most N weights, or the smallest."""
    if pick in MODEL_NAMES or pick in (front := study.pareto_front()).index:
        return pick
    eligible_names = front.index[front["weights"] <= int(pick.removeprefix("size-"))]
    return str(eligible_names[-1] if len(eligible_names) else front.index[0])


class _RowColumn(NamedTuple):
    name: str
    values: np.ndarray


def _build_row_columns(row_count: int, sample_weight: Any, groups: Any) -> dict[str, _RowColumn]:
    """Return the arguments of `fit` that are given as further columns of the table, by the option that names each."""
    columns = {}
    if sample_weight is not None:
        weights = np.full(row_count, sample_weight) if isinstance(sample_weight, Real) else sample_weight
        weights = check_array(weights, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
        columns["weight_column"] = _RowColumn("sample_weight", weights)
    if groups is not None:
        labels = check_array(groups, dtype=None, ensure_2d=False, input_name="groups")
        codes = np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)[1]
        columns["group"] = _RowColumn("groups", codes)
    for name, values in columns.values():
        if values.shape != (row_count,):
            raise InputError(f"{name} has the shape {values.shape}, but X requires {(row_count,)}.")
    return columns


def _make_unique_name(name: str, existing_names: set[str]) -> str:
    while name in existing_names:
        name += "_"
    return name


def _choose_target_names(y: Any, target_count: int, input_names: set[str]) -> list[str]:
    original_names: list[Any] = y.columns.tolist() if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)]
    are_names_valid = len(set(original_names)) == target_count and all(
        isinstance(name, str) and name.strip() == name != "" for name in original_names
    )
    default_names = ["y"] if target_count == 1 else [f"y{index}" for index in range(target_count)]
    names = original_names if are_names_valid else default_names
    while input_names.intersection(names):
        names = [f"{name}_target" for name in names]
    return names


class StructSearchRegressor(RegressorMixin, _BaseSearchEstimator):
    """Searches for a network that predicts one or several numbers. X may have missing values and text columns.

    Parameters
    ----------
    trials : the number of candidates to screen.
    time_limit : seconds, or text such as "5m". With neither limit, the table's size sets the budget.
    pick : the network that predicts: "best", "compact", "linear", or "size-N" for the largest point of the Pareto
        front with at most N weights.
    max_weights : no larger network is tried.
    options : any other options of `structsearch.search`, such as {"plain": True}.
    cv : your own folds: a scikit-learn splitter, a number of folds, or (training, validation) pairs of row indices.
    random_state : the seed. Without `time_limit`, one seed gives one model.
    n_jobs : workers; None is one, and -1 is all cores.
    warm_start : a further `fit` refits the structures that the first one selected, and does not search.

    Attributes
    ----------
    study_ : the search, with its trials, report and exports.
    model_ : the network that predicts.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search for a network that predicts `y`, (rows,) or (rows, targets), from `X`, (rows, inputs).

        `sample_weight` weights each row in training and selection. Rows with equal `groups` stay in one fold.
        """
        frame = self._convert_to_frame(X, reset=True)
        self._require_target(y)
        values = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y", estimator=self)
        self._run_search(frame, values.reshape(len(values), -1), y, "regression", sample_weight, groups)
        return self

    def predict(self, X: Any) -> FloatArray:
        inputs = self._prepare_inputs(X)
        return self.model_.predict(inputs)


class StructSearchClassifier(ClassifierMixin, _BaseSearchEstimator):
    """Searches for a network that predicts a class. X may have missing values and text columns.

    The parameters and attributes are those of `StructSearchRegressor`, with `classes_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search for a network that predicts `y`, (rows,), from `X`, (rows, inputs).

        `sample_weight` weights each row in training and selection. Rows with equal `groups` stay in one fold.
        """
        frame = self._convert_to_frame(X, reset=True)
        self._require_target(y)
        values = column_or_1d(check_array(y, dtype=None, ensure_2d=False, input_name="y", estimator=self), warn=True)
        check_classification_targets(values)
        classes, codes = np.unique(values, return_inverse=True)
        class_labels = _choose_class_labels(classes)
        self._run_search(frame, class_labels[codes, None], y, "classification", sample_weight, groups)
        self.classes_ = classes
        study_classes = self.model_.schema.targets.classes or ()
        self._class_indices = pd.Index(study_classes).get_indexer(to_labels(pd.Series(class_labels))).tolist()
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """Each class's probability, in the order of `classes_`."""
        inputs = self._prepare_inputs(X)
        # A class whose rows all have zero weight is unknown to the model, and has the index -1.
        return self.model_.predict_proba(inputs)[:, self._class_indices] * (np.array(self._class_indices) >= 0)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest probability; with the option `class_cost`, that of the fitted decision rule."""
        scores = self.predict_proba(X)
        if decision_weights := self.model_.schema.targets.decision_weights:
            scores = scores * np.take(decision_weights, self._class_indices)
        return self.classes_[scores.argmax(1)]


def _choose_class_labels(classes: np.ndarray) -> np.ndarray:
    """Return the labels for the study: `classes`, or their numbered reprs if the reader would merge or drop any."""
    names = pd.Series(to_labels(pd.Series(classes)))
    if names.notna().all() and names.map(normalize_label).is_unique and not names.isin(MACHINE_MISSING_TOKENS).any():
        return classes
    return np.array([f"{index}: {label!a}" for index, label in enumerate(classes.tolist())], object)
