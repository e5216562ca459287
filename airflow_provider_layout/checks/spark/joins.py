"""Has Spark plan the join."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from operator import and_

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from airflow_provider_layout.checks.base import JoinInput, Relation
from airflow_provider_layout.checks.iceberg import IcebergRelation
from airflow_provider_layout.checks.refusals import wrong_setting
from airflow_provider_layout.checks.spark.explain import key_alias, read_join
from airflow_provider_layout.model.errors import InvalidArgument, LayoutError, describe
from airflow_provider_layout.model.names import quote
from airflow_provider_layout.model.table import Column
from airflow_provider_layout.planning.join_plan import JoinPlan
from airflow_provider_layout.planning.join_settings import NO_BROADCAST
from airflow_provider_layout.spark import session


@contextmanager
def job_settings(spark: SparkSession, subject: str, join_conf: Mapping[str, str]) -> Iterator[list[str]]:
    ignored = []
    with ExitStack() as stack:
        for name, value in join_conf.items():
            if not (spark.conf.isModifiable(name) or name.startswith("spark.sql.iceberg.")):
                ignored.append(name)
                continue
            try:
                stack.enter_context(session.settings(spark, {name: value}))
            except PySparkException as error:
                raise wrong_setting(subject, name, describe(error)) from None
        yield ignored


def plan_join(spark: SparkSession, inputs: Sequence[JoinInput], settings: Mapping[str, str]) -> JoinPlan:
    today, has_broadcast = _plan(spark, inputs, settings)
    plan = _plan(spark, inputs, {**settings, **NO_BROADCAST})[0] if has_broadcast else today
    return dataclasses.replace(plan, broadcast=today.broadcast, shuffles_today=today.shuffles)


def _plan(spark: SparkSession, inputs: Sequence[JoinInput], settings: Mapping[str, str]) -> tuple[JoinPlan, bool]:
    """The plan, and whether it broadcasts a side or anything within one."""
    subject = ", ".join(item.side.name for item in inputs)
    with session.settings(spark, settings):
        try:
            joined = _keyed(spark, inputs[0], 0)
            for side, item in enumerate(inputs[1:], 1):
                equal = (_key(inputs, 0, key) == _key(inputs, side, key) for key in range(len(item.keys)))
                joined = joined.join(_keyed(spark, item, side), reduce(and_, equal))
            explained = _explain(spark, joined)
        except AnalysisException as error:
            if "DATATYPE_MISMATCH" not in str(error):
                raise
            types = " and ".join(", ".join(f"{key.name} {key.type}" for key in item.keys) for item in inputs)
            raise InvalidArgument(subject, f"Spark cannot compare {types}", "Correct join_keys.") from None
    try:
        return read_join(explained), "Broadcast" in explained
    except ValueError as error:
        raise LayoutError(subject, f"Spark could not plan the join: {error}", "Mend the cause.") from None


def explain_keys(spark: SparkSession, view: Relation, keys: Sequence[Column]) -> str:
    """The extended plan of a view's keys, named as those of side 0."""
    return _explain(spark, spark.table(view.sql_name).select(*_aliased(keys, 0)), "EXTENDED")


def rows_in_scope(spark: SparkSession, item: JoinInput) -> DataFrame:
    frame = spark.table(item.relation.sql_name)
    return frame.where(F.expr(item.where)) if item.where else frame


def _keyed(spark: SparkSession, item: JoinInput, side: int) -> DataFrame:
    # The whole row, or Spark would judge by the size of the keys alone whether to broadcast.
    columns = [*_aliased(item.keys, side), F.struct("*").alias(f"layout_row_{side}")]
    if not isinstance(item.relation, IcebergRelation):
        return rows_in_scope(spark, item).select(*columns)
    keys = [F.col(quote(name)) for name in dict.fromkeys(key.name for key in item.keys)]
    return rows_in_scope(spark, item).select(*columns, *keys).alias(f"layout_table_{side}")


def _key(inputs: Sequence[JoinInput], side: int, position: int) -> SparkColumn:
    """Spark 3.5 loses sight of an Iceberg table's buckets behind an alias."""
    if isinstance(inputs[side].relation, IcebergRelation):
        return F.col(quote(f"layout_table_{side}", inputs[side].keys[position].name))
    return F.col(key_alias(side, position))


def _aliased(keys: Sequence[Column], side: int) -> list[SparkColumn]:
    return [F.col(quote(key.name)).alias(key_alias(side, position)) for position, key in enumerate(keys)]


def _explain(spark: SparkSession, frame: DataFrame, mode: str = "") -> str:
    # `DataFrame.explain` only prints.
    return str(spark.sql(f"EXPLAIN {mode} SELECT * FROM {{frame}}", frame=frame).collect()[0][0])
