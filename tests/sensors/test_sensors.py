"""The sensors, run by real Airflow against a real Spark Connect server."""

import asyncio
import itertools
import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from airflow_provider_layout.cli.main import main
from airflow_provider_layout.hooks.checks import CheckHook, Verdict, judge
from airflow_provider_layout.model.compaction import CompactRequest
from airflow_provider_layout.model.copartitioning import CoPartitioningRequest
from airflow_provider_layout.model.readiness import CheckPartitionsRequest
from airflow_provider_layout.model.requests import Settings
from airflow_provider_layout.sensors import CoPartitioningSensor
from airflow_provider_layout.spark.session import settings
from airflow_provider_layout.submission.job import Order
from airflow_provider_layout.triggers import CheckTrigger
from tests.checks.support import filled, misplace, of_bucket, spoil_unnoticed
from tests.doors import ROOT
from tests.spark_connect import TOKEN
from tests.support import make_table

MODES = ["reschedule", "poke", "deferrable"]


@pytest.fixture
def pokes(monkeypatch):
    """Records each poke's outcome, and calls `after[n]` once poke number n is over."""
    seen = SimpleNamespace(outcomes=[], after={}, triggers=[])
    poke, serialize = CheckHook.poke, CheckTrigger.serialize

    def recording(hook, order):
        seen.outcomes.append(poke(hook, order))
        seen.after.get(len(seen.outcomes), lambda: None)()
        return seen.outcomes[-1]

    monkeypatch.setattr(CheckHook, "poke", recording)
    monkeypatch.setattr(
        CheckTrigger, "serialize", lambda self: seen.triggers.append(serialize(self)) or serialize(self)
    )
    return seen


def order(*tables):
    return Order(CoPartitioningRequest.parse({"tables": tables, "join_keys": "a"}), Settings())


@pytest.mark.parametrize("mode", MODES)
def test_it_waits_until_a_stray_file_is_gone_and_reads_no_file_twice(
    spark, run_dag, over_connect, pokes, bucketed, name, mode, caplog, capfd
):
    root = filled(spark, name)
    pokes.after[2] = misplace(root).unlink

    run = run_dag(f"join_{mode}", left=name, right=bucketed(buckets=4), on_shuffle="warn")

    assert (run.state, run.tasks["sensor"].try_number) == ("success", 1)
    assert [(o.report["ok"], o.report["layouts"][0]["files_read"]) for o in pokes.outcomes] == [
        (False, 5),
        (False, 1),
        (True, 0),
    ]
    assert run.xcom("sensor") == pokes.outcomes[-1].report
    assert "passed" not in run.xcom("sensor")
    assert any(arguments["order"] for _, arguments in pokes.triggers) == (mode == "deferrable")
    public = [run.xcom("sensor"), run.rendered_fields(), pokes.triggers]
    assert TOKEN not in json.dumps(public) + caplog.text + "".join(capfd.readouterr())

    spoil_unnoticed(of_bucket(root, 3))
    assert run_dag(f"impatient_{mode}", left=name, right=bucketed(buckets=4)).state == "success"


@pytest.mark.parametrize("mode", MODES)
def test_a_time_out_states_the_last_findings(run_dag, over_connect, bucketed, mode, caplog, capfd):
    run = run_dag(f"impatient_{mode}", left=bucketed(buckets=6), right=bucketed())

    assert (run.state, run.tasks["sensor"].try_number) == ("failed", 1)
    assert run.xcom("sensor")["findings"][0]["kind"] == "count"
    said = (caplog.text + "".join(capfd.readouterr())).partition("Timed out after 0:00:02. ")[2]
    assert "buckets and" in said.splitlines()[0]


def test_soft_fail_skips_at_the_time_out(run_dag, over_connect, bucketed):
    run = run_dag("soft", left=bucketed(buckets=6), right=bucketed())
    assert [task.state for task in run.tasks.values()] == ["skipped"] * 2


@pytest.mark.parametrize(
    ("mode", "params", "state", "count"),
    [
        ("reschedule", {"on_shuffle": "fail"}, "failed", 1),
        ("deferrable", {"on_shuffle": "fail"}, "failed", 1),
        ("reschedule", {"on_shuffle": "warn"}, "success", 1),
        ("reschedule", {"on_shuffle": "ignore"}, "failed", 0),
        ("poke", {"columns": ""}, "failed", 0),
        ("deferrable", {"columns": "no_such_column"}, "failed", 1),
        ("reschedule", {"conn": "no_such_connection"}, "failed", 1),
    ],
)
def test_what_time_cannot_mend_ends_it_at_once(run_dag, over_connect, pokes, bucketed, mode, params, state, count):
    run = run_dag(f"join_{mode}", left=bucketed(buckets=6), right=bucketed(), **params)
    assert (run.state, run.tasks["sensor"].try_number, len(pokes.outcomes)) == (state, 1, count)


@pytest.mark.parametrize(
    "params", [{"conn": "spark_default"}, {"conf": {"spark.hadoop.fs.s3a.secret.key": "kept-from-the-triggerer"}}]
)
def test_a_jvm_and_credentials_stay_on_the_worker_while_it_is_deferred(
    shared_spark, run_dag, over_connect, pokes, bucketed, name, params
):
    pokes.after[1] = lambda: filled(shared_spark, name)

    run = run_dag("join_deferrable", left=name, right=bucketed(buckets=4), **params)

    assert (run.state, run.tasks["sensor"].try_number, len(pokes.outcomes)) == ("success", 1, 2)
    assert {arguments["order"] for _, arguments in pokes.triggers} == {None}
    assert "kept-from" not in json.dumps([run.xcom("sensor"), run.rendered_fields(), pokes.triggers])


def test_the_trigger_leaves_the_loop_free_while_it_pokes(airflow_database, over_connect, bucketed, monkeypatch):
    poke, together = CheckHook.poke, threading.Barrier(2, timeout=90)
    monkeypatch.setattr(CheckHook, "poke", lambda *arguments: (together.wait(), poke(*arguments))[1])
    given = order(bucketed(), bucketed()).to_json()
    trigger = CheckTrigger(order=given, spark_conn_id="connect", on_shuffle="wait", poke_interval=0, deadline=0)

    async def two_at_once():
        return await asyncio.gather(anext(trigger.run()), anext(trigger.run()))

    assert [event.payload["outcome"]["report"]["ok"] for event in asyncio.run(two_at_once())] == [True, True]


@pytest.mark.parametrize(
    ("options", "pauses"),
    [
        ({}, [60] * 16 + [40]),
        ({"exponential_backoff": True}, [60, 60, 120, 240, 480, 40]),
        ({"exponential_backoff": True, "max_wait": 200}, [60, 60, 120, 200, 200, 200, 160]),
    ],
)
def test_a_deferred_sensor_backs_off_if_it_is_told_to(monkeypatch, options, pauses):
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr("airflow_provider_layout.triggers.check.asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr("airflow_provider_layout.triggers.check.time", SimpleNamespace(time=lambda: sum(slept)))
    sensor = CoPartitioningSensor(task_id="s", tables="a,b", join_keys="a", poke_interval=60, timeout=1000, **options)
    _, stored = sensor._trigger(order("a", "b"), deadline=1000).serialize()

    async def wait():
        while sum(slept) < 1000:
            await anext(CheckTrigger(**stored).run())

    asyncio.run(wait())
    assert slept == pauses


@pytest.mark.parametrize(
    ("dag_id", "failing", "ending"),
    [("silent", {1, 3}, ("success", 1)), ("never", {1}, ("skipped", 1)), ("ready_deferrable", {1}, ("success", 2))],
)
def test_a_deferred_poke_that_raises_is_passed_over_skipped_or_retried(
    spark, run_dag, over_connect, pokes, name, monkeypatch, dag_id, failing, ending
):
    """The first two pokes of `silent` are on the worker, and the third is in the trigger."""
    make_table(spark, name, files=1)
    look_up, turns = CheckHook.get_connection, itertools.count(1)

    def get_connection(conn_id):
        if (turn := next(turns)) == max(failing):
            spark.sql(f"INSERT INTO {name} VALUES (1, 'v', 7)")
        if turn in failing:
            raise OSError("the secrets backend is down")
        return look_up(conn_id)

    monkeypatch.setattr(CheckHook, "get_connection", staticmethod(get_connection))
    task = run_dag(dag_id, left=name).tasks["sensor"]

    assert (task.state, task.try_number) == ending
    assert any(arguments["order"] for _, arguments in pokes.triggers) == (dag_id == "silent")


def test_a_server_that_is_down_is_waited_for_and_a_wrong_token_is_not(over_connect, bucketed):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        over_connect(port=unused.getsockname()[1])
        down = CheckHook("connect").run(order(bucketed(), bucketed()))
    over_connect(password="the-wrong-one")
    refused = CheckHook("connect").run(order(bucketed(), bucketed()))

    assert (judge(down, "wait"), down.error.cause) == (Verdict.WAIT, "the Spark Connect server cannot be reached")
    assert (judge(refused, "wait"), "refused the token" in refused.error.cause) == (Verdict.FAIL, True)


def test_a_change_is_refused_over_connect(over_connect):
    error = CheckHook("connect").run(Order(CompactRequest(table="db.t"), Settings())).error
    assert (error.retryable, "cannot run over Spark Connect" in error.cause) == (False, True)


def test_over_connect_the_command_needs_no_java_and_exits_3_on_no(spark, over_connect, bucketed, name, tmp_path):
    stray = misplace(filled(spark, name, partitions=2) / "p=1")
    spark.sql(f"CREATE VIEW {name}_view AS SELECT * FROM {name}")
    command = [sys.executable, "-m", "airflow_provider_layout.cli", "check-copartitioning", f"{name}_view", bucketed()]
    command += ["--join-keys", "a", "--where", "p = 1", "--spark-conn-id", "connect"]

    done = subprocess.run(
        command, env=os.environ | {"PATH": "", "JAVA_HOME": str(tmp_path)}, capture_output=True, text=True
    )

    assert done.returncode == 3, done.stderr
    assert str(stray) in done.stdout
    assert "coalesceBucketsInJoin.enabled=true" in done.stdout


def test_the_command_takes_join_conf_and_keys_for_each_table(shared_spark, bucketed, capsys):
    keys = json.dumps({bucketed(): ["a"], bucketed(buckets=16): ["a"]})
    command = ["check-copartitioning", bucketed(), bucketed(buckets=16), "--join-keys", keys]
    coalesce = ["--join-conf", "spark.sql.bucketing.coalesceBucketsInJoin.enabled=true"]
    assert [main(command), main(command + coalesce), main(command[:3]), main(command[:2] + command[3:])] == [3, 0, 2, 2]


def test_the_example_dag_lets_only_a_join_with_no_shuffle_run(shared_spark, run_dag, bucketed, name, monkeypatch):
    job, said = runpy.run_path(str(ROOT / "dags/jobs/join.py")), []

    def submit(operator, context):
        with settings(shared_spark, {key: value for key, value in operator.conf.items() if ".sql." in key}):
            said.append(job["join"](shared_spark, *operator.application_args))

    monkeypatch.setattr("airflow.providers.apache.spark.operators.spark_submit.SparkSubmitOperator.execute", submit)
    filled(shared_spark, name)
    states = [
        run_dag("guarded_join", left=name, right=right, join_keys="a", on_shuffle=choice).state
        for right, choice in ((bucketed(buckets=6), "fail"), (bucketed(buckets=6), "warn"), (name, "fail"))
    ]

    assert states == ["failed", "success", "success"]
    assert [line.partition(": ")[2] for line in said] == ["0 rows, 1 shuffle", "100 rows, 0 shuffles"]


def test_by_default_it_frees_its_slot_and_waits_for_hours():
    sensor = CoPartitioningSensor(task_id="sensor", tables=["a", "b"], join_keys="a")
    assert (sensor.mode, sensor.deferrable, sensor.timeout) == ("reschedule", False, 6 * 3600)


@pytest.mark.parametrize("mode", MODES)
def test_the_partition_sensor_waits_until_the_partition_is_written(spark, run_dag, over_connect, pokes, name, mode):
    make_table(spark, name, files=1)
    pokes.after[1] = lambda: spark.sql(f"INSERT INTO {name} VALUES (1, 'v', 7)")

    run = run_dag(f"ready_{mode}", left=name)

    assert (run.state, [outcome.report["ok"] for outcome in pokes.outcomes]) == ("success", [False, True])
    assert run.xcom("sensor")["partitions"][0]["partition"] == "p=7"


def test_the_command_checks_partitions_over_connect(spark, over_connect, name):
    (make_table(spark, name, files=1) / "p=0/_SUCCESS").touch()
    flags = ["--success-file", "_SUCCESS", "--spark-conn-id", "connect"]
    assert [main(["check-partitions", name, *specs, *flags]) for specs in (["p=0"], ["p=0", "p=1"])] == [0, 3]


def test_spark_connect_finds_unregistered_directories_too(spark, over_connect, name, tmp_path):
    spark.range(1).selectExpr("id", "'a' AS dt", "1 AS h").write.partitionBy("dt", "h").saveAsTable(
        name, path=str(tmp_path)
    )
    shutil.copytree(tmp_path / "dt=a/h=1", tmp_path / "dt=a/h=3")

    def causes(**scope):
        order = Order(CheckPartitionsRequest.parse({"table": name, **scope}), Settings())
        return [finding["cause"] for finding in CheckHook("connect").poke(order).report["findings"]]

    assert causes(partitions="dt=a") == causes(where="h > 0") == ["dt=a/h=3 is not registered"]
    assert (causes(where="h < 3"), causes(partitions="dt=b")) == ([], ["dt=b is not registered"])
