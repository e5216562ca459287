"""Where each row goes in Spark's order: nulls first, or last in a descending column, and equal rows as they came.

As many leading bits of a row's keys as fit are packed into one number with its position. NumPy sorts those five to ten
times as fast as pyarrow sorts the keys, and faster than it merges sorted runs. pyarrow orders what is left tied.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_layout.formats.arrow.filesystems import PYARROW
from airflow_provider_layout.formats.arrow.numpy_views import from_numpy, numbers

_SAMPLE_ROWS = 2048
_LONG_DIGITS = 18
_LEADING_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)


class _Codes(NamedTuple):
    """For each row, an unsigned number that is no greater for a lesser value."""

    values: Any
    bits: int
    is_exact: bool = True
    """Whether equal numbers mean equal values."""


def order_of(columns: Sequence[Any], descending: Container[int] = ()) -> Any:
    """The rows' positions, as a NumPy array. `columns` are arrays, the most significant first.

    `descending` are the indexes of those that are sorted downwards.
    """
    rows = len(columns[0])
    if rows < 2:
        return np.arange(rows)
    position_bits = rows.bit_length()
    packed, free_bits, is_exact = np.arange(rows, dtype=np.uint64), 64, True
    for index, codes in ((index, codes) for index, column in enumerate(columns) for codes in _codes(column)):
        values, bits = codes.values, min(codes.bits, free_bits - position_bits)
        if bits:
            free_bits -= bits
            if index in descending:
                values ^= np.uint64(2**codes.bits - 1)
            if bits < codes.bits:
                values >>= np.uint64(codes.bits - bits)
            values <<= np.uint64(free_bits)
            packed |= values
        if not (is_exact := codes.is_exact and bits == codes.bits):
            break
    if free_bits == 64:
        return np.arange(rows) if is_exact else _compared(columns, descending)
    packed.sort()
    ties = None if is_exact else np.flatnonzero((packed[1:] ^ packed[:-1]) < np.uint64(1 << position_bits))
    packed &= np.uint64((1 << position_bits) - 1)
    order = packed.view(np.int64)
    if ties is not None and len(ties):
        _break_ties(order, ties, columns, descending)
    return order


def _break_ties(order: Any, ties: Any, columns: Sequence[Any], descending: Container[int]) -> None:
    """`ties` are the places in `order` whose packed keys equal those of the next."""
    these, following, are_equal = from_numpy(order[ties]), from_numpy(order[ties + 1]), np.ones(len(ties), np.bool_)
    for column in columns:
        if column.null_count < len(column):
            one, other = column.take(these), column.take(following)
            are_equal &= _flags(pc.equal(one, other)) | (_flags(one.is_null()) & _flags(other.is_null()))
    # Many rows with one key are common, and are in order already.
    stretches = np.cumsum(np.diff(ties, prepend=-2) > 1)
    is_mixed = np.zeros(stretches[-1] + 1, np.bool_)
    is_mixed[stretches[~are_equal]] = True
    ties, is_open = ties[is_mixed[stretches]], np.zeros(len(order), np.bool_)
    is_open[ties] = is_open[ties + 1] = True
    if len(rows := order[is_open]):
        order[is_open] = rows[_compared([column.take(from_numpy(rows)) for column in columns], descending)]


def _compared(columns: Sequence[Any], descending: Container[int]) -> Any:
    arrays, keys = dict[str, Any](), []
    for index, column in enumerate(columns):
        if index in descending:  # Old releases of pyarrow have one place for all columns' nulls.
            arrays[f"{index} is null"] = column.is_null()
            keys.append((f"{index} is null", "ascending"))
        arrays[str(index)] = column
        keys.append((str(index), "descending" if index in descending else "ascending"))
    table = pa.Table.from_arrays(list(arrays.values()), list(arrays))
    if PYARROW < 25:
        order = pc.sort_indices(table, keys, null_placement="at_start")
    else:
        order = pc.sort_indices(table, [(*key, "at_start") for key in keys])
    return numbers(order, np.int64)


def _codes(column: Any) -> Iterator[_Codes]:
    """The most significant first. The caller may change their values."""
    if not column.null_count:
        yield _codes_of_values(column)
    elif column.null_count < len(column):
        valid = column.is_valid()
        is_valid, codes = _flags(valid), _codes_of_values(column.filter(valid))
        yield _Codes(is_valid.astype(np.uint64), 1)
        values = np.zeros(len(column), np.uint64)
        values[is_valid] = codes.values
        yield codes._replace(values=values)


def _codes_of_values(column: Any) -> _Codes:
    kind, types = column.type, pa.types
    if types.is_boolean(kind):
        return _from_least(_flags(column).view(np.uint8))
    if types.is_unsigned_integer(kind):
        return _from_least(numbers(column, f"u{kind.byte_width}"))
    if types.is_signed_integer(kind) or (types.is_temporal(kind) and not types.is_interval(kind)):
        return _from_least(numbers(column, f"i{kind.byte_width}"))
    if types.is_decimal128(kind) and kind.precision <= _LONG_DIGITS:
        return _from_least(np.frombuffer(column.buffers()[1], np.int64, 2 * len(column), 16 * column.offset)[::2])
    if kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        is_repetitive = len(column) > _SAMPLE_ROWS and 4 * len(pc.unique(_sample(column))) < 3 * _SAMPLE_ROWS
        return _ranks(column) if is_repetitive else _prefixes(column.cast(pa.large_binary()))
    return _Codes(np.uint64(0), 0, is_exact=False)


def _from_least(values: Any) -> _Codes:
    least = int(values.min())
    codes = values.astype(np.uint64)
    codes -= np.uint64(least % 2**64)
    return _Codes(codes, (int(values.max()) - least).bit_length())


def _sample(column: Any) -> Any:
    return column.take(from_numpy(np.arange(_SAMPLE_ROWS) * len(column) // _SAMPLE_ROWS))


def _ranks(column: Any) -> _Codes:
    encoded = column.dictionary_encode()
    count = len(encoded.dictionary)
    ranks = np.empty(count, np.uint64)
    ranks[order_of([encoded.dictionary])] = np.arange(count, dtype=np.uint64)
    return _Codes(ranks.take(numbers(encoded.indices, np.int32)), (count - 1).bit_length())


def _prefixes(column: Any) -> _Codes:
    """Eight bytes of each value, after those that all have in common."""
    offsets = np.frombuffer(column.buffers()[1], np.int64, len(column) + 1, 8 * column.offset)
    data = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    if len(data) < 8:
        data = np.concatenate([data, np.zeros(8, np.uint8)])
    words = np.ndarray(len(data) - 7, ">u8", data, strides=(1,))
    bounds = pc.min_max(column)
    least, most = (np.frombuffer(bounds[name].as_buffer(), np.uint8) for name in ("min", "max"))
    shortest = min(len(least), len(most))
    starts = offsets[:-1] + np.append(least[:shortest] != most[:shortest], True).argmax()
    # A word that would pass the end of the data is read from further back, and shifted.
    late = int(np.searchsorted(starts, len(words)))
    values = words[np.minimum(starts, len(words) - 1)].astype(np.uint64)
    values[late:] <<= (8 * np.minimum(starts[late:] - len(words) + 1, 7)).astype(np.uint64)
    values &= _LEADING_BYTES.take(np.minimum(offsets[1:] - starts, 8))
    return _from_least(values)._replace(is_exact=False)


def _flags(column: Any) -> Any:
    """A null is false."""
    flags = numbers(column.cast(pa.uint8()), np.bool_)
    return flags & _flags(column.is_valid()) if column.null_count else flags
