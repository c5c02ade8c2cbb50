from structsearch.pipeline.scheduler import RoundScheduler
from structsearch.pipeline.screening import Screening
from structsearch.strategies import STRATEGIES


def test_the_first_round_is_the_linear_network_and_the_portfolio(make_context):
    linear, *others = RoundScheduler(make_context(), 0, 5.0, None).plan_tasks()
    assert linear.strategy == "linear" and not linear.config.hidden_layer_sizes
    assert {task.strategy for task in others} == {"starters"}
    assert [task.cost for task in others] == sorted((task.cost for task in others), reverse=True)


def test_a_round_keeps_within_its_trial_slots_and_repeats_no_configuration(make_context):
    context = make_context(max_trials=5)
    Screening(context).run()
    tasks = RoundScheduler(context, 9, 5.0, 3).plan_tasks()
    assert 0 < sum(task.max_trials for task in tasks) <= 3
    single_configs = {task.config for task in tasks if not STRATEGIES[task.strategy].is_multi_trial}
    assert not single_configs & {trial.config for trial in context.storage.trials}


def test_a_tiny_budget_still_gives_each_guaranteed_strategy_a_task(make_context):
    context = make_context(max_trials=3)
    Screening(context).run()
    owed = {"large-sample", "optuna", "cascade", "formulas"}
    owed -= {trial.strategy for trial in context.storage.trials}
    assert owed and owed <= {task.strategy for task in RoundScheduler(context, 9, 1e-3, None).plan_tasks()}
