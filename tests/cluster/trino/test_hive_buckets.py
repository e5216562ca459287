"""Tables with Hive's buckets, judged by Trino: its own "$bucket", its pruned filters, its joins and its plans."""

import contextlib
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.catalogs.direct import open_catalog
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.metastore import parse_metastore
from airflow_provider_layout.stores.aws import Aws
from dev.servers.trino import QueryFailed
from tests.support import Steps, data_files, fences, snapshot

KEYS = {
    "id BIGINT": "n * 3000000019 - 9000000000",
    "i INTEGER": "CAST(n * -77777 AS INTEGER)",
    "sm SMALLINT": "CAST(IF(n % 7 > 0, n * 401 - 9000) AS SMALLINT)",
    "ti TINYINT": "CAST(n - 30 AS TINYINT)",
    "b BOOLEAN": "n % 3 = 0",
    "s VARCHAR": "IF(n % 11 > 0, substr('añb€c😀dé', 1, CAST(n % 9 AS INTEGER)))",
    "v VARCHAR(10)": "CAST('é' || CAST(n AS VARCHAR) AS VARCHAR(10))",
    "d DATE": "DATE '1969-12-01' + n * INTERVAL '1' DAY",
}
EVERY_KEY = [column.split()[0] for column in KEYS]
NOW = {"settle_time": "0s"}
AT_ONCE = NOW | {"reader_cache_ttl": "0s"}


@pytest.fixture
def direct(metastore):
    return Layout(metastore=metastore, engine="local")


@pytest.fixture
def catalog(metastore):
    with contextlib.closing(open_catalog(parse_metastore(metastore), Aws())) as opened:
        yield opened


def create(trino, name, *, by=("id",), count=4, version=2, file_format="parquet", inserts=2, more=""):
    keys = ", ".join(f"'{key}'" for key in by)
    trino.sql(
        f"CREATE TABLE {name} ({', '.join(KEYS)}, n BIGINT, p INTEGER) WITH (format = '{file_format}',"
        f" partitioned_by = ARRAY['p'], bucketed_by = ARRAY[{keys}], bucket_count = {count},"
        f" bucketing_version = {version}{more})"
    )
    for batch in range(inserts):
        insert(trino, name, range(batch * 24, batch * 24 + 24))


def insert(trino, name, numbers):
    values = f"{', '.join(KEYS.values())}, n, CAST(n % 2 AS INTEGER)"
    trino.sql(f"INSERT INTO {name} SELECT {values} FROM UNNEST(ARRAY{list(numbers)}) numbers (n)")


def root_of(catalog, name):
    return Path(catalog.table(name).location.removeprefix("file:"))


def placed(trino, name):
    """Each row after its bucket."""
    return sorted(trino.sql(f'SELECT "$bucket", * FROM {name}'), key=lambda row: row[-2])


def as_trino_would_place(trino, name, **layout):
    create(trino, model := f"{name}_model", inserts=0, **layout)
    trino.sql(f"INSERT INTO {model} SELECT * FROM {name}")
    found = placed(trino, model)
    trino.sql(f"DROP TABLE {model}")
    return found


def by_key(trino, name, numbers):
    """Trino opens only the buckets of these keys."""
    keys = ", ".join(str(n * 3000000019 - 9000000000) for n in numbers)
    return sorted(n for (n,) in trino.sql(f"SELECT n FROM {name} WHERE id IN ({keys})"))


def stored(file, file_format, column):
    read = pyarrow.orc.read_table if file_format == "orc" else lambda path: pyarrow.parquet.ParquetFile(path).read()
    return read(file)[column].to_pylist()


@pytest.mark.parametrize(("file_format", "order"), [("parquet", "n"), ("orc", "n DESC")])
def test_compaction_keeps_each_row_in_its_bucket_and_order(direct, catalog, trino, name, file_format, order):
    create(trino, name, file_format=file_format, inserts=0, more=f", sorted_by = ARRAY['{order}']")
    for start in range(3):
        insert(trino, name, range(start, 72, 3))
    root = root_of(catalog, name)
    before, old = placed(trino, name), set(data_files(root))

    report = direct.compact(name, min_input_files=2, **NOW)

    assert (len(data_files(root)), report.left_alone, placed(trino, name)) == (8, (), before)
    for file in data_files(root):
        assert (found := stored(file, file_format, "n")) == sorted(found, reverse="DESC" in order)
    insert(trino, name, [80, 81])
    assert by_key(trino, name, [5, 80]) == [5, 80]
    direct.restore(name, report.change_id)
    assert (old < set(data_files(root)), placed(trino, name)[:-2]) == (True, before)


@pytest.mark.parametrize(
    ("engine", "file_format", "version"), [("local", "parquet", 1), ("local", "orc", 2), ("spark", "parquet", 2)]
)
def test_a_rebucket_puts_each_row_where_trino_would(request, catalog, trino, name, engine, file_format, version):
    layout = request.getfixturevalue("direct" if engine == "local" else "layout")
    create(trino, name, file_format=file_format, version=version)
    root = root_of(catalog, name)
    before, files, changes = placed(trino, name), snapshot(root), []

    for by, count, way in ((["id"], 2, "merge"), (["id"], 6, "split"), (EVERY_KEY, 7, "shuffle")):
        report = layout.rebucket(name, bucket_by=by, num_buckets=count, **AT_ONCE)
        changes.append(report.change_id)
        assert (report.way, len(data_files(root)) <= 2 * count) == (way, True)
        assert placed(trino, name) == as_trino_would_place(trino, name, by=by, count=count, version=version)
        if engine == "local" or way == "split":  # Spark takes seconds to plan a hash of every key.
            assert layout.rebucket(name, **AT_ONCE).way == "none"

    for change in reversed(changes):
        layout.restore(name, change, reader_cache_ttl="0s")
    assert (placed(trino, name), snapshot(root)) == (before, files)


@pytest.mark.parametrize(("engine", "file_format"), [("local", "parquet"), ("local", "orc"), ("spark", "orc")])
def test_trino_reads_the_empty_files_of_a_rebucket(request, catalog, trino, name, engine, file_format):
    layout = request.getfixturevalue("direct" if engine == "local" else "layout")
    trino.sql(
        f"CREATE TABLE {name} WITH (format = '{file_format}', bucketed_by = ARRAY['id'], bucket_count = 1) AS SELECT"
        " BIGINT '7' id, CAST('a' AS CHAR(2)) c, DECIMAL '1.5' x, MAP(ARRAY['k'], ARRAY[ARRAY[1]]) m"
    )
    before = trino.sql(f"SELECT * FROM {name}")

    layout.rebucket(name, num_buckets=3, **AT_ONCE)

    assert [file.name[:6] for file in sorted(data_files(root_of(catalog, name)))] == ["000000", "000001", "000002"]
    assert trino.sql(f"SELECT * FROM {name}") == trino.sql(f"SELECT * FROM {name} WHERE id IN (6, 7, 8)") == before


def test_trino_inserts_into_a_rebucketed_table_and_a_restore_keeps_those_rows(direct, catalog, trino, name):
    create(trino, name, inserts=1)
    change = direct.rebucket(name, num_buckets=3, **AT_ONCE).change_id
    insert(trino, name, range(24, 36))
    assert by_key(trino, name, [1, 30]) == [1, 30]

    direct.restore(name, change, **AT_ONCE)

    assert len(found := placed(trino, name)) == 36
    assert found == as_trino_would_place(trino, name)


def test_partitions_with_a_count_of_their_own_are_compacted_by_it_and_then_mended(direct, catalog, trino, name):
    create(trino, name, count=8, version=1)
    table = catalog.table(name)
    # As Hive's ALTER TABLE … CLUSTERED BY does.
    catalog.set_hive_buckets(table, replace(table.buckets, num_buckets=4), lambda old: old | {"altered": "yes"})
    before = placed(trino, name)

    report = direct.compact(name, min_input_files=2, **NOW)
    assert (report.files_after < report.files_before, report.left_alone, placed(trino, name)) == (True, (), before)

    assert direct.rebucket(name, **NOW).way == "mend"
    assert [partition.buckets.num_buckets for partition in catalog.partitions(table)] == [4, 4]
    assert (len(data_files(root_of(catalog, name))) <= 8, placed(trino, name)) == (True, before)


def test_spark_rebuckets_and_sorts_orc_files_whose_columns_hive_did_not_name(layout, catalog, trino, name):
    options = "format = 'orc', bucketed_by = ARRAY['k'], sorted_by = ARRAY['n DESC'], bucketing_version = 2"
    for table, count in ((name, 1), (model := f"{name}_model", 3)):
        trino.sql(f"CREATE TABLE {table} (n BIGINT, k VARCHAR) WITH ({options}, bucket_count = {count})")
    root, numbers = root_of(catalog, name), list(range(20, 0, -1))
    pyarrow.orc.write_table(pa.table({"_col0": numbers, "_col1": [f"é{n}" for n in numbers]}), root / "000000_0")
    pyarrow.orc.write_table(pa.table({}), root / "000000_0_copy_1")
    (root / "000000_0_copy_2").touch()
    trino.sql(f"INSERT INTO {model} SELECT * FROM {name}")

    layout.rebucket(name, num_buckets=3, **AT_ONCE)

    assert placed(trino, name) == placed(trino, model)
    found = [stored(file, "orc", "_col0") for file in data_files(root)]
    assert (len(found), found) == (3, [sorted(own, reverse=True) for own in found])


def test_a_key_that_trino_does_not_hash_is_refused_by_name(direct, trino, name):
    trino.sql(f"CREATE TABLE {name} (id BIGINT, x DECIMAL(9, 2)) WITH (bucketed_by = ARRAY['id'], bucket_count = 2)")
    with pytest.raises(Refused, match=r"key x is of type decimal\(9,2\)"):
        direct.rebucket(name, bucket_by="x", **AT_ONCE)


@pytest.mark.parametrize("operation", ["compact", "rebucket"])
def test_between_any_two_moves_a_pruned_filter_gets_the_right_answer_or_an_error(
    direct, catalog, trino, name, operation
):
    # With a fence, three files in four buckets are as many as Trino needs to go by position.
    create(trino, name, inserts=0)
    for numbers in ([0], [0], [2]):
        insert(trino, name, numbers)
    directory, failed = root_of(catalog, name) / "p=0", []

    def ask(_, call):
        if "/p=0" in call:
            for number, right in ((0, [0, 0]), (2, [2])):
                try:
                    assert by_key(trino, name, [number]) == right, call
                except QueryFailed:
                    failed.append(bool(fences(directory)))

    with Steps(ask, methods=("move", "delete")):
        if operation == "compact":
            change = direct.compact(name, min_input_files=2, **NOW).change_id
        else:
            change = direct.rebucket(name, num_buckets=3, **AT_ONCE).change_id
        direct.restore(name, change, reader_cache_ttl="0s")

    assert (set(failed), by_key(trino, name, [0, 2])) == ({True}, [0, 0, 2])


LENIENT = {"hive.optimize_mismatched_bucket_count": "true"}
JOINS = {
    "same": ({}, {}, "id", {}, []),
    "more keys": ({}, {}, "id,i", {}, []),
    "a partition key": ({}, {}, "id,p", {}, []),
    "4 x 8": ({}, {"count": 8}, "id", {}, ["count"]),
    "4 x 8 allowed": ({}, {"count": 8}, "id", LENIENT, []),
    "4 x 12 allowed": ({}, {"count": 12}, "id", LENIENT, ["count"]),
    "fewer keys": ({"by": ("id", "i")}, {"by": ("id", "i")}, "id", {}, ["columns"] * 2),
    "other keys": ({}, {"by": ("id", "i")}, "id,i", {}, ["columns"]),
    "another order": ({"by": ("i", "id")}, {"by": ("id", "i")}, "id,i", {}, ["column_order"]),
    "bigint x int": ({}, {"by": ("i",)}, ("id", "i"), {}, ["key_type"]),
    "string x varchar": ({"by": ("s",)}, {"by": ("v",)}, ("s", "v"), {}, ["key_type"]),
    # Trino plans this as if the buckets agreed.
    "versions": ({}, {"version": 1}, "id", {}, ["hash_version"]),
}


def test_the_verdict_on_a_join_is_trinos(direct, trino, name):
    made = {}

    def table(side, layout):
        if (key := (side, str(layout))) not in made:
            create(trino, made.setdefault(key, f"{name}_{len(made)}"), inserts=1, **layout)
        return made[key]

    for case, (*layouts, keys, conf, kinds) in JOINS.items():
        tables = [table(side, layout) for side, layout in enumerate(layouts)]
        left, right = (found.split(",") for found in (keys if isinstance(keys, tuple) else (keys, keys)))
        on = " AND ".join(f"l.{one} = r.{other}" for one, other in zip(left, right, strict=True))
        session = conf | {"join_distribution_type": "PARTITIONED", "join_reordering_strategy": "NONE"}
        [(plan,)] = trino.sql(f"EXPLAIN SELECT l.n, r.n FROM {tables[0]} l JOIN {tables[1]} r ON {on}", session)

        report = direct.check_copartitioning(
            tables, join_keys=dict(zip(tables, (left, right), strict=True)), join_conf=conf
        )

        objections = [finding.kind for finding in report.findings if finding.severity != "note"]
        assert (report.verdict_for, report.shuffles, objections) == ("trino", plan.count("RemoteSource"), kinds), case


def test_after_the_checks_remedy_trino_joins_every_row_bucket_by_bucket(direct, trino, name):
    create(trino, name, count=3)
    create(trino, other := f"{name}_other", count=4, inserts=1)
    [finding] = direct.check_copartitioning([name, other], join_keys="id").findings
    assert f"rebucket {other} --num-buckets 3" in finding.command

    direct.rebucket(other, num_buckets=3, **AT_ONCE)

    query, session = (
        f"SELECT l.n FROM {name} l JOIN {other} r ON l.id = r.id",
        {"join_distribution_type": "PARTITIONED"},
    )
    assert direct.check_copartitioning([name, other], join_keys="id").ok
    assert "RemoteSource" not in trino.sql(f"EXPLAIN {query}", session)[0][0]
    assert sorted(n for (n,) in trino.sql(query, session)) == list(range(24))
