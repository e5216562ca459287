import itertools
import shutil
import threading
from collections import Counter
from unittest import mock

import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import Layout, LayoutError
from airflow_provider_layout.catalogs.spark.catalog import SparkCatalog
from airflow_provider_layout.catalogs.spark.metastore import Metastore
from airflow_provider_layout.commit import late
from airflow_provider_layout.model.errors import InvalidArgument, Refused
from airflow_provider_layout.model.names import split_name
from airflow_provider_layout.model.rewriting import Output, Rewritten
from airflow_provider_layout.planning import compaction, rebucketing
from airflow_provider_layout.planning.files import bucket_id
from airflow_provider_layout.runners.spark import runner
from airflow_provider_layout.runners.spark.copying import SparkCopier
from airflow_provider_layout.tables.plain import spool
from airflow_provider_layout.tables.plain.copies import drafts
from airflow_provider_layout.tables.plain.copies.snapshot import Snapshot
from tests.support import (
    ORC_FOR_SPARK,
    Killed,
    Saved,
    Steps,
    at,
    data_files,
    fail,
    fences,
    kill,
    lapsed_leases,
    make_table,
    read,
    root_of,
    snapshot,
    work_dir,
)

FOUR = "CLUSTERED BY (id) SORTED BY (v) INTO 4 BUCKETS"


def spec_of(spark, name):
    described = dict(row[:2] for row in spark.sql(f"DESCRIBE EXTENDED {name}").collect())
    return tuple(described.get(key) for key in ("Num Buckets", "Bucket Columns", "Sort Columns"))


def assert_in_buckets(spark, name, count, *keys, order=(), using="parquet"):
    """Every row is in the file that Spark's hash says, in Spark's order."""
    assert spec_of(spark, name)[:2] == (str(count), f"[{', '.join(f'`{key}`' for key in keys)}]")
    files = [str(file) for file in data_files(root_of(spark, name))]
    rows = spark.read.format(using).option("recursiveFileLookup", "true").load(files)
    found = rows.selectExpr("_metadata.file_path", f"pmod(hash({', '.join(keys)}), {count})", *order).collect()
    assert [row for row in found if bucket_id(row[0]) != row[1]] == []
    for _, of_file in itertools.groupby(found, key=lambda row: row[0]):
        values = [row[2:] for row in of_file]
        assert values == sorted(values)


def answers(spark, name):
    """A join, a key filter and a group-by, each through the buckets, as a fresh reader gets them. None if one fails."""
    reader = spark.newSession()
    reader.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    query = f"""
        SELECT 'join', count(*), sum(a.id) FROM {name} a JOIN range(0, 100, 1, 1) b ON a.id = b.id
        UNION ALL SELECT 'filter', count(*), sum(id) FROM {name} WHERE id IN (1, 2, 3, 5, 8, 13)
        UNION ALL SELECT 'groups', count(*), sum(n) FROM (SELECT id, count(*) n FROM {name} GROUP BY id)"""
    try:
        return sorted(map(tuple, reader.sql(query).collect()))
    except Exception:
        return None


def append_by_path(spark, directory, *ids):
    rows = spark.createDataFrame([(n, f"v{n}") for n in ids], "id BIGINT, v STRING").coalesce(1)
    rows.write.mode("append").parquet(str(directory))


@pytest.mark.parametrize(
    ("using", "partitions", "clause", "wanted", "way", "path"),
    [
        ("parquet", 2, FOUR, {"num_buckets": 2}, "rename", None),
        ("parquet", 2, FOUR, {"num_buckets": 8}, "split", "pyarrow"),
        ("parquet", 0, FOUR, {"num_buckets": 6}, "split", "pyarrow"),
        ("parquet", 0, FOUR, {"num_buckets": 3}, "shuffle", "pyarrow"),
        ("parquet", 2, FOUR, {"num_buckets": 2, "sort_by": ["id"]}, "sort", "pyarrow"),
        ("orc", 0, FOUR, {"num_buckets": 3}, "shuffle", "pyarrow"),
        (ORC_FOR_SPARK, 0, FOUR, {"num_buckets": 8}, "split", "spark"),
        ("orc", 2, FOUR, {"num_buckets": 4, "bucket_by": ["v", "id"]}, "shuffle", "spark"),
        ("parquet", 2, "", {"num_buckets": 3, "bucket_by": ["id"], "sort_by": ["v"]}, "shuffle", "spark"),
    ],
)
@pytest.mark.core
def test_each_way_gives_the_wanted_buckets_once_and_can_be_undone(
    spark, layout, name, tmp_path, monkeypatch, using, partitions, clause, wanted, way, path
):
    monkeypatch.setattr("airflow_provider_layout.runners.shuffles.BYTES_PER_SHARE", 1)
    if path == "spark":
        monkeypatch.setattr("airflow_provider_layout.model.rewriting.MAX_ARROW_SHUFFLE_BYTES", 0)
    clause += " COMMENT 'c' TBLPROPERTIES ('team' = 'ops')" + (f" LOCATION '{tmp_path}/t'" if partitions else "")
    root = make_table(spark, name, using=using, partitions=partitions, files=2, rows=10, clause=clause)
    rows, old_files, old_spec = read(spark, name), data_files(root), spec_of(spark, name)

    def the_rest():
        described = spark.sql(f"DESCRIBE EXTENDED {name}").collect()
        return [row for row in described if row[0] in ("Owner", "Comment", "Location", "Table Properties", "Type")]

    rest = the_rest()
    report = layout.rebucket(name, **wanted)

    assert (report.way, [rewrite.path for rewrite in report.rewrites]) == (way, [path] if path else [])
    assert (read(spark, name), the_rest()) == (rows, rest)
    keys, order = wanted.get("bucket_by", ["id"]), wanted.get("sort_by", ["v"])
    assert_in_buckets(spark, name, wanted["num_buckets"], *keys, order=order, using=using.split()[0])
    if path:
        assert set(Counter((file.parent, bucket_id(file.name)) for file in data_files(root)).values()) == {1}
    else:
        assert (report.bytes_written, len(data_files(root))) == (0, len(old_files))
    files = snapshot(root)
    again = layout.rebucket(name, **wanted)
    assert (again.way, again.change_id, snapshot(root)) == ("none", None, files)

    layout.restore(name, report.change_id)
    assert (data_files(root), spec_of(spark, name), read(spark, name)) == (old_files, old_spec, rows)


@pytest.mark.parametrize(
    ("kind", "value", "path"),
    [
        ("STRING", "repeat(elt(int(id % 3) + 1, 'é', 'a', '国'), int(id % 11))", "pyarrow"),
        ("CHAR(4)", "string(id)", "pyarrow"),
        ("TINYINT", "tinyint(id - 50)", "pyarrow"),
        ("BIGINT", "xxhash64(id)", "pyarrow"),
        ("DATE", "date_from_unix_date(int(id))", "pyarrow"),
    ],
)
def test_a_split_agrees_with_sparks_hash_for_each_type_of_key(spark, layout, name, kind, value, path):
    spark.sql(f"CREATE TABLE {name} (k {kind}, n INT) USING parquet CLUSTERED BY (k, n) INTO 2 BUCKETS")
    spark.sql(f"INSERT INTO {name} SELECT if(id % 7 = 0, NULL, {value}), nullif(id % 5, 0) FROM range(0, 100, 1, 1)")

    assert layout.rebucket(name, num_buckets=14).rewrites[0].path == path
    assert_in_buckets(spark, name, 14, "k", "n")


@pytest.mark.parametrize("count", [2, 3])
def test_a_bucket_that_is_too_large_gets_several_files(spark, layout, name, monkeypatch, count):
    root = make_table(spark, name, partitions=0, files=1, rows=900, clause="CLUSTERED BY (id) INTO 1 BUCKETS")
    monkeypatch.setattr(rebucketing, "MAX_FILE_BYTES", data_files(root)[0].stat().st_size // 5)
    layout.rebucket(name, num_buckets=count, **({"bucket_by": "v"} if count == 3 else {}))
    assert min(Counter(bucket_id(file.name) for file in data_files(root)).values()) > 1
    assert spark.table(name).count() == 900


def test_the_same_spec_mends_just_the_misplaced_files(spark, layout, name):
    root = make_table(spark, name, files=2, rows=10, clause=FOUR)
    healthy = set(data_files(root))
    append_by_path(spark, root / "p=0", 50, 51, 52)
    (nameless,) = set(data_files(root)) - healthy
    shutil.copy(nameless, wrong := root / "p=1/part-1_00001.c000.snappy.parquet")
    shutil.copy(nameless, beyond := root / "p=1/part-1_00009.c000.snappy.parquet")
    rows = read(spark, root)

    report = layout.rebucket(name)

    assert (report.way, set(report.misplaced)) == ("mend", {f"file:{file}" for file in (nameless, wrong, beyond)})
    assert healthy < set(data_files(root))
    assert read(spark, root) == rows
    assert_in_buckets(spark, name, 4, "id", order=["v"])


@pytest.mark.parametrize("key", ["id", "ID"], ids=["read by pyarrow", "read by Spark"])
def test_shrinking_does_not_take_a_files_name_on_trust(spark, layout, name, caplog, key):
    root = make_table(spark, name, partitions=0, files=1, rows=20, clause=FOUR)
    first = data_files(root)[0]
    pq.write_table(pq.read_table(first).rename_columns([key, "v", "p"]), root / f"copy-{first.name}")
    caplog.set_level("INFO", "airflow_provider_layout")
    liar = data_files(root)[2]
    shutil.copy(liar, root / "part-1_00002.c000.snappy.parquet")

    report = layout.rebucket(name, num_buckets=2)

    assert (report.way, report.files_rewritten) == ("rename", 1)
    assert ("Spark reads the keys itself" in caplog.text) == (key == "ID")
    assert_in_buckets(spark, name, 2, "id")


def test_like_takes_the_count_and_a_dry_run_shows_the_way_space_and_skew(spark, layout, name, tmp_path):
    spark.sql(f"CREATE TABLE {name}_like (other INT) USING parquet CLUSTERED BY (other) INTO 6 BUCKETS")
    root = make_table(spark, name, partitions=0, rows=10, clause=f"{FOUR} LOCATION '{tmp_path}/t'")
    files, size = snapshot(tmp_path), sum(file.stat().st_size for file in data_files(root))

    report = layout.rebucket(name, like=f"{name}_like", dry_run=True)

    largest = max(row[1] for row in spark.sql(f"SELECT pmod(hash(id), 6), count(*) FROM {name} GROUP BY 1").collect())
    assert (report.way, str(report.after)) == ("split", "6 buckets by id, sorted by v")
    assert (report.bytes_rewritten, report.space_needed, report.skew) == (size, size, round(largest / 5, 2))
    assert snapshot(tmp_path) == files


@pytest.mark.parametrize(
    ("clause", "arguments", "cause"),
    [
        ("", {}, "not bucketed"),
        ("", {"num_buckets": 2}, "not bucketed"),
        (FOUR, {"bucket_by": ["p"]}, "bucket_by names p"),
        (FOUR, {"sort_by": ["nope"]}, "sort_by names nope"),
        (FOUR, {"num_buckets": 0}, "not between 1 and"),
    ],
)
def test_a_spec_that_cannot_be_is_refused(spark, layout, name, clause, arguments, cause):
    spark.sql(f"CREATE TABLE {name} (id BIGINT, v STRING, p INT) USING parquet PARTITIONED BY (p) {clause}")
    with pytest.raises(InvalidArgument, match=cause):
        layout.rebucket(name, **arguments)


def test_a_file_that_cannot_be_placed_stops_it_before_anything_changes(spark, layout, name):
    root = make_table(spark, name, clause=FOUR)
    (root / "p=1/README").write_text("Events, by day and by id.")
    files = snapshot(root)

    with pytest.raises(LayoutError, match="README") as raised:
        layout.rebucket(name, num_buckets=8)

    assert raised.value.report.failed
    assert (snapshot(root), spec_of(spark, name)[0]) == (files, "4")


def test_sparks_hash_rejects_new_files_in_the_wrong_buckets(spark, layout, name):
    root = make_table(spark, name, clause=FOUR)
    files, rewrite = snapshot(root), runner.SparkRunner.rewrite

    def off_by_one(*args):
        return [Rewritten(tuple(Output(o.location, (o.bucket + 1) % 8) for o in r.outputs)) for r in rewrite(*args)]

    with mock.patch.object(runner.SparkRunner, "rewrite", off_by_one), pytest.raises(LayoutError, match="verification"):
        layout.rebucket(name, num_buckets=8)

    assert (snapshot(root), spec_of(spark, name)[0]) == (files, "4")


@pytest.mark.core
def test_into_is_the_way_from_hive_and_leaves_the_source_alone(spark, layout, name):
    root = make_table(spark, name, using="hive OPTIONS (fileFormat 'orc')")
    files, wanted = snapshot(root), {"num_buckets": 3, "bucket_by": "id", "sort_by": "v", "into": f"{name}_new"}
    with pytest.raises(Refused, match="Give into"):
        layout.rebucket(name, num_buckets=3, bucket_by="id")

    report = layout.rebucket(name, **wanted)

    assert (read(spark, f"{name}_new"), snapshot(root), report.files_written) == (read(spark, name), files, 6)
    assert_in_buckets(spark, f"{name}_new", 3, "id", order=["v"], using="orc")
    assert layout.rebucket(name, **wanted).way == "none"
    with pytest.raises(Refused, match="exists"):
        layout.rebucket(f"{name}_new", into=name)


def test_into_copies_the_rows_that_a_bucketed_scan_would_drop(spark, layout, name):
    root = make_table(spark, name, partitions=0, clause=FOUR)
    shutil.copy(data_files(root)[0], root / "part-1_00009.c000.snappy.parquet")

    layout.rebucket(name, into=f"{name}_new")

    assert read(spark, f"{name}_new") == read(spark, root)
    assert_in_buckets(spark, f"{name}_new", 4, "id")


def test_into_waits_for_a_job_that_has_committed_half_of_its_files(spark, layout, name):
    root = make_table(spark, name, clause=FOUR)
    rows, held = read(spark, name), root / "_temporary/0/task/p=1"
    held.parent.mkdir(parents=True)
    (root / "p=1").rename(held)
    with pytest.raises(LayoutError, match="a job is writing"):
        layout.rebucket(name, into=f"{name}_new")

    def finish_the_job():
        held.rename(root / "p=1")
        shutil.rmtree(root / "_temporary")

    threading.Timer(2, finish_the_job).start()
    Layout(spark, lease_wait="2min").rebucket(name, into=f"{name}_new")

    assert read(spark, f"{name}_new") == rows


@pytest.mark.core
def test_into_leaves_out_a_write_that_began_just_before_the_copy(spark, layout, name):
    root = make_table(spark, name, clause=FOUR)
    rows, tally = read(spark, name), Snapshot.tally

    def after_half_a_commit(*args):
        shutil.copy(data_files(root)[0], root / "p=0/part-1_00000.c000.snappy.parquet")
        return tally(*args)

    with mock.patch.object(Snapshot, "tally", after_half_a_commit):
        layout.rebucket(name, into=f"{name}_new")

    assert read(spark, f"{name}_new") == rows != read(spark, name)


def while_copying(spark, statement):
    """Runs a statement once Spark has written the copy, and before that is verified."""
    verify = drafts._verify_rows

    def interposed(*args):
        spark.sql(statement)
        return verify(*args)

    return mock.patch.object(drafts, "_verify_rows", interposed)


@pytest.mark.core
@pytest.mark.parametrize("using", ["parquet", "hive OPTIONS (fileFormat 'textfile')"])
def test_into_is_not_disturbed_by_an_append_while_it_copies(spark, layout, name, using, tmp_path):
    make_table(spark, name, using=using, clause=f"LOCATION '{tmp_path}/a b+%é'")
    rows = read(spark, name)

    with while_copying(spark, f"INSERT INTO {name} VALUES (98, 'late', 1), (99, 'late', 7)"):
        layout.rebucket(name, num_buckets=2, bucket_by="id", into=f"{name}_new")

    assert read(spark, f"{name}_new") == rows


def test_into_makes_no_table_of_rows_that_were_overwritten_while_it_copied(spark, layout, name):
    make_table(spark, name, clause=FOUR)
    overwrite = f"INSERT OVERWRITE {name} PARTITION (p = 1) VALUES (99, 'new')"

    with while_copying(spark, overwrite), pytest.raises(LayoutError, match="overwritten or deleted"):
        layout.rebucket(name, into=f"{name}_new")

    assert not spark.catalog.tableExists(f"{name}_new")


@pytest.mark.core
def test_into_drops_the_draft_of_a_killed_run_and_no_other_table(spark, layout, name):
    make_table(spark, name, clause=FOUR)
    make_table(spark, lookalike := f"{name}_new__layout_draft_mine")

    def tables():
        return {table for table in SparkCatalog(spark).members("default.*") if table.startswith(f"{name}_")}

    with mock.patch.object(drafts, "_verify_buckets", side_effect=Killed), pytest.raises(Killed):
        layout.rebucket(name, into=f"{name}_new")
    assert len(tables() - {lookalike, f"{name}_new"}) == 1

    layout.rebucket(name, into=f"{name}_new")

    assert tables() == {lookalike, f"{name}_new"}
    assert read(spark, f"{name}_new") == read(spark, name)


def test_into_leaves_no_directory_of_a_draft_that_was_never_registered(spark, layout, name):
    root = make_table(spark, name, clause=FOUR)

    def fill_the_disk(copier, draft, *_):
        (root.with_name(split_name(draft)[-1]) / "_temporary").mkdir(parents=True)
        fail()

    with mock.patch.object(SparkCopier, "create", fill_the_disk), pytest.raises(LayoutError, match="injected"):
        layout.rebucket(name, into=f"{name}_new")
    assert not list(root.parent.glob(f"{root.name}_new*"))

    layout.rebucket(name, into=f"{name}_new")

    assert read(spark, f"{name}_new") == read(spark, name)


def test_into_says_that_it_leaves_unregistered_partitions_out(spark, layout, name):
    root = make_table(spark, name, clause=FOUR)
    append_by_path(spark, root / "p=7", 50)

    [warning] = layout.rebucket(name, into=f"{name}_new", dry_run=True).warnings

    assert "leaves out 1 unregistered partition," in warning


def test_a_catalog_that_keeps_the_old_spec_is_refused_before_any_file_is_swapped(spark, layout, name):
    root = make_table(spark, name, clause=FOUR)
    files = snapshot(root)

    with (
        mock.patch.object(Metastore, "edit_table_parameters"),
        pytest.raises(Refused, match="does not let the bucket spec"),
    ):
        layout.rebucket(name, num_buckets=2)

    assert (snapshot(root), spec_of(spark, name)[0], layout.status(name).ok) == (files, "4", True)


@pytest.mark.core
@pytest.mark.parametrize("partitions", [0, 2])
def test_into_copies_an_empty_table(spark, layout, name, partitions):
    spark.sql(f"CREATE TABLE {name} (id BIGINT, p INT) USING parquet {'PARTITIONED BY (p)' if partitions else ''}")

    layout.rebucket(name, num_buckets=2, bucket_by="id", into=f"{name}_new")

    assert (spec_of(spark, f"{name}_new")[0], read(spark, f"{name}_new")) == ("2", Counter())


def test_a_commit_after_stage_only_rewrites_just_what_changed_since(spark, layout, name):
    root = make_table(spark, name, partitions=3, rows=10, clause=FOUR)
    files = snapshot(root)

    staged = layout.rebucket(name, num_buckets=8, stage_only=True)
    assert (staged.staged, staged.change_id, snapshot(root)) == (True, None, files)
    unchanged = sum(file.stat().st_size for file in data_files(root) if file.parent.name != "p=2")
    spark.sql(f"INSERT INTO {name} VALUES (98, 'late', 1)")
    spark.sql(f"INSERT OVERWRITE {name} PARTITION (p = 2) VALUES (99, 'new')")
    rows = read(spark, name)
    report = layout.rebucket(name, num_buckets=8)

    assert (report.bytes_staged_earlier, read(spark, name)) == (unchanged, rows)
    assert_in_buckets(spark, name, 8, "id")
    assert not (work_dir(root) / "staged").exists()


def test_a_killed_run_resumes_without_redoing_staged_partitions(spark, layout, name, monkeypatch):
    monkeypatch.setattr(compaction, "MAX_BATCH_PARTITIONS", 1)
    root = make_table(spark, name, clause=FOUR)
    first = sum(file.stat().st_size for file in data_files(root / "p=0"))
    with at("move /staged/ /p=1/", kill):
        layout.rebucket(name, num_buckets=8)

    with lapsed_leases():
        assert layout.rebucket(name, num_buckets=8).bytes_staged_earlier == first


@pytest.mark.parametrize(("count", "work"), [(2, (12, 0)), (8, (0, 24))], ids=["rename", "split"])
def test_a_table_of_many_batches_is_staged_whole_before_any_swap_and_can_be_undone(
    spark, layout, name, monkeypatch, count, work
):
    monkeypatch.setattr(compaction, "MAX_BATCH_PARTITIONS", 2)
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 1)
    root = make_table(spark, name, partitions=3, files=2, rows=40, clause=FOUR)
    rows, files = read(spark, name), snapshot(root)
    (root / "p=2/README").write_text("It is in the last batch.")
    with pytest.raises(LayoutError, match="README"):
        layout.rebucket(name, num_buckets=count)
    (root / "p=2/README").unlink()
    assert snapshot(root) == files

    report = layout.rebucket(name, num_buckets=count)

    assert ((report.files_renamed, report.files_rewritten), read(spark, name)) == (work, rows)
    assert_in_buckets(spark, name, count, "id")
    assert layout.restore(name, report.change_id).partitions_restored == 3
    assert snapshot(root) == files


def test_a_swap_that_is_called_off_is_tried_again_and_counted_once(spark, layout, name):
    root = make_table(spark, name, partitions=1, files=1, rows=40, clause=FOUR)
    staging = root / "p=0/_temporary"

    def write_during_the_first_swap(_, call):
        if call.startswith("create") and ".1.intent" in call:
            staging.mkdir()
        elif call.startswith("create") and ".1.lifted" in call:
            staging.rmdir()

    with Steps(write_during_the_first_swap) as steps:
        report = layout.rebucket(name, num_buckets=8)

    assert any(".2.intent" in call for call in steps.calls)
    assert (report.files_rewritten, report.files_written, len(data_files(root))) == (4, 8, 8)


def test_a_run_with_nothing_to_do_lists_each_partition_once(spark, layout, name):
    root = make_table(spark, name, files=1, clause=FOUR)
    layout.rebucket(name)

    with Steps(methods=("list", "files")) as steps:
        assert layout.rebucket(name).way == "none"

    assert sorted(call for call in steps.calls if f"{root}/" in call) == [f"list file:{root}/p={p}" for p in (0, 1)]


def test_the_commit_waits_for_a_job_that_is_writing(spark, layout, name):
    root = make_table(spark, name, clause=FOUR)
    (root / "_temporary/0/p=7").mkdir(parents=True)
    with pytest.raises(LayoutError, match="a job is writing to it"):
        layout.rebucket(name, num_buckets=2)
    assert spec_of(spark, name)[0] == "4"

    threading.Timer(2, shutil.rmtree, [root / "_temporary"]).start()

    assert Layout(spark, lease_wait=60).rebucket(name, num_buckets=2, reader_cache_ttl=0).change_id
    assert not (root / "_temporary").exists()


@pytest.mark.parametrize("step", ["create transition", "create altered", "create lifted", "create specified"])
def test_rows_that_arrive_during_the_commit_end_in_their_buckets(spark, layout, name, step):
    root = make_table(spark, name, files=1, clause=FOUR)

    def arrive():
        append_by_path(spark, root / "p=0", 50, 51, 52)
        spark.newSession().sql(f"INSERT INTO {name} VALUES (53, 'v53', 5), (54, 'v54', 5)")

    with at(step, arrive):
        layout.rebucket(name, num_buckets=8)

    assert sorted(row.id for row in spark.table(name).collect()) == [*range(8), *range(50, 55)]
    assert_in_buckets(spark, name, 8, "id")


@pytest.mark.parametrize("count", [2, 8])
def test_a_restore_puts_rows_added_since_in_their_old_buckets(spark, layout, name, count):
    root = make_table(spark, name, partitions=3, files=2, rows=10, clause=FOUR)
    old = data_files(root / "p=0")
    change = layout.rebucket(name, num_buckets=count).change_id
    spark.sql(f"INSERT INTO {name} SELECT id, 'late', 0 FROM range(100, 120)")
    spark.sql(f"INSERT OVERWRITE {name} PARTITION (p = 1) SELECT id, 'new' FROM range(120, 140)")
    rows = read(spark, name)

    undo = layout.restore(name, change).change_id

    assert set(old) < set(data_files(root / "p=0"))
    assert read(spark, name) == rows
    assert_in_buckets(spark, name, 4, "id", order=["v"])
    layout.restore(name, undo)
    assert read(spark, name) == rows
    assert_in_buckets(spark, name, count, "id", order=["v"])


@pytest.mark.parametrize("way_out", ["rebucket", "recover", "restore"])
@pytest.mark.core
def test_a_partition_that_cannot_finish_leaves_it_unbucketed_with_three_ways_out(spark, layout, name, way_out):
    root = make_table(spark, name, clause=FOUR)
    right, old = answers(spark, name), data_files(root)
    with at("move /p=1/part- /backup/", fail), pytest.raises(LayoutError, match="unbucketed for now"):
        layout.rebucket(name, num_buckets=8)
    change = layout.history(name).changes[0].change_id

    assert (spec_of(spark, name)[0], answers(spark, name), layout.status(name).ok) == (None, right, False)
    for refused in (
        lambda: layout.compact(name),
        lambda: layout.compact(str(root)),
        lambda: layout.rebucket(name, num_buckets=3),
    ):
        with pytest.raises(Refused, match=f"{change} .* is unfinished"):
            refused()
    getattr(layout, way_out)(name, *([change] if way_out == "restore" else []))

    assert_in_buckets(spark, name, 4 if way_out == "restore" else 8, "id")
    assert (answers(spark, name), layout.status(name).ok) == (right, True)
    if way_out != "restore":
        layout.restore(name, change)
    assert data_files(root) == old


@pytest.mark.parametrize(("count", "undo"), [(1, False), (4, False), (4, True)], ids=["rename", "split", "restore"])
def test_after_a_kill_at_any_step_readers_are_right_or_fail_and_the_next_run_ends_it(
    spark, layout, name, tmp_path, count, undo
):
    clause = f"CLUSTERED BY (id) INTO 2 BUCKETS LOCATION '{tmp_path}/db/t'"
    root = make_table(spark, name, files=1, rows=8, clause=clause)
    right, metastore, table = answers(spark, name), Metastore(spark), name.split(".")
    # Staging touches nothing that a reader sees, and has a test of its own.
    change = layout.rebucket(name, num_buckets=count, stage_only=not undo).change_id
    start, parameters = Saved(root.parent, tmp_path / "start"), metastore.table_parameters(*table)
    verdicts = {}

    def operation():
        return layout.restore(name, change) if undo else layout.rebucket(name, num_buckets=count)

    def verdict():
        files = Counter((file.parent, bucket_id(file.name), file.read_bytes()) for file in data_files(root))
        buckets = metastore.table_parameters(*table).get("spark.sql.sources.schema.numBuckets")
        state = "fenced" if fences(root) else (buckets, frozenset(files.items()))
        if state not in verdicts:
            verdicts[state] = answers(spark, name)
        return buckets, verdicts[state]

    with Steps() as clean:
        operation()
    # A record follows each call to the metastore, so a kill before each record also covers those.
    steps = [i for i, call in enumerate(clean.calls) if "/journal/" in call or f"{root}/" in call or "/staged" in call]
    steps = [i for i in steps if clean.calls[i].startswith(("create", "move", "delete"))]
    for step in steps:
        start.reset()
        metastore.edit_table_parameters(*table, lambda _: parameters)
        with at(step, kill):
            operation()
        assert verdict()[1] == (None if fences(root) else right), clean.calls[step]
        with lapsed_leases():
            operation()
        assert verdict() == (str(2 if undo else count), right), clean.calls[step]
        assert layout.status(name).ok, clean.calls[step]
    assert len(steps) > 12


def test_a_spec_that_someone_set_meanwhile_is_not_overwritten(spark, layout, name):
    make_table(spark, name, clause=FOUR)
    theirs = {"numBuckets": "5", "numBucketCols": "1", "bucketCol.0": "v"}

    def alter():
        new = {f"spark.sql.sources.schema.{key}": value for key, value in theirs.items()}
        Metastore(spark).edit_table_parameters(*name.split("."), lambda before: before | new)

    with at("create lifted", alter), pytest.raises(Refused, match="altered meanwhile"):
        layout.rebucket(name, num_buckets=2)
    assert spec_of(spark, name)[0] == "5"


def test_a_job_that_starts_during_the_swaps_holds_the_new_spec_back(spark, layout, name):
    root = make_table(spark, name, files=1, clause=FOUR)
    with at("create lifted", (root / "_temporary").mkdir), pytest.raises(LayoutError, match="a job is writing"):
        layout.rebucket(name, num_buckets=2)
    assert spec_of(spark, name)[0] is None


def test_an_alter_that_seems_to_fail_but_took_effect_is_carried_on(spark, layout, name):
    make_table(spark, name, files=1, clause=FOUR)
    edit = Metastore.edit_table_parameters

    def time_out(*arguments):
        edit(*arguments)
        fail()

    with mock.patch.object(Metastore, "edit_table_parameters", time_out), pytest.raises(LayoutError):
        layout.rebucket(name, num_buckets=2)
    layout.recover(name)

    assert_in_buckets(spark, name, 2, "id")


def test_an_unregistered_partition_and_an_empty_file_are_rebucketed_too(spark, layout, name):
    root = make_table(spark, name, files=1, rows=10, clause=FOUR)
    shutil.copytree(root / "p=0", root / "p=8")
    spark.read.parquet(str(root / "p=0")).limit(0).write.parquet(str(root / "p=9"))

    layout.rebucket(name, num_buckets=3)

    assert_in_buckets(spark, name, 3, "id")
    assert len(data_files(root)) == 9


@pytest.mark.parametrize(("then_restored", "count"), [(False, 2), (True, 4)])
def test_a_paused_rename_leaves_the_names_that_its_successors_gave(spark, layout, name, then_restored, count):
    root = make_table(spark, name, partitions=1, files=1, rows=16, clause=FOUR)
    renamed = next(file for file in data_files(root) if bucket_id(file.name) >= 2)

    def take_over():
        change = layout.recover(name).change_id
        if then_restored:
            layout.restore(name, change)

    with lapsed_leases(), at(f"move {renamed}", take_over), pytest.raises(LayoutError, match="stalled"):
        layout.rebucket(name, num_buckets=2)
    assert_in_buckets(spark, name, count, "id")


def test_the_next_run_takes_back_the_late_rename_of_a_run_that_woke_and_was_killed(spark, layout, name):
    root = make_table(spark, name, partitions=1, files=1, rows=16, clause=FOUR)
    old = data_files(root)
    renamed = next(file for file in old if bucket_id(file.name) >= 2)

    with (
        lapsed_leases(),
        at(f"move {renamed}", lambda: layout.restore(name, layout.recover(name).change_id)),
        mock.patch.object(late, "take_back_renames", lambda _, lease, *__: lease.is_ours() or kill()),
    ):
        layout.rebucket(name, num_buckets=2)

    assert not renamed.exists()
    assert layout.maintain(name, max_bytes=0, dry_run=True).steps[0]["recovered"]
    assert not renamed.exists()
    assert "late rename" in layout.maintain(name, max_bytes=0).steps[0]["outcomes"][0]["reason"]
    assert data_files(root) == old
    assert_in_buckets(spark, name, 4, "id")


def test_recover_finishes_a_rebucket_whose_partition_was_renamed_mid_swap(spark, layout, name):
    make_table(spark, name, partitions=1, files=1, rows=16, clause=FOUR)
    with at("create decision", kill):
        layout.rebucket(name, num_buckets=2)
    spark.sql(f"ALTER TABLE {name} PARTITION (p = 0) RENAME TO PARTITION (p = 7)")

    with lapsed_leases():
        layout.recover(name)

    assert_in_buckets(spark, name, 2, "id")
    assert spark.table(name).where("p = 7").count() == 16
