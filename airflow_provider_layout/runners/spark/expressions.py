"""Lets a user's expression decide a row's partition only if its value depends on that row alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from airflow_provider_layout.model.copies import PartitionColumn
from airflow_provider_layout.model.errors import InvalidArgument, describe
from airflow_provider_layout.model.names import quote
from airflow_provider_layout.spark.jvm import Jvm

_TYPES = (T.StringType, T.NumericType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType)
_FOREIGN_CODE = re.compile(r"UDF|Reflect|SQL\w*Function")
_FROM_THE_SESSION = re.compile(r"VariableReference|SparkVersion")
_RELATIVE_TIME = re.compile(r"""['"]\s*(now|today|yesterday|tomorrow)\b[^'"]*['"]""", re.IGNORECASE)
_REMEDY = "Give partition_by a column, or one expression of the row's own columns and Spark's built-in functions."


def partition_value(table: str, rows: DataFrame, column: PartitionColumn) -> Column:
    """The text reaches only the parser of expressions, and never a statement."""
    if column.expression is None:
        value, kind = F.col(quote(column.name)), rows.schema[column.name].dataType
    else:
        kind, value = _type_of(table, rows, column.expression), F.expr(column.expression)
        if isinstance(kind, T.StringType):  # Spark would put these rows into the null partition anyway.
            value = F.when(value != "", value)
    if not isinstance(kind, _TYPES):
        cause = f"{column.name} is of type {kind.simpleString()}, which cannot name a partition"
        raise InvalidArgument(table, cause, _REMEDY)
    return value.alias(column.name) if column.expression else value


def _type_of(table: str, rows: DataFrame, text: str) -> T.DataType:
    jvm = Jvm(rows.sparkSession)
    patterns = jvm.type("org.apache.spark.sql.catalyst.trees.TreePattern")

    def require(holds: bool, otherwise: str) -> None:
        if not holds:
            raise InvalidArgument(table, f"{text!r} cannot decide a partition: {otherwise}", _REMEDY)

    try:
        # Before it is analysed, which would open the tables that a subquery names.
        parsed = jvm.session.sessionState().sqlParser().parseExpression(text)
        require(not parsed.containsPattern(patterns.PLAN_EXPRESSION()), "it holds a query")
        # With no table behind it, so that it cannot name the hidden columns that describe a row's file.
        empty = jvm.session.createDataFrame(jvm.type("java.util.ArrayList")(), rows._jdf.schema())
        selected = DataFrame(empty, rows.sparkSession).select(F.expr(text))
    except (PySparkException, Py4JJavaError) as error:
        raise InvalidArgument(table, f"{text!r} is no expression of its columns: {describe(error)}", _REMEDY) from None

    plan = selected._jdf.queryExecution().analyzed()
    is_projection = plan.nodeName() == "Project" and plan.children().head().children().isEmpty()
    require(is_projection and len(selected.columns) == 1, "it does not give one value from each row alone")
    expression = plan.projectList().head()
    classes = " ".join(_classes(expression))
    require(not _FOREIGN_CODE.search(classes), "it calls code that is not Spark's own")
    is_steady = expression.deterministic() and not expression.containsPattern(patterns.CURRENT_LIKE())
    is_steady = is_steady and not (_FROM_THE_SESSION.search(classes) or _RELATIVE_TIME.search(text))
    require(is_steady, "it is not deterministic, so a later run could put the same row elsewhere")
    return selected.schema[0].dataType


def _classes(expression: Any) -> Iterator[str]:
    yield expression.getClass().getSimpleName()
    children = expression.children()
    for index in range(children.size()):
        yield from _classes(children.apply(index))
