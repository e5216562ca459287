"""Trino's reading of text and Avro, before, during and after a compaction."""

from codecs import BOM_UTF8 as BOM

import pytest

from airflow_provider_layout import Layout
from dev.servers.trino import QueryFailed
from tests.formats.text_files import COMPRESS, avro, write
from tests.support import Steps, data_files, fences

ROWS = [(1,), (2,), (3,)]
CASES = {
    "TEXTFILE": ("id BIGINT", ", skip_header_line_count = 1", [b"id\r\n1\r\n2", BOM + b"id\r\n3\r\n"]),
    "CSV": (
        "id VARCHAR",
        ", skip_header_line_count = 2, skip_footer_line_count = 1",
        [b'T\nid\n"1"\n2\nEND', b"T\nid\n3\nEND\n"],
    ),
    "JSON": ("id BIGINT", "", [b'{"id": 1}\n{"id": 2}', b'{"id": 3}\n']),
    "OPENX_JSON": ("id BIGINT", "", [b'{"id": 1}\n{"id": 2}', b'{"id": 3}\n']),
    "AVRO": ("id BIGINT", "", [avro([1], [2], deflated=True), avro([3], deflated=True)]),
}


def create(trino, name, root, file_format, columns="id BIGINT", options=""):
    options = f"format = '{file_format}', external_location = '{root.as_uri()}'{options}"
    trino.sql(f"CREATE TABLE {name} ({columns}) WITH ({options})")
    return f"SELECT CAST(id AS BIGINT) FROM {name} ORDER BY 1"


@pytest.mark.parametrize("hive_format", CASES)
def test_between_any_two_moves_trino_gets_the_right_answer_or_an_error(trino, metastore, name, tmp_path, hive_format):
    columns, options, files = CASES[hive_format]
    query, stopped = create(trino, name, root := write(tmp_path / "t", files), hive_format, columns, options), []

    def ask(_, call):
        if f"{root}/" in call:
            try:
                assert (trino.sql(query), fences(root)) == (ROWS, []), call
            except QueryFailed:
                stopped.append(bool(fences(root)))

    with Steps(ask, methods=("move", "delete")):
        Layout(metastore=metastore, engine="local").compact(name)
    assert (set(stopped), len(data_files(root)), trino.sql(query)) == ({True}, 1, ROWS)


def test_trino_reads_each_codec_as_it_is_written(trino, metastore, name, tmp_path):
    files = {f"{n}{end}": pack(b"%d000\n" % n * 40_000) for n in (1, 2) for end, pack in COMPRESS.items()}
    create(trino, name, root := write(tmp_path / "t", files), "TEXTFILE")
    Layout(metastore=metastore, engine="local").compact(name)
    found = trino.sql(f"SELECT id, count(*) FROM {name} GROUP BY 1 ORDER BY 1")
    assert (len(data_files(root)), found) == (len(COMPRESS), [(n, 40_000 * len(COMPRESS)) for n in (1000, 2000)])


def test_a_partitioned_table_that_trino_wrote_is_compacted_by_spark(layout, trino, name):
    trino.sql(f"CREATE TABLE {name} (id BIGINT, p INT) WITH (format = 'JSON', partitioned_by = ARRAY['p'])")
    for number in (1, 2, 3):
        trino.sql(f"INSERT INTO {name} VALUES ({number}, 0)")
    assert layout.compact(name, settle_time="0s").files_after == 1
    assert trino.sql(f"SELECT id FROM {name} ORDER BY 1") == ROWS


@pytest.mark.parametrize("hive_format", ["TEXTFILE", "AVRO"])
def test_hives_buckets_are_merged_one_by_one_unless_they_are_sorted(trino, metastore, name, hive_format):
    layout, options = Layout(metastore=metastore, engine="local"), "bucketed_by = ARRAY['id'], bucket_count = 2"
    for table, order in ((name, ""), (f"{name}_sorted", ", sorted_by = ARRAY['id DESC']")):
        trino.sql(f"CREATE TABLE {table} (id BIGINT) WITH (format = '{hive_format}', {options}{order})")
        for _ in range(2):
            trino.sql(f"INSERT INTO {table} SELECT * FROM UNNEST(sequence(1, 8))")
    query = f'SELECT id, "$bucket" FROM {name} UNION ALL SELECT id, 9 FROM {name} WHERE id = 7 ORDER BY 1, 2'
    before = trino.sql(query)

    assert (layout.compact(name, settle_time="0s").files_after, trino.sql(query)) == (2, before)
    assert layout.compact(f"{name}_sorted", settle_time="0s").files_left_alone == 4
