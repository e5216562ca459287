"""Iceberg's rewrite_data_files. It needs an older Spark than ours, so it runs in a process of its own.

That process stays warm and takes its turns like any other contender. This file is also its program.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

SPARK = "4.1.4"
_DEV = Path(__file__).parent.parent
_TABLE = "lake.db.events"


@contextlib.contextmanager
def session(directory, settings):
    """Yields a function that runs one SQL statement there, and returns its rows."""
    from dev.servers import iceberg

    python = subprocess.check_output(["sh", _DEV / "scripts/other-spark.sh", SPARK], text=True).strip()
    settings = settings | {
        "spark.driver.extraClassPath": str(iceberg.runtime(SPARK)),
        "spark.sql.extensions": iceberg.EXTENSIONS,
        "spark.sql.catalog.lake": iceberg.CATALOG,
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": str(directory),
    }
    env = {name: value for name, value in os.environ.items() if "SPARK_HOME" not in name and name != "PYTHONPATH"}
    command = [python, "-I", __file__, json.dumps(settings)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as child:

        def sql(statement):
            print(json.dumps(statement), file=child.stdin, flush=True)
            return json.loads(next(line for line in child.stdout if line.startswith("[")))

        yield sql


class Peer:
    """An Iceberg table with the benchmark's rows in as many files, and the same codec and target size."""

    def __init__(self, sql, source, shape):
        buckets = shape.buckets
        self._sql, self._bucketed = sql, bool(buckets)
        partitioning = f"bucket({buckets}, user_id)" if buckets else "p"
        sql(f"DROP TABLE IF EXISTS {_TABLE} PURGE")
        sql(
            f"CREATE TABLE {_TABLE} USING iceberg PARTITIONED BY ({partitioning})"
            " TBLPROPERTIES ('write.parquet.compression-codec' = 'snappy', 'write.distribution-mode' = 'none',"
            f" 'write.target-file-size-bytes' = '{256 * 2**20}') AS SELECT * FROM parquet.`{source}` LIMIT 0"
        )
        if buckets:  # Its buckets have another hash, so they are written anew.
            sql(f"ALTER TABLE {_TABLE} WRITE LOCALLY ORDERED BY user_id")
            sql(f"INSERT INTO {_TABLE} SELECT /*+ REPARTITION({shape.files // buckets}) */ * FROM parquet.`{source}`")
        else:
            sql(f"CALL lake.system.add_files('{_TABLE}', '`parquet`.`{source}`')")
        [[self._snapshot]] = sql(f"SELECT snapshot_id FROM {_TABLE}.refs")
        self.files_before = len(self._files())

    def reset(self):
        self._sql(f"CALL lake.system.set_current_snapshot('{_TABLE}', {self._snapshot})")

    def compact(self):
        self._sql(f"CALL lake.system.rewrite_data_files('{_TABLE}', '{'sort' if self._bucketed else 'binpack'}')")

    def link_into(self, directory):
        for number, file in enumerate(self._files()):
            file = Path(file.removeprefix("file:"))
            partition = Path(directory, "" if self._bucketed else file.parent.name)
            partition.mkdir(parents=True, exist_ok=True)
            os.link(file, partition / f"{number}.parquet")
        return directory

    def _files(self):
        return [path for [path] in self._sql(f"SELECT file_path FROM {_TABLE}.files")]


if __name__ == "__main__":
    from pyspark.sql import SparkSession

    with SparkSession.builder.config(map=json.loads(sys.argv[1])).getOrCreate() as spark:
        for request in sys.stdin:
            print(json.dumps(spark.sql(json.loads(request)).collect(), default=str), flush=True)
