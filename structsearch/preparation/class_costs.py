"""The cost of missing each class, and the decision rule that true probabilities would call for."""

from dataclasses import replace

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.targets import Targets
from structsearch.errors import InputError, make_unknown_name_error
from structsearch.metrics import compute_class_fractions
from structsearch.settings import Settings


def assign_class_costs(targets: Targets, settings: Settings, y: FloatArray, weights: FloatArray | None) -> Targets:
    """Return `targets` with the costs of --class-cost, which are also its decision weights.

    Without that option, balanced accuracy counts each class's errors by the inverse of its frequency in `y`.
    """
    if not settings.class_cost:
        if settings.metric != "balanced-accuracy" or targets.classes is None:
            return targets
        fractions = compute_class_fractions(y, weights)
        inverse_fractions = 1 / np.where(fractions > 0, fractions, 1)
        return replace(targets, decision_weights=tuple(inverse_fractions.tolist()))
    if targets.classes is None:
        raise InputError(
            f"--class-cost needs classes, but '{targets.names[0]}' holds numbers. Add --task classification if they "
            "are codes."
        )
    costs_by_index: dict[int, float] = {}
    for label, cost in settings.costs_by_label.items():
        index = targets.find_class_index(label)
        if index is None:
            raise make_unknown_name_error("class", label, targets.label_texts)
        if index in costs_by_index:
            raise InputError(f"--class-cost names the class '{label}' twice. Give each class one cost.")
        costs_by_index[index] = cost
    costs = tuple(costs_by_index.get(index, 1.0) for index in range(len(targets.classes)))
    return replace(targets, class_costs=costs, decision_weights=costs)
