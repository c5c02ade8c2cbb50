"""Type aliases for NumPy arrays, by dtype."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IndexArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
