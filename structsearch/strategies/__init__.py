"""The search strategies, by name. Each proposes the candidates to train next, and has a module of its own."""

from structsearch.strategies import (
    cascade,
    feature_selection,
    grow_and_prune,
    large_sample,
    portfolio,
    response_surface,
    size_heuristics,
    sweep,
    tpe,
    unit_pruning,
    weight_pruning,
)
from structsearch.strategies.base import Strategy
from structsearch.strategies.timeseries import feature_search

# A strategy's index here seeds its random stream, so add new strategies at the end.
STRATEGIES = {
    "starters": Strategy(portfolio.propose_tasks, budget_fraction=0.75, trains_teachers=True),
    "large-sample": Strategy(
        large_sample.propose_tasks, large_sample.run_task, budget_fraction=0.07, has_guaranteed_slot=True
    ),
    "optuna": Strategy(tpe.propose_tasks, budget_fraction=0.1, has_guaranteed_slot=True),
    "cascade": Strategy(cascade.propose_tasks, cascade.run_task, budget_fraction=0.02, has_guaranteed_slot=True),
    "formulas": Strategy(size_heuristics.propose_tasks, budget_fraction=0.03, has_guaranteed_slot=True),
    "prune": Strategy(
        unit_pruning.propose_tasks, unit_pruning.run_task, budget_fraction=0.06, has_guaranteed_slot=True
    ),
    "sparse": Strategy(weight_pruning.propose_tasks, weight_pruning.run_task, budget_fraction=0.04),
    "history": Strategy(feature_search.propose_tasks, budget_fraction=2.5, trains_teachers=True),
    "inputs": Strategy(feature_selection.propose_tasks, budget_fraction=0.1),
    "sweep": Strategy(sweep.propose_tasks),
    "variable": Strategy(grow_and_prune.propose_tasks, grow_and_prune.run_task),
    "surface": Strategy(response_surface.propose_tasks),
}
DERIVED_STRATEGY_NAMES = ("committee", "distill")  # these derive their networks from the cross-validated candidates
STRATEGY_NAMES = (*STRATEGIES, *DERIVED_STRATEGY_NAMES)
