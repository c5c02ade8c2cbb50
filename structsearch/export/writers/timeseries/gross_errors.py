"""The rule of `data.timeseries.gross_errors` in each language that a series is exported to."""

from string import Template

from structsearch.data.outliers import MAX_DECIMAL_SHIFT
from structsearch.data.timeseries import gross_errors
from structsearch.export.codegen import indent_lines
from structsearch.export.ir import ExportModel

_DESCRIPTION = "A sentinel code, a decimal shift or an isolated spike is a missing value."

PYTHON = Template('''


def _mask_gross_errors(readings, limits):
    """$description"""
    readings = readings.copy()
    for column, (low, high, tolerance, max_deviation) in zip(readings.T, limits):
        column[((column < low) | (column > high)) & np.isin(column, SENTINEL_CODES)] = np.nan
        rows = np.flatnonzero(~np.isnan(column))
        observed = np.append(column[rows], [np.nan, np.nan])
        for index, value in enumerate(observed[:-2].tolist() if len(rows) >= 3 else []):
            reference = sorted(observed[max(index - 3, 0) :][:3].tolist())[1]
            deviation = abs(value - reference)
            if deviation <= max_deviation:
                continue
            radius = min($return_fraction * deviation, max_deviation)
            next_returns = abs(observed[index + 1] - reference) < radius
            second_returns = not abs(observed[index + 2] - reference) >= radius
            exponent = round(np.log10(value / reference)) if value * reference > 0 else 0
            error = abs(value / 10.0**exponent - reference) if abs(exponent) <= $max_shift else deviation
            is_shifted = error <= min(tolerance, $tolerance_fraction * abs(reference))
            is_spike = next_returns and second_returns and deviation > $spike_factor * max_deviation
            if is_spike or (is_shifted and (next_returns or second_returns)):
                column[rows[index]] = np.nan
    return readings''')

MATLAB = Template("""
function readings = mask_gross_errors(readings, limits, sentinel_codes)
% $description
for k = 1:size(readings, 2)
    column = readings(:, k);
    column((column < limits(k, 1) | column > limits(k, 2)) & ismember(column, sentinel_codes)) = NaN;
    observed_rows = find(~isnan(column));
    observed = [column(observed_rows); NaN; NaN];
    for index = 1:numel(observed_rows) * (numel(observed_rows) >= 3)
        reference = median(observed(max(index - 3, 1) + (0:2)));
        deviation = abs(observed(index) - reference);
        if deviation > limits(k, 4)
            radius = min($return_fraction * deviation, limits(k, 4));
            next_returns = abs(observed(index + 1) - reference) < radius;
            second_returns = ~(abs(observed(index + 2) - reference) >= radius);
            exponent = round(log10(abs(observed(index) / reference)));
            is_shifted = abs(exponent) <= $max_shift && abs(observed(index) / 10 ^ exponent - reference) ...
                <= min(limits(k, 3), $tolerance_fraction * abs(reference));
            is_spike = next_returns && second_returns && deviation > $spike_factor * limits(k, 4);
            if is_spike || (is_shifted && (next_returns || second_returns))
                column(observed_rows(index)) = NaN;
            end
        end
    end
    readings(:, k) = column;
end
end
""")

C = Template("""\
/* For each input, then each target of each series. */
static const struct reading_limits {
    double low, high, tolerance, max_deviation;
} reading_limits[] = {
$limits
};

/* A reading, or a missing value for a sentinel code. Columns are the inputs, then the targets. */
static double get_reading(const struct series *series, int column, long row)
{
    static const double codes[] = {
$codes
    };
    const struct reading_limits *limits = &reading_limits[$limits_index];
    const double value = $reading;

    if (!is_missing(value) && (value < limits->low || value > limits->high))
        for (int k = 0; k < (int)(sizeof codes / sizeof *codes); k++)
            if (value == codes[k])
                return make_missing();
    return value;
}

/* $description */
static double get_valid_reading(const struct series *series, int column, long row)
{
    const struct reading_limits *limits = &reading_limits[$limits_index];
    const double value = get_reading(series, column, row);
    double window[3] = {0}, next_values[2] = {0}, reference, deviation, radius, exponent;
    int count = 0, next_count = 0, next_returns, second_returns, is_shifted;

    if (is_missing(value))
        return value;
    for (long other_row = row - 1; other_row >= 0 && count < 3; other_row--)
        if (!is_missing(window[count] = get_reading(series, column, other_row)))
            count++;
    for (long other_row = row + 1; other_row < series->row_count && next_count < 2; other_row++)
        if (!is_missing(next_values[next_count] = get_reading(series, column, other_row)))
            next_count++;
    if (count + next_count < 2)
        return value;
    if (count < 3) /* the first three readings share their median */
        window[count++] = value;
    for (int k = 0; count < 3; k++)
        window[count++] = next_values[k];
    reference = fmax(fmin(window[0], window[1]), fmin(fmax(window[0], window[1]), window[2]));
    deviation = fabs(value - reference);
    if (deviation <= limits->max_deviation)
        return value;
    radius = fmin($return_fraction * deviation, limits->max_deviation);
    next_returns = next_count > 0 && fabs(next_values[0] - reference) < radius;
    second_returns = next_count < 2 || fabs(next_values[1] - reference) < radius;
    if (next_returns && second_returns && deviation > $spike_factor * limits->max_deviation)
        return make_missing();
    exponent = value * reference > 0 ? round(log10(value / reference)) : 0;
    is_shifted = fabs(exponent) <= $max_shift && fabs(value / pow(10, exponent) - reference)
        <= fmin(limits->tolerance, $tolerance_fraction * fabs(reference));
    return is_shifted && (next_returns || second_returns) ? make_missing() : value;
}

""")


def render_rule(template: Template, ir: ExportModel, **fields: str) -> str:
    """Return the rule's source code, or an empty string for a model that masks no reading."""
    if not (limit_rows := format_limit_rows(ir)):
        return ""
    return template.substitute(
        fields,
        description=_DESCRIPTION,
        limits=indent_lines([f"{{{row}}}," for row in limit_rows]),
        codes=indent_lines(format_sentinel_lines(), " " * 8),
        return_fraction=gross_errors.RETURN_FRACTION,
        tolerance_fraction=gross_errors.DECIMAL_TOLERANCE_FRACTION,
        spike_factor=gross_errors.SPIKE_FACTOR,
        max_shift=MAX_DECIMAL_SHIFT,
    )


def format_limit_rows(ir: ExportModel) -> list[str]:
    """Return for each input, then each gauge, its low, high, tolerance and max_deviation, separated by commas."""
    limits = ir.series_spec.reading_limits if ir.series_spec else ()
    return [f"{row['low']!r}, {row['high']!r}, {row['tolerance']!r}, {row['max_deviation']!r}" for row in limits]


def count_series(ir: ExportModel) -> int:
    return (len(format_limit_rows(ir)) - len(ir.inputs)) // ir.network.output_count


def format_series_offset(ir: ExportModel, series_id: str) -> str:
    """Return the term that leads from the first series' target limits to those of `series_id`, an expression."""
    return f" + {ir.network.output_count} * {series_id}" if count_series(ir) > 1 else ""


def format_sentinel_lines() -> list[str]:
    codes = gross_errors.SENTINEL_CODES
    return [" ".join(f"{code!r}," for code in codes[start : start + 8]) for start in range(0, len(codes), 8)]


def should_mask_targets(ir: ExportModel) -> bool:
    return bool(format_limit_rows(ir) and ir.lagged_target_columns and not ir.targets.classes)
