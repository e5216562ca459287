"""Hive's bucket of a row, in Spark's own functions, so that it needs neither Python on the executors nor a JVM here.

Each 32-bit value is held in a long, where no product overflows, whatever `spark.sql.ansi.enabled` says.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F

from airflow_provider_layout.model.key_types import HIVE_SEED, INTEGER_BYTES
from airflow_provider_layout.model.table import HIVE_1

_GREGORIAN_REFORM = -141_427  # In days since 1970.


def hive_bucket_of(keys: Sequence[tuple[Column, str]], num_buckets: int, hashing: str) -> Column:
    """Each key comes with the table's type."""
    total = _long(0)
    for key, kind in keys:
        own = (_of_integer if kind in INTEGER_BYTES else _of_text)(key, kind, hashing)
        total = _wrapped(total * 31 + F.when(key.isNull(), 0).otherwise(own))
    return (total.bitwiseAND(2**31 - 1) % num_buckets).cast("int")


def _of_integer(key: Column, kind: str, hashing: str) -> Column:
    if kind == "date":
        days, doubt = F.unix_date(key), "a key has dates before 1582, on which Spark, Hive and Trino do not agree"
        key = F.when(days < _GREGORIAN_REFORM, F.raise_error(doubt)).otherwise(days)
    value, size = key.cast("long"), INTEGER_BYTES[kind]
    if hashing == HIVE_1 or size == 1:
        return _wrapped(value.bitwiseXOR(F.shiftright(value, 32))) if size == 8 else value
    # Version 2 hashes a number's bytes in big-endian order.
    if size == 2:
        return _murmur3(F.array().cast("array<long>"), _tail([_byte(value, 1), _byte(value, 0)]), _long(2))
    halves = [F.shiftright(value, 32), value] if size == 8 else [value]
    return _murmur3(F.array(*halves), _long(0), _long(size))


def _of_text(key: Column, kind: str, hashing: str) -> Column:
    if kind != "string":
        doubt = f"a key of type {kind} has longer values, which Hive and Trino cut as they read them"
        key = F.when(F.length(key) > int(kind[len("varchar(") : -1]), F.raise_error(doubt)).otherwise(key)

    def of_bytes(data: Column) -> Column:
        def number(start: Column, size: int) -> Column:
            """Big-endian, and 0 past the end."""
            return F.coalesce(F.conv(F.hex(data.substr(start + 1, F.lit(size))), 16, 10).cast("long"), _long(0))

        length = F.length(data)
        if hashing == HIVE_1:
            start = _long(int(kind != "string"))
            return F.aggregate(_below(length), start, lambda total, at: _wrapped(total * 31 + _byte(number(at, 1), 0)))
        words = F.transform(_below(F.shiftright(length, 2)), lambda index: number(index * 4, 4))
        tail = _tail([_byte(number(length.bitwiseAND(-4) + index, 1), 0) for index in range(3)])
        return _murmur3(words, tail, length.cast("long"))

    return _once(key.cast("binary"), of_bytes)


def _murmur3(big_endian_words: Column, tail: Column, length: Column) -> Column:
    def mixed(total: Column, word: Column) -> Column:
        parts = [F.shiftleft(_byte(word, 3 - index).bitwiseAND(255), 8 * index) for index in range(4)]
        little = _wrapped(parts[0] + parts[1] + parts[2] + parts[3])
        return _wrapped(_rotated(total.bitwiseXOR(_scrambled(little)), 13) * 5 + 0xE6546B64)

    def finished(total: Column) -> Column:
        for bits, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            total = _times(total.bitwiseXOR(F.shiftright(_unsigned(total), bits)), factor)
        return total

    blocks = F.aggregate(big_endian_words, _long(HIVE_SEED), mixed)
    return _once(blocks.bitwiseXOR(_once(tail, _scrambled)).bitwiseXOR(length), finished)


def _tail(signed_bytes: Sequence[Column]) -> Column:
    """Unlike standard Murmur3, Hive lets each byte's sign spill over the later ones."""
    word = _long(0)
    for index, byte in enumerate(signed_bytes):
        word = word.bitwiseXOR(F.shiftleft(byte, 8 * index))
    return word


def _scrambled(word: Column) -> Column:
    return _times(_rotated(_times(word, 0xCC9E2D51), 15), 0x1B873593)


def _times(value: Column, factor: int) -> Column:
    return _wrapped(value * (factor - 2**32 if factor >= 2**31 else factor))


def _rotated(value: Column, bits: int) -> Column:
    return _wrapped(F.shiftleft(value, bits).bitwiseOR(F.shiftright(_unsigned(value), 32 - bits)))


def _byte(value: Column, index: int) -> Column:
    """Signed, counted from the least significant."""
    return F.shiftright(F.shiftleft(value, 56 - 8 * index), 56)


def _wrapped(value: Column) -> Column:
    return F.shiftright(F.shiftleft(value, 32), 32)


def _unsigned(value: Column) -> Column:
    return value.bitwiseAND(2**32 - 1)


def _below(count: Column) -> Column:
    return F.slice(F.sequence(F.lit(0), count), 1, count)


def _once(value: Column, use: Callable[[Column], Column]) -> Column:
    """Spark would work a value out again wherever an expression names it."""
    return F.transform(F.array(value), lambda bound: use(bound))[0]


def _long(value: int) -> Column:
    return F.lit(value).cast("long")
