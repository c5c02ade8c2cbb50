import pandas as pd

from studies.benchmarks.accuracy.results import append_rows, read_rows
from studies.benchmarks.accuracy.summary import summarize_results


def make_row(model, table, split, error):
    costs = {"seconds": 20.0, "peak_megabytes": 200, "weights": 50, "core_share": 1.0}
    return {"contender": model, "model": model, "table": table, "split": split, "error": error, **costs}


def test_ratios_use_the_latest_results_on_shared_splits_only(tmp_path):
    path = tmp_path / "results.jsonl"
    append_rows(
        path,
        [make_row("mlp-20", "yacht", 0, 4.0), make_row("mlp-20", "yacht", 1, 99.0), make_row("mlp-20", "wine", 0, 1.0)],
    )
    append_rows(path, [make_row("best-20", "yacht", 0, 77.0), make_row("best-20", "wine", 0, 2.0)])
    append_rows(path, [make_row("best-20", "yacht", 0, 0.5)])
    summary = summarize_results(pd.DataFrame(read_rows(path)), pd.Series())
    assert "| tune | 1 | 1 | 0.125 | 1 | 1 | 1 | 0.125 | 0.125 | 1 | met |" in summary
    assert "| confirm | 1 | 0 | 2 | 1 | 1 | 1 | 2 | 2 | 1 | missed |" in summary
    assert "| all | 2 | 1 | 0.5 | 1 | 1 | 1 | 1.06 | 2 | 1 | met |" in summary


def test_results_with_another_row_limit_are_kept_apart(tmp_path):
    path = tmp_path / "results.jsonl"
    append_rows(path, [make_row("catboost", "yacht", 0, 1.0), make_row("catboost", "yacht", 0, 2.0) | {"max_rows": 50}])
    assert [[row["error"] for row in read_rows(path, limit)] for limit in (None, 50, 99)] == [[1], [2], []]


def test_operon_is_compared_with_the_median_over_splits():
    scores = {"210_cloud": [0.1, 0.8, 0.9], "594_fri_c2_100_5": [0.5]}
    rows = [
        make_row("best-100-weights", table, split, 1.0) | {"r_squared": score}
        for table in scores
        for split, score in enumerate(scores[table])
    ]
    summary = summarize_results(pd.DataFrame(rows), pd.Series(0.75, list(scores)))
    assert "1 of 1 real tables and 0 of 1 synthetic ones. Five of every six: missed" in summary
