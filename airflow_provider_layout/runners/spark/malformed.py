"""Keeps a copy from losing records of JSON, CSV and Hive's text, which readers turn into nulls or pass over."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from airflow_provider_layout.formats.spark.reading import read_files
from airflow_provider_layout.model.dialect import TEXT_FORMATS
from airflow_provider_layout.model.errors import Refused, describe
from airflow_provider_layout.model.names import NULL_PARTITION, quote
from airflow_provider_layout.model.reports import plural
from airflow_provider_layout.model.rewriting import Listing
from airflow_provider_layout.model.table import Table
from airflow_provider_layout.spark.jvm import Jvm
from airflow_provider_layout.spark.paths import location_of

_SOURCES = "org.apache.spark.sql.execution.datasources"
_MEND = "Nothing was copied. Mend the record or move its file away, and run again."
_HEADER, _FOOTER = "skip.header.line.count", "skip.footer.line.count"
_ROWS_A_TASK = 2**33
"""Spark numbers the rows of each task from a multiple of this."""


def read_strictly(session: SparkSession, table: Table) -> DataFrame:
    """The table as a query reads it, but failing where its own options would let a record or a file go."""
    rows = session.table(table.sql_name)
    if not (relation := _relation(rows)):
        return _with_null_partitions(table, rows)
    options = relation.options().updated("ignoreCorruptFiles", "false").updated("ignoreMissingFiles", "false")
    if table.format in ("json", "csv"):
        options = options.updated("mode", "PERMISSIVE" if _keeps_malformed(session, table) else "FAILFAST")
    # A reader's own options may not differ from the table's. A new relation is also never served from a cache.
    jvm = Jvm(session)
    files = relation.location(), relation.partitionSchema(), relation.dataSchema(), relation.bucketSpec()
    strict = jvm.type(f"{_SOURCES}.HadoopFsRelation")(*files, relation.fileFormat(), options, jvm.session)
    return DataFrame(jvm.session.baseRelationToDataFrame(strict), session)


def _with_null_partitions(table: Table, rows: DataFrame) -> DataFrame:
    """Through a SerDe, Spark gives the name of the null partition as its value."""
    for column in table.partition_columns:
        if isinstance((field := rows.schema[column.name]).dataType, T.StringType):
            value = F.when(F.rtrim(quote(field.name)) != NULL_PARTITION, F.col(quote(field.name)))
            rows = rows.withColumn(field.name, value).withMetadata(field.name, field.metadata)
    return rows


def without_headers(table: Table, rows: DataFrame) -> DataFrame:
    """Spark takes the header of a SerDe's file for a row. It gives each task one split of one file."""
    has_header = _has_lines(table) and _options(table).get(_HEADER, "").strip() == "1"
    if not (has_header and is_serde(rows.sparkSession, table)):
        return rows
    is_header = (F.monotonically_increasing_id() % _ROWS_A_TASK == 0) & (F.input_file_block_start() == 0)
    return rows.withColumn("__layout_header", is_header).where("NOT __layout_header").drop("__layout_header")


@contextlib.contextmanager
def refusing_malformed(table: Table) -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        if "MALFORMED_RECORD_IN_PARSING" not in str(error):
            raise
        remedy = f"{_MEND} Or give a JSON or CSV table of Spark's a string column _corrupt_record, to keep its text."
        raise Refused(table.name, f"it has a malformed record: {describe(error)}", remedy) from error


def require_whole(table: Table, rows: DataFrame, listings: Sequence[Listing]) -> None:
    """Look for what no reader's option makes an error of. `rows` are those of the listings' files."""
    session, options = rows.sparkSession, _options(table)
    locations = [f"{at.partition.location}/{entry.name}" for at in listings for entry in at.entries if entry.file.size]
    for partition in (listing.partition for listing in listings if listing.entries):
        if partition.format not in (None, table.format) and {partition.format, table.format} & {*TEXT_FORMATS}:
            cause = f"{partition.name} is {partition.format} and the table {table.format}"
            raise Refused(table.name, f"{cause}, so malformed records cannot be looked for", "Write it anew first.")
    by_serde = is_serde(session, table)
    if not locations or (by_serde and not _has_lines(table)):
        return
    headers = _require_headers_skipped(table, rows, listings, locations) if by_serde else 0
    if by_serde and options.get("ignore.malformed.json", "").lower() == "true":
        cause = "it has ignore.malformed.json, so malformed records would become nulls"
        raise Refused(table.name, cause, "Set that to false, or define a table USING json on the same location.")
    if table.format == "json":
        _require_one_value_a_record(table, session, locations)
    elif by_serde and table.format == "csv":
        dialect = {"sep": ("separatorchar", ","), "quote": ("quotechar", '"'), "escape": ("escapechar", '"')}
        reading = {name: options.get(*given) for name, given in dialect.items()} | {"mode": "FAILFAST"}
        texts = T.StructType([T.StructField(column.name, T.StringType()) for column in table.columns])
        read_files(session, "csv", locations, texts, reading).write.format("noop").mode("overwrite").save()
    elif by_serde and table.format == "text":
        _require_fields_read(table, rows, locations, headers)


def _require_headers_skipped(
    table: Table, rows: DataFrame, listings: Sequence[Listing], locations: Sequence[str]
) -> int:
    """Returns how many lines are headers."""
    options = _options(table)
    settings = [options, *(options | (listing.partition.text_settings or {}) for listing in listings)]
    skipped = {(each.get(_HEADER, "0").strip(), each.get(_FOOTER, "0").strip()) for each in settings}
    if skipped == {("0", "0")}:
        return 0
    remedy = "Define a table USING csv, with the option header, on the same location, and copy that one."
    if skipped != {("1", "0")}:
        raise Refused(table.name, "its files have footers, or other headers than one line in each", remedy)
    position = F.struct(F.input_file_block_start(), F.monotonically_increasing_id()).alias("position")
    text = read_files(rows.sparkSession, "text", locations).select("value", F.input_file_name().alias("file"), position)
    by_file = text.groupBy("file").agg(F.count("*").alias("lines"), F.min_by("value", "position").alias("first"))
    headless = F.min(F.when(~_names_columns(table, F.col("first")), F.col("file")))
    [[files, lines, file]] = by_file.agg(F.count("*"), F.sum("lines"), headless).collect()
    if file:  # Spark writes no header into such a table.
        cause = f"the first line of {location_of(file)} does not name the columns, so it may be a row and no header"
        raise Refused(table.name, cause, f"If no file has a header, unset {_HEADER}. If all have one: {remedy}")
    if rows.count() != (lines or 0) - files:
        raise Refused(table.name, "Spark does not read one row from each line after its headers", remedy)
    return int(files)


def _names_columns(table: Table, line: Column) -> Column:
    """Whether it has at least half of the words in their names."""

    def words(text: Column) -> Column:
        return F.array_distinct(F.array_remove(F.split(F.lower(text), r"[^\p{L}\p{N}]+"), ""))

    names = words(F.lit(" ".join(column.name for column in table.columns)))
    return 2 * F.size(F.array_intersect(names, words(line))) >= F.size(names)


def _require_one_value_a_record(table: Table, session: SparkSession, locations: Sequence[str]) -> None:
    """Spark reads the first value of a line, or of a multi-line file, and passes over whatever follows it."""
    options = _options(table)
    if re.search(r"16|32", options.get("encoding") or options.get("charset") or ""):
        cause = "its JSON is in UTF-16 or UTF-32, in which malformed records cannot be looked for"
        raise Refused(table.name, cause, "Write its files in UTF-8.")
    reading = {"lineSep": options["linesep"]} if "linesep" in options else {}
    reading |= {"wholetext": options.get("multiline", "false")}
    text = F.ltrim(F.regexp_replace("value", "^\ufeff", "")) if "multiline" in options else F.col("value")
    dialect = {key: value for key, value in options.items() if key.startswith("allow")}
    # Only one whole value makes a list of two with the 0.
    values = F.from_json(F.concat(F.lit("["), text, F.lit("\n,0]")), "array<string>", dialect)
    is_wrong = text.rlike(r"\S") & ~F.size(values).eqNullSafe(2)
    if _keeps_malformed(session, table):
        is_wrong &= F.get_json_object(text, "$").isNotNull()
    _refuse_any(table, read_files(session, "text", locations, options=reading), is_wrong, "is not one JSON value")


def _require_fields_read(table: Table, rows: DataFrame, locations: Sequence[str], headers: int) -> None:
    """Hive's text reader drops surplus fields, and gives null for one that is missing or is not of its type."""
    options, columns = _options(table), rows.schema.fields[: len(table.columns)]
    line = F.col("value")
    if "escape.delim" in options:
        line = F.regexp_replace(line, _pattern(options["escape.delim"], "\\") + "[^N]", "?")
    separator = _pattern(options.get("field.delim") or options.get("serialization.format", ""), "\x01")
    takes_rest = options.get("serialization.last.column.takes.rest", "").lower() == "true"
    lines = read_files(rows.sparkSession, "text", locations)
    lines = lines.select(F.split(line, separator, len(columns) if takes_rest else -1).alias("fields"))
    _refuse_any(table, lines, F.size("fields") != len(columns), f"does not have {plural(len(columns), 'field')}")

    null = options.get("serialization.null.format", "\\N")
    typed = {index: column.name for index, column in enumerate(columns) if column.dataType != T.StringType()}
    if typed:
        fields = (F.col("fields")[index] for index in typed)
        [written] = lines.agg(*(F.count(F.when(~field.isin("", null), 1)) for field in fields)).collect()
        [read] = rows.agg(*(F.count(quote(name)) for name in typed.values())).collect()
        for name, in_files, in_rows in zip(typed.values(), written, read, strict=True):
            if (count := in_files - headers - in_rows) > 0:
                lost = f"{plural(count, 'value')} of {name} cannot be read as that column's type"
                raise Refused(table.name, f"it has malformed records: {lost}", _MEND)


def _refuse_any(table: Table, records: DataFrame, is_wrong: Column, fault: str) -> None:
    # One job, where `first` would try a few tasks at a time.
    [[file]] = records.where(is_wrong).select(F.input_file_name().alias("file")).agg(F.min("file")).collect()
    if file:
        raise Refused(table.name, f"it has a malformed record: one in {location_of(file)} {fault}", _MEND)


def _pattern(delimiter: str, default: str) -> str:
    """Hive takes a number for a byte's code, and otherwise the first character."""
    is_code = re.fullmatch(r"-?[0-9]+", delimiter) and -128 <= int(delimiter) < 128
    return f"\\x{{{int(delimiter) % 256 if is_code else ord((delimiter or default)[0]):x}}}"


def _keeps_malformed(session: SparkSession, table: Table) -> bool:
    """Whether it has a column in which Spark puts the whole text of a malformed record."""
    name = _options(table).get("columnnameofcorruptrecord") or session.conf.get("spark.sql.columnNameOfCorruptRecord")
    return not table.hive_serde and any(column.name == name for column in table.columns)


def _options(table: Table) -> dict[str, str]:
    """A SerDe is given the table's properties too."""
    given = table.options | (table.properties if table.hive_serde else {})
    return {key.lower(): value for key, value in given.items()}


def _has_lines(table: Table) -> bool:
    return _options(table).get("inputformat", "").endswith("TextInputFormat")


def is_serde(session: SparkSession, table: Table) -> bool:
    return table.hive_serde and not _relation(session.table(table.sql_name))


def _relation(rows: DataFrame) -> Any:
    """None for a table that is read through Hive's SerDe."""
    leaf = rows._jdf.queryExecution().analyzed().collectLeaves().head()
    is_of_files = leaf.nodeName() == "LogicalRelation" and leaf.relation().getClass().getName().endswith("FsRelation")
    return leaf.relation() if is_of_files else None
