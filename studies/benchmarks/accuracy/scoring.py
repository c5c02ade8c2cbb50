"""Test errors. `error` is the one that ratios are taken of."""

import numpy as np
import pandas as pd


def score_values(predicted: np.ndarray, actual: pd.DataFrame, train: pd.DataFrame) -> dict[str, float]:
    """RMSE and mean R². With several targets, each is divided by its standard deviation in the training rows."""
    residuals = np.reshape(predicted, actual.shape) - actual.to_numpy(float)
    r_squared = (1 - np.mean(residuals**2, 0) / actual.var(ddof=0)).mean()
    if actual.shape[1] > 1:
        residuals /= train[actual.columns].std().to_numpy()
    return {"error": float(np.sqrt(np.mean(residuals**2))), "r_squared": float(r_squared)}


def score_classes(probabilities: np.ndarray, classes: list[str], actual: pd.Series) -> dict[str, float]:
    """The error rate and the probabilities' RMSE. `error` adds half a misclassified row, so it is never zero."""
    predicted = pd.DataFrame(probabilities, columns=classes)
    error_count = int((predicted.idxmax(axis=1).to_numpy() != actual.to_numpy()).sum())
    residuals = predicted.sub(pd.get_dummies(actual.to_numpy(), dtype=float), fill_value=0).to_numpy()
    return {
        "error": (error_count + 0.5) / len(actual),
        "error_rate": error_count / len(actual),
        "probability_rmse": float(np.sqrt(np.mean(residuals**2))),
    }
