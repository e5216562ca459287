"""Tables by name without Spark, through the method, the command, operators and sensors. Spark is the judge."""

import json
import os
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.catalogs.direct import DirectCatalog
from airflow_provider_layout.cli.main import main
from airflow_provider_layout.commit.transaction import Transaction
from airflow_provider_layout.hooks.checks import CheckHook
from airflow_provider_layout.model.compaction import CompactRequest
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.requests import Settings
from airflow_provider_layout.spark.session import settings
from airflow_provider_layout.submission.job import Order, serve
from dev.servers.glue import KEY, REGION
from tests.catalogs.glue import copy_table
from tests.support import ORC_FOR_SPARK, at, data_files, fences, make_table, read, snapshot

BUCKETED = "CLUSTERED BY (id) INTO 4 BUCKETS"


@pytest.fixture
def direct(metastore_uri):
    return Layout(metastore=metastore_uri, lease_wait=0)


@pytest.fixture
def by_connection(metastore_uri, monkeypatch):
    address = urlsplit(metastore_uri)
    connection = {"conn_type": "hive_metastore", "host": address.hostname, "port": address.port}
    monkeypatch.setenv("AIRFLOW_CONN_HMS", json.dumps(connection))
    monkeypatch.setenv("AIRFLOW__LAYOUT__METASTORE_CONN_ID", "hms")


@pytest.fixture
def command(capsys):
    def run(*argv):
        capsys.readouterr()
        return main([*argv, "--json"]), json.loads(capsys.readouterr().out)

    return run


def partitions(spark, name):
    return [row[0] for row in spark.sql(f"SHOW PARTITIONS {name}").collect()]


def test_every_verb_works_by_name_with_no_java(spark, metastore_uri, name):
    root = make_table(spark, name, partitions=3, clause=BUCKETED)
    rows = read(spark, name)
    spark.sql(f"ALTER TABLE {name} ADD PARTITION (p=9)")

    def verb(*words):
        argv = [sys.executable, "-m", "airflow_provider_layout.cli", *words, "--metastore", metastore_uri, "--json"]
        done = subprocess.run(argv, env=os.environ | {"PATH": "", "JAVA_HOME": "/nowhere"}, capture_output=True)
        report = json.loads(done.stdout)
        assert (done.returncode, report.get("engine")) == (0, "local"), report
        return report

    assert verb("inspect", name)["tables"][0]["files"] == len(data_files(root))
    compacted = verb("compact", name, "--where", "p < 2")
    assert (compacted["partitions_compacted"], read(spark, name)) == (2, rows)
    verb("rebucket", name, "--num-buckets", "3", "--reader-cache-ttl", "0s")
    assert verb("check-copartitioning", name, name, "--join-keys", "id", "--verify", "rows")["ok"]
    assert (read(spark, name), spark.table(name).where("id = 5").count()) == (rows, 1)

    dropped = verb("drop-partitions", name, "--where", "p IN (0, 9)")
    assert partitions(spark, name) == ["p=1", "p=2"]
    verb("restore", name, dropped["change_id"])
    (root / "p=7").mkdir()
    (root / "p=7" / data_files(root)[0].name).write_bytes(data_files(root)[0].read_bytes())
    verb("repair", name)
    verb("add-partitions", name, "p=8")
    assert partitions(spark, name) == [f"p={number}" for number in (0, 1, 2, 7, 8, 9)]
    assert verb("check-partitions", name, "p=7")["ok"]
    changes = verb("history", name)["changes"]
    assert (len(changes), f"--metastore {metastore_uri}" in changes[0]["undo"]) == (6, True)
    for words in (["status"], ["recover"], ["maintain"], ["expire-backups", "--older-than", "0s"]):
        verb(words[0], name, *words[1:])


@pytest.mark.parametrize("first", ["local", "spark"])
def test_each_engine_undoes_the_others_changes(spark, direct, name, first):
    root = make_table(spark, name, clause=BUCKETED)
    rows, files = read(spark, name), snapshot(root)
    does, undoes = (direct, Layout(spark)) if first == "local" else (Layout(spark), direct)
    for change in (
        lambda: does.compact(name),
        lambda: does.rebucket(name, num_buckets=8, reader_cache_ttl=0),
        lambda: does.drop_partitions(name, partitions="p=1"),
    ):
        report = change()
        assert (report.engine, snapshot(root) == files) == (first, False)
        undoes.restore(name, report.change_id, reader_cache_ttl=0)
        assert (read(spark, name), snapshot(root)) == (rows, files)


def test_a_session_beside_a_metastore_sees_the_change_and_gets_what_needs_it(spark, metastore_uri, name):
    make_table(spark, name)
    rows, both = sorted(spark.table(name).collect()), Layout(spark, metastore=metastore_uri)

    assert (both.compact(name).engine, sorted(spark.table(name).collect())) == ("local", rows)
    report = both.rebucket(name, num_buckets=2, bucket_by="id", into=f"{name}_copy")
    assert (report.engine, report.engine_reason) == ("spark", "a new table is written by Spark")


def test_a_repartition_needs_spark_only_for_rows_that_it_has_not_read(spark, metastore_uri, direct, name):
    make_table(spark, name, using="json")
    wanted = {"into": f"{name}_copy", "partition_by": "p + 1 AS q"}
    with pytest.raises(Refused, match="a new table is written by Spark"):
        direct.repartition(name, **wanted)
    assert Layout(spark, metastore=metastore_uri).repartition(name, **wanted).engine == "spark"

    assert direct.repartition(name, **wanted).way == "none"
    direct.drop_partitions(name, partitions="p=0")
    assert direct.repartition(name, **wanted).dropped == ("q=1",)

    assert sum(read(spark, f"{name}_copy").values()) == sum(read(spark, name).values()) == 12


def test_a_bare_name_is_in_the_sessions_current_database(spark, metastore_uri, name, request):
    table = name.partition(".")[2]
    spark.sql(f"CREATE DATABASE of_{table}")
    make_table(spark, name)
    make_table(spark, meant := f"of_{table}.{table}")
    spark.sql(f"USE of_{table}")
    request.addfinalizer(lambda: spark.sql("USE default"))

    report = Layout(spark, metastore=metastore_uri).drop_partitions(table, partitions="p=1")

    assert (report.engine, partitions(spark, meant), partitions(spark, name)) == ("local", ["p=0"], ["p=0", "p=1"])


def orc_with_an_unregistered_partition(spark, name):
    root = make_table(spark, name, using=ORC_FOR_SPARK)
    spark.range(0, 4, 1, 2).selectExpr("id", "'x' AS v").write.orc(str(root / "p=5"))
    return root


def test_a_maintenance_repairs_here_and_hands_its_compaction_to_spark(shared_spark, metastore_uri, command, name):
    root = orc_with_an_unregistered_partition(shared_spark, name)
    _, report = command("maintain", name, "--metastore", metastore_uri)

    done = [(step["operation"], step["engine"]) for step in report["steps"] if step["change_id"]]
    assert (done, report["engine"]) == ([("repair", "local"), ("compact", "spark")], "spark")
    assert (len(data_files(root)), read(shared_spark, name).total()) == (3, 28)


def test_local_refuses_a_maintenance_before_its_repair(spark, metastore_uri, name):
    orc_with_an_unregistered_partition(spark, name)
    with pytest.raises(Refused, match="it needs Spark"):
        Layout(metastore=metastore_uri, engine="local").maintain(name)
    assert partitions(spark, name) == ["p=0", "p=1"]


def test_the_restore_of_a_rebucket_that_needs_spark_is_refused_before_the_spec_goes(spark, direct, name):
    root = make_table(spark, name, using=ORC_FOR_SPARK, clause=BUCKETED)
    change = Layout(spark).rebucket(name, num_buckets=2, reader_cache_ttl=0).change_id
    spark.sql(f"INSERT INTO {name} VALUES (100, 'since', 0)")
    files = snapshot(root)
    with pytest.raises(Refused, match="it needs Spark"):
        direct.restore(name, change, reader_cache_ttl=0)
    assert (snapshot(root), direct.inspect(name).tables[0].buckets.num_buckets) == (files, 2)


def test_changes_to_orc_are_undone_without_spark(spark, direct, name):
    root = make_table(spark, name, using=ORC_FOR_SPARK, clause=BUCKETED)
    rows, files, on_spark = read(spark, name), snapshot(root), Layout(spark)
    changes = on_spark.compact(name), on_spark.rebucket(name, num_buckets=3, reader_cache_ttl=0)
    for change in reversed(changes):
        direct.restore(name, change.change_id, reader_cache_ttl=0)
    assert (read(spark, name), snapshot(root)) == (rows, files)


def test_a_refusal_in_the_middle_of_a_rebucket_says_that_the_table_is_unbucketed(spark, direct, metastore_uri, name):
    root = make_table(spark, name, using=ORC_FOR_SPARK, clause=BUCKETED)
    late = at("create altered", lambda: spark.sql(f"INSERT INTO {name} VALUES (100, 'late', 0)"))
    with late, pytest.raises(Refused, match=r"it needs Spark.*is unfinished: the table is unbucketed"):
        Layout(spark, metastore=metastore_uri, engine="local").rebucket(name, num_buckets=2, reader_cache_ttl=0)
    assert (fences(root), read(spark, name).total()) == ([], 25)
    Layout(spark).recover(name)
    assert (direct.inspect(name).tables[0].buckets.num_buckets, read(spark, name).total()) == (2, 25)


@pytest.mark.parametrize("call", ["register", "track_partitions"])
def test_a_first_repair_that_dies_after_either_edit_hides_no_row(spark, direct, name, tmp_path, monkeypatch, call):
    root = tmp_path / "untracked"
    spark.range(0, 4, 1, 1).selectExpr("id", "int(id % 2) AS p").write.partitionBy("p").parquet(str(root))
    with settings(spark, {"spark.sql.hive.manageFilesourcePartitions": "false"}):
        spark.sql(f"CREATE TABLE {name} (id BIGINT, p INT) USING parquet PARTITIONED BY (p) LOCATION '{root}'")
    rows, edit = read(spark, name), getattr(DirectCatalog, call)

    def edit_then_die(*given):
        edit(*given)
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(DirectCatalog, call, edit_then_die)
        patch.setattr(Transaction, "_abandon", lambda self: None)  # A dead process tidies nothing up.
        with pytest.raises(SystemExit):
            direct.repair(name)

    assert (rows.total(), read(spark, name), direct.status(name).ok) == (4, rows, False)
    direct.recover(name)
    direct.repair(name)
    assert (read(spark, name), partitions(spark, name), direct.status(name).ok) == (rows, ["p=0", "p=1"], True)


def test_a_table_that_needs_spark_does_not_hide_the_rest_of_its_database(spark, direct):
    spark.sql("CREATE DATABASE mixed")
    make_table(spark, "mixed.plain")
    schema = '{"type":"record","name":"r","fields":[{"name":"id","type":"int"}]}'
    spark.sql(f"CREATE TABLE mixed.avro (id INT) STORED AS AVRO TBLPROPERTIES ('avro.schema.literal' = '{schema}')")

    report, status = direct.inspect("mixed"), direct.status("mixed")
    assert [found.table for found in (*report.tables, *status.tables)] == ["mixed.plain"] * 2
    assert ([note.name for note in report.failed], status.ok) == (["mixed.avro"], False)
    assert "it needs Spark" in report.failed[0].reason


def test_a_spark_with_another_catalog_refuses(spark, name):
    root = make_table(spark, name)
    files, order = snapshot(root), Order(CompactRequest.parse({"table": name}), Settings(), location="lake/elsewhere")
    assert ("Spark's catalog has it at" in serve(spark, order).error.cause, snapshot(root)) == (True, files)


def test_an_operator_needs_no_spark_connection(spark, run_dag, by_connection, name, monkeypatch):
    root = make_table(spark, name)
    rows = read(spark, name)
    monkeypatch.delenv("AIRFLOW_CONN_SPARK_DEFAULT")
    run = run_dag("compact_table", table=name)

    assert (run.state, run.xcom("compact")["engine"], len(run.asset_events())) == ("success", "local", 1)
    assert (len(data_files(root)), read(spark, name)) == (2, rows)


def test_an_operator_reaches_glue_through_a_connection_of_type_aws(spark, glue, run_dag, name, monkeypatch):
    root = make_table(spark, name)
    rows, extra = read(spark, name), {"region_name": REGION, "endpoint_url": glue.endpoint}
    copy_table(spark, glue, name)
    connection = {"conn_type": "aws", "login": KEY, "password": "not-for-logs", "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(connection))
    monkeypatch.setenv("AIRFLOW__LAYOUT__METASTORE_CONN_ID", "lake")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    run = run_dag("compact_table", table=name)

    assert (run.state, run.xcom("compact")["engine"]) == ("success", "local")
    assert (len(data_files(root)), read(spark, name)) == (2, rows)


def test_a_deferred_sensor_pokes_in_the_triggerer_off_its_loop(spark, run_dag, by_connection, name, monkeypatch):
    make_table(spark, name)
    poke, threads = CheckHook.poke, []

    def poke_then_write(hook, order):
        outcome = poke(hook, order)
        threads.append(threading.current_thread().name.partition("_")[0])
        if len(threads) == 2:
            spark.sql(f"INSERT INTO {name} VALUES (1, 'x', 7)")
        return outcome

    monkeypatch.setattr(CheckHook, "poke", poke_then_write)
    run = run_dag("ready_deferrable", left=name)
    assert (run.state, run.xcom("sensor")["engine"], threads[1:]) == ("success", "local", ["layout-poke"] * 2)


def test_a_deferred_poke_that_needs_spark_comes_back_to_a_worker(
    shared_spark, run_dag, by_connection, bucketed, name, monkeypatch
):
    poke, right, submitted = CheckHook.poke, bucketed(), []

    def poke_then_make_a_view(hook, order):
        outcome = poke(hook, order)
        submitted.append((hook.may_submit, hook.submitted))
        shared_spark.sql(f"CREATE VIEW IF NOT EXISTS {name} AS SELECT * FROM {right}")
        return outcome

    monkeypatch.setattr(CheckHook, "poke", poke_then_make_a_view)
    run = run_dag("join_deferrable", left=name, right=right, conn="spark_default")
    assert (run.state, run.xcom("sensor")["engine"]) == ("success", "spark")
    assert submitted == [(True, False), (True, True)]


@pytest.mark.parametrize(
    ("connection", "cause"),
    [
        (None, "the connection 'wrong' does not exist"),
        ({"conn_type": "postgres", "host": "127.0.0.1"}, "it needs the type hive_metastore"),
        ({"conn_type": "hive_metastore"}, "its host or port is not valid"),
        ({"conn_type": "hive_metastore", "host": "127.0.0.1", "extra": {"auth_mechanism": "x"}}, "auth_mechanism"),
    ],
)
def test_a_wrong_connection_is_refused_by_name(command, airflow_database, monkeypatch, connection, cause):
    if connection:
        monkeypatch.setenv("AIRFLOW_CONN_WRONG", json.dumps(connection))
    error = command("status", "db.t", "--metastore-conn-id", "wrong")[1]["error"]
    assert (error["kind"], cause in error["cause"]) == ("Refused", True)
