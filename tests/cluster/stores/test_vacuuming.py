"""A vacuum on HDFS and on S3, whose listings show checksums, and whose empty directories S3A makes as markers."""

import time

import pytest

from airflow_provider_layout.planning.leftovers import Leftover
from tests.cluster.stores.support import files
from tests.support import make_table, read

LEFT = ("_temporary/0/task_1/p=0/part-0.parquet", "p=0/.gone.parquet.crc")


@pytest.mark.parametrize("engine", ["layout", "direct"])
def test_leftovers_go_and_come_back(request, spark, name, location, engine, monkeypatch):
    make_table(spark, name, partitions=1, files=1, clause=f"LOCATION '{location}'")
    layout, rows, clean = request.getfixturevalue(engine), read(spark, name), files(spark, location)
    path = spark._jvm.org.apache.hadoop.fs.Path
    system = path(location).getFileSystem(spark._jsc.hadoopConfiguration())
    system.mkdirs(path(f"{location}/p=0/.hive-staging_hive_1/-ext-10000"))
    for leftover in LEFT:
        stream = system.create(path(f"{location}/{leftover}"))
        stream.writeBytes(leftover)
        stream.close()
    before = files(spark, location)

    young = layout.vacuum(location)
    assert (young.change_id, len(young.kept)) == (None, 2)
    judge = Leftover.reason_to_keep
    monkeypatch.setattr(Leftover, "reason_to_keep", lambda self, idle, _: judge(self, idle, time.time() + 8 * 86400))
    report = layout.vacuum(location)

    assert (report.leftovers_cleared, files(spark, location), read(spark, name)) == (3, clean, rows)
    layout.restore(location, report.change_id)
    assert files(spark, location) == before != clean
