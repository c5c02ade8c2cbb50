"""Matches column names that differ only in letter case, character width, spaces or underscores."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection

from structsearch.io.tokens import fold_to_ascii

_MILLI_OR_MEGA_REGEX = re.compile(r"(?<![A-Za-z])[mM](?=(?:Pa|Wh?|Hz|Nm?|[VAJSΩ])(?![A-Za-z]))")


def _normalize_keeping_short_words(name: str) -> str:
    """Return a matching key in which words of up to three letters keep their case: T is not t, nor MPa mPa."""
    folded_name = fold_to_ascii(unicodedata.normalize("NFC", name))
    return re.sub(r"[\s_]", "", re.sub(r"[^\W\d_]{4,}", lambda word: word[0].casefold(), folded_name))


def normalize_column_name(name: str) -> str:
    """Return the key that all matching spellings of a column name share."""
    return _normalize_keeping_short_words(name).casefold()


def match_column_names(requested: Collection[str], available: Collection[str]) -> dict[str, str]:
    """Map each requested name that is not available to the only available name that matches it.

    A spelling that keeps the case of short words is tried first, so that 'Max T' finds 'max T' beside 'max t'.
    """
    missing_names, unmatched_names = set(requested).difference(available), set(available).difference(requested)
    matches: dict[str, str] = {}
    for get_key in (_normalize_keeping_short_words, normalize_column_name):
        if not missing_names:
            break
        candidates = _group_by_key(unmatched_names, get_key)
        for key, names in _group_by_key(missing_names, get_key).items():
            if len(names) == len(candidates[key]) == 1 and not _has_other_unit_prefix(names[0], candidates[key][0]):
                matches[names[0]] = candidates[key][0]
        missing_names.difference_update(matches)
        unmatched_names.difference_update(matches.values())
    return matches


def _group_by_key(names: Collection[str], get_key: Callable[[str], str]) -> defaultdict[str, list[str]]:
    groups = defaultdict(list)
    for name in sorted(names):
        groups[get_key(name)].append(name)
    return groups


def _has_other_unit_prefix(name: str, other_name: str) -> bool:
    """Return whether one name has milli where the other has mega, as in mPa and MPa."""
    prefixes = zip(_MILLI_OR_MEGA_REGEX.findall(name), _MILLI_OR_MEGA_REGEX.findall(other_name), strict=False)
    return any(prefix != other_prefix for prefix, other_prefix in prefixes)
