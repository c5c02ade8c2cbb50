"""The confusion matrix of the out-of-sample predictions."""

import numpy as np

from structsearch.array_types import IndexArray
from structsearch.metrics import expand_binary_probabilities
from structsearch.report.data import ReportData

UNKNOWN_CLASS_LABEL = "(not in training)"


def compute_confusion_matrix(data: ReportData) -> tuple[list[str], IndexArray]:
    """Return the labels of the observed classes, and the row counts with shape (observed, predicted).

    The classes that occur only in a --test table share one additional row.
    """
    classes = list(data.schema.targets.classes or ())
    one_hot = expand_binary_probabilities(data.out_of_sample.observed)
    observed_codes = np.where(one_hot.max(1) < 1, len(classes), one_hot.argmax(1))
    predicted_codes = data.picked_predictions.schema.targets.choose_classes(data.out_of_sample.predicted)
    labels = classes + [UNKNOWN_CLASS_LABEL] * int(observed_codes.max() == len(classes))
    counts = np.bincount(observed_codes * len(classes) + predicted_codes, minlength=len(labels) * len(classes))
    return labels, counts.reshape(len(labels), -1)
