"""A Thrift metastore, and a Spark with Iceberg's runtime, whose catalog `lake` is on it.

Iceberg has no runtime for the newest Spark, so `make test-iceberg` puts an older one first on the path.
"""

import uuid

import pyspark
import pytest

from airflow_provider_layout import Layout
from dev.servers import compute, iceberg
from tests.cluster.iceberg.support import Lake
from tests.conftest import spark_session


@pytest.fixture(scope="session")
def metastore_uri(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("warehouse")
    with compute.metastore(tmp_path_factory.mktemp("metastore"), warehouse.as_uri(), {}) as uri:
        yield uri


@pytest.fixture(scope="session")
def spark(tmp_path_factory, metastore_uri):
    settings = {
        "spark.jars": str(iceberg.runtime(pyspark.__version__)),
        "spark.driver.extraClassPath": str(iceberg.aws_sdk()),
        "spark.sql.extensions": iceberg.EXTENSIONS,
        "spark.hadoop.hive.metastore.uris": metastore_uri,
        "spark.sql.codegen.wholeStage": "false",  # Tiny tables never repay it.
        **iceberg.NO_LOCKS,
        **iceberg.catalog("lake", type="hive", uri=metastore_uri),
    }
    with spark_session(tmp_path_factory, settings) as session:
        yield session


@pytest.fixture
def layout(spark, metastore_uri):
    """It plans without Spark, and hands over."""
    return Layout(spark, metastore=metastore_uri, lease_wait=0)


@pytest.fixture
def on_spark(spark):
    return Layout(spark, lease_wait=0)


@pytest.fixture
def direct(metastore_uri):
    return Layout(metastore=metastore_uri, lease_wait=0)


@pytest.fixture
def make(spark):
    return lambda *args, **options: Lake(spark, f"default.t{uuid.uuid4().hex[:8]}").create(*args, **options)
