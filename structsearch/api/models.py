"""Loading and using a model, without the libraries that only a search needs."""

from structsearch.data.schema import Column
from structsearch.model.drift import MIN_ROWS
from structsearch.model.model import Model
from structsearch.model.serialization import load

__all__ = ["MIN_ROWS", "Column", "Model", "load"]
