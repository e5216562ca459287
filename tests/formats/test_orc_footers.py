"""ORC footers read with no JVM, held against those that ORC's own reader gives."""

import dataclasses
import datetime
import random

import pyarrow as pa
import pyarrow.orc
import pytest

from airflow_provider_layout.formats.registry import open_arrow_format
from airflow_provider_layout.formats.spark_registry import SPARK_FORMATS
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.rewriting import Footer
from airflow_provider_layout.stores.local import LocalStore
from tests.formats.samples import located
from tests.support import data_files

pytestmark = pytest.mark.core

WIDE = [f"id AS a_column_with_a_long_name_{index}" for index in range(20)]  # So that the footer is compressed.
TIMESTAMP = "timestamp_seconds(id) AS t"


def comparable(footers):
    """Each kind as the position of its first file, and None for a reason."""
    kinds = [getattr(footer, "kind", None) for footer in footers]
    return [
        dataclasses.replace(footer, kind=kinds.index(footer.kind), needs_spark=None)
        if isinstance(footer, Footer)
        else None
        for footer in footers
    ]


def write(spark, directory, columns, rows=3, **options):
    spark.range(0, rows, 1, 1).selectExpr(*columns).write.options(**options).orc(str(directory))


def test_footers_tell_files_apart_as_the_jvm_does(spark, tmp_path):
    nested = ["id", "named_struct('a b', id, 'l', array(id), 'm', map(id, id)) AS s"]
    cases = [
        *((WIDE, {"compression": codec}) for codec in ("none", "zlib", "snappy", "zstd", "lz4")),
        (nested, {}),
        (nested, {"orc.bloom.filter.columns": "id,s", "orc.write.format": "0.11"}),
        (["cast(id AS decimal(9,2)) AS d"], {}),
        (["cast(id AS decimal(9,3)) AS d"], {}),
        (["id AS t"], {}),
        (["to_timestamp_ntz(timestamp_seconds(id)) AS t"], {}),
        ([TIMESTAMP], {}),
        ([TIMESTAMP], {"orc.proleptic.gregorian": "true"}),
        ([TIMESTAMP], {"rows": 0}),
    ]
    for index, (columns, options) in enumerate(cases):
        write(spark, tmp_path / f"{index:02}", columns, **options)
    zones = spark._jvm.java.util.TimeZone
    before = zones.getDefault()
    zones.setDefault(zones.getTimeZone("Asia/Kathmandu"))
    try:
        write(spark, tmp_path / "zone", [TIMESTAMP])
    finally:
        zones.setDefault(before)
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1]), pa.array(["a"])])
    pyarrow.orc.write_table(pa.table({"u": union}), tmp_path / "union")
    stripes = pa.table({"n": range(5000), "d": [datetime.date(2024, 1, 1)] * 5000})
    pyarrow.orc.write_table(stripes, tmp_path / "stripes", stripe_size=1, batch_size=1000)
    files = located(data_files(tmp_path))
    ours, theirs = open_arrow_format("orc", ()), SPARK_FORMATS["orc"](spark, LocalStore())

    footers = comparable(ours.footers(files, ()))

    assert footers == comparable(theirs.peek(files))
    assert (len({footer.kind for footer in footers if footer}), footers.count(None)) == (11, 1)
    assert [ours.row_groups(at) for at, _ in files] == [theirs.row_groups(at) for at, _ in files]


def test_a_footer_in_lzo_is_left_to_spark(spark, tmp_path):
    write(spark, tmp_path / "t", WIDE, compression="lzo")

    with pytest.raises(NeedsSpark, match="LZO"):
        open_arrow_format("orc", ()).footers(located(data_files(tmp_path)), ())


@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "zstd", "lz4"])
def test_damage_to_a_footer_is_never_an_error(tmp_path, codec):
    pyarrow.orc.write_table(pa.table({f"column{n}": [[n]] for n in range(9)}), tmp_path / "sound", compression=codec)
    sound, rng = (tmp_path / "sound").read_bytes(), random.Random(0)
    for index in range(100):
        data = bytearray(sound)
        data[-rng.randrange(30, 300)] = rng.randrange(256)
        (tmp_path / str(index)).write_bytes(data[: rng.choice([None, rng.randrange(len(data))])])

    footers = open_arrow_format("orc", ()).footers(located(data_files(tmp_path)), ())

    assert {type(footer) for footer in footers} == {Footer, str}
