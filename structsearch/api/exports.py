"""Exporting a model."""

from structsearch.export import FORMATS, PRECISIONS, export, get_format, write_export

__all__ = ["FORMATS", "PRECISIONS", "export", "get_format", "write_export"]
