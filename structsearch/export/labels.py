"""The label matching of `predict` as lookup tables, for runtimes that lack Unicode case folding.

An export trims a label and looks it up in `build_spellings`. If that fails, it replaces each character according to
`build_character_folds`, and looks the result up in `build_folded_spellings`.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

from structsearch.data.schema import Column
from structsearch.io import label_normalization
from structsearch.io.label_matching import index_normalized_labels
from structsearch.io.tokens import fold_to_ascii

PADDING_CHARACTERS = label_normalization.PADDING_CHARACTERS.replace("\0", "")  # a C string cannot hold NUL
INTEGER_PATTERN = "-?[1-9][0-9]*|0"  # the labels that may be followed by a point and zeros
CASED_CODE_POINT_COUNT = 0x20000  # no later character has a case or a full-width form


def build_spellings(column: Column) -> dict[str, int]:
    """Return the code of each label and of its alternative spellings, such as 1.0 for 1, or TRUE for True."""
    codes = {label: code for code, label in enumerate(column.categories or ())}
    for label, code in list(codes.items()):
        variants = [unicodedata.normalize("NFD", label)]
        if label in ("True", "False"):
            variants += [label.upper(), label.lower()]
        elif re.fullmatch(INTEGER_PATTERN, label):
            variants.append(f"{label}.0")
        for variant in variants:
            codes.setdefault(variant, code)
    return codes


def build_folded_spellings(column: Column) -> dict[str, int]:
    """Return the code of each folded text that matches a category: composed or not, with a final period or not."""
    return {
        unicodedata.normalize(form, key) + suffix if form else key + suffix: code
        for key, code in index_normalized_labels(column.categories or ()).items()
        for form in (None, "NFD")
        for suffix in (["."] if key.endswith(".") else ["", "."])
    }


@cache
def get_all_character_folds() -> dict[str, str]:
    """Map each character that `normalize_label` changes to its replacement."""
    pairs = ((character, fold_to_ascii(character).casefold()) for character in map(chr, range(CASED_CODE_POINT_COUNT)))
    return {character: folded for character, folded in pairs if folded != character}


def build_character_folds(columns: Iterable[Column]) -> dict[str, str]:
    """Return the replacements whose result can occur in a folded spelling of `columns`."""
    alphabet = {character for column in columns for text in build_folded_spellings(column) for character in text}
    folds = get_all_character_folds() if alphabet else {}
    return {character: folded for character, folded in folds.items() if alphabet.issuperset(folded)}
