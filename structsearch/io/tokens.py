"""The tokens and patterns that tables use for missing values, units and totals."""

import re

# Only programs generate these tokens, so they are missing values in every column.
MACHINE_MISSING_TOKENS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#NV", "#WERT!"),
    *("NaN", "nan", "NaT", "<NA>", "\\N"),
)
# R, databases and Weka write these in every column, so one that occurs in a numeric column is also a
# missing value in the label columns of that table.
TABLE_WIDE_MISSING_TOKENS = ("NA", "N/A", "NULL", "null", "?")
# Missing values in numeric and date columns, in any letter case; in label columns they are labels. "ND" and "未检出"
# are excluded: a result below the detection limit is a measurement, and must not be imputed.
MISSING_TOKENS = frozenset(
    {word.lower() for word in MACHINE_MISSING_TOKENS}
    | {"na", "n/a", "n.a.", "n.a", "null", "none", "missing", "unknown", "no data", "nodata", "-nan", "k.a."}
    | {"-", "--", "---", "----", "—", "——", "/", "\\", "?", ".", "..", "...", "…", "*"}
    | {"缺", "缺测", "缺失", "未测", "漏测", "无", "无数据", "空", "未知"}
)

_FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PUNCTUATION_TO_ASCII = str.maketrans("−–‐‑。’\xa0\u2009\u202f\u3000", "----.'    ")
_ASCII_FOLDING_TABLE = _FULL_WIDTH_TO_ASCII | _PUNCTUATION_TO_ASCII


def fold_to_ascii(text: str) -> str:
    """Replace full-width and typographic characters with ASCII. NFKC is unsuitable: it converts 10² to 102."""
    return text.translate(_ASCII_FOLDING_TABLE)


_BASE_UNIT_PATTERN = (
    r"(?:[nµμumcdhkKMG]?(?:m|g|s|l|L|N|Pa|pa|W|Wh|J|V|A|Hz|S|Ω|mol|bar|Nm|rad|t|ε)|°[CF]?|º[CF]|℃|℉|K|deg ?[CF]?|%|‰"
    r"|ppm|ppb|rpm|dB|psi|ksi|atm|mmHg|NTU|ft|in|lbs?|mph|ha|min|sec|hr?|hours?|d|days?|a|yr|years?|㎡|㎜|㎝|㎏"
    r"|[毫厘千微]?[米克升]|[平立]方米|公[斤里]|吨|[千兆]?帕|千?牛|度|摄氏度|天|小时|分钟|秒|次|万?元)"
    r"(?:\^?-?[123]|⁻?[¹²³])?"
)
UNIT_PATTERN = rf"(?:1/)?{_BASE_UNIT_PATTERN}(?:[/·*. ]{_BASE_UNIT_PATTERN}){{0,3}}"
CURRENCY_PATTERN = "[$€£¥￥]"
_UNIT_CELL_REGEX = re.compile(
    rf"{UNIT_PATTERN}|{CURRENCY_PATTERN}|[(\[].*[)\]]|(?i:units?|单位|[CF]|EUR|USD|CNY|pcs|count|m ?a\.?s\.?l\.?"
    r"|[ymdhs]+([-/.: ][ymdhs]+)+|met(er|re)s|volts|degrees|percent|seconds|minutes|avg|smp|tot|max)"
)


def is_unit(cell: str) -> bool:
    """Return whether a cell below a column name is a unit."""
    return bool(_UNIT_CELL_REGEX.fullmatch(fold_to_ascii(cell)))


# What loggers and databases write under a column's name: its type, its field format or how it was aggregated.
_FIELD_DESCRIPTION_REGEX = re.compile(
    r"(?i)\d+[sdn]|%[-\d.]*[a-z]|[afei]\d+\.\d+|u?(int|float|real|double|single|long|short)\d*|ieee\d|fp2"
    r"|integer|numeric|number|decimal|string|text|char|date(time)?|time|bool(ean)?|continuous|discrete"
    r"|smp|avg|tot|min|max|std|wvc|sample|average|mean|inst(ant)?"
)
# The first cell of a line that describes the logger, above the names.
LOGGER_SIGNATURES = ("TOA5", "TOACI1")


def is_field_description(cell: str) -> bool:
    """Return whether a cell under a column's name reads as its type, format or aggregation."""
    return bool(_FIELD_DESCRIPTION_REGEX.fullmatch(fold_to_ascii(cell)))


SUBTOTAL_LABELS = ("小计", "合计", "Subtotal", "subtotal", "SUBTOTAL")
AGGREGATE_LABEL_REGEX = re.compile(
    r"(?i)((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median|min(imum)?|max(imum)?|std|st\.? ?dev|sd|count"
    r"|[合总小共累] *计|总和|平 *均[值数]?|均值|最[大小]值?|标准偏?差|方差|变异系数|中位数)[.:]?"
)
FOOTNOTE_REGEX = re.compile(r"(?i)[#*]|```|(notes?|source|remarks?|end of)\b|备?注|说明|数据来源|[^\d:]{1,20}:")
