"""The numbers that decide how a search spends its budget. Costs are in nominal seconds (see `training.cost`)."""

import math
from dataclasses import dataclass

from structsearch.data.dataset import Dataset


@dataclass(frozen=True)
class SearchPolicy:
    # The default budget.
    cost_for_1000_rows: float = 10.0
    row_exponent: float = 0.7
    min_cost: float = 4.0
    tiny_row_count: int = 60  # up to this many rows, as in a designed experiment, more trials only select noise
    tiny_cost: float = 1.2
    max_cost: float = 450.0
    reference_width: float = 30.0  # columns times √outputs, above which the budget grows
    width_exponent: float = 0.3
    reference_trial_count: int = 45  # the value of --trials that gets the default budget
    trial_scale_range: tuple[float, float] = (0.15, 4.0)
    full_batch_scale: float = 3.0  # for a trainer that needs hundreds of epochs

    # The stages, as fractions of the budget.
    screening_fraction: float = 0.33
    large_screening_fraction: float = 0.15  # a subsample ranks the candidates only roughly
    large_row_count: int = 5000
    distillation_fraction: float = 0.25  # taken from screening and cross-validation in proportion
    refit_start_fraction: float = 0.94  # less `refit_fraction` for each refit
    refit_fraction: float = 0.07
    outer_fold_scale: float = 0.35  # of the default budget, for the search on each outer fold

    # Under a time limit.
    planned_time_fraction: float = 0.95  # of a stage's time, since the throughput varies
    max_sizing_workers: int = 4  # more workers allow more candidates, but hardly longer ones
    search_time_fraction: float = 0.97  # the rest is for evaluating and saving
    min_search_time_fraction: float = 0.7
    min_search_seconds: float = 0.15  # granted even if checking the table has used up the limit
    calibration_seconds: float = 0.04
    importance_seconds_per_column: float = 0.001
    time_fraction_before_outer_folds: float = 0.4
    random_split_time_fraction: float = 0.08
    cv_reserve_factor: float = 1.6  # on the cost of cross-validation: the refits, and a margin
    min_spare_time_fraction: float = 0.08  # below which the screening is not extended
    screening_extension_fraction: float = 0.6  # of the spare time
    full_cv_cost_fraction: float = 0.35  # of `compute_table_cost`; a shorter search has proportionally fewer folds
    single_split_cost_fraction: float = 0.18  # likewise; below it, see `SearchContext.is_single_split`
    max_single_split_cost: float = 5.0
    single_split_row_range: tuple[int, int] = (800, 50_000)  # fewer validate too noisily; more need a subsample
    single_split_refit_fraction: float = 0.09  # beyond `refit_fraction`
    max_candidate_time_fraction: float = 0.8  # of the time left, that cross-validating one candidate may take

    # Screening.
    screening_half_range: tuple[int, int] = (2500, 25_000)  # the limit on the rows in each half: an eighth, clipped
    min_round_count: int = 4  # so that later rounds can build on earlier ones
    incumbent_reward: float = 1.5  # a factor on the budget fraction of a strategy that holds a best trial
    named_strategy_fraction: float = 0.1  # for a strategy that runs only when named
    max_task_overrun: float = 1.5  # times its strategy's budget
    multi_trial_slot_fraction: float = 0.15  # of the remaining trials, for one task among other strategies
    trials_per_round_growth: int = 200
    max_round_growth: int = 4
    screening_done_fraction: float = 0.96  # a round for less than the rest would leave workers idle
    min_round_time_ratio: float = 0.6  # of the time left to a trial's mean time; a round in less would be cut short
    screening_fraction_range: tuple[float, float] = (0.55, 1.6)  # see `Screening._needs_more_trials`
    gain_range: tuple[float, float] = (0.01, 0.12)  # likewise
    max_empty_rounds: int = 3  # in a row, after which the strategies count as exhausted
    max_initial_failures: int = 5

    # Cross-validation.
    repeated_cv_min_cost: float = 3.5  # the budget from which a small table gets ten folds instead of five
    max_residual_rows: int = 2000  # of the screening split, on which trials are compared as members of an ensemble
    restart_error_ratio: float = 1.1  # of a fold's training error to the screening's validation error
    max_fallback_error_ratio: float = 1.05  # see `cross_validation._is_best_candidate_missing`
    max_stacked_rows: int = 5000

    # Distillation.
    student_validation_rows: int = 300  # students are validated on as many folds as give this many rows
    max_student_folds: int = 3
    student_effort_range: tuple[float, float] = (0.7, 1.4)  # see `students._estimate_effort`
    max_distillation_cost_factor: float = 1.5  # on the stage's default budget; the limit in a long search
    small_table_distillation_cost: float = 6.0  # replaces a lower default budget in that limit
    min_student_fold_cost: float = 0.6  # in the default budget
    observed_student_ratio_weight: float = 0.25  # see `estimate_error_ratio`; students are validated on few rows
    plain_student_fraction: float = 0.2  # of the stage's budget
    pruned_student_fraction: float = 0.6  # likewise, at most
    max_student_parameters: int = 2000
    max_student_importance_rows: int = 20_000
    teacher_refit_time_fraction: float = 0.6  # under a time limit; the rest is for its students

    # The ensemble and the refit.
    min_network_gain: float = 0.001  # of the squared error, for one more network in an ensemble
    min_trials_for_ensemble: int = 4
    max_ensemble_parameters: int = 250_000
    max_ensemble_size: int = 16  # networks
    max_ensemble_multiplier: int = 3  # see `SearchContext.ensemble_multiplier`
    refit_planned_fraction: float = 0.8
    refit_cost_factor: float = 1.2  # a refit has more rows than a fold
    max_refit_error_ratio: float = 1.1  # a refit that raises the training error by more has failed
    underfit_excess: float = 0.2  # of the squared validation error; see `refit.drop_underfit_members`

    def compute_table_cost(self, dataset: Dataset, min_cost: float = 0.0) -> float:
        """Return the cost that suits the table's size. `min_cost` applies before the factor for its width."""
        cost = max(self.cost_for_1000_rows * (len(dataset) / 1000) ** self.row_exponent, min_cost)
        return min(cost * self._compute_width_factor(dataset), self.max_cost)

    def _compute_width_factor(self, dataset: Dataset) -> float:
        width = dataset.x.shape[1] * math.sqrt(dataset.y.shape[1])
        return max(1.0, width / self.reference_width) ** self.width_exponent

    def compute_default_cost(self, dataset: Dataset) -> float:
        """Return the budget of a search without limits."""
        if len(dataset) <= self.tiny_row_count:
            return self.tiny_cost * self._compute_width_factor(dataset)
        return self.compute_table_cost(dataset, self.min_cost)

    def compute_stage_ranges(
        self, row_count: int, refit_count: int, distillation_fraction: float, cross_validates: bool = True
    ) -> dict[str, tuple[float, float]]:
        """Return the fractions of the budget between which each stage runs, by the stage's stored name."""
        screening_end = self.large_screening_fraction if row_count > self.large_row_count else self.screening_fraction
        refit_start = self.refit_start_fraction - self.refit_fraction * refit_count
        refit_start -= 0.0 if cross_validates else self.single_split_refit_fraction
        cv_end = refit_start - distillation_fraction
        screening_end = screening_end * cv_end / refit_start if cross_validates else cv_end
        return {
            "screening": (0.0, screening_end),
            "finals": (screening_end, cv_end),
            "distillation": (cv_end, refit_start),
            "refit": (refit_start, 1.0),
        }


DEFAULT_POLICY = SearchPolicy()
