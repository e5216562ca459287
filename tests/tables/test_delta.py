"""Delta tables by path, with no JVM. delta-rs writes them, and judges what became of them."""

import datetime
import decimal
import itertools
import json
import shutil
import sys
from unittest import mock

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.model.errors import InvalidArgument, LayoutError, Refused
from airflow_provider_layout.model.rewriting import NotRewritten
from airflow_provider_layout.runners.local.runner import LocalRunner
from airflow_provider_layout.stores.local import LocalStore
from airflow_provider_layout.tables.delta import features
from airflow_provider_layout.tables.delta.log import Log
from airflow_provider_layout.tables.logged.run import Run
from tests.support import at, kill, lapsed_leases, snapshot
from tests.tables.delta import actions, append, backdate, edit, entry, flatten, live, make, query


@pytest.fixture(scope="module")
def layout():
    return Layout(lease_wait=0)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "a table é"


@pytest.fixture
def table(root):
    return make(root)


def once_before(owner, method, action):
    original, due = getattr(owner, method), [action]

    def call(*arguments):
        while due:
            due.pop()()
        return original(*arguments)

    return mock.patch.object(owner, method, call)


def test_it_is_inspected_compacted_and_restored_without_moving_a_file(layout, table, root):
    rows, old, before = query(table), live(table), snapshot(root)
    [profile] = layout.inspect(table).tables
    assert (profile.format, profile.partitions, profile.files, profile.excess_files) == ("delta", 2, 6, 4)
    assert [advice.kind for advice in profile.advice] == ["compact"]

    report = layout.compact(table)

    assert (report.files_before, report.files_after, report.rows_rewritten, report.state.files) == (6, 2, 6, 2)
    assert (query(table), len(live(table))) == (rows, 2)
    assert snapshot(root).items() >= before.items()
    assert {action["dataChange"] for kind in ("add", "remove") for action in actions(root, 3, kind)} == {False}
    assert not layout.inspect(table).tables_in_need
    assert layout.compact(table).change_id is None
    assert layout.status(table).ok
    newest, *others = layout.history(table).changes
    assert (newest.change_id, newest.operation) == (report.change_id, "compact")
    assert report.change_id in newest.undo
    assert [(change.change_id, change.undo) for change in others] == [("2", None), ("1", None), ("0", None)]

    restored = layout.restore(table, report.change_id)

    assert (restored.files_restored, restored.files_removed, live(table), query(table)) == (6, 2, old, rows)
    added = {add["path"]: add["stats"] for version in range(3) for add in actions(root, version, "add")}
    assert {add["path"]: add["stats"] for add in actions(root, 4, "add")} == added
    assert layout.restore(table, report.change_id).change_id is None


def test_dry_runs_write_nothing(layout, table, root):
    before = snapshot(root.parent)
    assert layout.compact(table, dry_run=True).files_after == 2
    assert [step["operation"] for step in layout.maintain(table, dry_run=True).steps] == ["compact"]
    assert snapshot(root.parent) == before

    change = layout.compact(table).change_id
    backdate(root, 3, days=1)
    before = snapshot(root.parent)
    assert layout.restore(table, change, dry_run=True).files_restored == 6
    assert snapshot(root.parent) == before


@pytest.mark.parametrize(
    ("arguments", "files"),
    [({"where": "p > 0"}, 4), ({"partitions": [{"P": "01"}]}, 4), ({"min_age": "1h"}, 6), ({"where": "p > 9"}, 6)],
)
def test_only_what_is_in_scope_is_compacted(layout, table, arguments, files):
    first = {file for file in live(table) if "/p=0/" in file}
    layout.compact(table, **arguments)
    assert len(live(table)) == files
    assert live(table) >= first


def test_large_work_needs_spark_before_anything_is_written(table, root):
    before = snapshot(root)
    with pytest.raises(Refused, match="max_local_bytes"):
        Layout(max_local_bytes=1).compact(table)
    assert snapshot(root) == before


def test_a_budget_puts_the_rest_off(layout, table):
    report = layout.compact(table, max_bytes=layout.inspect(table).tables[0].bytes * 6 // 10)
    assert (report.partitions_compacted, report.partitions_remaining, len(live(table))) == (1, 1, 4)


@pytest.mark.parametrize("moment", [(LocalRunner, "rewrite"), (Log, "append")], ids=["rewrite", "commit"])
def test_an_append_meanwhile_is_kept(layout, table, moment):
    with once_before(*moment, lambda: append(table, [7])):
        report = layout.compact(table)
    assert report.partitions_compacted == 2
    assert sorted(row["id"] for row in query(table)) == [0, 1, 2, 7, 100, 101, 102]


@pytest.mark.parametrize("moment", [(LocalRunner, "rewrite"), (Log, "append")], ids=["rewrite", "commit"])
def test_rows_that_are_deleted_meanwhile_do_not_come_back(layout, table, root, moment):
    with once_before(*moment, lambda: deltalake.DeltaTable(table).delete("id = 1")):
        report = layout.compact(table)
    assert ([note.name for note in report.skipped], report.partitions_compacted) == (["p=0"], 1)
    assert sorted(row["id"] for row in query(table)) == [0, 2, 100, 101, 102]
    assert not list(root.glob(f"p=0/*{report.change_id}*"))


def test_a_table_that_is_made_anew_meanwhile_gets_none_of_the_old_rows(layout, table, root):
    def make_anew():
        shutil.rmtree(root / "_delta_log")
        append(table, [9])

    with once_before(Log, "append", make_anew):
        assert layout.compact(table).change_id is None
    assert ([path.name for path in root.glob("_delta_log/*")], query(table)) == (
        [entry(root, 0).name],
        [{"id": 9, "p": 0}],
    )


def test_a_version_that_was_cleaned_up_meanwhile_is_not_taken_for_free(layout, table, root):
    def move_on():
        append(table, [7])
        append(table, [8])
        deltalake.DeltaTable(table).create_checkpoint()
        for version in range(4):
            entry(root, version).unlink()

    with once_before(Log, "append", move_on):
        layout.compact(table)
    assert (len(live(table)), len(query(table))) == (4, 8)


def test_new_files_that_a_vacuum_took_are_not_committed(layout, table):
    def vacuum():
        deltalake.DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)

    rows = query(table)
    with once_before(Run, "commit", vacuum):
        report = layout.compact(table)
    assert (report.change_id, report.partitions_skipped, query(table)) == (None, 2, rows)


def test_a_delete_that_read_the_old_files_cannot_commit_afterwards(layout, table):
    rows, stale = query(table), deltalake.DeltaTable(table)
    layout.compact(table)
    with pytest.raises(deltalake.exceptions.CommitFailedError):
        stale.delete("id = 1")
    assert query(table) == rows


def test_partitions_that_share_a_directory_keep_their_own_rows(layout, root):
    for number in range(6):
        append(root, [number], p=number % 2)
        flatten(root, number)
    rows = query(root)

    layout.compact(str(root), compression="zstd")

    assert (query(root), len(live(root))) == (rows, 2)


def test_null_and_the_empty_string_are_both_counted(layout, root):
    for number, value in enumerate(["", None] * 2):
        rows = pa.table({"id": [number], "p": pa.array([value], pa.string())})
        deltalake.write_deltalake(root, rows, partition_by=["p"], mode="append")
    report = layout.compact(str(root))
    assert (report.files_before, report.files_after) == (4, len(live(root)))


def test_a_feature_that_is_added_meanwhile_stops_the_commit(layout, table, root):
    def add_feature():
        deltalake.DeltaTable(table).alter.add_feature(deltalake.TableFeatures.DeletionVectors, True)

    old = live(table)
    with once_before(Log, "append", add_feature), pytest.raises(Refused, match="deletion vectors"):
        layout.compact(table)
    assert live(table) == old == set(map(str, root.glob("p=*/*.parquet")))


@pytest.mark.parametrize("fault", [FileExistsError, TimeoutError])
def test_a_commit_whose_reply_is_lost_keeps_its_files(layout, table, fault):
    rows, create = query(table), LocalStore.create

    def lose_reply(store, location, content):
        create(store, location, content)
        if "_delta_log" in location:
            raise fault

    with mock.patch.object(LocalStore, "create", lose_reply):
        if fault is TimeoutError:
            with pytest.raises(LayoutError):
                layout.compact(table)
        else:
            assert layout.compact(table).files_after == 2
    assert (query(table), len(live(table))) == (rows, 2)


@pytest.mark.parametrize("operation", ["compact", "restore"])
def test_a_kill_at_any_step_leaves_every_row_once_and_the_next_run_does_the_work(layout, tmp_path, operation):
    for step in itertools.count():
        rows = query(table := make(tmp_path / str(step) / "t"))
        arguments = (table, layout.compact(table).change_id) if operation == "restore" else (table,)

        with at(step, kill) as steps:
            getattr(layout, operation)(*arguments)
        assert query(table) == rows
        with lapsed_leases():
            getattr(layout, operation)(*arguments)

        assert (query(table), len(live(table))) == (rows, 6 if operation == "restore" else 2)
        if not steps.fired:
            break
    assert any("_delta_log" in call for call in steps.calls)


def test_what_fails_its_verification_is_not_committed(layout, table, root):
    before = snapshot(root)
    failing = mock.patch.object(LocalRunner, "rewrite", lambda _, groups, __: [NotRewritten("differs")] * len(groups))
    with failing, pytest.raises(LayoutError, match="2 partitions failed"):
        layout.compact(table)
    assert snapshot(root) == before


def test_a_file_that_is_not_as_the_log_says_is_left_alone(layout, table, root):
    def miscount(line):
        if line.get("add", {}).get("partitionValues") == {"p": "0"}:
            line["add"]["stats"] = '{"numRecords":5}'

    edit(root, 1, miscount)
    [gone] = [add["path"] for add in actions(root, 1, "add") if add["partitionValues"] == {"p": "1"}]
    (root / gone).unlink()

    report = layout.compact(table)

    assert sorted(note.reason[:13] for note in report.left_alone) == ["it has 1 rows", "it is missing"]
    assert len(live(table)) == 4


def test_files_are_found_through_a_checkpoint_and_across_added_columns(layout, table, root):
    deltalake.DeltaTable(table).create_checkpoint()
    for version in range(2):
        entry(root, version).unlink()
    for number in (8, 9):
        wider = pa.table({"id": [number], "p": [0], "new": ["x"]})
        deltalake.write_deltalake(root, wider, mode="append", schema_mode="merge")
    rows, old = query(table), live(table)

    change = layout.compact(table).change_id

    assert (query(table), len(live(table))) == (rows, 3)
    layout.restore(table, change)
    assert (query(table), live(table)) == (rows, old)


def test_paths_and_partition_values_keep_their_spelling(layout, root):
    for number, value in enumerate(["é", "a b+c", "50%:/", None] * 2):
        rows = pa.table({"id": [number], "p": pa.array([value], pa.string())})
        deltalake.write_deltalake(root, rows, partition_by=["p"], mode="append")
    (root / "p=%C3%A9").rename(root / "p=é")
    for version in (0, 4):  # As Spark spells it.
        entry(root, version).write_text(entry(root, version).read_text().replace("%25C3%25A9", "é"))
    rows = query(root)

    layout.compact(str(root))

    assert (query(root), len(live(root))) == (rows, 4)
    assert {r["path"] for r in actions(root, 8, "remove")} == {actions(root, v, "add")[0]["path"] for v in range(8)}


@pytest.mark.parametrize("has_statistics", [True, False], ids=["merged", "measured"])
def test_a_new_file_has_true_bounds(layout, root, has_statistics):
    for number in (9, 10):
        columns = {
            "n": [number, None],
            "text": ["a" * 40, f"é{number}"],
            "exact": pa.array([decimal.Decimal(f"{number}.25")] * 2, pa.decimal128(10, 2)),
            "day": [datetime.date(2024, 1, number)] * 2,
            "inner": [{"x": number / 2}, None],
            "list": pa.array([[1], []], pa.list_(pa.field("element", pa.int64()))),
        }
        deltalake.write_deltalake(root, pa.table(columns), mode="append")
    if not has_statistics:
        edit(root, 1, lambda line: line.get("add", {}).pop("stats", None))

    assert layout.compact(str(root)).left_alone == ()

    stats = json.loads(actions(root, 2, "add")[0]["stats"])
    assert "a" * 32 <= stats["minValues"].pop("text") <= "a" * 40
    assert stats["numRecords"] == 4
    assert stats["minValues"] == {"n": 9, "exact": 9.25, "day": "2024-01-09", "inner": {"x": 4.5}}
    assert stats["maxValues"] == {"n": 10, "text": "é9", "exact": 10.25, "day": "2024-01-10", "inner": {"x": 5}}
    assert (stats["nullCount"]["n"], stats["nullCount"]["inner"]) == (2, {"x": 2})


@pytest.mark.parametrize(
    ("properties", "columns"),
    [
        ({}, ["a", "b"]),
        ({"delta.dataSkippingNumIndexedCols": "1"}, ["a"]),
        ({"delta.dataSkippingStatsColumns": "b"}, ["b"]),
    ],
)
def test_files_without_statistics_get_those_that_the_table_asks_for(layout, root, properties, columns):
    for number in range(2):
        deltalake.write_deltalake(
            root, pa.table({"a": [number], "b": [number]}), mode="append", configuration=properties
        )
        edit(root, number, lambda line: line.get("add", {}).pop("stats", None))
    layout.compact(str(root))
    assert json.loads(actions(root, 2, "add")[0]["stats"])["maxValues"] == dict.fromkeys(columns, 1)


def test_clustered_files_have_ranges_of_their_own_and_are_not_rewritten_again(layout, root):
    for start in range(3):
        append(root, list(range(start, 30_000, 3)))
    size = layout.inspect(str(root)).tables[0].bytes // 3

    layout.compact(str(root), cluster_by=["id"], target_file_size=size)

    stats = [json.loads(add["stats"]) for add in actions(root, 3, "add")]
    ranges = sorted((found["minValues"]["id"], found["maxValues"]["id"]) for found in stats)
    assert len(ranges) > 1
    assert sum(high - low + 1 for low, high in ranges) == 30_000
    assert query(root, "SELECT id FROM t WHERE id = 20000") == [{"id": 20_000}]
    assert layout.compact(str(root), cluster_by=["id"], target_file_size=size).change_id is None
    with pytest.raises(InvalidArgument, match="nothing"):
        layout.compact(str(root), cluster_by=["nothing"])


def test_z_order_gives_each_file_a_corner_of_two_columns(layout, root):
    for start in range(2):
        cells = range(start, 128 * 128, 2)
        columns = {"x": [c % 128 for c in cells], "y": [c // 128 for c in cells], "z": [hash((c,)) for c in cells]}
        deltalake.write_deltalake(root, pa.table(columns), mode="append")
    rows, size = query(root), layout.inspect(str(root)).tables[0].bytes

    layout.compact(str(root), zorder_by=["x", "y"], target_file_size=size // 8)

    table = deltalake.DeltaTable(root)
    assert query(root) == rows
    for column in "xy":
        assert len(table.file_uris(file_pruning_predicate=f"{column} = 3")) <= len(table.file_uris()) * 2 / 3


def test_a_restore_that_would_discard_a_write_is_refused(layout, table):
    change = layout.compact(table).change_id
    with once_before(Log, "append", lambda: append(table, [7])), pytest.raises(Refused, match="1 later write"):
        layout.restore(table, change)

    assert len(query(table)) == 7
    assert not any(found.undo for found in layout.history(table).changes)
    for asked, cause in {"4": "another writer's WRITE", "nothing": "no change nothing"}.items():
        with pytest.raises(Refused, match=cause):
            layout.restore(table, asked)


def test_a_restore_is_refused_once_its_files_may_be_gone(layout, table, root):
    change = layout.compact(table).change_id
    (root / actions(root, 0, "add")[0]["path"]).unlink()
    with pytest.raises(Refused, match="is gone"):
        layout.restore(table, change)

    backdate(root, 3, days=8)
    with pytest.raises(Refused, match="has expired"):
        layout.restore(table, change)
    assert len(query(table)) == 6


def test_expiry_deletes_only_removed_files_and_never_within_the_tables_retention(layout, root):
    table = make(root, configuration={features.RETENTION: "interval 10 days"})
    rows, change = query(table), layout.compact(table).change_id
    (uncommitted := root / "p=0/part-of-a-running-job.parquet").write_bytes(b"rows")
    backdate(root, 3, days=9)

    report = layout.expire_backups(table, older_than="0d")
    assert (report.expired, [note.name for note in report.kept]) == ((), [change])
    assert "240 hours" in report.warnings[0]

    backdate(root, 3, days=2)
    assert not layout.expire_backups(table, older_than="12d").expired
    foreseen = layout.expire_backups(table, dry_run=True)
    assert len(list(root.glob("p=*/*.parquet"))) == 9
    [step] = layout.maintain(table).steps

    assert (step["expired"], step["bytes_freed"]) == ([change], foreseen.bytes_freed)
    assert (set(map(str, root.glob("p=*/*.parquet"))), query(table)) == (live(table) | {str(uncommitted)}, rows)
    assert not layout.maintain(table).steps


def test_expiry_keeps_files_that_came_back_and_those_of_another_table(layout, table, root, tmp_path):
    rows = query(table)
    layout.restore(table, layout.compact(table).change_id)
    (theirs := tmp_path / "theirs.parquet").write_bytes(b"rows")
    removes = ({"remove": {"path": path, "dataChange": True}} for path in (theirs.as_uri(), "../theirs.parquet"))
    entry(root, 5).write_text("\n".join(map(json.dumps, [{"commitInfo": {"timestamp": 1}}, *removes])))
    backdate(root, 3, days=9)
    backdate(root, 4, days=8)

    layout.expire_backups(table)

    assert (len(list(root.glob("p=*/*.parquet"))), query(table), theirs.exists()) == (6, rows, True)


def test_expiry_keeps_a_file_that_is_live_under_another_name_of_its_store(layout, table, root):
    [add, _] = actions(root, 0, "add")
    mounted = add | {"path": f"dbfs:/mnt/lake/{add['path']}"}
    lines = [{"commitInfo": {"timestamp": 1}}, {"remove": {"path": add["path"], "dataChange": True}}, {"add": mounted}]
    entry(root, 3).write_text("\n".join(map(json.dumps, lines)))

    assert not layout.expire_backups(table).expired
    assert (root / add["path"]).exists()


@pytest.mark.parametrize("name", ["parquet", "80a083e8-7026-4e79-81be-64bd76c43a11.json"])
def test_a_checkpoint_with_sidecars_is_inspected(layout, table, root, name):
    log, feature = root / "_delta_log", ["v2Checkpoint"]
    deltalake.DeltaTable(table).create_checkpoint()
    whole = pq.read_table(classic := log / f"{2:020d}.checkpoint.parquet")
    (log / "_sidecars").mkdir()
    pq.write_table(
        whole.select(["add", "remove"]).filter(whole["add"].is_valid()), sidecar := log / "_sidecars/a.parquet"
    )
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": feature, "writerFeatures": feature}
    lines = [
        {"checkpointMetadata": {"version": 2}},
        {"protocol": protocol},
        {"metaData": actions(root, 0, "metaData")[0]},
        {"sidecar": {"path": sidecar.name, "sizeInBytes": sidecar.stat().st_size, "modificationTime": 1}},
    ]
    for path in (classic, entry(root, 0), log / "_last_checkpoint"):
        path.unlink()
    if name == "parquet":
        pq.write_table(pa.Table.from_pylist(lines, whole.select(["protocol", "metaData", "sidecar"]).schema), classic)
    else:
        (log / f"{2:020d}.checkpoint.{name}").write_text("\n".join(map(json.dumps, lines)))

    [profile] = layout.inspect(table).tables

    assert (profile.files, "v2Checkpoint" in profile.advice[-1].cause) == (6, True)


def test_the_backups_from_before_a_conversion_still_expire(layout, root):
    root.mkdir()
    for number in range(2):
        pq.write_table(pa.table({"id": [number]}), root / f"part-{number}.parquet")
    change = layout.compact(str(root)).change_id
    deltalake.write_deltalake(root, pa.table({"id": [5]}))

    assert layout.expire_backups(str(root), older_than="0d").expired == (change,)
    assert not list(root.parent.glob("_layout/*/backup/*"))


@pytest.mark.parametrize(
    ("feature", "properties", "named"),
    [
        ("rowTracking", {}, "row tracking"),
        ("clustering", {}, "liquid clustering"),
        ("inCommitTimestamp", {}, "the feature inCommitTimestamp"),
        ("fromTheFuture", {}, "the feature fromTheFuture"),
        ("appendOnly", {"delta.compatibility.symlinkFormatManifest.enabled": "true"}, "manifests"),
        ("appendOnly", {features.RETENTION: "a while"}, "not understood"),
    ],
)
def test_a_table_that_asks_more_of_its_writers_is_left_alone_and_named(layout, table, root, feature, properties, named):
    def require(line):
        line.get("protocol", {}).update(minWriterVersion=7, writerFeatures=[feature])
        line.get("metaData", {}).update(configuration=properties)

    edit(root, 0, require)
    before = snapshot(root.parent)

    for operation in (layout.compact, layout.expire_backups):
        with pytest.raises(Refused, match=named):
            operation(table)
    inspected = layout.inspect(table)
    assert inspected.tables_in_need
    assert named in inspected.tables[0].advice[-1].cause
    assert named in layout.maintain(table).warnings[0]
    assert snapshot(root.parent) == before


def test_what_is_only_for_plain_tables_is_refused(layout, table, root):
    with pytest.raises(Refused, match="part of, a Delta table"):
        layout.compact(f"{table}/p=0")
    assert "Retention drops nothing" in layout.maintain(table, older_than="1d").warnings[0]


def test_a_damaged_log_is_an_error(layout, table, root):
    entry(root, 1).write_text("{not json")
    with pytest.raises(LayoutError, match="Delta log cannot be read"):
        layout.compact(table)


@pytest.mark.parametrize("version", [1, 2])
def test_a_log_that_lacks_a_version_is_an_error(layout, table, root, version):
    if version == 2:
        deltalake.DeltaTable(table).create_checkpoint()
    entry(root, version).unlink()
    with pytest.raises(LayoutError, match="up to 2 is missing"):
        layout.compact(table)


def test_a_directory_may_have_an_escape_in_its_name(layout, table, root):
    rows, odd = query(table), root.rename(root.with_name("a%20b"))
    assert layout.compact(str(odd)).files_after == 2
    assert query(odd.rename(root)) == rows


def test_without_the_extra_the_error_names_it(layout, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(Refused, match=r"deltalake is not installed here. Install this provider with its extra delta"):
        layout.compact(table)
