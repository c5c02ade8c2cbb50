"""Matches labels that differ only in letter case, character width or a final period."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from structsearch.io.label_normalization import to_labels
from structsearch.io.message_text import format_list, quote_cell
from structsearch.io.table import Table
from structsearch.io.tokens import fold_to_ascii

# A spelling is a variant of another if the other is at least this many times as frequent. Spellings of similar
# frequency, such as the genotypes AA and Aa, are distinct categories.
MIN_FREQUENCY_RATIO = 5


def normalize_label(label: str) -> str:
    """Return the matching key of a label from `format_label`: fold each character, then drop a final period."""
    return fold_to_ascii(label).casefold().removesuffix(".")


def index_normalized_labels(categories: Sequence[str]) -> dict[str, int]:
    """Map each matching key to the index of its category. Empty keys and shared keys are omitted."""
    keys = [normalize_label(category) for category in categories]
    key_counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if key and key_counts[key] == 1}


def match_labels(values: pd.Series, categories: Sequence[str]) -> np.ndarray:
    """Return each value's index in `categories`, or -1 if it is missing or unknown.

    This defines label matching for `predict` and for every export: the category equal to `format_label(value)`, or
    else the only category with the same `normalize_label` key.
    """
    value_indices, distinct_labels = pd.factorize(to_labels(values))
    category_indices = pd.Index(categories, dtype=object).get_indexer(pd.Index(distinct_labels, dtype=object))
    if (is_unmatched := category_indices < 0).any():
        index_by_key = index_normalized_labels(categories)
        keys = map(normalize_label, distinct_labels[is_unmatched])
        category_indices[is_unmatched] = [index_by_key.get(key, -1) for key in keys]
    return np.append(category_indices, -1)[value_indices]


def merge_label_variants(table: Table, ignored_columns: Collection[str] = ()) -> Table:
    """Return a training table in which each rare spelling of a label is replaced by the frequent one.

    A table for prediction must not be merged: its frequencies are unrelated to the categories of the model.
    """
    frame, notes = table.frame.copy(deep=False), list(table.notes)
    for name in frame.select_dtypes("str").columns.difference([*ignored_columns, *table.column_errors], sort=False):
        variants, distinct_groups = _find_variants(frame[name].value_counts().to_dict())
        if variants:
            frame[name] = frame[name].mask(frame[name].isin(variants), frame[name].map(variants))
            pairs = format_list(f"{quote_cell(variant)} as {quote_cell(label)}" for variant, label in variants.items())
            notes.append(f"Labels matched in {quote_cell(name)}: {pairs}")
        if distinct_groups:
            spellings = " and ".join(map(quote_cell, distinct_groups[0][:2]))
            notes.append(f"{spellings} are similarly frequent, so they remain two labels: {quote_cell(name)}")
    return replace(table, frame=frame, notes=tuple(notes))


def _find_variants(label_counts: Mapping[str, int]) -> tuple[dict[str, str], list[list[str]]]:
    """Return each variant's frequent spelling, and the groups of labels that share a key but remain distinct."""
    spellings_by_key = defaultdict(list)
    for label in label_counts:
        spellings_by_key[normalize_label(label)].append(label)
    variants: dict[str, str] = {}
    distinct_groups = []
    for key, spellings in spellings_by_key.items():
        if key and len(spellings) > 1:
            most_frequent, *other_spellings = sorted(
                spellings, key=lambda label: (-label_counts[label], len(label), label)
            )
            if distinct_spellings := [
                label for label in other_spellings if not _is_variant(label, most_frequent, label_counts)
            ]:
                distinct_groups.append([most_frequent, *distinct_spellings])
            else:
                variants |= dict.fromkeys(other_spellings, most_frequent)
    return variants, distinct_groups


def _is_variant(label: str, most_frequent: str, label_counts: Mapping[str, int]) -> bool:
    """Letter case can distinguish two categories; width and a final period cannot, whatever the frequencies."""
    has_same_case = fold_to_ascii(label).removesuffix(".") == fold_to_ascii(most_frequent).removesuffix(".")
    return has_same_case or MIN_FREQUENCY_RATIO * label_counts[label] <= label_counts[most_frequent]
