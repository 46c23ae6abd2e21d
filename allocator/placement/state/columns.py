"""A column holds one value for each node, by row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
RowArray = NDArray[np.intp]

Rows = Any
"""Whatever indexes a column: an array of rows or, for an `elementwise` plugin, also a slice or one row."""
