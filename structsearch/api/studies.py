"""`Study`, and the functions that create, load, list and delete studies.

Heavy modules are imported where they are used, so that `show` starts quickly and the workers start early.
"""

from __future__ import annotations  # `inspect.signature` must work without those modules

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from structsearch.errors import InputError
from structsearch.messages import translate_messages
from structsearch.pickling import restore_object
from structsearch.storage.base import (
    InMemoryStorage,
    NoSuchStudyError,
    StudyStateError,
    StudyStorage,
    make_still_running_error,
)
from structsearch.study.records import StudyState, get_status, sort_by_size
from structsearch.study.summary import (
    TRIAL_FIELDS,
    build_overview,
    build_summary,
    get_model_results,
    list_trial_records,
    load_model,
)

if TYPE_CHECKING:
    import pandas as pd

    from structsearch.atomic_write import PathLike
    from structsearch.io import Table
    from structsearch.model.model import Model
    from structsearch.settings import RunSettings
    from structsearch.storage.connection import Database
    from structsearch.storage.database import DatabaseStorage
    from structsearch.study.request import StudyRequest
    from structsearch.study.runner import StudyCallback

__all__ = [
    "NoSuchStudyError",
    "Study",
    "StudyStateError",
    "StudyStorage",
    "check_storage",
    "create_study",
    "delete_study",
    "list_queued_studies",
    "list_studies",
    "load_study",
    "make_still_running_error",
    "search",
]


@translate_messages
class Study:
    """A search and its result, as `search` and `load_study` return it.

    A study from a database is a snapshot of the time at which it was loaded.

    Args:
        storage: The study's documents and trials, in memory or in a database.
    """

    def __init__(self, storage: StudyStorage) -> None:
        self.storage = storage

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_object, ("study", self.storage)

    @property
    def name(self) -> str:
        """The study's name in the database."""
        return self.storage.name

    @property
    def state(self) -> str:
        """One of "running", "stopped", "finished" and "failed"."""
        return get_status(self.storage).state.value

    @property
    def best(self) -> Model:
        """The most accurate model: an ensemble only where that beats every single network."""
        return self.model("best")

    @property
    def compact(self) -> Model:
        """The smallest single network whose error is close to that of the best small network."""
        return self.model("compact")

    def model(self, pick: str | int = "best") -> Model:
        """Return a selected model, or the network of a trial.

        Args:
            pick: "best", "compact", "linear" or another name in `pareto_front`; or a trial's number, for its weights as
                they were trained.
        """
        return load_model(self.storage, pick)

    def summary(self) -> dict[str, Any]:
        """Return the state, the selected models' errors and the notes, as `show --json` prints them."""
        return build_summary(self.storage)

    def trials(self) -> pd.DataFrame:
        """Return a DataFrame with a row for each trial, sorted by E."""
        import pandas as pd

        return pd.DataFrame(self.trial_records(), columns=TRIAL_FIELDS).astype({"parent": "Int64"})

    def trial_records(self) -> list[dict[str, Any]]:
        """Return a dictionary for each trial, sorted by E, as `trials --json` prints them."""
        return list_trial_records(self.storage)

    def pareto_front(self) -> pd.DataFrame:
        """Return a DataFrame of the selected models by ascending size, indexed by the names that `pick` takes."""
        import pandas as pd

        records = {
            name: {"structure": result.structure, "weights": result.parameter_count}
            | {"distilled": result.is_student, "validation_error": result.validation_error}
            | {f"test_{key}": value for key, value in (result.test_scores or {}).items() if isinstance(value, float)}
            for name, result in sort_by_size(get_model_results(self.storage)).items()
        }
        return pd.DataFrame.from_dict(records, orient="index").rename_axis("name")

    def rows(self, pick: str = "best") -> pd.DataFrame:
        """Return each row's role, observation and prediction, as `show --rows` prints them.

        Args:
            pick: The name of a point of the Pareto front.
        """
        from structsearch.study.model_predictions import ModelPredictions
        from structsearch.study.row_predictions import build_row_table

        return build_row_table(ModelPredictions.load(self.storage, pick))

    def scores(self, pick: str = "best") -> pd.DataFrame:
        """Return a model's scores on its training, validation and test rows, beside the baselines'.

        Args:
            pick: The name of a point of the Pareto front.
        """
        import pandas as pd

        return pd.DataFrame(self.score_records(pick)).astype({"row_count": "Int64"})

    def score_records(self, pick: str = "best") -> list[dict[str, Any]]:
        """Return the rows of `scores` as dictionaries, as `show --json --pick` prints them.

        Args:
            pick: The name of a point of the Pareto front.
        """
        from structsearch.study.model_predictions import ModelPredictions
        from structsearch.study.score_table import build_score_records

        return build_score_records(ModelPredictions.load(self.storage, pick))

    def history(self, new_rows: Any = None, pick: str | int = "best") -> Table:
        """Return a series' stored rows, merged with `new_rows`, as a table that each method of a model takes.

        Args:
            new_rows: Further rows, in any form that `Model.read` takes. A value replaces the one stored for its time.
            pick: The model whose inputs `new_rows` must have, as for `model`.
        """
        from structsearch.study.history import load_history

        return load_history(self.storage, self.model(pick), new_rows)

    def forecast(
        self, new_rows: Any = None, steps: int | None = None, interval: float | None = None, pick: str | int = "best"
    ) -> pd.DataFrame:
        """Return the table that `forecast --study` writes: `Model.forecast` with the stored rows as the history.

        Args:
            new_rows: The rows since the study's table, as for `history`: new readings, and future inputs.
            steps: As for `Model.forecast`.
            interval: The coverage of the prediction intervals, such as 0.9; None for no intervals.
            pick: The model, as for `model`.
        """
        return self.model(pick).forecast(self.history(new_rows, pick), steps, interval)

    def export(self, path: PathLike, pick: str | int = "best", precision: str = "float64") -> list[str]:
        """Write a model to a file, and return notes on what was written.

        Args:
            path: The output file. Its suffix selects the format: .json, .onnx, .py, .c, .m, .xlsx or .txt.
            pick: The model, as for `model`.
            precision: The type of the weights: "float64", "float32", or "int16" for C without floating point.
        """
        from structsearch.export import export

        return export(self.model(pick), path, precision, keep=self.storage.files)

    def report(self, path: PathLike, figures: PathLike | None = None, pick: str = "best") -> None:
        """Write the study as one self-contained HTML page.

        Args:
            path: The output file, which must end in .html.
            figures: A directory in which each figure is also saved as SVG.
            pick: The point of the Pareto front that the page describes.
        """
        from structsearch.report import write_report

        write_report(self.storage, path, figures, self.storage.files, pick)

    def resume(
        self,
        *,
        finish: bool = False,
        progress: StudyCallback | None = None,
        started: float | None = None,
        **options: Any,
    ) -> Study:
        """Continue a stopped or failed study, or extend any study's limits, and return the study.

        Args:
            finish: Try no new candidate: select, score and refit the result from the recorded trials.
            progress: A callback, as for `search`.
            started: The start of the time limit, as for `search`.
            **options: `trials` and `time_limit` are in addition to what was used. `jobs` and `dask` select the workers.
        """
        from structsearch.parallel.executor import Executor
        from structsearch.settings import Settings

        start_time, run_settings, storage = started or time.time(), _parse_run_settings(options, finish), self.storage
        with storage.acquire_lease():
            is_extended = bool(run_settings.trials or run_settings.time_limit)
            if self.state == StudyState.FINISHED and (finish or not is_extended):
                with storage.publish_trials():  # completes Optuna's copy, if a killed process left it incomplete
                    return self
            settings = Settings.from_options(storage["settings"])
            with (
                Executor(run_settings.jobs or settings.jobs, run_settings.dask) as executor,
                _attach_to_interrupt(self),
            ):
                from structsearch.preparation.problem import Problem
                from structsearch.study.runner import StudyRunner, extend_limits

                problem = Problem.from_dict(storage["problem"])
                if is_extended or finish:
                    extend_limits(storage, run_settings, finish)
                StudyRunner(storage, executor, start_time, progress).run(problem, settings)
        return self

    def extend(self, *, finish: bool = False, **options: Any) -> None:
        """Record new limits without running the study. A later `resume` applies them.

        Args:
            finish: As for `resume`.
            **options: Additional `trials`, or an additional `time_limit`.
        """
        from structsearch.study.runner import extend_limits

        run_settings = _parse_run_settings(options, finish)
        if run_settings.trials or run_settings.time_limit or finish:
            with self.storage.acquire_lease():
                if not (finish and self.state == StudyState.FINISHED):
                    extend_limits(self.storage, run_settings, finish)

    def refit(
        self,
        data: Any,
        *,
        test: Any = None,
        cv: Any = None,
        progress: StudyCallback | None = None,
        started: float | None = None,
        **options: Any,
    ) -> Study:
        """Train the selected structures on another table, and return them as a new study with new scores.

        This study is not changed. The new one is stored where this one is: in its database, or in memory.

        Args:
            data: All rows to train on, as a path or a DataFrame.
            test: A second table, as for `search`.
            cv: A splitter, as for `search`. A study does not store one.
            progress: A callback, as for `search`.
            started: The value of `time.time()` from which the study's duration counts.
            **options: `study` names the new study. `jobs`, `dask` and the reading options are as for `search`.
        """
        start_time = started or time.time()
        from structsearch.study.refit_request import RefitRequest

        request = replace(RefitRequest.from_study(self.storage, data, test, options), cv=cv)
        return _run_new_study(request, not isinstance(self.storage, InMemoryStorage), start_time, progress)

    def create_refit(self, data: Any, *, test: Any = None, **options: Any) -> Study:
        """Validate and store the study that `refit` would, but leave it stopped, for any process to resume.

        Args:
            data: As for `refit`. Its path is not recorded.
            test: As for `refit`.
            **options: As for `refit`.
        """
        from structsearch.study.refit_request import RefitRequest

        request = RefitRequest.from_study(self._require_database_storage(), data, test, options)
        return Study(request.create_storage(use_database=True, will_run=False)[1])

    def record_failure(self, message: str) -> None:
        """Store the state "failed" for a study whose process ended without recording its state.

        Args:
            message: The cause, which becomes the summary's "error".
        """
        with self.storage.acquire_lease():
            status = get_status(self.storage)
            if status.state is not StudyState.FINISHED:
                self.storage.write({"status": replace(status, state=StudyState.FAILED, error=message).to_dict()})

    def _require_database_storage(self) -> DatabaseStorage:
        from structsearch.storage.database import DatabaseStorage

        if not isinstance(self.storage, DatabaseStorage):
            raise StudyStateError(f"The study '{self.name}' is in memory. Pass `storage` to `search`.")
        return self.storage

    @property
    def database(self) -> Database:
        """The database of a stored study."""
        return self._require_database_storage().database

    @property
    def revision(self) -> str:
        """A cache key for a stored study, as loaded. It changes whenever the trials or the result change."""
        return self._require_database_storage().revision

    def set_queued(self, queued: bool) -> None:
        """Add a stored study to the service's queue, or remove it.

        Args:
            queued: Whether the study waits for a service to run it.
        """
        self._require_database_storage().set_queued(queued)

    def stop(self) -> bool:
        """Request that the study stop, from any thread or process. Return False if it is not running."""
        return self.storage.request_stop()

    def __repr__(self) -> str:
        best = get_model_results(self.storage).get("best")
        best_text = f", best {best.structure} with E {best.composite_error:.4g}" if best else ""
        return f"<Study '{self.name}': {self.state}, {len(self.storage.trials):,} trials{best_text}>"

    def _repr_html_(self) -> str:
        from structsearch.report import render_notebook_html

        return render_notebook_html(self.storage)


def _parse_run_settings(options: dict[str, Any], finish: bool) -> RunSettings:
    from structsearch.settings import RunSettings

    run_settings = RunSettings.from_options(options)
    if finish and run_settings.trials:
        raise InputError("--finish tries no new candidate, so it cannot be combined with --trials.")
    return run_settings


@contextmanager
def _attach_to_interrupt(study: Study) -> Iterator[None]:
    """Attach `study` to a KeyboardInterrupt, which must propagate so that it also ends a loop in the caller."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.study = study  # type: ignore[attr-defined]
        interrupt.add_note("The study so far is this exception's `study`; at a prompt, `sys.last_value.study`.")
        raise


@translate_messages
def search(
    data: Any,
    *,
    test: Any = None,
    cv: Any = None,
    storage: PathLike | bool | None = None,
    progress: StudyCallback | None = None,
    started: float | None = None,
    **options: Any,
) -> Study:
    """Search for a network that predicts a column of a table, and return the `Study`.

    Args:
        data: The table, as a path or a DataFrame; or the path of a TOML study file, which the other arguments override.
        test: A second table, whose rows give the test score and are used for nothing else.
        cv: Your own folds: a scikit-learn splitter, a number of folds, or (training, validation) pairs of row indices.
            A splitter gets the column `group` as its groups.
        storage: A SQLite file, a PostgreSQL URL, or True for the command line's default. By default the study stays in
            memory.
        progress: Called as `progress(storage, stage, fraction_done)` once the study exists, and then as it advances.
        started: The value of `time.time()` from which `time_limit` counts. Default: the time of the call.
        **options: The options of the command `run`, with `_` for `-`. Only `target` is required. The main ones:
            `target`: the column to predict, or a list of columns.
            `task`: "regression" or "classification"; by default inferred from the target.
            `input`, `ignore`: the only columns to use, or columns to exclude.
            `trials`: the number of candidates to try.
            `time_limit`: seconds, or text such as "5m". Without either limit, the table's size sets the budget.
            `holdout`: the fraction of rows for the test score; by default 0.15, or five outer folds below 300 rows.
            `group`: a column whose equal values stay on the same side of every split.
            `weight_column`, `fold_column`: the column with each row's weight, or with its fold.
            `metric`: the score that selection optimizes, such as "mae" or "roc-auc".
            `class_cost`: the cost of missing each class, such as {"fault": 20}.
            `time_column`, `horizon`: the dates of a time series, and the number of steps to forecast.
            `max_weights`: the size of the largest network to try.
            `seed`: the random seed, 0 by default. Without `time_limit`, one seed gives one result.
            `jobs`: the number of workers; by default all cores.

    Raises:
        InputError: The table or an option is invalid.
        KeyboardInterrupt: On Ctrl-C. Its attribute `study` is the stopped study.

    Example:
        study = structsearch.search("concrete.csv", target="strength", time_limit="1m")
        predictions = study.best.predict("new_mixes.csv")
    """
    start_time = started or time.time()
    from structsearch.study.request import StudyRequest

    request = StudyRequest.from_arguments(data, test, None if isinstance(storage, bool) else storage, options)
    request = replace(request, cv=cv)
    return _run_new_study(request, bool(storage or request.database_location), start_time, progress)


def _run_new_study(
    request: StudyRequest, use_database: bool, start_time: float, progress: StudyCallback | None
) -> Study:
    from structsearch.parallel.executor import Executor

    with Executor(request.settings.jobs, request.settings.dask) as executor:
        from structsearch.study.runner import StudyRunner

        problem, study_storage = request.create_storage(use_database=use_database, will_run=True)
        study = Study(study_storage)
        with study_storage.acquire_lease(), _attach_to_interrupt(study):
            StudyRunner(study_storage, executor, start_time, progress).run(problem, request.settings)
    return study


@translate_messages
def create_study(data: Any, *, test: Any = None, storage: PathLike | None = None, **options: Any) -> Study:
    """Validate and store a study as `search` does, but leave it stopped, for any process to resume.

    Args:
        data: The table. It may be an upload: it is never read as a study file, which could name other files, and its
            path is not recorded.
        test: As for `search`.
        storage: As for `load_study`.
        **options: As for `search`.
    """
    from structsearch.settings import Settings
    from structsearch.study.request import StudyRequest

    request = StudyRequest(data, test, storage, Settings.from_options(options))
    _, study_storage = request.create_storage(use_database=True, will_run=False)
    return Study(study_storage)


def _open_database(location: PathLike | None) -> Database:
    from structsearch.storage.connection import Database

    return Database(location)


@translate_messages
def load_study(name: str | None = None, storage: PathLike | None = None) -> Study:
    """Load a study from a database.

    Args:
        name: The study's name. Default: the latest study.
        storage: A SQLite file or a PostgreSQL URL. Default: STRUCTSEARCH_STORAGE, or else structsearch.db.
    """
    from structsearch.storage import studies

    return Study(studies.load_study(_open_database(storage), name))


@translate_messages
def list_studies(storage: PathLike | None = None) -> list[dict[str, Any]]:
    """Return an overview of each stored study, the oldest first, as `list --json` prints them.

    Args:
        storage: A SQLite file or a PostgreSQL URL. Default: STRUCTSEARCH_STORAGE, or else structsearch.db.
    """
    from structsearch.storage import studies

    return [build_overview(study_storage) for study_storage in studies.list_studies(_open_database(storage))]


@translate_messages
def delete_study(name: str, storage: PathLike | None = None) -> None:
    """Delete a study that is not running, and its copy of the table unless another study shares it.

    Args:
        name: The study's name.
        storage: A SQLite file or a PostgreSQL URL. Default: STRUCTSEARCH_STORAGE, or else structsearch.db.
    """
    from structsearch.storage import studies

    studies.delete_study(_open_database(storage), name)


def list_queued_studies(storage: PathLike | None = None) -> list[str]:
    """Return the names of the studies that `Study.set_queued` has queued, the earliest first."""
    from structsearch.storage import studies

    return studies.list_queued_names(_open_database(storage))


def check_storage(storage: PathLike | None = None) -> None:
    """Raise an error unless a study could be created in the database `storage`."""
    from structsearch.storage import studies

    studies.require_available_name(_open_database(storage), None)
