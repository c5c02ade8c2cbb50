"""Row weights, metrics, class costs and the user's own folds."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference
from sklearn.model_selection import KFold, LeaveOneOut, RepeatedKFold, TimeSeriesSplit

import structsearch
from structsearch import InputError, StructSearchClassifier
from structsearch.data.selection_metrics import build_metric
from structsearch.data.splits import make_cv_splits, make_screening_split
from structsearch.data.targets import Targets
from structsearch.metrics import compute_classification_scores, compute_regression_scores
from structsearch.pipeline.decision_rule import fit_decision_weights
from structsearch.preparation.problem import Problem, prepare_problem
from structsearch.report.figures.precision_recall import compute_precision_recall
from structsearch.settings import Settings

SEARCH_OPTIONS = {"target": "y", "trials": 4, "jobs": 1, "strategy": "formulas"}


def make_table(row_count=400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=row_count), "b": rng.normal(size=row_count)})
    return table.assign(y=10 + table["a"] + 0.1 * rng.normal(size=row_count))


def make_faults(row_count, seed=0):
    """Return the table, and each row's true probability of a fault."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.normal(size=row_count), "b": rng.normal(size=row_count)})
    risks = 1 / (1 + np.exp(4 - 2 * table["a"] - table["b"])).to_numpy()
    return table.assign(y=np.where(rng.random(row_count) < risks, "fault", "ok")), risks


def prepare(table, cv=None, test=None, **options):
    settings = Settings.from_options({"target": "y"} | options)
    return prepare_problem(table, settings, settings.read_options, test, cv)


@pytest.mark.parametrize(
    ("name", "key", "factor", "compute_expected"),
    [
        ("rmse", "rmse", 1, reference.root_mean_squared_error),
        ("mae", "mae", 1, reference.mean_absolute_error),
        ("mape", "mape", 100, reference.mean_absolute_percentage_error),
    ],
)
def test_weighted_regression_metrics_match_scikit_learn(name, key, factor, compute_expected):
    rng = np.random.default_rng(0)
    observed, predicted, weights = rng.normal(5, 2, (50, 1)), rng.normal(5, 2, (50, 1)), rng.exponential(size=50)
    targets, expected = (
        Targets(("y",), None, (5.0,), (2.0,)),
        compute_expected(observed, predicted, sample_weight=weights),
    )
    y = targets.scale_values(observed)
    error = targets.target_scale * build_metric(name, targets, y).compute_error(
        targets.scale_values(predicted), y, weights
    )
    scores = compute_regression_scores(observed, predicted, weights=weights)
    assert [error, scores[key]] == pytest.approx([factor * expected] * 2)
    assert scores["r2"] == pytest.approx(reference.r2_score(observed, predicted, sample_weight=weights))


def test_weighted_classification_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    labels, weights = rng.choice(3, 80, p=[0.6, 0.3, 0.1]), rng.exponential(size=80)
    observed, predicted = np.eye(3)[labels], rng.dirichlet(np.ones(3), 20)[rng.integers(20, size=80)]  # with ties
    targets, options = Targets(("y",), ("a", "b", "c")), {"sample_weight": weights}
    expected = {
        "log_loss": reference.log_loss(labels, predicted, **options),
        "roc_auc": reference.roc_auc_score(labels, predicted, multi_class="ovr", **options),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted.argmax(1), **options),
    }
    scores = compute_classification_scores(observed, predicted, targets.classes, weights)
    for key, score in expected.items():
        error = build_metric(key.replace("_", "-"), targets, observed).compute_error(predicted, observed, weights)
        assert [scores[key], error if key == "log_loss" else 1 - error] == pytest.approx([score] * 2)
    precisions = reference.precision_score(labels, predicted.argmax(1), average=None, **options)
    assert list(scores["precision"].values()) == pytest.approx(precisions)
    precisions, recalls, _ = reference.precision_recall_curve(labels == 2, predicted[:, 2], **options)
    curve = compute_precision_recall(labels == 2, predicted[:, 2], weights)
    np.testing.assert_allclose(curve, [recalls[-2::-1], precisions[-2::-1]])


@pytest.mark.parametrize(("slope", "offset"), [(1, 0), (1.6, 0), (1, -1)])
def test_the_decision_rule_is_near_the_best_threshold_for_miscalibrated_probabilities(slope, offset):
    table, risks = make_faults(3000)
    predicted = 1 / (1 + np.exp(-offset) * (1 / risks - 1) ** slope)
    weights = fit_decision_weights((table[["y"]] == "fault").to_numpy(float), predicted[:, None], np.array([1.0, 20.0]))
    costs = np.where(predicted * weights[1] > (1 - predicted) * weights[0], 1 - risks, 20 * risks)
    assert costs.mean() < 1.05 * np.minimum(1 - risks, 20 * risks).mean()


def test_class_costs_change_the_decisions_but_not_the_probabilities(tmp_path):
    table, (new_rows, risks) = make_faults(2000)[0], make_faults(5000, seed=1)
    study = structsearch.search(table, class_cost={"fault": 20}, **SEARCH_OPTIONS)
    summary = study.summary()
    for point in summary["pareto_front"]:
        model = study.model(point["name"])
        costs = np.where(model.predict(new_rows) == "fault", 1 - risks, 20 * risks)
        assert costs.mean() < 1.05 * np.minimum(1 - risks, 20 * risks).mean()
        assert model.predict_proba(new_rows)[:, 0].mean() == pytest.approx(risks.mean(), rel=0.2)
    counts = summary["best"]["test"]["counts"]["fault"]
    assert f"({counts['correct']} of {counts['observed']} found)" in summary["headline"][0]
    study.report(tmp_path / "report.html")
    assert "Precision-recall curve" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_weights_decide_between_two_populations_in_training_scores_and_intervals():
    table = make_table(800)
    is_heavy = np.arange(len(table)) % 2 == 0
    table = table.assign(y=table["y"] + 2 * ~is_heavy, w=np.where(is_heavy, 1000, 1))
    study = structsearch.search(table, weight_column="w", **SEARCH_OPTIONS | {"strategy": ["formulas", "distill"]})
    assert study.best.inputs == ["a", "b"]
    for point in study.summary()["pareto_front"]:
        rows = study.model(point["name"]).predictions(table[is_heavy], interval=0.9)
        assert abs((rows["y_predicted"] - rows["y"]).mean()) < 0.05
        assert 0.8 < 1 - rows["y_abnormal"].mean() < 0.97
        assert point["test"]["rmse"] < 0.2 and point["validation_error"] < 0.2


def test_mae_predicts_the_median_of_skewed_noise():
    table = make_table(1500)
    table["y"] += np.random.default_rng(1).exponential(size=len(table))
    model = structsearch.search(table, metric="mae", **SEARCH_OPTIONS).best
    assert np.mean(table["y"] > model.predict(table)) == pytest.approx(0.5, abs=0.04)  # the mean gives 0.37


def test_a_fold_column_gives_the_folds_and_the_test_rows_and_survives_storage():
    table = make_table().assign(fold=np.resize(["1", "2", "3", "train", "Test"], 400))
    problem = Problem.from_dict(prepare(table, fold_column="fold").to_dict())
    folds, dataset = table["fold"].to_numpy()[problem.source_row_indices], problem.search_dataset
    assert list(folds[problem.search_row_count :]) == ["Test"] * 80
    splits = make_cv_splits(dataset, 5, np.random.default_rng(0))
    assert [list(folds[split.validation_indices]) for split in splits] == [[name] * 80 for name in "123"]
    for split in [*splits, make_screening_split(dataset, 1000, np.random.default_rng(0))]:
        assert set(folds[split.training_indices]) == {"1", "2", "3", "train"} - set(folds[split.validation_indices])


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(4, gap=5)])
def test_a_splitter_gives_exactly_its_splits(cv):
    table = make_table()
    problem = prepare(table, cv)
    splits = make_cv_splits(problem.search_dataset, 2, np.random.default_rng(0))
    for split, (training_indices, validation_indices) in zip(splits, cv.split(table), strict=True):
        assert sorted(problem.source_row_indices[split.training_indices]) == list(training_indices)
        assert sorted(problem.source_row_indices[split.validation_indices]) == list(validation_indices)


def test_many_folds_are_merged_and_validate_each_row_once():
    splits = make_cv_splits(prepare(make_table(60), LeaveOneOut()).search_dataset, 5, np.random.default_rng(0))
    assert len(splits) == 20
    assert sorted(np.concatenate([split.validation_indices for split in splits])) == list(range(60))


def test_the_classifier_takes_weights_groups_and_costs():
    table, _ = make_faults(300)
    X, y = table[["a", "b"]], np.where(table["y"] == "fault", 1, 0)
    y[:5], weights = 2, np.arange(300) >= 5  # a class without weight
    classifier = StructSearchClassifier(trials=4, cv=3, options={"class_cost": {1: 20}, "strategy": "formulas"})
    classifier.fit(X, y, sample_weight=weights, groups=np.arange(300) // 10)
    assert classifier.study_.summary()["split"]["kind"] == "group"
    assert not classifier.predict_proba(X)[:, 2].any()
    assert classifier.predict(X).tolist() == classifier.model_.predict(X).tolist()
    assert classifier.predict(X).sum() > 2 * classifier.predict_proba(X).argmax(1).sum()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"w": [1, -2]}, {"weight_column": "w"}, "Row 2 .* the negative weight -2"),
        ({"w": [1, np.nan]}, {"weight_column": "w"}, "Row 2 .* no finite weight"),
        ({"w": [0]}, {"weight_column": "w"}, "Every weight .* is zero"),
        ({"y": ["ok", "fault"]}, {"class_cost": "falt=3"}, "no class 'falt'"),
        ({"y": ["ok", "fault"]}, {"class_cost": "fault=-3"}, "positive number"),
        ({}, {"class_cost": "fault=3"}, "needs classes"),
        ({}, {"metric": "roc-auc"}, "holds numbers"),
        ({"y": range(7)}, {"metric": "mape", "task": "regression"}, "is 0 in"),
        ({"f": ["a", None]}, {"fold_column": "f"}, "Row 2 .* an empty fold"),
        ({"f": ["a", "b", "c"], "w": [1, 1, 0]}, {"fold_column": "f", "weight_column": "w"}, "fold 'c' .* is empty"),
        ({"f": ["a"]}, {"fold_column": "f"}, "0 rows to train on"),
        ({"f": ["a", "b", "test"]}, {"fold_column": "f", "holdout": 0.2}, "marks the test rows"),
        ({"f": ["a", "b"], "g": ["p", "q", "r"]}, {"fold_column": "f", "group": "g"}, "same 'g'"),
        ({}, {"cv": [(range(50), [])]}, "fold 1 of cv is empty"),
        ({}, {"cv": [(range(50), [3])]}, "both trained on and validated on"),
        ({}, {"cv": "five"}, "cv cannot split"),
        ({}, {"cv": RepeatedKFold()}, "share validation rows"),
    ],
)
def test_invalid_input_gets_one_message_and_leaves_no_study(columns, options, message, tmp_path):
    table = make_table(100).assign(**{name: np.resize(values, 100) for name, values in columns.items()})
    with pytest.raises(InputError, match=message):
        structsearch.search(table, storage=tmp_path / "studies.db", **SEARCH_OPTIONS | options)
    assert not (tmp_path / "studies.db").exists() or not structsearch.list_studies(tmp_path / "studies.db")
