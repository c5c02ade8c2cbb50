"""The part of an exported MATLAB function that computes a time series' derived features."""

from string import Template

from structsearch.data.timeseries.spec import MIN_STEP_FRACTION
from structsearch.export.codegen import indent_lines, quote_text
from structsearch.export.ir import ExportModel
from structsearch.export.writers.timeseries import gross_errors
from structsearch.export.writers.timeseries.constants import format_feature_constants

_FUNCTIONS = Template("""
function outputs = compute_series_outputs(net, columns)
% The outputs of every row, in the caller's order. Each series is run separately, oldest row first.
times = columns(:, 1);
utc_offsets = $offsets;
${drop_offsets}inputs = columns(:, 2:$last_input);
targets = $targets;
series_ids = $series_ids;
if any(isnan(times + series_ids))
    error('Every row needs its time$series_requirement.');
end
outputs = zeros(numel(times), $output_count);
for series_id = unique(series_ids).'
    row_indices = find(series_ids == series_id);
    [~, order] = sort(times(row_indices));
    row_indices = row_indices(order);
    outputs(row_indices, :) = run_series(net, times(row_indices), utc_offsets(row_indices), ...
        inputs(row_indices, :), targets(row_indices, :));
end
end

function outputs = run_series(net, times, utc_offsets, inputs, targets)$masking
input_count = size(inputs, 2);
columns = [inputs, zeros(numel(times), numel(net.derived_features))];
for k = 1:numel(net.derived_features)
    query_times = times + utc_offsets * any(strcmp(net.derived_features(k).kind, {'sin', 'cos'}));
    columns(:, input_count + k) = compute_derived_feature(net, net.derived_features(k), ...
        times, inputs, targets, query_times);
end$feedback
outputs = compute_outputs(net, columns);
end

function values = compute_derived_feature(net, feature, times, inputs, targets, query_times)
elapsed = query_times - net.start_time;
switch feature.kind
    case 'sin'
        values = sin(2 * pi * elapsed / feature.span);
    case 'cos'
        values = cos(2 * pi * elapsed / feature.span);
    case 'trend'
        values = elapsed;
    case 'log'
        values = log1p(max(elapsed, 0) / feature.span);
    case 'settling'
        values = 1 - 2 .^ (-max(elapsed, 0) / feature.span);
    case 'smooth'
        values = compute_moving_average(feature, times, inputs(:, feature.source));
    case 'lag'
        values = find_latest_values(feature, times, inputs, query_times - feature.span);
    case 'past'
        values = find_latest_values(feature, times, targets, query_times - feature.span);
    case 'change'
        values = find_latest_values(feature, times, targets, query_times - feature.span) ...
            - find_latest_values(feature, times, targets, query_times - net.min_target_age);
    case 'age'
        [~, value_times] = find_latest_values(feature, times, targets, query_times - feature.span);
        values = query_times - value_times;
        values(isnan(value_times)) = feature.span;
end
end

function [values, value_times] = find_latest_values(feature, times, sources, query_times)
% The latest observed value at or before each query time, and its time.
is_observed = ~isnan(sources(:, feature.source));
values = [feature.initial_value; sources(is_observed, feature.source)];
value_times = [NaN; times(is_observed)];
[~, order] = sort([times(is_observed); query_times]);
observed_counts = cumsum(order <= sum(is_observed));
indices = 1 + observed_counts(order > sum(is_observed));
values = values(indices);
value_times = value_times(indices);
end

function means = compute_moving_average(feature, times, values)
% With a max_interval, it averages the line that joins the readings; otherwise the readings themselves.
is_observed = ~isnan(values);
intervals = diff([times(1); times(is_observed)]);
decay = 2 .^ (-intervals / feature.span);
x = max(log(2) * min(intervals, feature.max_interval) / feature.span, 1e-300);
values = [0; values(is_observed) - feature.initial_value];
means = values;
weight = feature.initial_weight;
for k = 1:numel(x)
    if feature.max_interval > 0
        means(k + 1) = means(k) * decay(k) + values(k + 1) - values(k) * exp(-x(k)) ...
            + (values(k + 1) - values(k)) * (expm1(-x(k)) / x(k));
    else
        weight = weight * decay(k) + 1;
        means(k + 1) = means(k) + (values(k + 1) - means(k)) / weight;
    end
end
means = feature.initial_value + means(1 + cumsum(is_observed));
end
$gross_error_rule$dates""")

_FEEDBACK = """
target_features = find(ismember({net.derived_features.kind}, {'past', 'change', 'age'}));
last_observed = NaN(1, size(targets, 2));
last_times = last_observed;  % of the last observed or fed-back value
for row = 1:numel(times)
    is_observed = ~isnan(targets(row, :));
    is_fed_back = ~is_observed & times(row) - last_times >= net.min_feedback_interval;
    if any(is_fed_back)  % the prediction replaces a missing target
        for k = target_features
            columns(row, input_count + k) = compute_derived_feature(net, net.derived_features(k), ...
                times, inputs, targets, times(row));
        end
        predicted = compute_outputs(net, columns(row, :));
        predicted = min(max(predicted, last_observed - net.feedback_clips), last_observed + net.feedback_clips);
        targets(row, is_fed_back) = predicted(is_fed_back);
    end
    last_observed(is_observed) = targets(row, is_observed);
    last_times(is_observed | is_fed_back) = times(row);
end
for k = target_features
    columns(:, input_count + k) = compute_derived_feature(net, net.derived_features(k), times, inputs, targets, times);
end"""

_DATES = r"""
function days = read_dates(values)
% A row for each date: its days since 1970-01-01 in UTC, and its local clock minus UTC in days.
if isa(values, 'datetime')
    days = [posixtime(values(:)) / 86400, zeros(numel(values), 1)];
    if ~isempty(values.TimeZone)
        days(:, 2) = seconds(tzoffset(values(:))) / 86400;
    end
elseif isnumeric(values) && ~any(values(:) < 3e5 | values(:) > 1e6)  % serial date numbers
    days = [double(values(:)) - 719529, zeros(numel(values), 1)];
elseif isnumeric(values)  % digits, such as 202312 or 2023.12
    days = read_dates(arrayfun(@(v) strrep(sprintf('%.2f', v), '.00', ''), values, 'UniformOutput', false));
elseif iscell(values)
    days = cell2mat(cellfun(@read_dates, values(:), 'UniformOutput', false));
elseif ischar(values) && size(values, 1) == 1
    days = parse_date(strtrim(values));
else
    days = read_dates(cellstr(values));
end
end

function days = parse_date(text)
offset = 0;
zone = regexp(text, '[T ]\d[\d:.]* ?([-+][\d:]+)$', 'tokens', 'once');
if ~isempty(zone)
    zone = zone{1};
    offset = [sscanf(strrep(zone(2:end), ':', ''), '%2d%2d').', 0];
    offset = (1 - 2 * (zone(1) == '-')) * offset(1:2) * [3600; 60];
    text = text(1:end - numel(zone));
end
if isempty(regexp(text, '^\d{6}', 'once'))
    parts = sscanf(regexprep(regexprep(text, '^(\d+)[-/.](\d+)[-/.]?', '$1 $2 '), '[T:]', ' '), '%f').';
else
    parts = sscanf(strrep(text, ':', ''), '%4d%2d%2d%*[ T]%2d%2d%f').';
end
if numel(parts) < 2 || parts(1) < 1000 || parts(2) > 12
    error('Write the date %s as 2024-05, 2024-05-31 or 2024-05-31 08:00.', text);
end
defaults = [0, 0, 1, 0, 0, 0];
parts = [parts, defaults(numel(parts) + 1:end)];
days = [86400 * (datenum(parts(1:3)) - 719529) + parts(4:6) * [3600; 60; 1] - offset, offset] / 86400;
end
"""

_MASK_INPUTS = "\ninputs = mask_gross_errors(inputs, net.reading_limits, net.sentinel_codes);"
_MASK_TARGETS = (
    "\ntargets = mask_gross_errors(targets, net.reading_limits(size(inputs, 2){offset} + 1:end, :), ..."
    "\n    net.sentinel_codes);"
)

CODE_TEMPLATES = (_FUNCTIONS.template, _FEEDBACK, gross_errors.MATLAB.template, _DATES)


def render_functions(ir: ExportModel) -> str:
    spec = ir.series_spec
    assert spec
    last_input, output_count = len(ir.inputs) + 1, ir.network.output_count
    targets = f"columns(:, {last_input + 1}:end)"
    if spec.horizon and ir.targets.classes:
        targets = f"(columns(:, end) == 0:{output_count - 1}) + 0 * columns(:, end)"
    offset = gross_errors.format_series_offset(ir, f"inputs(1, {(spec.series_id_index or 0) + 1})")
    return _FUNCTIONS.substitute(
        last_input=last_input,
        output_count=output_count,
        targets=targets,
        series_ids="zeros(size(times))" if spec.series_id_index is None else f"inputs(:, {spec.series_id_index + 1})",
        series_requirement="" if spec.series_id_index is None else ", and the name of a series that training saw",
        feedback=_FEEDBACK if spec.horizon else "",
        offsets="columns(:, 2)" if spec.uses_local_clock else "zeros(size(times))",
        drop_offsets="columns(:, 2) = [];\n" * spec.has_dates,
        gross_error_rule=gross_errors.render_rule(gross_errors.MATLAB, ir),
        masking=_MASK_INPUTS * bool(spec.reading_limits)
        + _MASK_TARGETS.format(offset=offset) * gross_errors.should_mask_targets(ir),
        dates=_DATES if spec.has_dates else "",
    )


def render_constants(ir: ExportModel) -> list[str]:
    spec = ir.series_spec
    if not spec:
        return []
    lines = ["", f"net.start_time = {float(spec.start_time)!r};  % of the first training row"]
    if spec.horizon:
        lines += [
            f"net.min_target_age = {float(spec.min_target_age)!r};  % of a target value that is read",
            f"net.min_feedback_interval = {float(MIN_STEP_FRACTION * spec.step)!r};  % between fed-back values",
            f"net.feedback_clips = {ir.feedback_clips};  % their maximum distance from the last observation",
        ]
    if spec.reading_limits:
        codes = indent_lines([f"{line} ..." for line in gross_errors.format_sentinel_lines()]).removesuffix(", ...")
        lines += [
            f"net.sentinel_codes = [ ...\n{codes}];",
            "% For each input, then each output of each series: low, high, tolerance and max_deviation.",
            f"net.reading_limits = [\n{indent_lines(gross_errors.format_limit_rows(ir))}\n];",
        ]
    features = [
        f"'{feature.kind}', {feature.source + 1}, {format_feature_constants(feature)}  % {quote_text(name)}"
        for feature, name in zip(ir.derived_features, ir.column_names[len(ir.inputs) :], strict=True)
    ]
    table = f"{{\n{indent_lines(features)}\n}}" if features else "cell(0, 6)"
    fields = "{'kind', 'source', 'span', 'initial_value', 'initial_weight', 'max_interval'}"
    return [*lines, "", "% The columns after the inputs.", f"net.derived_features = cell2struct({table}, {fields}, 2);"]
