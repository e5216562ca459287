"""Hive's hash of a column, in both of its versions. Version 1 is Java's `hashCode`, and version 2 mostly Murmur3."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_layout.formats.arrow.calendars import Times
from airflow_provider_layout.formats.arrow.murmur3 import hash_bytes_as_hive, hash_ints, hash_longs
from airflow_provider_layout.formats.arrow.numpy_views import numbers
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.key_types import HIVE_SEED, INTEGER_BYTES
from airflow_provider_layout.model.table import HIVE_1

_BYTES_AT_ONCE = 2**22  # Each takes 30 more while it is hashed.


def hashed_by_hive(column: Any, kind: str, hashing: str) -> Any:
    """`kind` is the table's type. A null's hash is 0."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.null_count or not len(column):
        hashes, valid = np.zeros(len(column), np.uint32), column.is_valid()
        if column.null_count < len(column):
            hashes[numbers(valid.cast(pa.uint8()), np.bool_)] = hashed_by_hive(column.filter(valid), kind, hashing)
        return hashes
    if re.fullmatch(r"string|varchar\(\d+\)", kind):
        data, offsets = _text(column, kind)
        if hashing == HIVE_1:
            return _polynomial(data, offsets, start=int(kind != "string"))
        return hash_bytes_as_hive(_seeds(column), data, offsets[:-1], offsets[1:])
    values, size = _integers(column, kind), INTEGER_BYTES[kind]
    if hashing == HIVE_1 or size == 1:
        return (values ^ values >> 32 if size == 8 else values).astype(np.uint32)
    # Version 2 hashes a number's bytes in big-endian order.
    if size == 2:
        starts = np.arange(0, 2 * len(values), 2)
        return hash_bytes_as_hive(_seeds(column), values.astype(">i2").view(np.uint8), starts, starts + 2)
    return (hash_ints if size == 4 else hash_longs)(_seeds(column), values.astype(f"i{size}").byteswap())


def _integers(column: Any, kind: str) -> Any:
    stored = column.type
    if kind == "date" and stored == pa.date32():
        return Times().days(numbers(column, np.int32)).astype(np.int64)
    is_integer = pa.types.is_signed_integer(stored) and stored.bit_width <= max(32, 8 * INTEGER_BYTES[kind])
    if not (pa.types.is_boolean(stored) if kind == "boolean" else is_integer and kind != "date"):
        raise _stored_otherwise(column, kind)
    values = numbers(column.cast(pa.int64()), np.int64)
    if (values.astype(f"i{INTEGER_BYTES[kind]}") != values).any():  # Older Hive stores any small integer as an int.
        raise _stored_otherwise(column, kind)
    return values


def _text(column: Any, kind: str) -> tuple[Any, Any]:
    if not re.fullmatch(r"(large_)?(string|binary)(_view)?", str(column.type)):
        raise _stored_otherwise(column, kind)
    column = column.cast(pa.large_binary())
    offsets = np.frombuffer(column.buffers()[1], np.int64, len(column) + 1, column.offset * 8)
    data = np.frombuffer(column.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    offsets = offsets - offsets[0]
    if kind != "string" and np.diff(offsets).max() > (limit := int(kind[len("varchar(") : -1])):
        characters = np.concatenate([[0], np.cumsum(data & 0xC0 != 0x80)])
        if np.diff(characters[offsets]).max() > limit:
            raise NeedsSpark(f"a key of type {kind} has longer values, which Hive and Trino cut as they read them")
    return data, offsets


def _polynomial(data: Any, offsets: Any, start: int) -> Any:
    """`hash * 31 + byte` over each value's signed bytes, as a sum of each byte times its power of 31."""
    if len(offsets) > 2 and offsets[-1] - offsets[0] > _BYTES_AT_ONCE:
        half = len(offsets) // 2
        return np.concatenate([_polynomial(data, offsets[: half + 1], start), _polynomial(data, offsets[half:], start)])
    lengths = np.diff(offsets)
    powers = np.full(int(lengths.max()) + 1, 31, np.uint32)
    powers[0] = 1
    powers = np.cumprod(powers, dtype=np.uint32)
    to_end = np.repeat(offsets[1:] - 1, lengths) - np.arange(offsets[0], offsets[-1])
    terms = data[offsets[0] : offsets[-1]].view(np.int8).astype(np.uint32) * powers[to_end]
    sums = np.zeros(len(terms) + 1, np.uint32)
    np.cumsum(terms, out=sums[1:])
    return np.diff(sums[offsets - offsets[0]]) + powers[lengths] * np.uint32(start)


def _seeds(column: Any) -> Any:
    return np.full(len(column), HIVE_SEED, np.uint32)


def _stored_otherwise(column: Any, kind: str) -> NeedsSpark:
    return NeedsSpark(f"a file stores a key of type {kind} as {column.type}")
