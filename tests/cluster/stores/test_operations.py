"""Each operation on each store. Both list five entries to a page, so every listing here has several."""

import itertools
import re
import threading

import pytest

from airflow_provider_layout.catalogs.spark.metastore import Metastore
from airflow_provider_layout.planning.files import bucket_id
from tests.cluster.stores.support import files, hadoop, statuses, work_dir, writes_to
from tests.support import Steps, at, kill, lapsed_leases, make_table, read


def test_compact_restore_and_expire(spark, layout, name, location):
    make_table(spark, name, files=7, clause=f"LOCATION '{location}'")
    rows, old = read(spark, name), files(spark, location)

    report = layout.compact(name)

    assert (read(spark, name), len(files(spark, location))) == (rows, 2)
    assert report.rewrites[0].path == ("pyarrow" if location.startswith("s3a:") else "spark"), report.rewrites
    assert layout.compact(location).change_id is None
    undo = layout.restore(name, report.change_id).change_id
    assert (read(spark, name), files(spark, location)) == (rows, old)
    layout.restore(name, undo)
    assert (read(spark, name), len(files(spark, location))) == (rows, 2)
    layout.expire_backups(name, older_than=0)
    assert not [file for file in files(spark, work_dir(location)) if not file.startswith(("journal/", "lease/"))]


@pytest.mark.parametrize("count", [2, 8])
def test_rebucket_and_restore(spark, layout, name, location, count):
    clause = f"CLUSTERED BY (id) INTO 4 BUCKETS LOCATION '{location}'"
    make_table(spark, name, partitions=1, files=2, rows=10, clause=clause)
    rows, old = read(spark, name), files(spark, location)

    change = layout.rebucket(name, num_buckets=count).change_id

    placed = spark.table(name).selectExpr("_metadata.file_name", f"pmod(hash(id), {count})").collect()
    assert all(bucket_id(file) == bucket for file, bucket in placed)
    assert (read(spark, name), layout.rebucket(name).way) == (rows, "none")
    layout.restore(name, change)
    assert (read(spark, name), files(spark, location)) == (rows, old)


def test_repartition_catches_up_and_restore_undoes_that(spark, layout, name, location):
    database = f"of_{name.partition('.')[2]}"
    spark.sql(f"CREATE DATABASE {database} LOCATION '{location}.db'")
    make_table(spark, name, files=1, clause=f"LOCATION '{location}'")
    layout.repartition(name, into=(new := f"{database}.new"))
    before = read(spark, new)
    assert before == read(spark, name)
    spark.sql(f"INSERT INTO {name} VALUES (98, 'late', 1), (99, 'late', 7)")

    report = layout.repartition(name, into=new)

    assert (report.written, read(spark, new)) == (("p=1", "p=7"), read(spark, name))
    assert layout.repartition(name, into=new).way == "none"
    layout.restore(new, report.change_id)
    assert read(spark, new) == before


def test_repair_drop_and_restore(spark, layout, name, location):
    spark.sql(f"CREATE TABLE {name} (id BIGINT, p INT) USING parquet PARTITIONED BY (p) LOCATION '{location}'")
    spark.range(0, 7, 1, 1).selectExpr("id", "int(id) AS p").write.partitionBy("p").mode("append").parquet(location)
    old = files(spark, location)

    assert layout.repair(name).partitions_added == 7
    assert layout.check_partitions(name, [{"p": 6}]).ok
    rows = read(spark, name)
    drop = layout.drop_partitions(name, where="p < 2", delete_data=True).change_id
    assert (files(spark, location), layout.repair(name, action="sync").change_id) == (old[2:], None)
    undo = layout.restore(name, drop).change_id
    assert (read(spark, name), files(spark, location)) == (rows, old)
    layout.restore(name, undo)
    fs, partition = hadoop(spark, f"{location}/p=6")
    fs.delete(partition, True)
    assert layout.repair(name, action="sync").dropped == ("p=6",)
    assert sorted(row.id for row in spark.table(name).collect()) == [2, 3, 4, 5]


def test_inspect_and_maintain(spark, layout, name, location, tmp_path):
    make_table(spark, name, clause=f"LOCATION '{location}'")
    spark.sql(f"ALTER TABLE {name} DROP PARTITION (p = 1)")
    spark.range(1).selectExpr("id", "'far' AS v").coalesce(1).write.parquet(elsewhere := (tmp_path / "far").as_uri())
    spark.sql(f"ALTER TABLE {name} ADD PARTITION (p = 2) LOCATION '{elsewhere}'")
    size = sum(status.getLen() for status in statuses(spark, location))

    [found] = layout.inspect(name).tables
    after = layout.maintain(name).after

    assert (found.files, found.excess_files, found.footers_read, found.partitions_unregistered) == (4, 2, 2, 1)
    assert (after.files, after.backup_bytes, after.is_in_need, read(spark, name).total()) == (3, size, False, 25)
    assert layout.maintain(name).summary == f"{name} needs no maintenance."


def commit_steps(location, action, number, first="intent|drop|return", **adapter):
    """Calls `action` before the given write, counted from the one that journals the `first` record."""
    seen = []

    def watch(_, call):
        if threading.current_thread().name == "layout-lease":  # A heartbeat would shift the count of a slow run.
            return
        if "part-LAYOUT" in call:  # The second fence moves beside the first, and the sweeps on local disk cover it.
            return
        if seen or re.search(rf"\.({first})\.json", call):
            seen.append(call)
            if len(seen) == number + 1:
                action()

    steps = Steps(watch, **writes_to(location, **adapter))
    steps.reached = lambda: len(seen) > number
    return steps


def forget_changes(spark, location):
    """Each run reads the whole journal, five records to a page, so a sweep would get slower with each step."""
    fs, journal = hadoop(spark, f"{work_dir(location)}/journal")
    fs.delete(journal, True)
    fs.mkdirs(journal)


def read_or_none(spark, name):
    try:
        return read(spark, name)
    except Exception as error:
        if "LAYOUT-SWAP-IN-PROGRESS" not in str(error):
            raise
        return None


def test_a_kill_at_each_step_of_a_compaction_and_of_its_restore_leaves_every_row_once(spark, layout, name, location):
    make_table(spark, name, partitions=0, files=2, clause=f"LOCATION '{location}'")
    rows, old, fenced = read(spark, name), files(spark, location), 0

    def survives(operation, step):
        with commit_steps(location, kill, step) as run:
            operation()
        seen = read_or_none(spark, name)
        assert seen in (rows, None), run.calls[-1]
        with lapsed_leases():
            operation()
        assert read(spark, name) == rows, run.calls[-1]
        return run.reached(), seen is None

    for step in itertools.count():
        compact_killed, was_fenced = survives(lambda: layout.compact(name), step)
        assert len(files(spark, location)) == 1
        change = next(e.change_id for e in layout.history(name).changes if e.undo and e.operation == "compact")
        restore_killed, _ = survives(lambda change=change: layout.restore(name, change), step)
        assert files(spark, location) == old
        layout.expire_backups(name, older_than=0)
        forget_changes(spark, location)
        fenced += was_fenced
        if not (compact_killed or restore_killed):
            break
    assert fenced >= 4


def test_a_kill_at_each_step_of_a_rebucket_leaves_no_row_outside_its_bucket(spark, layout, name, location):
    """By renaming, which no other operation does. Files that are split change places as compacted ones do."""
    spark.sql(
        f"CREATE TABLE {name} USING parquet CLUSTERED BY (id) INTO 4 BUCKETS LOCATION '{location}' AS SELECT 1 id"
    )
    metastore, table, [old], states = Metastore(spark), name.split("."), files(spark, location), set()
    parameters, (fs, old_path) = metastore.table_parameters(*table), hadoop(spark, f"{location}/{old}")
    assert bucket_id(old) == 3

    def state():
        count, names = (
            metastore.table_parameters(*table).get("spark.sql.sources.schema.numBuckets"),
            files(spark, location),
        )
        return count, "fenced" if any("LAYOUT-SWAP" in file for file in names) else tuple(map(bucket_id, names))

    # From the removal of the old spec to the setting of the new one.
    for step in itertools.count():
        with commit_steps(location, kill, step, first="altered") as run:
            layout.rebucket(name, num_buckets=2)
        states.add(state())
        with lapsed_leases():
            layout.recover(name)
        assert state() == ("2", (1,)), run.calls[-1]
        if ("2", (1,)) in states:
            break
        fs.rename(next(statuses(spark, location)).getPath(), old_path)
        metastore.edit_table_parameters(*table, lambda _: parameters)
        forget_changes(spark, location)
    assert states == {(None, (3,)), (None, "fenced"), (None, (1,)), ("2", (1,))}
    assert [row.id for row in spark.table(name).collect()] == [1]


def test_a_kill_at_each_step_of_a_drop_loses_nothing(spark, layout, name, location):
    make_table(spark, name, files=1, clause=f"LOCATION '{location}'")
    rows, old = read(spark, name), files(spark, location)

    for step in itertools.count():
        with commit_steps(location, kill, step) as run:
            layout.drop_partitions(name, partitions="p=0", delete_data=True)
        with lapsed_leases():
            layout.recover(name)
        if (change := layout.history(name).changes[0]).undo:
            layout.restore(name, change.change_id)
        assert (read(spark, name), files(spark, location)) == (rows, old), run.calls[-1]
        forget_changes(spark, location)
        if not run.reached():
            break
    assert step > 6


@pytest.mark.parametrize("step", ["intent", "decision", "result"])
def test_an_overwrite_wins(spark, layout, name, location, step):
    make_table(spark, name, partitions=1, clause=f"LOCATION '{location}'")
    overwrite = f"INSERT OVERWRITE {name} PARTITION (p = 0) VALUES (99, 'new')"

    with at(step, lambda: spark.newSession().sql(overwrite), **writes_to(location)) as run:
        layout.compact(name)

    assert (run.fired != [], [row.id for row in spark.table(name).collect()]) == (True, [99])


def test_a_partition_that_is_being_written_is_skipped(spark, layout, name, location):
    make_table(spark, name, clause=f"LOCATION '{location}'")
    fs, staging = hadoop(spark, f"{location}/_temporary/0/p=1")
    fs.mkdirs(staging)

    assert [note.name for note in layout.compact(name).skipped] == ["p=1"]
