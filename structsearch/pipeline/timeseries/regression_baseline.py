"""The hydrostatic-season-time regression of each gauge, as a baseline."""

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.gauges import find_gauge_rows
from structsearch.data.splits import OUTER_FOLD_COUNT, make_folds
from structsearch.fitting.timeseries.additive_regression import AdditiveRegression, choose_hst_terms
from structsearch.fitting.timeseries.gauge_fitting import extract_gauge_dataset
from structsearch.preparation.problem import Problem


def predict_hst(problem: Problem, row_indices: IndexArray) -> FloatArray:
    """Predict the test rows from the search rows, and each fold's rows from the rows before that fold."""
    dataset, search_row_count = problem.full_dataset, problem.search_row_count
    blocks = [(search_row_count, len(dataset))]
    if row_indices.min() < search_row_count:
        folds = make_folds(problem.search_dataset, OUTER_FOLD_COUNT, np.random.default_rng(0))  # they draw nothing
        blocks = [(len(fold.training_indices), int(fold.validation_indices.max()) + 1) for fold in folds]
    predicted = np.zeros_like(dataset.y)
    for gauge, rows in find_gauge_rows(problem.schema, dataset.x, dataset.y).items():
        for block in blocks:
            start, stop = np.searchsorted(rows, block).tolist()
            if 0 < start < stop:
                training, center, scale = extract_gauge_dataset(dataset, rows[:start], gauge.output_index, start)
                outputs = AdditiveRegression.fit(choose_hst_terms(training), training).predict(
                    dataset.x[rows[start:stop]]
                )
                predicted[rows[start:stop], gauge.output_index] = center + scale * outputs
    return predicted[row_indices]
