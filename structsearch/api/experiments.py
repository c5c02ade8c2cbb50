"""Training without a search: `train` and `compare`."""

from structsearch.experiments.comparison import Comparison, MethodRuns, require_plot_support
from structsearch.experiments.single_network import TrainedNetwork, compare, train

__all__ = ["Comparison", "MethodRuns", "TrainedNetwork", "compare", "require_plot_support", "train"]
