"""Decimals as their unscaled integers, for files that store them otherwise than pyarrow would."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa


def unscaled(array: Any, kind: Any) -> Any:
    """As an integer, or in big-endian two's complement: of a fixed width, or as `binary` in the fewest bytes."""
    count, width = len(array), array.type.byte_width
    if not count:
        return pa.nulls(0, kind)
    little = np.frombuffer(array.buffers()[1], np.uint8, count * width, array.offset * width).reshape(count, width)
    sign = (little[:, -1:] >> 7) * np.uint8(255)
    if kind == pa.binary():
        big = little[:, ::-1]
        is_spare = (big[:, :-1] == sign) & (big[:, 1:] >> 7 == sign >> 7)
        spare = np.logical_and.accumulate(is_spare, axis=1).sum(axis=1)
        offsets = np.concatenate([[0], np.cumsum(width - spare)]).astype(np.int32)
        buffers = [offsets, big[np.arange(width) >= spare[:, None]]]
    else:
        little = np.hstack([little, np.repeat(sign, max(kind.byte_width - width, 0), axis=1)])[:, : kind.byte_width]
        buffers = [(little if pa.types.is_integer(kind) else little[:, ::-1]).flatten()]
    validity = array.is_valid().buffers()[1] if array.null_count else None
    return pa.Array.from_buffers(kind, count, [validity, *map(pa.py_buffer, buffers)], array.null_count)
