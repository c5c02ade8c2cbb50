"""The portfolio of initial configurations, as data. They were selected on the benchmark's tuning tables.

Tables tend to be of one of three kinds, and each kind has a list of entries, the most useful first. Widths and bin
counts are for REFERENCE_ROW_COUNT rows; `portfolio` scales them to the table and the budget.
"""

from typing import Any, NamedTuple

REFERENCE_ROW_COUNT = 1000


class PortfolioEntry(NamedTuple):
    is_minibatch: bool  # or else second-order
    hidden_layer_sizes: tuple[int, ...]
    overrides: dict[str, Any]  # of the fields of MINIBATCH_CONFIG or SECOND_ORDER_CONFIG
    scales_with_rows: bool = True  # False for entries that are meant to stay small enough for `compact`


def _make_minibatch(*hidden_layer_sizes: int, scales_with_rows: bool = True, **overrides: Any) -> PortfolioEntry:
    return PortfolioEntry(True, hidden_layer_sizes, overrides, scales_with_rows)


def _make_second_order(*hidden_layer_sizes: int, scales_with_rows: bool = True, **overrides: Any) -> PortfolioEntry:
    return PortfolioEntry(False, hidden_layer_sizes, overrides, scales_with_rows)


def _make_embedding(size: int, bin_count: int, frequency: float) -> dict[str, Any]:
    return {"embedding_size": size, "bin_count": bin_count, "embedding_frequency": frequency}


_ADAM: dict[str, Any] = {"trainer": "adam", "learning_rate": 0.01}

PORTFOLIO = {
    # The target has thresholds or local detail, which a learned function of each column can represent.
    "detailed": (
        _make_minibatch(48, 48, **_make_embedding(3, 16, 1), group_lasso=0.1, weight_decay=0.15, max_epochs=50),
        _make_minibatch(
            48, 48, **_make_embedding(3, 48, 6), group_lasso=0.1, weight_decay=0.15, learning_rate=0.015, max_epochs=50
        ),
        _make_minibatch(
            56, 56, 56, bin_count=3, dropout=0.07, group_lasso=0.1, weight_decay=0.2, learning_rate=0.015, max_epochs=40
        ),
        _make_minibatch(
            48,
            48,
            bin_count=12,
            input_noise=0.06,
            dropout=0.05,
            group_lasso=0.12,
            weight_decay=0.15,
            learning_rate=0.025,
            max_epochs=50,
        ),
        _make_minibatch(
            48,
            48,
            **_make_embedding(3, 32, 3),
            dropout=0.15,
            input_noise=0.05,
            group_lasso=0.2,
            weight_decay=0.2,
            max_epochs=50,
        ),
        _make_minibatch(48, 48, **_make_embedding(3, 16, 1), group_lasso=0.05, max_epochs=150),
        _make_minibatch(48, 48, 48, **_make_embedding(1, 24, 0), dropout=0.05, group_lasso=0.1, weight_decay=0.2),
        _make_minibatch(48, 48, bin_count=100, input_dropout=0.1, group_lasso=0.1, max_epochs=30),
        _make_minibatch(96, bin_count=8, input_noise=0.04, group_lasso=0.05, learning_rate=0.03, max_epochs=70),
        _make_minibatch(
            64, 64, **_make_embedding(4, 64, 12), dropout=0.1, group_lasso=0.1, learning_rate=0.01, max_epochs=40
        ),
    ),
    # The target is a smooth function with little noise.
    "smooth": (
        _make_second_order(8, skip_connections=True, weight_decay=1.5),
        _make_minibatch(32, 32, 32, **_make_embedding(1, 16, 0), activation="tanh", group_lasso=0.1, max_epochs=80),
        _make_second_order(10, 5),
        _make_minibatch(64, 64, 64, dropout=0.03, weight_decay=0.2, max_epochs=50),
        _make_second_order(5, 3, bin_count=5),
        _make_second_order(6, encoding="compressed", skip_connections=True, component_count=20, whiten=True),
        _make_minibatch(32, 32, 32, activation="tanh", group_lasso=0.05),
        _make_second_order(16, 8, encoding="compressed"),
        _make_minibatch(64, 64, activation="tanh", max_epochs=120),
        _make_second_order(8, bin_count=3),
        _make_second_order(16, skip_connections=True, max_epochs=100),
        _make_second_order(6, 4, 3),
    ),
    # Noise is most of the error, so regularization decides.
    "noisy": (
        _make_minibatch(32, 16, **_make_embedding(2, 12, 0.7), group_lasso=0.6, learning_rate=0.03, max_epochs=50),
        _make_minibatch(32, activation="tanh", bin_count=8, group_lasso=0.4, max_epochs=35),
        _make_second_order(4, encoding="compressed", weight_decay=3.0),
        _make_minibatch(
            64,
            64,
            **_ADAM,
            bin_count=8,
            dropout=0.3,
            input_dropout=0.15,
            group_lasso=0.25,
            weight_decay=0.3,
            max_epochs=40,
        ),
        _make_second_order(bin_count=4, max_epochs=12),
        _make_minibatch(10, activation="tanh", group_lasso=0.5, max_epochs=40, scales_with_rows=False),
        _make_minibatch(
            128, **_ADAM, bin_count=8, dropout=0.3, input_dropout=0.2, group_lasso=0.05, weight_decay=0.5, max_epochs=14
        ),
        _make_minibatch(64, 64, dropout=0.2, input_dropout=0.2, weight_decay=0.5, max_epochs=30),
        _make_minibatch(64, 64, bin_count=8, dropout=0.2, group_lasso=0.5, max_epochs=16),
    ),
}
