"""Explicit keys for stored documents, so that attribute names are free to change.

A class lists the stored key of each attribute in a mapping `{attribute name: key}`.
"""

from collections.abc import Mapping
from typing import Any

type SerializedDict = dict[str, Any]  # JSON values, and NumPy arrays of numbers


def to_stored_dict(instance: object, keys: Mapping[str, str]) -> SerializedDict:
    """Return the attributes of `instance` that `keys` lists, under their stored keys."""
    return {key: getattr(instance, name) for name, key in keys.items()}


def from_stored_dict(document: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """Return the constructor arguments that `document` holds, with lists as tuples.

    A key that `document` lacks is left out, so the attribute's default must be its meaning in earlier formats.
    """
    values = {name: document[key] for name, key in keys.items() if key in document}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
