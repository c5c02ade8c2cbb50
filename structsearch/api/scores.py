"""One model's scores on each subset of a study's rows, and its equation, as text."""

from structsearch.export.assembled_equation import assemble_equation
from structsearch.study.score_table import MAX_EQUATION_WEIGHTS, describe_subsets, format_score_cells

__all__ = ["MAX_EQUATION_WEIGHTS", "assemble_equation", "describe_subsets", "format_score_cells"]
