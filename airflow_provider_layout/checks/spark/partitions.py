"""Finds a table's registered partitions, and looks into them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import reduce
from operator import and_

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from airflow_provider_layout.catalogs.spark.selection import SparkSelector
from airflow_provider_layout.checks.partitions import match
from airflow_provider_layout.checks.spark import listing
from airflow_provider_layout.checks.spark.describing import described_location
from airflow_provider_layout.checks.spark.rows import unreadable_file
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.names import NULL_PARTITION, Spec, parse_partition_name, partition_name, quote
from airflow_provider_layout.model.readiness import CheckPartitionsRequest
from airflow_provider_layout.model.table import Table, parent
from airflow_provider_layout.planning.placement import DataFile
from airflow_provider_layout.planning.readiness import ObservedPartition
from airflow_provider_layout.spark import session


def find_registered(
    spark: SparkSession, table: Table, request: CheckPartitionsRequest
) -> tuple[list[Spec], list[Spec]]:
    names = [column.name for column in table.partition_columns]
    rows = spark.sql(f"SHOW PARTITIONS {table.sql_name}").collect() if table.tracks_partitions else []
    registered = [dict(zip(names, parse_partition_name(row[0]).values(), strict=True)) for row in rows]
    matches, missing = match(SparkSelector(spark), table, request, registered)
    return [found.spec for found in matches], missing


def observe(
    spark: SparkSession, table: Table, specs: Sequence[Spec], success_file: str | None
) -> list[ObservedPartition]:
    whole = spark.table(table.sql_name)
    frames = [_only(whole, table, spec) for spec in specs]
    places = [_directories(spark, table, spec, frame) for spec, frame in zip(specs, frames, strict=True)]
    by_directory: dict[str, list[DataFile]] = {directory: [] for directories in places for directory in directories}
    for file in listing.list_files(spark, by_directory):
        by_directory.get(file.directory, []).append(file)
    observed = []
    for spec, frame, directories in zip(specs, frames, places, strict=True):
        seen = ObservedPartition(
            partition_name(spec), tuple(file for place in directories for file in by_directory[place])
        )
        if seen.files and not seen.fenced:
            marked = bool(success_file) and all(listing.exists(spark, f"{d}/{success_file}") for d in directories)
            seen = _with_rows(dataclasses.replace(seen, has_success_file=marked), frame)
        observed.append(seen)
    return observed


def _only(whole: DataFrame, table: Table, spec: Spec) -> DataFrame:
    conditions = []
    for column in table.partition_columns:
        name, value = F.col(quote(column.name)), spec[column.name]
        typed = F.lit(value) if "char" in column.type else F.lit(value).cast(column.type)
        conditions.append(name.isNull() if value is None else name == typed)
    return whole.where(reduce(and_, conditions))


def _directories(spark: SparkSession, table: Table, spec: Spec, frame: DataFrame) -> set[str]:
    """Where the partition's files are, if it has any. `month=1` and `month=01` are one partition to a reader."""
    locations = listing.input_files(frame)
    if table.location not in locations:
        return set(map(parent, locations))
    location = _location(spark, table, spec)
    return {location} if listing.exists(spark, location) else set()


def _location(spark: SparkSession, table: Table, spec: Spec) -> str:
    # DESCRIBE takes no parameters. With all but letters and digits as escapes, a value can be nothing but text.
    def literal(value: str) -> str:
        return "".join(char if char.isalnum() or ord(char) > 127 else f"\\u{ord(char):04x}" for char in value)

    pairs = ", ".join(f"{quote(column)} = '{literal(value or NULL_PARTITION)}'" for column, value in spec.items())
    with session.settings(spark, {"spark.sql.parser.escapedStringLiterals": "false"}):
        rows = spark.sql(f"DESCRIBE TABLE EXTENDED {table.sql_name} PARTITION ({pairs})").collect()
    # The table's own location comes last, and a column of that name first.
    return described_location(spark, [row[1] for row in rows if row[0] == "Location"][-2])


def _with_rows(seen: ObservedPartition, frame: DataFrame) -> ObservedPartition:
    try:
        has_rows = seen.surely_has_rows or not frame.isEmpty()
    except (Py4JError, PySparkException) as error:
        if not unreadable_file(error):
            raise
        return dataclasses.replace(seen, unreadable=describe(error))
    return dataclasses.replace(seen, has_rows=has_rows)
