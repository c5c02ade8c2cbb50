"""The trainers, by name."""

from functools import partial

from structsearch.training.trainers.base import Trainer, wrap_single_optimizer
from structsearch.training.trainers.bayesian_lm import run_bayesian_lm
from structsearch.training.trainers.classical import adaptive_rate, annealed, balanced, momentum, smoothed
from structsearch.training.trainers.classical.conjugate_gradient import run_annealed_cg, run_cg
from structsearch.training.trainers.classical.coordinate import run_coordinate_descent
from structsearch.training.trainers.classical.gradient_descent import (
    UpdateBuilder,
    build_fixed_rate_update,
    make_optimizer,
)
from structsearch.training.trainers.classical.rprop import run_rprop
from structsearch.training.trainers.lm import run_lm, run_variable_lm
from structsearch.training.trainers.minibatch.adam import Adam
from structsearch.training.trainers.minibatch.descent import descend
from structsearch.training.trainers.minibatch.soap import Soap


def _make_descent_trainer(
    build_update: UpdateBuilder,
    option_names: tuple[str, ...] = ("rate", "momentum"),
    *,
    default_epochs: int = 1000,
    is_non_monotone: bool = False,
    gradients_per_epoch: float = 1.0,
) -> Trainer:
    optimizer = wrap_single_optimizer(make_optimizer(build_update))
    return Trainer(optimizer, "full-batch", default_epochs, option_names, is_non_monotone, gradients_per_epoch)


TRAINERS = {
    "gd": _make_descent_trainer(build_fixed_rate_update, ("rate",), default_epochs=3000),
    "momentum": _make_descent_trainer(momentum.build_momentum_update),
    "momentum2": _make_descent_trainer(momentum.build_two_step_momentum_update),
    "momentum-gradients": _make_descent_trainer(momentum.build_gradient_momentum_update, default_epochs=3000),
    "history": _make_descent_trainer(momentum.build_exponential_momentum_update),
    "adaptive-rate": _make_descent_trainer(adaptive_rate.AdaptiveRateUpdate),
    "multi-rate": _make_descent_trainer(adaptive_rate.build_delta_bar_delta_update, ("rate",), is_non_monotone=True),
    "polyak": _make_descent_trainer(adaptive_rate.build_polyak_update, (), is_non_monotone=True),
    "rprop": Trainer(wrap_single_optimizer(run_rprop), "full-batch", 500, ("rate",)),
    "coordinate": Trainer(wrap_single_optimizer(run_coordinate_descent), "full-batch", 150, is_coordinate_wise=True),
    "balanced": _make_descent_trainer(balanced.build_balanced_update),
    "balanced-activation": _make_descent_trainer(balanced.build_balanced_activation_update),
    "smoothed": _make_descent_trainer(smoothed.build_smoothed_update),
    "smoothed-relaxed": _make_descent_trainer(smoothed.build_relaxed_smoothed_update, gradients_per_epoch=2.0),
    "smoothed-annealed": _make_descent_trainer(smoothed.build_annealed_smoothed_update),
    "annealed": _make_descent_trainer(annealed.build_annealed_update, is_non_monotone=True),
    "cg": Trainer(wrap_single_optimizer(run_cg), "full-batch", 300, gradients_per_epoch=1.6),
    "cg-annealed": Trainer(
        wrap_single_optimizer(run_annealed_cg), "full-batch", 300, is_non_monotone=True, gradients_per_epoch=1.6
    ),
    "lm": Trainer(wrap_single_optimizer(run_lm), "second-order", 100, ("damping", "theta")),
    "lm-variable": Trainer(wrap_single_optimizer(run_variable_lm), "second-order", 100, ("damping", "theta", "alpha")),
    "bayes": Trainer(wrap_single_optimizer(run_bayesian_lm), "second-order", 100),
    "adam": Trainer(partial(descend, make_optimizer=Adam), "mini-batch", 200, ("rate",)),
    "soap": Trainer(partial(descend, make_optimizer=Soap), "mini-batch", 100, ("rate",)),
}
