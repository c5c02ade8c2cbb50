"""The part of an exported Python module that computes a time series' derived features."""

from string import Template

from structsearch.data.timeseries.spec import MIN_STEP_FRACTION
from structsearch.export.codegen import indent_lines, quote_text
from structsearch.export.ir import ExportModel
from structsearch.export.writers.timeseries import gross_errors
from structsearch.export.writers.timeseries.constants import format_feature_constants
from structsearch.io.dates.explicit_format import lacks_weekday

_FUNCTIONS = Template('''


def _compute_series_outputs(columns):
    """Return the outputs of every row, in the caller's order. Each series is run separately, oldest row first."""
    times, utc_offsets = $times
    inputs = $inputs
    targets = $targets
    series_ids = $series_ids
    if np.isnan(times + series_ids).any():
        raise ValueError("Every row needs its time$series_requirement.")
    outputs = np.empty((len(times), $output_count))
    for series_id in np.unique(series_ids):
        rows = np.flatnonzero(series_ids == series_id)
        rows = rows[np.argsort(times[rows], kind="stable")]
        outputs[rows] = _run_series(times[rows], utc_offsets[rows], inputs[rows], targets[rows])
    return outputs


def _run_series(times, utc_offsets, inputs, targets):$masking
    columns = [inputs]
    for feature in DERIVED_FEATURES:
        query_times = times + utc_offsets if feature[0] in ("sin", "cos") else times
        columns.append(_compute_derived_feature(times, inputs, targets, query_times, *feature))
    x = np.column_stack(columns)$feedback
    return _compute_outputs(x)


def _compute_derived_feature(times, inputs, targets, query_times, kind, source, span, initial_value, *parameters):
    """Return one derived feature at `query_times`."""
    elapsed = query_times - START_TIME
    if kind == "trend":
        return elapsed
    if kind in ("sin", "cos"):
        return getattr(np, kind)(2 * np.pi * elapsed / span)
    if kind in ("log", "settling"):
        scaled_time = np.maximum(elapsed, 0) / span
        return np.log1p(scaled_time) if kind == "log" else 1 - np.exp2(-scaled_time)
    values = (inputs if kind in ("smooth", "lag") else targets)[:, source]
    if kind == "smooth":
        return _compute_moving_average(times, values, span, initial_value, *parameters)
    is_observed = ~np.isnan(values)
    observed_times, values = np.append(np.nan, times[is_observed]), np.append(initial_value, values[is_observed])
    latest_indices = np.searchsorted(observed_times[1:], query_times - span, "right")
    if kind == "age":
        return np.where(latest_indices > 0, query_times - observed_times[latest_indices], span)
    if kind == "change":
        base_indices = np.searchsorted(observed_times[1:], query_times - MIN_TARGET_AGE, "right")
        return values[latest_indices] - values[base_indices]
    return values[latest_indices]


def _compute_moving_average(times, values, half_life, initial_value, weight, max_interval):
    """With a `max_interval`, average the line that joins the readings; otherwise the readings themselves."""
    means, rate, last_time, mean, previous = [], 0.6931471805599453 / half_life, float(times[0]), 0.0, 0.0
    for time, value in zip(times.tolist(), (values - initial_value).tolist()):
        if value == value:  # a missing value changes nothing
            decay = 2 ** ((last_time - time) / half_life)
            if max_interval:
                x = max(rate * min(time - last_time, max_interval), 1e-300)
                mean = mean * decay + value - previous * np.exp(-x) + (value - previous) * (np.expm1(-x) / x)
            else:
                weight = weight * decay + 1
                mean += (value - mean) / weight
            last_time, previous = time, value
        means.append(initial_value + mean)
    return np.array(means)$gross_error_rule$dates''')

_FEEDBACK = """
    target_features = [
        (column, feature)
        for column, feature in enumerate(DERIVED_FEATURES, len(INPUTS))
        if feature[0] in ("past", "change", "age")
    ]
    last_observed, last_times = np.full((2, targets.shape[1]), np.nan)  # the times include fed-back values
    for row, time in enumerate(times):
        is_missing = np.isnan(targets[row])
        is_fed_back = is_missing & (time - last_times >= MIN_FEEDBACK_INTERVAL)
        if is_fed_back.any():  # the prediction replaces a missing target
            for column, feature in target_features:
                x[row, column] = _compute_derived_feature(times, inputs, targets, time, *feature)
            lower, upper = last_observed - FEEDBACK_CLIPS, last_observed + FEEDBACK_CLIPS
            targets[row, is_fed_back] = np.clip(_compute_outputs(x[[row]])[0], lower, upper)[is_fed_back]
        last_observed = np.where(is_missing, last_observed, targets[row])
        last_times[is_fed_back | ~is_missing] = time
    for column, feature in target_features:
        x[:, column] = _compute_derived_feature(times, inputs, targets, times, *feature)"""

_DATES = Template('''


def _read_times(values):
    """Return days since 1970-01-01 in UTC, and the local clock minus UTC in days."""
    values = np.asarray(values).ravel()
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "us")) / np.timedelta64(1, "D"), np.zeros(len(values))
    times, utc_offsets = np.array([_parse_time(value) for value in values.tolist()]).reshape(-1, 2).T / 86400
    return times, utc_offsets * USES_LOCAL_CLOCK


def _parse_time(value):
    """Return the Unix time and the UTC offset, in seconds, of an ISO 8601 date or a month such as 202312."""
    if value is None or value != value:
        return np.nan, 0
    text = f"{value:.2f}".removesuffix(".00") if isinstance(value, float) else str(value).strip()$declared_format
    date, _, clock = text.replace("T", " ").removesuffix("Z").partition(" ")
    parts = [date[:4], date[4:6], date[6:]] if date.isdigit() else date.replace("/", "-").replace(".", "-").split("-")
    if len(parts[0]) != 4 or len(parts) < 2:
        raise ValueError(f"Write the date {text} as 2024-05, 2024-05-31 or 2024-05-31 08:00.")
    year, month, day = (*filter(None, parts), "1", "1")[:3]
    days = np.datetime64(f"{year}-{month:0>2}-{day:0>2}", "D").astype(int)
    sign = "-" if "-" in clock else "+"
    clock, _, zone = clock.partition(sign)
    offset = _count_seconds(zone) * (-1 if sign == "-" else 1)
    return 86400 * days + _count_seconds(clock) - offset, offset


def _count_seconds(clock):
    clock = clock.strip()
    parts = clock.split(":") if ":" in clock else [clock[:2], clock[2:4], clock[4:]]
    return sum(float(part or 0) * unit for part, unit in zip(parts, (3600, 60, 1)))''')

_DECLARED_FORMAT = Template("""
    try:
        from datetime import datetime

        text = datetime.strptime($text, $date_format).isoformat()
    except ValueError:
        pass  # the text may be in ISO 8601 form""")

_NUMERIC_TIMES = "_read_numbers(columns[TIME]), np.zeros(np.size(columns[TIME]))"
_MASK_INPUTS = "\n    inputs = _mask_gross_errors(inputs, READING_LIMITS)"
_MASK_TARGETS = "\n    targets = _mask_gross_errors(targets, READING_LIMITS[len(INPUTS){offset} :])"
_NO_COLUMNS = "np.empty((len(times), 0))"


def render_functions(ir: ExportModel) -> str:
    spec = ir.series_spec
    assert spec
    targets = "_read_columns(columns, dict.fromkeys(TARGETS))"
    if ir.targets.angles:
        targets = f"_encode_angles({targets})"
    if ir.targets.classes:
        targets = "_read_category_codes(columns[TARGETS[0]], CLASSES)[:, None]\n"
        targets += "    targets = np.where(np.isnan(targets), np.nan, targets == np.arange(len(CLASSES)))"
    offset = gross_errors.format_series_offset(ir, f"int(inputs[0, {spec.series_id_index}])")
    return _FUNCTIONS.substitute(
        times="_read_times(columns[TIME])" if spec.has_dates else _NUMERIC_TIMES,
        dates=_DATES.substitute(declared_format=_format_declared_parser(spec.date_format)) if spec.has_dates else "",
        gross_error_rule=gross_errors.render_rule(gross_errors.PYTHON, ir),
        masking=_MASK_INPUTS * bool(spec.reading_limits)
        + _MASK_TARGETS.format(offset=offset) * gross_errors.should_mask_targets(ir),
        inputs="_read_columns(columns, INPUTS)" if ir.inputs else _NO_COLUMNS,
        targets=targets if spec.horizon else _NO_COLUMNS,
        series_ids="np.zeros(len(times))" if spec.series_id_index is None else f"inputs[:, {spec.series_id_index}]",
        series_requirement="" if spec.series_id_index is None else ", and the name of a series that training saw",
        output_count=ir.network.output_count,
        feedback=_FEEDBACK if spec.horizon else "",
    )


def _format_declared_parser(date_format: str | None) -> str:
    if date_format is None:
        return ""
    if lacks_weekday(date_format):
        return _DECLARED_FORMAT.substitute(text='text + " 1"', date_format=quote_text(f"{date_format} %u"))
    return _DECLARED_FORMAT.substitute(text="text", date_format=quote_text(date_format))


def render_constants(ir: ExportModel) -> list[str]:
    spec = ir.series_spec
    if not spec:
        return []
    constants = [
        f"TIME = {quote_text(spec.time_column)}",
        f"START_TIME = {float(spec.start_time)!r}  # of the first training row",
    ]
    constants += [f"MIN_TARGET_AGE = {float(spec.min_target_age)!r}  # of a target value that is read"]
    if spec.horizon:
        constants += [
            f"MIN_FEEDBACK_INTERVAL = {float(MIN_STEP_FRACTION * spec.step)!r}  # between fed-back values",
            f"FEEDBACK_CLIPS = np.array({ir.feedback_clips})  # their maximum distance from the last observation",
        ]
    if spec.has_dates:
        constants += [f"USES_LOCAL_CLOCK = {spec.uses_local_clock}  # whether seasons follow the times' UTC offsets"]
    if spec.reading_limits:
        limits = indent_lines([f"({row})," for row in gross_errors.format_limit_rows(ir)])
        constants += [
            f"SENTINEL_CODES = [\n{indent_lines(gross_errors.format_sentinel_lines())}\n]",
            "# For each input, then each output: low, high, tolerance and max_deviation.",
            f"READING_LIMITS = [\n{limits}\n]",
        ]
    features = [
        f'("{feature.kind}", {feature.source}, {format_feature_constants(feature)}),  # {quote_text(name)}'
        for feature, name in zip(ir.derived_features, ir.column_names[len(ir.inputs) :], strict=True)
    ]
    comment = "# The columns after the inputs: kind, source, span, initial_value, initial_weight and max_interval."
    return ["\n".join(constants), f"{comment}\nDERIVED_FEATURES = [\n{indent_lines(features)}\n]"]
