"""Text and Avro on each store, with Spark and without."""

import pytest

from tests.cluster.stores.support import files
from tests.support import make_table, read


@pytest.mark.parametrize(
    ("engine", "using", "options"),
    [
        ("layout", "json OPTIONS (compression 'gzip')", None),
        ("direct", "csv OPTIONS (header 'true', compression 'gzip')", {"header": True}),
        ("direct", "hive OPTIONS (fileFormat 'avro')", None),
    ],
)
def test_compact_and_restore(request, spark, name, location, monkeypatch, engine, using, options):
    monkeypatch.setattr("airflow_provider_layout.formats.arrow.filesystems._WHOLE_REMOTE_FILE_BYTES", 0)
    layout, table = request.getfixturevalue(engine), name if engine == "layout" else location
    make_table(spark, name, using=using, partitions=1, clause=f"LOCATION '{location}'")
    rows, old = read(spark, name), files(spark, location)

    report = layout.compact(table, read_options=options)

    assert (read(spark, name), len(files(spark, location)), report.rows_rewritten) == (rows, 1, 12)
    layout.restore(table, report.change_id)
    assert files(spark, location) == old
