"""Finds the structure of a feed-forward network that predicts a column of a table, and exports it.

The public names are loaded on first use, so that a command imports only what it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

from structsearch.errors import InputError, StructSearchError
from structsearch.version import __version__

if TYPE_CHECKING:
    from structsearch.api.studies import Study, delete_study, list_studies, load_study, search
    from structsearch.estimators import StructSearchClassifier, StructSearchRegressor
    from structsearch.experiments.single_network import compare, train
    from structsearch.export import export as export_model
    from structsearch.model.model import Model
    from structsearch.model.serialization import load
    from structsearch.pickle_migration import migrate_pickle
    from structsearch.report.plots import plot_series

_LAZY_EXPORTS = {
    "search": "api.studies.search",
    "load_study": "api.studies.load_study",
    "list_studies": "api.studies.list_studies",
    "delete_study": "api.studies.delete_study",
    "Study": "api.studies.Study",
    "load": "model.serialization.load",
    "Model": "model.model.Model",
    "migrate_pickle": "pickle_migration.migrate_pickle",
    "export_model": "export.export",
    "plot_series": "report.plots.plot_series",
    "train": "experiments.single_network.train",
    "compare": "experiments.single_network.compare",
    "StructSearchRegressor": "estimators.StructSearchRegressor",
    "StructSearchClassifier": "estimators.StructSearchClassifier",
}
__all__ = [
    "InputError",
    "Model",
    "StructSearchClassifier",
    "StructSearchError",
    "StructSearchRegressor",
    "Study",
    "__version__",
    "compare",
    "delete_study",
    "export_model",
    "list_studies",
    "load",
    "load_study",
    "migrate_pickle",
    "plot_series",
    "search",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'structsearch' has no attribute '{name}'")
    module_name, _, attribute_name = _LAZY_EXPORTS[name].rpartition(".")
    return getattr(importlib.import_module(f"structsearch.{module_name}"), attribute_name)


def __dir__() -> list[str]:
    return __all__
