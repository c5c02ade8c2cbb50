"""The goals and results of `Model.optimize`."""

from structsearch.model.optimization.feasible_region import format_value
from structsearch.model.optimization.goals import Responses
from structsearch.model.optimization.results import Optimum, ResponseResult

__all__ = ["Optimum", "ResponseResult", "Responses", "format_value"]
