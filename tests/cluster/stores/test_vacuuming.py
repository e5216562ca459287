"""A vacuum on HDFS and on S3, whose listings show checksums, and whose empty directories S3A makes as markers."""

import time

import pytest

from airflow_provider_layout.planning.leftovers import Leftover

LEFT = {"_temporary/0/task_1/p=0/part-0.parquet", "p=0/.gone.parquet.crc"}
OTHERS = {"p=0/a.parquet", "p=0/.a.parquet.crc"}


@pytest.mark.parametrize("engine", ["layout", "direct"])
def test_leftovers_go_and_come_back(request, spark, location, engine, monkeypatch):
    layout, path = request.getfixturevalue(engine), spark._jvm.org.apache.hadoop.fs.Path
    system = path(location).getFileSystem(spark._jsc.hadoopConfiguration())
    system.mkdirs(path(f"{location}/p=0/.hive-staging_hive_1/-ext-10000"))
    for file in LEFT | OTHERS:
        stream = system.create(path(f"{location}/{file}"))
        stream.writeBytes(file)
        stream.close()

    def present():
        return {file for file in LEFT | OTHERS if system.exists(path(f"{location}/{file}"))}

    young = layout.vacuum(location)
    assert (young.change_id, len(young.kept)) == (None, 2)
    judge = Leftover.reason_to_keep
    monkeypatch.setattr(Leftover, "reason_to_keep", lambda self, idle, _: judge(self, idle, time.time() + 8 * 86400))
    report = layout.vacuum(location)

    assert (report.leftovers_cleared, present()) == (3, OTHERS)
    layout.restore(location, report.change_id)
    assert present() == LEFT | OTHERS
