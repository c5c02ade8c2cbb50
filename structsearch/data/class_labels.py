"""The type and the spelling in which a target's classes were given, so that predictions can return them."""

import re
from dataclasses import replace

import numpy as np

from structsearch.data.column_values import encode_categories
from structsearch.data.targets import LabelType, Targets
from structsearch.io import Table

_ZERO_PADDED = re.compile(r"0\d+")
_LABEL_PATTERNS: dict[LabelType, re.Pattern[str]] = {
    "boolean": re.compile(r"(?i)true|false"),
    "integer": re.compile(r"0|-?[1-9][0-9]{0,17}"),
    "float": re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[-+]?[0-9]{1,2})?"),
}


def _infer_label_type(texts: list[str] | tuple[str, ...]) -> LabelType:
    return next((name for name, pattern in _LABEL_PATTERNS.items() if all(map(pattern.fullmatch, texts))), "text")


def build_class_targets(table: Table, name: str, classes: tuple[str, ...]) -> Targets:
    """Return the target `name` with its `classes`, which are in the reader's normal form, as they were given."""
    targets = Targets((name,), classes)
    if _infer_label_type(classes) == "text":
        return targets
    class_codes, original_column = encode_categories(table.frame[name], classes), table.load_original_frame()[name]
    cells = [original_column.iloc[int(np.argmax(class_codes == code))] for code in range(len(classes))]
    texts = tuple(str(cell).strip() for cell in cells)
    if any(map(_ZERO_PADDED.fullmatch, texts)):
        return replace(targets, classes=texts)
    is_in_memory = table.source == Table.source
    if is_in_memory and any(isinstance(cell, str) for cell in cells):
        return replace(targets, written_classes=texts)
    label_type = _infer_label_type(texts)
    targets = replace(targets, label_type=_infer_label_type(classes) if label_type == "text" else label_type)
    is_respelled = tuple(map(str, targets.labels.tolist())) != texts
    return replace(targets, written_classes=texts) if is_respelled else targets
