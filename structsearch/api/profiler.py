"""The profiler's scripts and the document that they read."""

from structsearch.export.writers.profiler import load_profiler_assets
from structsearch.export.writers.profiler.document import build_profiler_document

__all__ = ["build_profiler_document", "load_profiler_assets"]
