"""Iceberg tables as Spark itself writes and reads them."""

import contextlib
from collections import Counter
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_layout.catalogs.iceberg.spark.rewriting import SparkRewriter

MERGE_ON_READ = {"write.delete.mode": "merge-on-read"}
NO_RETENTION = {"history.expire.max-snapshot-age-ms": "1"}


class Lake:
    def __init__(self, spark, name, catalog="lake"):
        self.spark, self.name, self.full = spark, name, f"{catalog}.{name}"
        self._next_id = 0

    def create(self, partitioning="p", files=3, properties=None, rows=8):
        """A table (id, v, p), with `files` files in each partition."""
        properties = {"write.distribution-mode": "none", **(properties or {})}
        self.sql(
            "CREATE TABLE {t} (id BIGINT, v STRING, p INT) USING iceberg"
            + (f" PARTITIONED BY ({partitioning})" if partitioning else "")
            + f" TBLPROPERTIES ({', '.join(f'{key!r} = {value!r}' for key, value in properties.items())})"
        )
        if files:
            self.append(files, rows)
        return self

    def sql(self, statement):
        return self.spark.sql(statement.replace("{t}", self.full)).collect()

    def append(self, files=1, rows=8):
        start, self._next_id = self._next_id, self._next_id + files * rows
        ids = self.spark.range(start, self._next_id, 1, files)
        ids.selectExpr("id", "concat('v', id) AS v", "cast(id % 2 AS int) AS p").writeTo(self.full).append()

    def delete_by_equality(self, key):
        """As Flink does, in an unpartitioned table. Spark has no SQL for it."""
        path = self.root / "data" / f"delete-{key}.parquet"
        schema = pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})])
        pq.write_table(pa.table([[key]], schema=schema), path)
        jvm, table = self.spark._jvm, self.java
        fields = self.spark.sparkContext._gateway.new_array(jvm.int, 1)
        fields[0] = 1
        file = jvm.org.apache.iceberg.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(fields)
        file.withPath(f"file:{path}").withFileSizeInBytes(path.stat().st_size).withRecordCount(1)
        table.newRowDelta().addDeletes(file.build()).commit()

    def rows(self, columns="*", clause=""):
        self.spark.catalog.refreshTable(self.full)
        return Counter(map(repr, self.sql(f"SELECT {columns} FROM {{t}} {clause}")))

    def files(self):
        return sorted(Path(row[0].removeprefix("file:")) for row in self.sql("SELECT file_path FROM {t}.data_files"))

    def stored(self):
        return sorted(path for path in (self.root / "data").rglob("[!.]*") if path.is_file())

    def snapshots(self):
        return [row[0] for row in self.sql("SELECT snapshot_id FROM {t}.snapshots ORDER BY committed_at")]

    @property
    def java(self):
        return self.spark._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(
            self.spark._jsparkSession, self.full
        )

    @property
    def root(self):
        return Path(self.java.location().removeprefix("file:"))


@contextlib.contextmanager
def just_before(step, action, owner=SparkRewriter):
    """Another writer acts once, right before a step."""
    real, pending = getattr(owner, step), [action]

    def interrupted(*args, **kwargs):
        while pending:
            pending.pop()()
        return real(*args, **kwargs)

    with mock.patch.object(owner, step, interrupted):
        yield
    assert not pending
