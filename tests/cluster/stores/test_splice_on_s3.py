"""Pages are copied from S3 to S3, both from files that are fetched whole and from those that are read in ranges."""

import random

import pyarrow as pa
import pyarrow.parquet as pq

from tests.cluster.stores.support import files
from tests.formats.test_splice import COPYABLE, copied


def test_pages_are_copied_on_s3(spark, layout, name, bucket, s3, tmp_path):
    client, rng, location = s3.filesystem(), random.Random(0), f"{bucket}/{name}"
    directory, tables = location.removeprefix("s3a://"), []
    for index, rows in enumerate([45_000, 5_000]):
        tables.append(pa.table({"blob": [rng.randbytes(200) for _ in range(rows)], "few": ["a"] * rows}))
        pq.write_table(tables[-1], f"{directory}/{index}.parquet", filesystem=client, **COPYABLE)
        pq.write_table(tables[-1], tmp_path / f"{index}.parquet", **COPYABLE)

    layout.compact(location, min_input_files=2)

    (file,) = files(spark, location)
    new = pq.ParquetFile(f"{directory}/{file}", filesystem=client)
    assert new.read().sort_by("blob") == pa.concat_tables(tables).sort_by("blob")
    (tmp_path / "new").write_bytes(client.open_input_file(f"{directory}/{file}").read())
    assert "blob" in copied(tmp_path, tmp_path / "new")
