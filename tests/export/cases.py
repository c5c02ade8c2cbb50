"""Models with random weights, and raw rows to evaluate them on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from structsearch.data.column_values import encode_categories
from structsearch.data.encoding import ENCODINGS, ColumnStatistics, Encoding
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.data.timeseries.spec import LAG_TOLERANCE, DerivedFeature, TimeSeriesSpec
from structsearch.data.timeseries.time_axis import to_days
from structsearch.model.factory import build_model
from structsearch.model.model import Model
from structsearch.model.predictor import Predictor, build_ensemble
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import build_layered_network
from structsearch.network.transforms import append_link, keep_weights

ROW_COUNT = 24
SIMPLE_NAMES = ("pressure", "strain", "dose", "soil", "gears", "sealed")
SPECIAL_NAMES = ('mass */ "ct"', "深度 %", "class", "=1+1", "prediction", "it's /* ??/\n%{ $x \\")
LABELS = ("clay", "Clay", "砂土", "=2+2", 'a*/"b"??/', "c*", "007", "it's\\")
CLASSES = ("=1+1", "安全", 'it\'s */ "ok"', "10")
HIDDEN_ACTIVATIONS = [name for name, activation in ACTIVATIONS.items() if activation.is_hidden]


class ExportCase(NamedTuple):
    model: Model
    frame: pd.DataFrame  # with missing values, unseen categories, and values far outside the training range


def _make_frame(rng, names, row_count):
    columns = [
        rng.normal(1e4, 300, row_count),
        rng.normal(1e-3, 2e-4, row_count),
        np.where(rng.random(row_count) < 0.2, np.nan, rng.lognormal(0, 1.5, row_count)),
        rng.choice(np.array([*LABELS, None], object), row_count),
        rng.choice([4.0, 6.0, 8.5], row_count),
        rng.random(row_count) < 0.5,
    ]
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def _make_input_columns(names):
    categories = (None, None, None, LABELS, ("4", "6", "8.5"), ("False", "True"))
    return [Column(name, labels) for name, labels in zip(names, categories, strict=True)]


def _encode_inputs(frame, inputs):
    return np.column_stack(
        [
            encode_categories(frame[column.name], column.categories) if column.categories else frame[column.name]
            for column in inputs
        ]
    )


def _make_targets(output_count, class_count, use_special_names, is_constrained=False):
    if is_constrained:
        return Targets(
            ("yield", "heading", "depth", "phase"),
            centers=(50.0, 5.0, 0.0, 0.1, -3.0, 0.0),
            scales=(90.0, 40.0, 2.0, 1.0, 40.0, 1.0),
            bounds=((0.0, 100.0), (0.0, 360.0), (None, -1e-5), (-np.pi, np.pi)),
            circular_indices=(1, 3),
        )
    names = ("=SUM(A1) */", "水位", "while") if use_special_names else ("strength", "slump", "flow")
    if class_count:
        return Targets(names[:1], (CLASSES if use_special_names else ("a", "b", "c", "d"))[:class_count])
    return Targets(names[:output_count], None, (500.0, -3.0, 1e6)[:output_count], (12.0, 0.01, 4e4)[:output_count])


def make_random_predictor(
    rng,
    column_statistics,
    targets,
    hidden_layer_sizes=(5,),
    activation="tanh",
    encoding="standard",
    keep_fraction=1.0,
    link=None,
    columns=None,
    **connection_options,
):
    input_encoding = Encoding.from_statistics(column_statistics, encoding, 4, columns)
    network = build_layered_network(
        len(input_encoding), hidden_layer_sizes, targets.output_count, activation, **connection_options
    )
    blocks = tuple(
        replace(
            block,
            weights=rng.normal(0, len(block.sources) ** -0.5, block.weights.shape),
            bias=rng.normal(0, 0.5, block.unit_count),
        )
        for block in network.blocks
    )
    network = replace(network, blocks=blocks)
    if keep_fraction < 1:
        network = keep_weights(network, rng.random(network.parameter_count) < keep_fraction)
    if link:
        network = append_link(
            network, link, rng.uniform(0.2, 1, targets.output_count), rng.normal(size=targets.output_count)
        )
    return Predictor(input_encoding, network, targets.classes is not None, "random")


def _make_model(rng, inputs, x, targets, members, spec=None):
    inputs = tuple(column.with_statistics(values) for column, values in zip(inputs, x.T, strict=False))
    category_counts = [len(column.categories or ()) for column in inputs] + [0] * (x.shape[1] - len(inputs))
    column_statistics = [
        ColumnStatistics.from_values(values, count) for values, count in zip(x.T, category_counts, strict=True)
    ]
    predictors = [make_random_predictor(rng, column_statistics, targets, **member) for member in members]
    return build_model(
        Schema(inputs, targets, spec), build_ensemble(predictors, np.full(len(members), 1 / len(members)))
    )


def make_table_case(*members, seed=0, output_count=1, class_count=0, use_special_names=False, is_constrained=False):
    rng, names = np.random.default_rng(seed), SPECIAL_NAMES if use_special_names else SIMPLE_NAMES
    inputs = _make_input_columns(names)
    x = _encode_inputs(_make_frame(rng, names, 200), inputs)
    frame = _make_frame(rng, names, ROW_COUNT)
    frame.iloc[0, 0], frame.iloc[1, 3], frame.iloc[2, 4], frame.iloc[3, 3] = np.nan, "never seen", 5.0, "c?ay"
    frame.iloc[4, 0], frame.iloc[5, 0] = 14e3, 6e3
    targets = _make_targets(output_count, class_count, use_special_names, is_constrained)
    return ExportCase(_make_model(rng, inputs, x, targets, members or [{}]), frame)


def make_series_case(
    *members,
    seed=0,
    output_count=1,
    class_count=0,
    use_special_names=False,
    horizon=0,
    uses_dates=True,
    series_id_column=None,
    is_constrained=False,
):
    """The rows are shuffled, at irregular times, with some targets missing and all of them missing at the end."""
    rng, names, row_count = np.random.default_rng(seed), SPECIAL_NAMES if use_special_names else SIMPLE_NAMES, 60
    inputs, frame = _make_input_columns(names), _make_frame(rng, names, row_count)
    targets = _make_targets(output_count, class_count, use_special_names, is_constrained)
    elapsed = np.cumsum(rng.choice([0.25, 1, 1, 1, 3], row_count))
    frame["when"] = pd.Timestamp("2021-03-01") + pd.to_timedelta(elapsed, "D") if uses_dates else elapsed
    times = to_days(frame["when"].to_numpy()) if uses_dates else elapsed
    if class_count:
        class_codes = rng.integers(class_count, size=row_count)
        frame[targets.names[0]] = np.array(targets.classes, object)[class_codes]
        encoded_targets = np.eye(class_count)[class_codes]
    else:
        frame[list(targets.names)] = values = targets.restore_predictions(
            rng.normal(size=(row_count, targets.output_count))
        )
        encoded_targets = targets.encode_values(values)
    derived_features = [
        DerivedFeature("sin", span=7.0),
        DerivedFeature("cos", span=30.5),
        DerivedFeature("trend"),
        DerivedFeature("log", span=9.0),
        DerivedFeature("settling", span=20.0),
        DerivedFeature("smooth", 0, 4.0, 1e4, 2.0),
        DerivedFeature("smooth", 2, 16.0, 2.0, max_interval=2.5),
        DerivedFeature("lag", 2, 2 - LAG_TOLERANCE, 1.5),
        DerivedFeature("lag", 1, 1 - LAG_TOLERANCE, 1e-3),
    ]
    for output in range(targets.output_count if horizon else 0):
        initial_value, min_age = float(encoded_targets[:, output].mean()), horizon - LAG_TOLERANCE
        derived_features += [
            DerivedFeature("past", output, min_age, initial_value),
            DerivedFeature("change", output, min_age + 3, initial_value),
            DerivedFeature("age", output, min_age),
        ]
    feedback_clip = tuple(0.6 * scale for scale in targets.scales or [1.0] * targets.output_count)
    spec = TimeSeriesSpec(
        time_column="when",
        has_dates=uses_dates,
        step=1.0,
        start_time=times[5],
        end_time=times[-1],
        derived_features=tuple(derived_features),
        horizon=horizon,
        feedback_clip=feedback_clip,
        series_id_index=series_id_column,
        row_interval=1.0,
    )
    x = spec.compute_columns(times, _encode_inputs(frame, inputs), encoded_targets[:, -targets.output_count :])
    for name in targets.names:
        frame.loc[(rng.random(row_count) < 0.25) | (frame.index < 2) | (frame.index > 48), name] = None
    return ExportCase(
        _make_model(rng, inputs, x, targets, members or [{}], spec), frame.sample(frac=1, random_state=seed)
    )


def add_decision_weights(case):
    """Weight each class by the inverse of its median probability, so that several classes are predicted."""
    model, probabilities = case.model, case.model.predict_proba(case.frame)
    targets = replace(model.schema.targets, decision_weights=tuple((1 / np.median(probabilities, 0)).tolist()))
    assert (targets.choose_classes(probabilities) != probabilities.argmax(1)).any()
    return case._replace(model=replace(model, schema=replace(model.schema, targets=targets)))


def add_sentinels(case):
    """Return the case with sentinel codes in its first and third input, and in some of its rows."""
    model, frame = case.model, case.frame.copy()
    inputs = list(model.schema.inputs)
    inputs[0], inputs[2] = replace(inputs[0], sentinels=(-9999.0, 99999.9)), replace(inputs[2], sentinels=(-1.0,))
    frame.iloc[6::5, 0], frame.iloc[7::5, 0], frame.iloc[8::3, 2] = -9999.0, 99999.9, -1.0
    return ExportCase(replace(model, schema=replace(model.schema, inputs=tuple(inputs))), frame)


def make_date_input_case():
    model, frame = make_table_case({"encoding": "piecewise"})
    first, *others = model.schema.inputs
    frame[first.name] = pd.to_datetime(frame[first.name] * 24, unit="h").dt.round("h")
    return ExportCase(
        replace(model, schema=replace(model.schema, inputs=(replace(first, is_date=True), *others))), frame
    )


def make_label_variants_case():
    """Labels that match despite case, width, padding or a final period, among labels that must not match."""
    labels = ("Silty clay", "Straße", "Café", "AA", "Aa", "etc..", "12", "Глина", "砂土(A)", "office", "a|b#", "Nan")
    variants = [
        *(
            "sILTY cLaY",
            "Ｓｉｌｔｙ\u3000ｃｌａｙ",
            "silty clay.",
            "\xa0 Silty clay。\t",
            "silty clay..",
            "silty",
            "silty clay x",
        ),
        *("STRASSE", "straße", "CAFÉ", "CAFE\u0301", "cafe", "AA", " Aa ", "aa", "AA.", "ETC..", "etc.", "etc", "."),
        *("１２", "12.00", "12.", "012", "12.01", "ГЛИНА", "砂土（ａ）", "Oﬃce", "A|B＃", "a", "NAN", None, "x" * 200),
    ]
    rng = np.random.default_rng(0)
    x = np.column_stack([np.arange(60.0) % len(labels), rng.random(60)])
    model = _make_model(rng, [Column("soil", labels), Column("depth")], x, _make_targets(1, 0, False), [{}])
    return ExportCase(model, pd.DataFrame({"soil": [*labels, *variants], "depth": 0.5}))


def make_random_member(rng):
    return {
        "hidden_layer_sizes": tuple(rng.integers(1, 6, rng.integers(4)).tolist()),
        "activation": rng.choice(HIDDEN_ACTIVATIONS).item(),
        "encoding": rng.choice(ENCODINGS).item(),
        "keep_fraction": rng.choice([1.0, 1.0, 0.5, 0.1]),
        "link": [None, None, "exp", "tanh"][rng.integers(4)],
        "columns": sorted(rng.choice(6, rng.integers(1, 7), replace=False).tolist()),
        "skip_connections": rng.random() < 0.4,
        "cascade": rng.random() < 0.3,
    }


def make_random_case(seed):
    rng = np.random.default_rng(seed)
    members = [make_random_member(rng) for _ in range(rng.integers(1, 4))]
    return make_table_case(
        *members,
        seed=seed,
        output_count=rng.integers(1, 4),
        class_count=rng.choice([0, 0, 2, 4]),
        use_special_names=rng.random() < 0.5,
    )


def make_table_cases():
    ensemble = [
        {"encoding": "piecewise", "activation": "relu"},
        {"skip_connections": True, "link": "exp", "columns": [0, 2, 3]},
    ]
    return {
        "no_hidden_units": make_table_case({"hidden_layer_sizes": ()}),
        "layers": make_table_case({"hidden_layer_sizes": (6, 3), "encoding": "range"}),
        "cascade": make_table_case({"hidden_layer_sizes": (1, 1, 1, 1), "cascade": True, "encoding": "compressed"}),
        "pruned": make_table_case({"hidden_layer_sizes": (6, 4), "keep_fraction": 0.4}),
        "fully_pruned": make_table_case({"keep_fraction": 0.0}),
        "ensemble": make_table_case(*ensemble, {"hidden_layer_sizes": (2, 2), "cascade": True}),
        "every_activation": make_table_case(
            *({"activation": name, "hidden_layer_sizes": (3,)} for name in ACTIVATIONS)
        ),
        "two_classes": make_table_case(class_count=2),
        "two_classes_with_costs": add_decision_weights(make_table_case(class_count=2)),
        "four_classes_with_costs": add_decision_weights(make_table_case(class_count=4)),
        "four_classes": make_table_case(*ensemble, class_count=4, use_special_names=True),
        "three_targets": make_table_case({"skip_connections": True}, output_count=3, use_special_names=True),
        "bounds_and_angles": make_table_case(
            {"hidden_layer_sizes": (8,), "skip_connections": True}, is_constrained=True
        ),
        "sentinels": add_sentinels(make_table_case({"encoding": "piecewise"})),
        "date_input": make_date_input_case(),
        "label_variants": make_label_variants_case(),
    } | {f"random_{seed}": make_random_case(seed) for seed in range(3)}


def make_series_cases():
    return {
        "series": make_series_case({"skip_connections": True}),
        "series_of_few_features": make_series_case({"columns": [1, 8, 13]}, uses_dates=False),
        "series_of_no_features": make_series_case({"columns": [0]}, horizon=1),
        "series_autoregressive": make_series_case(
            {"encoding": "piecewise"}, {}, horizon=1, output_count=2, use_special_names=True
        ),
        "series_by_category": make_series_case(horizon=3, uses_dates=False, series_id_column=5),
        "series_of_two_classes": make_series_case(horizon=2, class_count=2, use_special_names=True),
        "series_of_three_classes": make_series_case(horizon=1, class_count=3),
        "series_with_sentinels": add_sentinels(make_series_case(horizon=1)),
        "series_of_bounds_and_angles": make_series_case(horizon=1, is_constrained=True),
    }
