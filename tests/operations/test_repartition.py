"""A repartition and its catch-ups, with Spark's own reading of both tables as the judge."""

import shlex
import shutil
from collections import Counter
from unittest import mock

import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import LayoutError
from airflow_provider_layout.cli.arguments import parse
from airflow_provider_layout.engines.spark import SparkEngine
from airflow_provider_layout.model.copies import PartitionColumn
from airflow_provider_layout.model.errors import InvalidArgument, Refused
from airflow_provider_layout.runners.spark.copying import SparkCopier
from airflow_provider_layout.runners.spark.expressions import partition_value
from tests.support import at, data_files, fences, kill, lapsed_leases, read, root_of, snapshot

MONTH = "substr(hour, 1, 7) AS month"


class Hours:
    """A table of hours, and its copy by months."""

    def __init__(self, spark, layout, name, using="parquet"):
        self.spark, self.layout, self.name, self.new = spark, layout, name, f"{name}_new"
        spark.sql(f"CREATE TABLE {name} (id INT, hour STRING) USING {using} PARTITIONED BY (hour)")
        self.insert((1, "2024-01-01 00"), (2, "2024-01-01 01"), (3, "2024-02-01 00"), (4, "2024-03-01 00"))
        self.root = root_of(spark, name)

    def insert(self, *rows, into=None):
        self.spark.sql(f"INSERT INTO {into or self.name} VALUES {', '.join(map(repr, rows))}")

    def run(self, **arguments):
        return self.layout.repartition(self.name, **{"into": self.new, "partition_by": [MONTH]} | arguments)

    def wanted(self):
        self.spark.catalog.refreshTable(self.name)
        return Counter(map(repr, self.spark.table(self.name).selectExpr("*", MONTH).collect()))

    def copied(self):
        return read(self.spark, self.new)

    def leftovers(self):
        return [path.name for path in self.root.parent.glob(f"{self.root.name}_new_*")]


@pytest.fixture
def hours(spark, layout, name):
    return Hours(spark, layout, name)


def without_spark():
    return mock.patch.object(SparkEngine, "copier", property(lambda _: pytest.fail("it needed Spark")))


@pytest.mark.core
def test_hours_of_json_become_months_and_later_runs_catch_up(spark, layout, name):
    hours = Hours(spark, layout, name, "json")
    source, everything = snapshot(hours.root), snapshot(hours.root.parent)
    planned = hours.run(dry_run=True)
    assert (planned.way, planned.partitions_written, planned.rows_written) == ("copy", 3, 4)
    assert snapshot(hours.root.parent) == everything

    report = hours.run()

    root = root_of(spark, hours.new)
    assert (hours.copied(), snapshot(hours.root)) == (hours.wanted(), source)
    assert (report.files_written, [file.suffix for file in data_files(root)]) == (3, [".parquet"] * 3)
    everything = snapshot(root.parent)
    with without_spark():
        assert hours.run().way == "none"
    assert {path for path, _ in snapshot(root.parent).items() ^ everything.items() if "/lease/" not in path} == set()

    before, march = hours.copied(), snapshot(root / "month=2024-03")
    hours.insert((5, "2024-01-01 00"), (6, "2024-04-01 00"), (4, "2024-03-01 00"))
    spark.sql(f"INSERT OVERWRITE {name} PARTITION (hour = '2024-03-01 00') VALUES (4)")
    spark.sql(f"ALTER TABLE {name} DROP PARTITION (hour = '2024-02-01 00')")
    spark.sql(f"INSERT INTO {name} VALUES (7, NULL)")

    report = hours.run()

    assert report.written == ("month=2024-01", "month=2024-04", "month=__HIVE_DEFAULT_PARTITION__")
    assert (report.dropped, hours.copied()) == (("month=2024-02",), hours.wanted())
    assert "The source has lost rows of 1 partition, such as month=2024-02" in report.warnings[0]
    assert (snapshot(root / "month=2024-03"), hours.leftovers()) == (march, [])
    with without_spark():
        assert hours.run().way == "none"

    layout.restore(hours.new, report.change_id)
    assert hours.copied() == before
    planned = hours.run(dry_run=True)
    assert (planned.written, planned.dropped, hours.copied()) == (report.written, report.dropped, before)


def test_rows_that_others_wrote_or_dropped_in_the_new_table_stay_so(spark, layout, hours):
    hours.run()
    hours.insert((8, "2024-02-09 00", "2024-02"), (9, "2024-09-01 00", "2024-09"), into=hours.new)
    spark.sql(f"ALTER TABLE {hours.new} DROP PARTITION (month = '2024-03')")
    january = data_files(root_of(spark, hours.new))[0]
    january.rename(january.with_name("compacted.parquet"))
    hours.insert((5, "2024-01-02 00"))

    report = hours.run()

    assert (report.written, "changed 2 partitions" in report.warnings[0]) == (("month=2024-01",), True)
    rows = hours.copied()
    assert sorted(row.id for row in spark.table(hours.new).collect()) == [1, 2, 3, 5, 8, 9]

    hours.insert((6, "2024-01-02 00"), (7, "2024-02-01 00"))
    with pytest.raises(Refused, match=r"month=2024-02 has changed in .* another writer"):
        hours.run()
    assert hours.copied() == rows


def test_a_catch_up_that_is_killed_leaves_right_partitions_or_an_error(spark, hours):
    hours.run()
    before = hours.copied()
    hours.insert((5, "2024-01-01 00"), (6, "2024-04-01 00"))
    spark.sql(f"ALTER TABLE {hours.name} DROP PARTITION (hour = '2024-02-01 00')")

    # Each run recovers the one before, and gets further.
    kills = {"move __layout_draft /staging/": False, "create_partitions": True, "move .parquet /backup/": True}
    for step, is_fenced in kills.items():
        with lapsed_leases(), at(step, kill) as steps:
            hours.run()
        assert steps.fired, step
        if is_fenced:
            with pytest.raises(Exception, match="LAYOUT-SWAP-IN-PROGRESS"):
                hours.copied()
        else:
            assert hours.copied() == before

    with lapsed_leases():
        report = hours.run()
    assert (report.way, len(report.recovered), hours.copied()) == ("none", 1, hours.wanted())
    assert (fences(root_of(spark, hours.new)), hours.leftovers()) == ([], [])


def test_it_refuses_a_table_that_it_did_not_make_from_the_same_source_and_arguments(spark, layout, hours):
    spark.sql(f"CREATE TABLE {hours.name}_other (id INT) USING parquet")
    with pytest.raises(Refused, match="no repartition of"):
        hours.run(into=f"{hours.name}_other")
    hours.run(partition_by=[], file_format="orc")
    assert (read(spark, hours.new), len(data_files(root_of(spark, hours.new)))) == (read(spark, hours.name), 1)
    for arguments in ({"file_format": "orc"}, {"partition_by": []}):
        with pytest.raises(Refused, match=r"made with partition_by \[\] and file_format orc"):
            hours.run(**arguments)

    hours.insert((5, "2024-01-01 00"))
    hours.run(partition_by=[], file_format="orc")
    assert read(spark, hours.new) == read(spark, hours.name)

    shutil.rmtree(hours.root / "hour=2024-02-01 00")
    with pytest.raises(Refused, match=r"hour=2024-02-01 00 of .* is gone"):
        hours.run(partition_by=[], file_format="orc")
    assert "no directory for 1 partition" in hours.run(into=f"{hours.name}_next", dry_run=True).warnings[0]
    shutil.rmtree(hours.root)
    with pytest.raises(Refused, match="has no rows"):
        hours.run(partition_by=[], file_format="orc")
    spark.sql(f"ALTER TABLE {hours.name} ADD COLUMNS (more INT)")
    with pytest.raises(Refused, match=r"columns of .* have changed"):
        hours.run(partition_by=[], file_format="orc")


def test_a_copy_that_fails_verification_leaves_nothing(spark, hours):
    fill = SparkCopier.fill

    def swapping_two_partitions(copier, draft, *arguments):
        filled, root = fill(copier, draft, *arguments), root_of(spark, draft.sql_name)
        for old, new in [("2024-02", "x"), ("2024-03", "2024-02"), ("x", "2024-03")]:
            (root / f"month={old}").rename(root / f"month={new}")
        return filled

    with (
        mock.patch.object(SparkCopier, "fill", swapping_two_partitions),
        pytest.raises(LayoutError, match="verification"),
    ):
        hours.run()

    assert (spark.catalog.tableExists(hours.new), hours.leftovers()) == (False, [])


def test_files_are_near_the_target_size_and_keep_neighbouring_hours_together(spark, layout, name):
    rows = spark.range(0, 24_000, 1, 1).selectExpr("md5(string(id)) AS v", "int(id / 2000) + 10 AS hour", "1 AS day")
    rows.write.format("json").partitionBy("day", "hour").saveAsTable(name)

    layout.repartition(name, into=f"{name}_new", partition_by="day", target_file_size="256KB")

    files = data_files(root_of(spark, f"{name}_new"))
    assert all(128 * 1024 < file.stat().st_size < 280 * 1024 for file in files)
    held = [pq.ParquetFile(file).read()["hour"].to_pylist() for file in files]
    assert all(hours == sorted(hours) and hours[-1] - hours[0] <= 4 for hours in held)


@pytest.mark.core
def test_an_expression_depends_on_its_row_alone(spark):
    rows = spark.sql("SELECT 1 AS id, '' AS v, array(1) AS list")
    refused = {
        "not deterministic": ["rand()", "current_date", "unix_timestamp()", "input_file_name()", "date 'today'"],
        "holds a query": ["(SELECT max(id) FROM range(3))", "id IN (SELECT 1)"],
        "one value from each row": ["max(id)", "explode(list)", "rank() OVER (ORDER BY id)", "*"],
        "no expression": ["id; DROP TABLE t", "id FROM t", "missing", "_metadata.file_name"],
        "not Spark's own": ["reflect('java.lang.String', 'valueOf', id)"],
        "cannot name a partition": ["list", "NULL"],
    }
    for reason, texts in refused.items():
        for text in texts:
            with pytest.raises(InvalidArgument, match=reason):
                partition_value("t", rows, PartitionColumn("p", text))
    accepted = [PartitionColumn("a", "v"), PartitionColumn("b", "CASE WHEN id > 0 THEN 'a,b' END -- why")]
    assert tuple(rows.select(*(partition_value("t", rows, column) for column in accepted)).first()) == (None, "a,b")


HIVE = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ','"
OPEN_CSV = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'"


@pytest.mark.core
@pytest.mark.parametrize(
    ("definition", "sound", "malformed"),
    [
        (
            "USING json OPTIONS (mode 'DROPMALFORMED')",
            '{"id": 1, "v": "a"}\n\n[{"id": 2}, {"v": "b"}]\n',
            ['{"id": "x"}', '{"id": 1}{"id": 2}'],
        ),
        ("USING csv OPTIONS (header 'true')", 'id,v\n1,"a,b"\n,\n', ["id,v\n1,a,b"]),
        (HIVE, "1,a\n\\N,\\N\n", ["x,a", "1,a,b"]),
        (OPEN_CSV, '1,"a,b"\n', ["1,a,b"]),
    ],
    ids=["json", "csv", "hive", "open_csv"],
)
def test_a_malformed_record_is_refused(spark, layout, name, tmp_path, definition, sound, malformed):
    (root := tmp_path / "t").mkdir()
    (root / "sound").write_text(sound)
    spark.sql(f"CREATE TABLE {name} (id INT, v STRING) {definition} LOCATION '{root}'")
    for text in malformed:
        (root / "other").write_text(text)
        with pytest.raises(Refused, match="malformed"):
            layout.repartition(name, into=f"{name}_new")
    (root / "other").unlink()

    assert layout.repartition(name, into=f"{name}_new", dry_run=True).rows_written == spark.table(name).count()


def test_the_headers_of_a_hive_table_do_not_become_rows(spark, layout, name):
    header = "TBLPROPERTIES ('skip.header.line.count' = '1')"
    spark.sql(f"CREATE TABLE {name} (id INT, v STRING) PARTITIONED BY (at STRING, p INT) {HIVE} {header}")
    for value, text in {"01": "id,v\n1,a\n2,\n3,v\n", "2": "id,v\n"}.items():
        (directory := root_of(spark, name) / f"at=1%3A2/p={value}").mkdir(parents=True)
        (directory / "a.csv").write_text(text)
    layout.repair(name)
    layout.repartition(name, into=f"{name}_new")
    (root_of(spark, name) / "at=1%3A2/p=01/b.csv").write_text("id,v\n4,d\n")

    layout.repartition(name, into=f"{name}_new")

    wanted = [(number, text, "1:2", 1) for number, text in enumerate(["a", "", "v", "d"], 1)]
    assert sorted(spark.table(f"{name}_new").collect()) == wanted

    spark.sql(f"INSERT INTO {name} VALUES (5, 'with no header', 'x', 3)")
    with pytest.raises(Refused, match="may be a row and no header"):
        layout.repartition(name, into=f"{name}_new")


def test_a_serde_table_that_is_not_text_keeps_its_first_rows_and_its_null_partition(spark, layout, name):
    header = "TBLPROPERTIES ('skip.header.line.count' = '1')"
    spark.sql(f"CREATE TABLE {name} (id INT) PARTITIONED BY (Part STRING) STORED AS SEQUENCEFILE {header}")
    spark.sql(f"INSERT INTO {name} VALUES (1, 'a'), (2, NULL)")
    layout.repartition(name, into=f"{name}_new")
    spark.sql(f"INSERT INTO {name} VALUES (3, NULL)")

    layout.repartition(name, into=f"{name}_new")

    assert sorted(spark.table(f"{name}_new").collect()) == [(1, "a"), (2, None), (3, None)]


def test_a_catch_up_heeds_new_options_of_the_source_and_refuses_one_that_was_emptied(spark, layout, name):
    spark.sql(f"CREATE TABLE {name} (v STRING) USING csv OPTIONS (header 'true')")
    spark.sql(f"INSERT INTO {name} VALUES ('a')")
    layout.repartition(name, into=f"{name}_new")
    spark.sql(f"ALTER TABLE {name} SET SERDEPROPERTIES ('header' = 'false')")

    layout.repartition(name, into=f"{name}_new")

    assert sorted(spark.table(f"{name}_new").collect()) == [("a",), ("v",)]
    for file in data_files(root_of(spark, name)):
        file.write_text("")
    with pytest.raises(Refused, match="has no rows"):
        layout.repartition(name, into=f"{name}_new")


def test_a_partition_elsewhere_is_copied_and_a_cut_over_can_be_taken_back(spark, hours, tmp_path):
    spark.sql(f"ALTER TABLE {hours.name} ADD PARTITION (hour = '2024-05-01 00') LOCATION '{tmp_path}/a b'")
    hours.insert((5, "2024-05-01 00"))
    spark.conf.set(setting := "spark.sql.hive.manageFilesourcePartitions", "false")
    try:
        assert hours.run(dry_run=True).rows_written == 5
    finally:
        spark.conf.unset(setting)
    hours.run()
    hours.insert((6, "2024-05-01 00"))
    renames = [(hours.name, f"{hours.name}_old"), (hours.new, hours.name)]
    for old, new in [*renames, *(pair[::-1] for pair in reversed(renames))]:
        spark.sql(f"ALTER TABLE {old} RENAME TO {new}")

    assert (hours.run().written, hours.copied()) == (("month=2024-05",), hours.wanted())


def test_the_advised_conversion_keeps_malformed_records_in_the_column_for_them(spark, layout, name, tmp_path):
    (root := tmp_path / "t").mkdir()
    (root / "a.json").write_text('{"id": 1}\n{"id": \n')
    spark.sql(f"CREATE TABLE {name} (id INT, _corrupt_record STRING) USING json LOCATION '{root}'")
    with pytest.raises(Refused) as refusal:
        layout.rebucket(name, num_buckets=2, bucket_by="id")

    layout.run(parse(shlex.split(refusal.value.remedy.split("`")[1])[1:]).order.request)

    assert {*map(tuple, spark.table(f"{name}_parquet").collect())} == {(1, None), (None, '{"id": ')}


def test_buckets_and_the_time_zone_of_the_first_run_hold_in_a_catch_up(spark, layout, name):
    spark.sql(f"CREATE TABLE {name} (id INT, at TIMESTAMP, v STRING) USING orc CLUSTERED BY (id) INTO 2 BUCKETS")
    insert = f"INSERT INTO {name} SELECT id, timestamp'2024-01-01 23:00:00Z', '' FROM range(0, 4, 1, 1)"
    spark.sql(insert)
    with pytest.raises(Refused, match="would turn into null"):
        layout.repartition(name, into=f"{name}_new", partition_by="v")
    layout.repartition(name, into=f"{name}_new", partition_by="to_date(at) AS day")
    spark.sql(insert)

    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        report = layout.repartition(name, into=f"{name}_new", partition_by="to_date(at) AS day")
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")

    assert (report.written, report.state.buckets.num_buckets, report.state.files) == (("day=2024-01-01",), 2, 2)
    assert spark.table(f"{name}_new").where("id = 1").count() == 2
