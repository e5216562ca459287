"""Gives each row its place on a Z-order curve through the ranks of some columns."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_layout.formats.arrow import sorting
from airflow_provider_layout.formats.arrow.numpy_views import from_numpy, numbers
from airflow_provider_layout.formats.arrow.ordering import order_of
from airflow_provider_layout.formats.arrow.sizes import Sizer, join
from airflow_provider_layout.formats.arrow.spilling import Spill
from airflow_provider_layout.planning import zorder

Z_VALUE = pa.field("z/", pa.uint64())
_TEXTS = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def with_z_values(pieces: Iterable[Any], schema: Any, keys: Sequence[str], rows: int) -> Iterator[Any]:
    """The same rows, with `Z_VALUE` as a last column. All are seen before the first comes back, to sample them."""
    samples: list[list[Any]] = [[] for _ in keys]
    random, share = np.random.default_rng(0), zorder.SAMPLE_ROWS / max(rows, 1)

    def sampled(piece: Any) -> Any:
        chosen = from_numpy(np.flatnonzero(random.random(piece.num_rows) < share))
        for key, sample in zip(keys, samples, strict=True):
            sample.append(_comparable(piece.column(key).take(chosen), key))
        return piece

    held = _held((sampled(piece) for piece in join(pieces, schema) if piece.num_rows), schema)
    scales = [_scale(pa.concat_arrays(sample), at, len(keys)) for at, sample in enumerate(samples) if sample]
    for piece in held:
        values = np.zeros(piece.num_rows, np.uint64)
        for key, (bounds, codes) in zip(keys, scales, strict=True):
            values |= codes.take(_bounds_passed(bounds, _comparable(piece.column(key), key)))
        yield piece.append_column(Z_VALUE, from_numpy(values))


def _held(pieces: Iterable[Any], schema: Any) -> Iterator[Any]:
    """Reads them all, into memory as far as a sort would, and otherwise to local disk."""
    first, size, size_of, spill = deque[Any](), 0, Sizer(schema.types), None
    for piece in pieces:
        first.append(piece)
        if (size := size + size_of(piece)) >= sorting.RUN_BYTES:
            spill = spill or Spill(schema)
            while first:
                spill.write(first.popleft())
    return spill.read() if spill else (first.popleft() for _ in range(len(first)))


def _scale(sample: Any, column: int, columns: int) -> tuple[Any, Any]:
    values = sample.drop_null()
    values = values.take(from_numpy(order_of([values])))
    labels = numbers(values.dictionary_encode().indices, np.int32).tolist() if len(values) else []
    scale = zorder.scale(labels, sample.null_count, column, columns)
    return values.take(from_numpy(np.array(scale.positions, np.int64))), np.array(scale.codes, np.uint64)


def _bounds_passed(bounds: Any, column: Any) -> Any:
    """For each value, how many bounds are at or below it. The sort is stable, so a bound comes before its equals."""
    order = order_of([pa.concat_arrays([bounds, column])])
    passed = np.empty(len(order), np.int64)
    passed[order] = np.cumsum(order < len(bounds))
    return passed[len(bounds) :]


def _comparable(column: Any, name: str) -> Any:
    """Values in the same order, of a type that is quick to sort."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        raise ValueError(zorder.unranked(name))
    if column.type in _TEXTS:
        return pc.binary_slice(column.cast(pa.large_binary()), 0, zorder.PREFIX_BYTES)
    if not pa.types.is_floating(column.type):
        return column
    # As integers, the bits of negative numbers are in reverse. NaN is at either end, by its sign.
    column = column.cast(pa.float64())
    bits = np.frombuffer(column.buffers()[1] or b"", np.int64, column.offset + len(column))
    ordered = pa.py_buffer(bits ^ (bits >> 63 & np.int64(2**63 - 1)))
    return pa.Array.from_buffers(pa.int64(), len(column), [column.buffers()[0], ordered], offset=column.offset)
