"""The part of a MATLAB function that finds the columns of its argument and converts them to numbers."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from string import Template

from structsearch.data.schema import Column
from structsearch.export.codegen import wrap_cells
from structsearch.export.labels import (
    INTEGER_PATTERN,
    PADDING_CHARACTERS,
    build_character_folds,
    build_folded_spellings,
    build_spellings,
)

KEYWORDS = (
    *("break", "case", "catch", "classdef", "continue", "else", "elseif", "end", "for", "function", "global", "if"),
    *("otherwise", "parfor", "persistent", "return", "spmd", "switch", "try", "while"),
)
MAX_NAME_LENGTH = 63  # namelengthmax before R2025a
LONG_MAX_NAME_LENGTH = 2048  # since R2025a

FUNCTIONS = Template("""\
function columns = read_columns(net, data)
% Returns the data as numbers. NaN is a missing value, a sentinel code or an unknown category.
has_names = isstruct(data) || isa(data, 'table');
if ~has_names && size(data, 2) ~= numel(net.names)
    error('The data needs %d columns, but has %d.', numel(net.names), size(data, 2));
end
columns = cell(1, numel(net.names));
for k = 1:numel(net.names)
    if has_names
        values = data.(find_field(net, data, k));
    else
        values = data(:, k);
    end
    if ${time_branch}net.is_date(k)
        columns{k} = read_date_input(values);
    elseif ~isempty(net.labels{k})
        columns{k} = read_category(net, values, k);
    elseif isnumeric(values) || islogical(values)
        columns{k} = double(values(:));
    elseif iscell(values) && all(cellfun(@(v) isempty(v) || isnumeric(v) || islogical(v), values))
        values(cellfun('isempty', values)) = {NaN};
        columns{k} = cellfun(@double, values(:));
    else
        error('%s must hold numbers.', net.names{k});
    end
    columns{k}(ismember(columns{k}, net.sentinels{k})) = NaN;
end
columns = [columns{:}];
end

function field = find_field(net, data, k)
% Column k has its original name, or the valid name that readtable and matlab.lang.makeValidName give it.
name = net.names{k};
if isstruct(data)
    fields = fieldnames(data);
    headings = {};
else
    fields = data.Properties.VariableNames;
    headings = data.Properties.VariableDescriptions;  % readtable keeps the original names there
end
index = find(strcmp(fields, name), 1);
if isempty(index)
    index = find(strcmp(headings, name) | strcmp(headings, ['Original column heading: ''' name '''']), 1);
end
if isempty(index)
    if any(ismember(net.duplicate_names{k}, fields))
        error('Several columns have the valid name of %s. Pass a table from readtable, or a cell array.', name);
    end
    index = find(ismember(fields, net.valid_names{k}), 1);
end
if isempty(index)
    error('The data has no column %s, nor one named %s.', name, net.valid_names{k}{1});
end
field = fields{index};
end

function days = read_date_input(values)
% Returns days since 1970-01-01, from a datetime, a datenum or text.
if isempty(values)
    days = NaN;
elseif isa(values, 'datetime')
    values.TimeZone = '';
    days = posixtime(values(:)) / 86400;
elseif isnumeric(values)
    days = double(values(:)) - 719529;
elseif iscell(values)
    days = cellfun(@read_date_input, values(:));
elseif ischar(values) && size(values, 1) == 1
    parts = [sscanf(values, '%d-%d-%d%*[ T]%d:%d:%f').', 0, 0, 0];
    if numel(parts) < 6 || parts(1) < 1000
        error('Write the date %s as 2024-05-31 or 2024-05-31 08:00.', values);
    end
    days = (86400 * (datenum(parts(1:3)) - 719529) + parts(4:6) * [3600; 60; 1]) / 86400;
else
    days = read_date_input(cellstr(values));
end
end

function codes = read_category(net, values, k)
% A label matches exactly, or else regardless of letter case, character width and a final period.
if isnumeric(values) && any(isnan(str2double(net.labels{k}))) && ~all(isnan(values))
    error('%s is a category. Give its labels as text, in a table, a struct or a cell array.', net.names{k});
elseif isnumeric(values) || islogical(values)
    values = num2cell(values);
elseif ~iscell(values)
    values = cellstr(values);
end
[texts, ~, text_indices] = unique(cellfun(@format_label, values(:), 'UniformOutput', false));
texts = regexprep(texts, ['^[' net.padding ']+|[' net.padding ']+$$'], '');
texts = regexprep(texts, '^($integer_pattern)\\.0+$$', '$$1');
codes = find_codes(texts, net.labels{k}, net.codes{k});
for index = 1:numel(net.characters)
    texts = strrep(texts, net.characters{index}, net.replacements{index});
end
folded_codes = find_codes(texts, net.folded_labels{k}, net.folded_codes{k});
codes(isnan(codes)) = folded_codes(isnan(codes));
codes = codes(text_indices(:));
end

function codes = find_codes(texts, labels, label_codes)
[~, indices] = ismember(texts, labels);
label_codes = [NaN; label_codes(:)];
codes = label_codes(indices(:) + 1);
end

function text = format_label(value)
if isempty(value) || (isnumeric(value) && isnan(value))
    text = '';
elseif islogical(value)
    text = mat2str(value);
elseif isnumeric(value)
    text = sprintf('%.15g', value);
else
    text = char(value);
end
end

function text = decode_utf8(bytes)
% Text outside ASCII is stored as bytes, since MATLAB before R2020a reads source files in the system's code page.
text = native2unicode(uint8(bytes), 'UTF-8');
end""")


def build_functions(has_time_dates: bool) -> str:
    time_branch = "k == 1\n        columns{k} = read_dates(values);\n    elseif " if has_time_dates else ""
    return FUNCTIONS.substitute(time_branch=time_branch, integer_pattern=INTEGER_PATTERN)


def format_text(text: str) -> str:
    """Return an ASCII expression for `text`. Between single quotes only the quote is special."""
    if text.isascii() and text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return f"decode_utf8([{' '.join(map(str, text.encode()))}])"


def format_texts(texts: Iterable[str]) -> str:
    return "{" + " ...\n    ".join(wrap_cells(map(format_text, texts))) + "}"


def _format_numbers(numbers: Iterable[float]) -> str:
    return "[" + " ...\n    ".join(wrap_cells(map(str, numbers))) + "]"


def make_valid_name(name: str) -> str:
    """Apply the rules of matlab.lang.makeValidName, except its length limit."""
    if name in KEYWORDS:
        return "x" + name.capitalize()
    name = re.sub(r"(?a)\s+([a-z]?)", lambda match: match[1].upper(), name.strip(" \t\n\r\f\v"))
    name = re.sub(r"[^A-Za-z0-9_]", lambda match: "_" * (1 + (ord(match[0]) > 0xFFFF)), name)  # by UTF-16 unit
    return name if name[:1].isalpha() else "x" + name


def _make_unique_name(name: str, used_names: set[str], max_length: int) -> str:
    suffixes = (f"_{number}" if number else "" for number in count())
    candidates = (name[: max_length - len(suffix)] + suffix for suffix in suffixes)
    return next(candidate for candidate in candidates if candidate not in used_names)


def assign_field_names(names: Sequence[str], max_length: int) -> list[tuple[str, str]]:
    """Return each column's name as readtable makes it unique, and the name that a further duplicate would get.

    Names that are valid already are unchanged; the others are numbered in order.
    """
    valid_names = [make_valid_name(name)[:max_length] for name in names]
    unchanged_names = {name for name, valid_name in zip(names, valid_names, strict=True) if name == valid_name}
    used_names, field_names = set(unchanged_names), []
    for name, valid_name in zip(names, valid_names, strict=True):
        field_names.append(name if name in unchanged_names else _make_unique_name(valid_name, used_names, max_length))
        used_names.add(field_names[-1])
    duplicate_names = [_make_unique_name(valid_name, used_names, max_length) for valid_name in valid_names]
    return list(zip(field_names, duplicate_names, strict=True))


def build_constants(columns: Sequence[Column]) -> list[str]:
    names, folds = [column.name for column in columns], build_character_folds(columns)
    lines = [f"net.names = {format_texts(names)};"]
    lines += [f"net.is_date = {_format_numbers(int(column.is_date) for column in columns)};"]
    fields = ("valid_names", "duplicate_names", "sentinels", "labels", "codes", "folded_labels", "folded_codes")
    lines += [f"net.{field} = cell(1, {len(columns)});" for field in fields]
    assignments = (assign_field_names(names, length) for length in (MAX_NAME_LENGTH, LONG_MAX_NAME_LENGTH))
    for number, (column, *pairs) in enumerate(zip(columns, *assignments, strict=True), 1):
        valid_names, duplicate_names = map(dict.fromkeys, zip(*pairs, strict=True))
        values = {"valid_names": format_texts(valid_names), "duplicate_names": format_texts(duplicate_names)}
        if column.sentinels:
            values["sentinels"] = _format_numbers(map(float, column.sentinels))
        if column.categories:
            for prefix, codes in (("", build_spellings(column)), ("folded_", build_folded_spellings(column))):
                values |= {f"{prefix}labels": format_texts(codes), f"{prefix}codes": _format_numbers(codes.values())}
        lines += [f"net.{field}{{{number}}} = {value};" for field, value in values.items()]
    if any(column.categories for column in columns):
        lines += [f"net.padding = {format_text(PADDING_CHARACTERS)};"]
        lines += [f"net.characters = {format_texts(folds)};", f"net.replacements = {format_texts(folds.values())};"]
    return lines
