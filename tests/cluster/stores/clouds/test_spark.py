"""On Spark's engine. Spark writes and reads the tables through Hadoop's connectors, and is the judge."""

import pytest

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.stores.objects.versioned import VersionedBucket
from tests.cluster.stores import support
from tests.support import ORC_FOR_SPARK, at, kill, lapsed_leases, make_table, read


def files(spark, location):
    """On Azurite, Hadoop lists a directory twice if a blob stands for it."""
    return set(support.files(spark, location))


@pytest.fixture
def location(cloud, lakes, name):
    return f"{lakes[cloud]}/warehouse/{name}"


@pytest.fixture(autouse=True)
def conf(spark, cloud, location):
    conf = spark._jsc.hadoopConfiguration()
    for key, value in cloud.hadoop_settings.items():
        conf.set(key, value)
    support.hadoop(spark, location)  # Hive's client has older settings, and gets this from Hadoop's cache.
    return conf


def test_compact_drop_a_kill_and_their_restores(spark, layout, direct, name, location):
    make_table(spark, name, files=2, clause=f"LOCATION '{location}'")
    rows, old = read(spark, name), files(spark, location)

    with at("create decision", kill, store=VersionedBucket, methods=("create", "copy", "delete")) as run:
        layout.compact(name)
    assert run.fired
    with pytest.raises(Exception, match="LAYOUT-SWAP-IN-PROGRESS"):
        read(spark, name)
    with lapsed_leases():
        report = layout.compact(name)
    assert (report.engine, report.rewrites[0].path) == ("spark", "pyarrow")
    assert (read(spark, name), len(files(spark, location))) == (rows, 2)

    drop = layout.drop_partitions(name, partitions="p=0", delete_data=True).change_id
    assert (read(spark, name).total(), layout.repair(name, action="sync").change_id) == (rows.total() // 2, None)
    layout.restore(name, drop)
    assert (read(spark, name), len(files(spark, location))) == (rows, 2)
    layout.restore(name, report.change_id)
    assert (read(spark, name), files(spark, location)) == (rows, old)
    assert report.change_id in [change.change_id for change in direct.history(location).changes]


def test_sparks_own_writer_rewrites_what_pyarrow_does_not(spark, layout, name, location):
    make_table(spark, name, using=ORC_FOR_SPARK, partitions=0, files=2, clause=f"LOCATION '{location}'")
    rows = read(spark, name)

    assert layout.compact(name).rewrites[0].path != "pyarrow"
    assert (read(spark, name), len(files(spark, location))) == (rows, 1)


@pytest.mark.parametrize("cloud", ["gcs"], indirect=True)
def test_a_table_that_only_the_connector_can_reach_is_read_and_never_changed(spark, layout, name, location, conf):
    make_table(spark, name, partitions=0, files=2, clause=f"LOCATION '{location}'")
    conf.set(header := "fs.gs.storage.http.headers.x-team", "a")
    try:
        with pytest.raises(Refused, match=header):
            layout.compact(name)
        assert layout.inspect(name).tables[0].files == 2
    finally:
        conf.unset(header)
