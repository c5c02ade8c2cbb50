"""Checks that the user's training options are compatible. Each raises an InputError that gives the reason."""

from collections.abc import Collection, Mapping
from typing import Any

from structsearch.errors import InputError
from structsearch.training.losses import get_loss
from structsearch.training.trainable_activations import require_activation_support
from structsearch.training.trainers import TRAINERS

TRAINER_OPTIONS = tuple(dict.fromkeys(option for trainer in TRAINERS.values() for option in trainer.option_names))


def find_trainers_with_option(option: str) -> list[str]:
    return [name for name, trainer in TRAINERS.items() if option in trainer.option_names]


def require_applicable_options(trainers: Collection[str], options: Mapping[str, Any]) -> None:
    """Reject an option that none of `trainers` reads. `options` is keyed by the public option names.

    Without a trainer every such option is rejected, since it means something else to each trainer of a search.
    """
    specified_options = [option for option in (*TRAINER_OPTIONS, "decay") if options.get(option) is not None]
    if specified_options and not trainers:
        raise InputError(f"--{specified_options[0]} belongs to a trainer. Name one with --trainer.")
    for option in specified_options:
        if option != "decay" and not any(option in TRAINERS[name].option_names for name in trainers):
            raise InputError(
                f"--{option} has no meaning for {' or '.join(trainers)}. "
                f"Leave it out, or choose a trainer that has one: {', '.join(find_trainers_with_option(option))}."
            )
    if "bayes" in trainers and options.get("decay") == 0:
        raise InputError(
            "bayes multiplies the weight decays that it estimates by --decay, so with --decay 0 it equals lm. "
            "Use --trainer lm."
        )


def require_task_support(loss: str | None, activation: str | None, is_classification: bool) -> None:
    """Reject a loss or an activation that does not support the task."""
    get_loss(loss, is_classification)
    require_activation_support(activation, is_classification)
