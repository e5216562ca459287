"""Thrift and Glue read a table as Spark does. A journal that is written through one is recovered through the other."""

import dataclasses
import json

import pytest

from airflow_provider_layout.catalogs.direct import open_catalog
from airflow_provider_layout.catalogs.spark.catalog import SparkCatalog
from airflow_provider_layout.model.errors import CatalogError, NeedsSpark, Refused
from airflow_provider_layout.planning.formats import owner_by_metadata
from tests.catalogs.glue import copy_table
from tests.catalogs.hive import Hive

SCHEMA = "spark.sql.sources.schema"
COMMON = (
    "Id BIGINT COMMENT 'the key', b BOOLEAN, t TINYINT, s SMALLINT, i INT, f FLOAT, d DOUBLE, n DECIMAL,"
    " m DECIMAL(38, 7), bytes BINARY, day DATE, at TIMESTAMP, c CHAR(3), v VARCHAR(20),"
    " Nested STRUCT<Inner: ARRAY<MAP<STRING, DECIMAL(5, 2)>>, Code: CHAR(2)>, tags MAP<VARCHAR(4), ARRAY<INT>>"
)
SPARKS_OWN = (
    "ntz TIMESTAMP_NTZ, ym INTERVAL YEAR TO MONTH, ds INTERVAL DAY TO SECOND, h INTERVAL HOUR, var VARIANT,"
    " `a b,c` STRUCT<`x:y`: INT, `<z>`: STRING COLLATE UNICODE_CI>, `dotted.name` STRING COLLATE UTF8_LCASE,"
    " texts MAP<STRING COLLATE UTF8_BINARY, ARRAY<STRING COLLATE de>>, `ș` INT"
)
WIDE = ", ".join(f"Column{number} INT" for number in range(150))
SERDE = "(Id INT, Note STRING) PARTITIONED BY (Day STRING, n INT)"
SOURCE = "(Id INT, Note STRING) USING parquet PARTITIONED BY (Day STRING, n INT)"
TABLES = {
    "types": f"({COMMON}) USING parquet",
    "types that Hive lacks": f"({SPARKS_OWN}) USING parquet",
    "types of a SerDe table": f"({COMMON}) STORED AS ORC",
    "split schema": f"({WIDE}) USING orc",
    "split schema of a SerDe table": f"({WIDE}) STORED AS PARQUET",
    "buckets": f"{SOURCE} CLUSTERED BY (Id, Note) SORTED BY (Note) INTO 4 BUCKETS",
    "Hive's buckets": f"{SERDE} CLUSTERED BY (Id) SORTED BY (Note) INTO 4 BUCKETS STORED AS PARQUET",
    "partition column first": "(Day DATE, Id INT, Code CHAR(2)) USING orc PARTITIONED BY (Code, Day)",
    "options": "(Id INT) USING csv OPTIONS (Header 'true', sep ';') COMMENT 'it' TBLPROPERTIES ('Own' = 'x')",
    "class as provider": "(Id INT) USING org.apache.spark.sql.parquet",
    "odd location": f"{SOURCE} LOCATION '{{}}/a b%20c#?+ș//d/'",
    "odd location of a SerDe table": f"{SERDE} STORED AS ORC LOCATION 'file://{{}}/a b%20c#?+ș/'",
    "path as an option": "(Id INT) USING json OPTIONS (PATH 'file://{}')",
    "text": f"{SERDE} ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t' STORED AS TEXTFILE",
    "OpenCSV": "(Id INT, Note STRING) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde' STORED AS TEXTFILE",
    "Avro": "(Id INT, small TINYINT, Note STRING) STORED AS AVRO",
}


@pytest.fixture
def agree(spark, thrift, glue):
    """Asserts that all three read the same, and returns the table."""

    def read(catalog, name):
        table = catalog.table(name)
        specs = catalog.specs(table) if table.partition_columns else []
        found = sorted(catalog.registrations(table, specs), key=lambda pair: pair[0].name)
        partitions = sorted(catalog.partitions(table), key=lambda partition: partition.name) if specs else []
        return table, catalog.parameters(name), specs, partitions, [*map(list, zip(*found, strict=True))]

    def undated(value):
        """Glue dates what it is given."""
        if isinstance(value, (list, tuple)):
            return [*map(undated, value)]
        return dataclasses.replace(value, created=0) if dataclasses.is_dataclass(value) else value

    def check(name):
        expected = read(SparkCatalog(spark), name)
        assert read(thrift, name) == expected
        copy_table(spark, glue, name)
        assert undated(read(open_catalog(glue.metastore, glue.aws), name)) == undated(expected)
        return expected[0]

    return check


def edit(spark, name, change):
    with Hive(spark, name).altering() as record:
        record.setParameters(change(Hive(spark, name).parameters()))


def as_hive_made_it(parameters):
    return {key: value for key, value in parameters.items() if not key.startswith("spark.")}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_is_read_as_spark_reads_it(spark, agree, name, tmp_path, kind):
    spark.sql(f"CREATE TABLE {name} {TABLES[kind].format(tmp_path)}")
    if "n INT)" in TABLES[kind] and "Day STRING" in TABLES[kind]:
        spark.sql(f"ALTER TABLE {name} ADD PARTITION (Day = 'a b', n = 1)")

    agree(name)

    assert (f"{SCHEMA}.numParts" in Hive(spark, name).parameters()) == kind.startswith("split")


@pytest.mark.parametrize("definition", [SOURCE, f"{SERDE} STORED AS PARQUET"], ids=["data source", "serde"])
def test_partitions_are_read_as_spark_reads_them(spark, agree, name, tmp_path, definition):
    spark.sql(f"CREATE TABLE {name} {definition}")
    values = ["a", "A", "a/b=c", "50%", "%2F", "x:y#z", "ș ț", "[*]", "__HIVE_DEFAULT_PARTITION__"]
    added = " ".join(f"PARTITION (Day = '{value}', n = 1)" for value in values)
    spark.sql(f"ALTER TABLE {name} ADD {added} PARTITION (Day = 'far', n = 2) LOCATION 'file://{tmp_path}/x %41/'")
    spark.sql(f"ANALYZE TABLE {name} PARTITION (Day = 'a', n = 1) COMPUTE STATISTICS NOSCAN")
    hive = Hive(spark, name)
    with hive.altering("day=A/n=1") as partition:
        storage = partition.getSd()
        storage.getSerdeInfo().setSerializationLib("org.apache.hadoop.hive.ql.io.orc.OrcSerde")
        storage.setSkewedInfo(hive.new("SkewedInfo", ["id", "note"], [["7", "1$"]], {}))
        storage.setNumBuckets(2)
        storage.setBucketCols(["id"])
        storage.setSortCols([hive.new("Order", "id", 0)])

    assert [column.name for column in agree(name).partition_columns] == ["Day", "n"]


def test_a_table_that_hive_made_has_hives_types_and_spelling(spark, agree, name):
    spark.sql(f"CREATE TABLE {name} ({COMMON}) PARTITIONED BY (Part VARCHAR(8)) STORED AS PARQUET")
    hive = Hive(spark, name)
    with hive.altering() as table:
        for index, kind in enumerate(["decimal", "decimal(7)", "struct<Upper:int,b:array<struct<c:decimal(4,1)>>>"]):
            table.getSd().addToCols(hive.new("FieldSchema", f"more{index}", kind, None))
    edit(spark, name, as_hive_made_it)

    assert agree(name).columns[0].name == "id"


@pytest.mark.parametrize("respected", [False, True])
def test_columns_that_hive_added_outrank_what_spark_noted(spark, agree, name, respected):
    spark.sql(f"CREATE TABLE {name} {SERDE} STORED AS PARQUET")
    hive = Hive(spark, name)
    with hive.altering() as table:
        table.getSd().addToCols(hive.new("FieldSchema", "added", "int", None))
        table.getSd().getSerdeInfo().putToParameters("respectSparkSchema", str(respected))

    assert agree(name).columns[-1].name == ("Note" if respected else "added")


def test_an_untracked_table_that_hive_clustered_and_an_old_spark_split(spark, agree, name):
    def as_of_spark_2(parameters):
        schema = parameters.pop(SCHEMA)
        del parameters["spark.sql.partitionProvider"]
        return parameters | {f"{SCHEMA}.numParts": "1", f"{SCHEMA}.part.0": schema}

    spark.sql(f"CREATE TABLE {name} {SOURCE}")
    Hive(spark, name).cluster_by(2, "id")
    edit(spark, name, as_of_spark_2)

    table = agree(name)

    assert (str(table.buckets), table.hive_serde) == ("2 buckets by Id (an unknown hash)", True)


def test_a_view_and_a_table_with_no_directory_are_refused_in_sparks_words(spark, thrift, name):
    spark.sql(f"CREATE VIEW {name}_view AS SELECT 1 AS id")
    spark.sql(f"CREATE TABLE {name} (id INT) USING parquet")
    with Hive(spark, name).altering() as table:
        table.getSd().getSerdeInfo().getParameters().remove("path")

    for refused, cause in ((f"{name}_view", "it is a view"), (name, "a parquet table with no directory")):
        for catalog in (thrift, SparkCatalog(spark)):
            with pytest.raises(Refused, match=cause):
                catalog.table(refused)
    assert thrift.members("default") == SparkCatalog(spark).members("default")


def test_what_only_spark_can_read_is_left_to_it(spark, thrift, name):
    schema = json.dumps({"type": "record", "name": "r", "fields": [{"name": "id", "type": "int"}]})
    spark.sql(f"CREATE TABLE {name} (id INT) STORED AS AVRO TBLPROPERTIES ('avro.schema.literal' = '{schema}')")
    with pytest.raises(NeedsSpark, match="Avro schema"):
        thrift.table(name)

    with Hive(spark, name).altering() as table:
        table.getSd().getSerdeInfo().setSerializationLib("com.example.ProtobufSerDe")
    with pytest.raises(NeedsSpark, match="ProtobufSerDe"):
        thrift.table(name)

    edit(spark, name, lambda found: found | {"table_type": "ICEBERG"})
    assert owner_by_metadata(thrift.table(name)) == "an Iceberg table"


def test_a_schema_with_a_part_missing_is_an_error_that_names_it(spark, thrift, name):
    spark.sql(f"CREATE TABLE {name} ({WIDE}) USING parquet")
    edit(spark, name, lambda found: {key: value for key, value in found.items() if key != f"{SCHEMA}.part.1"})

    with pytest.raises(CatalogError, match=r"schema\.part\.1"):
        thrift.table(name)


def test_a_databases_directory_is_the_one_that_spark_shows(spark, thrift):
    assert thrift.database_location("default") == SparkCatalog(spark).database_location("default") is not None
