"""Between Arrow and NumPy by buffer, since pyarrow's own conversions import pandas wherever it is installed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa


def numbers(column: Any, kind: Any, count: int | None = None) -> Any:
    """A column's values, or its offsets, of which there is one more."""
    return np.frombuffer(column.buffers()[1], kind, count or len(column), column.offset * np.dtype(kind).itemsize)


def from_numpy(values: Any) -> Any:
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])
