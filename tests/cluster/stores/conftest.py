"""A Spark session that reaches HDFS and S3. It needs S3A's jars, so these tests run in a process of their own."""

import os

import pytest

from airflow_provider_layout import Layout
from dev.servers import fetch, proxy, services
from dev.servers.settings import write_site
from tests.conftest import spark_session
from tests.stores.environment import isolate


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    """With the three DataNodes that the smallest erasure code needs."""
    with services.hdfs(tmp_path_factory.mktemp("hdfs"), datanodes=3) as service:
        yield service


@pytest.fixture(scope="session")
def s3_relay(s3):
    with proxy.relay(s3.endpoint) as relay:
        yield relay


@pytest.fixture
def relay(s3_relay):
    s3_relay.requests.clear()
    s3_relay.seen.clear()
    yield s3_relay
    s3_relay.fault = s3_relay.edit = s3_relay.server = None


@pytest.fixture(scope="session")
def spark(tmp_path_factory, s3, s3_relay):
    settings = s3.spark_conf | {
        # The relay is slow, so it serves only the bucket of the tests that watch or fail requests.
        "spark.hadoop.fs.s3a.bucket.relayed.endpoint": s3_relay.endpoint,
        "spark.driver.extraClassPath": os.pathsep.join(map(str, fetch.s3a_jars() + fetch.cloud_jars())),
        # SeaweedFS lists a deleted directory for a while, and the first algorithm trips over the last job's.
        "spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": "2",
        "spark.hadoop.fs.s3a.paging.maximum": "5",
        # Hive's client keeps these first settings. Without them, the connector would ask a metadata server who it is.
        "spark.hadoop.fs.gs.auth.type": "UNAUTHENTICATED",
        "spark.hadoop.fs.gs.storage.root.url": s3_relay.endpoint + "/",
        "spark.hadoop.dfs.replication": "1",
        # Closing a file on HDFS often has to ask twice, and by default sleeps 0.4 s in between.
        "spark.hadoop.dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "10",
        "spark.hadoop.dfs.client.block.write.locateFollowingBlock.retries": "12",
    }
    with spark_session(tmp_path_factory, settings) as session:
        yield session


@pytest.fixture(scope="session")
def bucket(s3):
    return s3.create_bucket("lake")


@pytest.fixture(scope="session")
def relayed(s3):
    return s3.create_bucket("relayed")


@pytest.fixture(params=["hdfs", "s3"])
def location(request, name):
    """Where to put the table, on each store in turn."""
    base = request.getfixturevalue("hdfs").uri if request.param == "hdfs" else request.getfixturevalue("bucket")
    return f"{base}/ware house/{name}"


@pytest.fixture
def environment(request, s3, tmp_path, monkeypatch):
    """All that a run with no JVM finds. A test that uses the relay gets that as its endpoint."""
    endpoint = request.getfixturevalue("relay").endpoint if "relay" in request.fixturenames else s3.endpoint
    isolate(monkeypatch, endpoint, s3.region, s3.access_key, s3.secret_key)
    # With two replicas, this NameNode would close a file before any DataNode has reported it, unlike most.
    write_site(tmp_path / "hdfs-site.xml", {"dfs.replication": "1"})
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))


@pytest.fixture
def direct(environment):
    """The product with no JVM."""
    return Layout(lease_wait=0)
