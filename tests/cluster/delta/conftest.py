"""A Spark session with Delta's own jars, which need Spark 4.0. `make test-spark40` runs these tests."""

import os

import pytest

from dev.servers import fetch
from tests.conftest import spark_session


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    settings = {
        "spark.driver.extraClassPath": os.pathsep.join(map(str, fetch.delta_jars())),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.parquet.int96RebaseModeInWrite": "LEGACY",
        "spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY",
    }
    with spark_session(tmp_path_factory, settings) as session:
        yield session
