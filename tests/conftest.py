"""One Spark session and one embedded Hive metastore for the whole run."""

import contextlib
import dataclasses
import functools
import itertools
import os
import sys
from datetime import timedelta

import pytest

pytest.register_assert_rewrite("tests.stores.contract")

_names = itertools.count()

# A client of Google's or Azure's that a test gave no credentials must fail, and not ask a metadata server for some.
os.environ.update(
    GOOGLE_APPLICATION_CREDENTIALS=os.devnull, NO_GCE_CHECK="true", AZURE_TOKEN_CREDENTIALS="EnvironmentCredential"
)
for _name in ("AZURE_CLIENT_ID", "STORAGE_EMULATOR_HOST"):
    os.environ.pop(_name, None)


@contextlib.contextmanager
def spark_session(tmp_path_factory, extra=None):
    from pyspark.sql import SparkSession

    home = tmp_path_factory.mktemp("spark")
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.memory": "2g",
        # Tiny tables never repay the optimising compiler.
        "spark.driver.extraJavaOptions": f"-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m "
        f"-XX:+UseSerialGC -Dderby.system.home={home} -Dderby.system.durability=test",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
        # The same disk under a scheme that only Hadoop can open.
        "spark.hadoop.fs.viewfs.mounttable.test.link./mount": tmp_path_factory.getbasetemp().as_uri(),
    }
    session = (
        SparkSession.builder.master("local[2]").config(map=settings | (extra or {})).enableHiveSupport().getOrCreate()
    )
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with spark_session(tmp_path_factory) as session:
        yield session


@pytest.fixture(autouse=True)
def _no_wait_for_listings(request, monkeypatch):
    if "with_readers" not in request.keywords:
        monkeypatch.setattr("airflow_provider_layout.commit.mover.LISTING_SECONDS", 0)
        # With no waits, batches do not overlap, and the order of a run's steps does not depend on the clock.
        monkeypatch.setattr("airflow_provider_layout.commit.mover._LISTING_SECONDS_PER_FILE", 0)
        monkeypatch.setattr("airflow_provider_layout.commit.mover._OBJECT_DELETE_SECONDS", 0)


@pytest.fixture
def given_metastore():
    """With one, `layout` works without Spark where it can."""


@pytest.fixture
def layout(spark, given_metastore):
    from airflow_provider_layout import Layout

    class OnlyApplication(Layout):
        """No other application has cached a table, unless a test says so."""

        def run(self, request):
            if getattr(request, "reader_cache_ttl", ...) is None:
                request = dataclasses.replace(request, reader_cache_ttl=timedelta(0))
            return super().run(request)

    return OnlyApplication(spark, metastore=given_metastore, lease_wait=0)


@pytest.fixture(scope="session")
def bucketed(spark):
    """Makes an empty table once for each layout. A plan needs no rows."""
    numbers = itertools.count()

    @functools.cache
    def make(buckets=8, by="a", columns="a INT, b INT", using="USING parquet", copy=0):
        name = f"default.layout{next(numbers)}"
        clause = f"CLUSTERED BY ({by}) INTO {buckets} BUCKETS" if buckets else ""
        spark.sql(f"CREATE TABLE {name} ({columns}) {using} {clause}")
        return name

    return make


@pytest.fixture
def name():
    """A table name that no other test uses."""
    return f"default.t{next(_names)}"


@pytest.fixture
def warehouse(tmp_path):
    """Real files with no JVM."""
    from tests.warehouse import Warehouse

    house = Warehouse(tmp_path)
    yield house
    house.engine.close()
