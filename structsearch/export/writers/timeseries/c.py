"""The part of the exported C source that computes a time series' derived features, in one pass over the rows."""

from string import Template

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.timeseries.spec import MIN_STEP_FRACTION, SEASONAL_KINDS, DerivedFeature
from structsearch.export.codegen import indent_lines, quote_text
from structsearch.export.ir import ExportModel
from structsearch.export.writers.c_text import CFunction, format_inline_comment
from structsearch.export.writers.timeseries import gross_errors
from structsearch.export.writers.timeseries.constants import format_feature_constants

TEST_ROW_COUNT = 4

_FUNCTIONS = Template("""\
enum kind { SIN, COS, TREND, LOG, SETTLING, SMOOTH, LAG, PAST, CHANGE, AGE };
enum { DERIVED_FEATURES = COLUMNS - INPUTS };

/* The derived features follow the inputs among the network's columns. */
static const struct feature {
    enum kind kind;
    int source; /* an input; for PAST, CHANGE and AGE an output */
    double span, initial_value, initial_weight, max_interval;
} derived_features[] = {
$features
};

struct series {
    long row_count;
    const double *times, *utc_offsets, *inputs, *targets, *outputs;
};

$gross_error_rule/* A derived feature's state after the rows that it has read. */
struct state {
    long next_row; /* the first row that it has not read */
    double value, time, weight, last_observed;
};

/* A feature's source in one row; NAN if it is missing.$feedback_note */
static double read_source(const struct feature *feature, struct state *state, const struct series *series, long row)
{
$source
}

/* The latest observed value at or before query_time. */
static double find_latest(const struct feature *feature, struct state *state, const struct series *series,
                          long row, double query_time)
{
    for (; state->next_row < row && series->times[state->next_row] <= query_time; state->next_row++) {
        const double value = read_source(feature, state, series, state->next_row);
        if (!is_missing(value)) {
            state->value = value;
            state->time = series->times[state->next_row];
        }
    }
    return state->value;
}

/* With a max_interval, it averages the line that joins the readings; otherwise the readings themselves. */
static double update_moving_average(const struct feature *feature, struct state *state,
                                    const struct series *series, long row)
{
    const double value = read_source(feature, state, series, row);

    if (!is_missing(value)) {
        const double previous_time = is_missing(state->time) ? series->times[0] : state->time;
        const double interval = series->times[row] - previous_time, decay = exp2(-interval / feature->span);
        if (feature->max_interval > 0) {
            const double x = fmax(log(2) * fmin(interval, feature->max_interval) / feature->span, 1e-300);
            const double previous = state->last_observed, center = feature->initial_value;
            state->value = value + (state->value - center) * decay - (previous - center) * exp(-x)
                + (value - previous) * (expm1(-x) / x);
        } else {
            state->weight = state->weight * decay + 1;
            state->value += (value - state->value) / state->weight;
        }
        state->last_observed = value;
        state->time = series->times[row];
    }
    return state->value;
}

/* A feature has two states, since CHANGE reads two lags. */
static double compute_derived_feature(const struct feature *feature, struct state *state,
                                      const struct series *series, long row)
{
    const double start_time = $start_time, min_target_age = $min_target_age, two_pi = 6.283185307179586;
    const double now = series->times[row], lagged_time = now - feature->span, elapsed = now - start_time;
    const double local_elapsed = series->utc_offsets ? now + series->utc_offsets[row] - start_time : elapsed;

    switch (feature->kind) {
    case SIN: return sin(two_pi * local_elapsed / feature->span);
    case COS: return cos(two_pi * local_elapsed / feature->span);
    case TREND: return elapsed;
    case LOG: return log1p(fmax(elapsed, 0) / feature->span);
    case SETTLING: return 1 - exp2(-fmax(elapsed, 0) / feature->span);
    case SMOOTH: return update_moving_average(feature, state, series, row);
    case CHANGE:
        return find_latest(feature, state, series, row, lagged_time)
            - find_latest(feature, state + 1, series, row, now - min_target_age);
    case AGE:
        find_latest(feature, state, series, row, lagged_time);
        return is_missing(state->time) ? feature->span : now - state->time;
    default: return find_latest(feature, state, series, row, lagged_time);
    }
}""")

_INPUT_SOURCE = Template("""\
    (void)state;
    return $input;""")

_ANY_SOURCE = Template("""\
    static const double feedback_clips[] = {$feedback_clips}, min_interval = $min_interval;
    const int k = feature->source;
    double predicted;

    if (feature->kind == SMOOTH || feature->kind == LAG)
        return $input;
    if (!is_missing($target))
        return state->last_observed = $value;
    if (is_missing(state->time) || series->times[row] - state->time < min_interval)
        return make_missing();
    predicted = $predicted;
    predicted = fmax(predicted, state->last_observed - feedback_clips[k]);
    return fmin(predicted, state->last_observed + feedback_clips[k]);""")

_ENCODE_TARGET = Template("""\
/* Output k of the network, from one row's targets. A circular target is read through its sine and cosine. */
static double encode_target(const double *targets, int k)
{
$branches
    return targets[k];
}

""")

_ENTRY = Template("""\
    const struct series series = {rows, times, $offsets, inputs, $targets, outputs};
    struct state state[sizeof derived_features / sizeof *derived_features][2];
    double column[COLUMNS];

    for (int k = 0; k < DERIVED_FEATURES; k++) {
        const double value = derived_features[k].initial_value;
        state[k][0] = state[k][1] = (struct state){0, value, make_missing(), derived_features[k].initial_weight, value};
    }
    for (long row = 0; row < rows; row++) {
        for (int k = 0; k < INPUTS; k++)
            column[k] = $input;
        for (int k = 0; k < DERIVED_FEATURES; k++)
            column[INPUTS + k] = compute_derived_feature(&derived_features[k], state[k], &series, row);
        evaluate_network(column, outputs + row * OUTPUTS);
    }""")


def list_notes(ir: ExportModel) -> list[str]:
    spec = ir.series_spec
    if not spec or spec.series_id_index is None:
        return []
    id_column = quote_text(ir.inputs[spec.series_id_index].name)
    return [f"Each value of {id_column} is a separate series, and needs a separate call."]


def render_functions(ir: ExportModel) -> str:
    spec = ir.series_spec
    assert spec
    source = _INPUT_SOURCE.substitute(input=_format_input(ir, "series", "feature->source"))
    reading = "read_input(series->inputs + row * INPUTS, column)"
    limits_index = "column"
    if spec.horizon:
        element = "encode_target({} + row * OUTPUTS, k)" if ir.targets.angles else "{}[row * OUTPUTS + k]"
        target = "series->targets[row]" if ir.targets.classes else element.format("series->targets")
        if gross_errors.should_mask_targets(ir):
            raw_target = target.replace(" k", " column - INPUTS")
            reading = f"column < INPUTS ? {reading}\n        : {raw_target}"
            target = "get_valid_reading(series, INPUTS + k, row)"
            series_id = (
                f"(int)fmin(fmax(series->inputs[{spec.series_id_index}], 0), {gross_errors.count_series(ir) - 1})"
            )
            if offset := gross_errors.format_series_offset(ir, series_id):
                limits_index = f"column < INPUTS ? column\n        : column{offset}"
        source = _ANY_SOURCE.substitute(
            feedback_clips=", ".join(map(repr, ir.feedback_clips)),
            min_interval=repr(float(MIN_STEP_FRACTION * spec.step)),
            input=_format_input(ir, "series", "k"),
            target=target,
            predicted=element.format("series->outputs"),
            value=f"({target} == k)" if ir.targets.classes else target,
        )
    names = ir.column_names[len(ir.inputs) :]
    named_features = list(zip(ir.derived_features, names, strict=True))
    named_features = named_features or [(DerivedFeature("trend"), "unused: C has no empty arrays")]
    initializers = [
        f"{{{feature.kind.upper()}, {feature.source}, {format_feature_constants(feature)}}}, "
        f"{format_inline_comment(name)}"
        for feature, name in named_features
    ]
    return _build_target_encoder(ir) + _FUNCTIONS.substitute(
        features=indent_lines(initializers),
        source=source,
        gross_error_rule=gross_errors.render_rule(gross_errors.C, ir, reading=reading, limits_index=limits_index),
        feedback_note=" The prediction replaces a missing target." * bool(spec.horizon),
        start_time=repr(float(spec.start_time)),
        min_target_age=repr(float(spec.min_target_age)),
    )


def _format_input(ir: ExportModel, series_pointer: str, column: str) -> str:
    """Return the C expression for an input of the current row. Both arguments are C expressions."""
    if gross_errors.format_limit_rows(ir):
        return f"get_valid_reading({series_pointer}, {column}, row)"
    return f"read_input({series_pointer}->inputs + row * INPUTS, {column})"


def _needs_utc_offsets(ir: ExportModel) -> bool:
    return bool(
        ir.series_spec
        and ir.series_spec.uses_local_clock
        and any(feature.kind in SEASONAL_KINDS for feature in ir.derived_features)
    )


def _build_target_encoder(ir: ExportModel) -> str:
    branches = [
        f"    if (k == {output})\n        return is_missing(targets[{angle.sine_output}]) ? make_missing() : "
        f"{angle.radius!r} * {function}(targets[{angle.sine_output}] / {angle.radius!r});"
        for angle in ir.targets.angles
        for output, function in ((angle.sine_output, "sin"), (angle.cosine_output, "cos"))
    ]
    return _ENCODE_TARGET.substitute(branches="\n".join(branches)) if branches and ir.lagged_target_columns else ""


def render_entry_point(ir: ExportModel, name: str) -> CFunction:
    """Return the public function `NAME_predict`."""
    description = "Predicts every row of a series, oldest first. The arrays hold one row after another."
    targets = ""
    if ir.lagged_target_columns:
        targets = "const double *targets, "
        row_content = "the number of its class among the outputs" if ir.targets.classes else "a value for each output"
        description += f"\n   A row of targets is {row_content}; NAN where it is missing."
    offsets = "const double *utc_offsets, " * _needs_utc_offsets(ir)
    description += "\n   utc_offsets has each row's local clock minus UTC, in days." * bool(offsets)
    parameters = f"long rows, const double *times, {offsets}const double *inputs, {targets}double *outputs"
    body = _ENTRY.substitute(
        targets="targets" if targets else "0",
        offsets="utc_offsets" if offsets else "0",
        input=_format_input(ir, "(&series)", "k"),
    )
    return CFunction(description, f"void {name}_predict({parameters})", body)


def build_test_vector(ir: ExportModel) -> dict[str, FloatArray]:
    inputs, classes = np.tile(ir.example_row, (TEST_ROW_COUNT, 1)), ir.targets.classes
    if classes:
        targets = np.arange(TEST_ROW_COUNT) % len(classes) * 1.0
        target_values = np.eye(len(classes))[targets.astype(int)]
    else:
        targets = target_values = ir.targets.restore_predictions(np.linspace(-1, 1, TEST_ROW_COUNT)[:, None])
    offsets = {"UTC_OFFSETS": np.zeros(TEST_ROW_COUNT)} if _needs_utc_offsets(ir) else {}
    vector = {"TIMES": ir.make_example_times(TEST_ROW_COUNT), **offsets, "INPUTS": inputs} | (
        {"TARGETS": targets} if ir.lagged_target_columns else {}
    )
    return vector | {"OUTPUTS": ir.compute_results(inputs, target_values)}
