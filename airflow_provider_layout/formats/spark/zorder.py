"""Gives each row its place on a Z-order curve, in Spark. Only a sample of the keys comes to the driver."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from airflow_provider_layout.formats.spark.jobs import Irreproducible
from airflow_provider_layout.model.names import quote
from airflow_provider_layout.planning import zorder

Z_VALUE = "layoutzvalue"


def with_z_values(rows: DataFrame, columns: Sequence[str], count: int) -> DataFrame:
    """`count` is the number of rows. A column that they lack is null, and orders nothing."""
    fields = {field.name.lower(): field for field in rows.schema}
    keys = [_comparable(fields[name.lower()]) for name in columns if name.lower() in fields]
    sample = rows.select(*keys).sample(min(1.0, zorder.SAMPLE_ROWS / max(count, 1)), 0).collect()
    codes = [_code(key, [row[at] for row in sample], at, len(keys)) for at, key in enumerate(keys)]
    return rows.withColumn(Z_VALUE, sum(codes, F.lit(0).cast("bigint")))


def _comparable(field: T.StructField) -> Column:
    """Bytes or a finite double in the column's order, which no zone or calendar changes on the way to the driver."""
    column, kind, most = F.col(quote(field.name)), field.dataType, sys.float_info.max
    if isinstance(kind, (T.StringType, T.CharType, T.VarcharType, T.BinaryType)):
        return F.substring(column.cast("binary"), 1, zorder.PREFIX_BYTES)
    if isinstance(kind, T.DateType):
        return F.unix_date(column).cast("double")
    if isinstance(kind, (T.TimestampType, T.TimestampNTZType)):
        return column.cast("timestamp").cast("double")
    if isinstance(kind, (T.DayTimeIntervalType, T.YearMonthIntervalType)):
        return column.cast("bigint").cast("double")
    if isinstance(kind, (T.FloatType, T.DoubleType)):  # To Spark, NaN is above infinity.
        return F.when(column > most, most).when(column < -most, -most).otherwise(column)
    if isinstance(kind, (T.NumericType, T.BooleanType, T.NullType)):
        return column.cast("double")
    raise Irreproducible(zorder.unranked(field.name))


def _code(key: Column, sample: Sequence[Any], column: int, columns: int) -> Column:
    """A binary search among the bounds, which are made up to one less than a power of two with nulls."""
    ordered = sorted(value for value in sample if value is not None)
    scale = zorder.scale(ordered, len(sample) - len(ordered), column, columns)
    if not scale.positions:
        return F.lit(0)
    steps = [2**power for power in reversed(range(len(scale.positions).bit_length()))]
    bounds = [_literal(ordered[at]) for at in scale.positions] + ["NULL"] * (sum(steps) - len(scale.positions))
    array = F.expr(f"array({', '.join(bounds)})")
    passed = F.aggregate(
        F.array(*map(F.lit, steps)),
        F.lit(0),
        lambda found, step: F.when(F.element_at(array, found + step) <= key, found + step).otherwise(found),
    )
    return F.element_at(F.expr(f"array({', '.join(f'{code}L' for code in scale.codes)})"), passed + 1)


def _literal(value: float | bytes | bytearray) -> str:
    return f"X'{value.hex()}'" if isinstance(value, (bytes, bytearray)) else f"{value!r}D"
