"""Which engine a request gets, through the command and `Layout`, on directories."""

import json
import os
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.cli.main import main
from airflow_provider_layout.engines.direct import Access
from airflow_provider_layout.model.errors import InvalidArgument, Refused
from tests.doors import eventually
from tests.support import data_files, fences, snapshot


@pytest.fixture(autouse=True)
def spark_defaults(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    return tmp_path / "spark-defaults.conf"


@pytest.fixture
def command(capsys):
    def run(*argv):
        capsys.readouterr()
        return main([*map(str, argv), "--json"]), json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def orc_files(tmp_path):
    """Only Spark writes their bloom filters."""
    directory = tmp_path / "data" / "orc"
    directory.mkdir(parents=True)
    for number in range(3):
        rows = pa.table({"id": pa.array([number], pa.int8())})
        pyarrow.orc.write_table(rows, directory / f"part-{number}.orc", bloom_filter_columns=[1])
    return directory


def ids(directory):
    return sorted(pq.read_table(directory)["id"].to_pylist())


def test_a_directory_is_compacted_with_no_java_and_an_idle_run_imports_nothing_heavy(small_files):
    def compact():
        argv = [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "airflow_provider_layout.cli",
            "compact",
            small_files.as_uri(),
        ]
        env = os.environ | {"PATH": "", "JAVA_HOME": "/nowhere"}
        done = subprocess.run([*argv, "--json"], env=env, capture_output=True, text=True, check=True)
        return json.loads(done.stdout), {line.split("|")[-1].strip() for line in done.stderr.splitlines()}

    (busy, with_work), (idle, without) = compact(), compact()

    assert (busy["engine"], busy["files_after"], ids(small_files)) == ("local", 1, [*range(40)])
    heavy = {"airflow", "boto3", "pandas", "py4j", "pyarrow", "pyspark", "sqlglot"}
    assert with_work & heavy <= {"pyarrow"}  # With a second core, the workers import it instead.
    assert (without & heavy, idle["change_id"]) == (set(), None)


def test_layout_with_no_session_compacts_and_undoes(small_files):
    before = snapshot(small_files)
    report = Layout().compact(str(small_files))
    assert (report.engine, len(data_files(small_files))) == ("local", 1)
    assert Layout().restore(str(small_files), report.change_id).engine == "local"
    assert snapshot(small_files) == before


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--engine", "spark"], "engine is spark"),
        (["--master", "yarn"], "a Spark is named, and no metastore"),
        (["--conf", "spark.master=yarn"], "a Spark is named, and no metastore"),
        (["--max-local-bytes", "1KB"], "to read, and max_local_bytes is 1.0 KB"),
    ],
)
def test_the_report_says_why_spark_got_the_work(command, fake_submit, small_files, flags, reason):
    before = snapshot(small_files)
    code, report = command("compact", small_files, *flags)
    assert (code, len(fake_submit.calls), snapshot(small_files)) == (0, 1, before)
    assert reason in report["engine_reason"]


def test_local_works_here_whatever_the_master_and_the_size(command, fake_submit, small_files):
    _, report = command("compact", small_files, "--engine", "local", "--master", "yarn", "--max-local-bytes", "1KB")
    assert (report["engine"], report["files_after"], fake_submit.calls) == ("local", 1, [])


def test_a_budget_makes_large_work_small(command, fake_submit, small_files):
    half = sum(path.stat().st_size for path in small_files.iterdir()) // 2 + 10
    _, report = command("compact", small_files, "--max-local-bytes", half, "--max-bytes", half)
    assert (report["engine"], report["partitions_compacted"], fake_submit.calls) == ("local", 1, [])


@pytest.mark.parametrize("verb", ["compact", "maintain"])
def test_a_dry_run_names_the_real_runs_engine_and_starts_no_spark(command, fake_submit, small_files, orc_files, verb):
    reports = [
        command(verb, "--dry-run", *words)[1]
        for words in ([small_files], [small_files, "--max-local-bytes", "1KB"], [orc_files])
    ]
    assert ([report["engine"] for report in reports], fake_submit.calls) == (["local", "spark", "spark"], [])
    assert all("Would compact 1 partition" in report["summary"] for report in reports)


@pytest.mark.parametrize("verb", ["compact", "maintain"])
def test_local_refuses_what_needs_spark_by_name(command, fake_submit, orc_files, verb):
    before = snapshot(orc_files)
    code, answer = command(verb, orc_files, "--engine", "local")
    assert (code, answer["error"]["kind"], snapshot(orc_files), fake_submit.calls) == (1, "Refused", before, [])
    assert "orc" in answer["error"]["cause"].lower().partition("since")[2]
    with pytest.raises(Refused, match=r"(?i)it needs Spark.*ORC.*Give Layout a Spark session"):
        getattr(Layout(), verb)(str(orc_files))


def test_a_later_round_that_needs_spark_is_refused_before_the_first_is_done(tmp_path, monkeypatch):
    monkeypatch.setattr("airflow_provider_layout.planning.compaction.MAX_BATCH_FILES", 2)
    root = tmp_path / "data" / "t"
    for partition, rows in ((1, 1), (2, 5000)):
        (root / f"p={partition}").mkdir(parents=True)
        for number in range(2):
            pq.write_table(pa.table({"id": range(rows)}), root / f"p={partition}" / f"part-{number}.parquet")
    odd = property(lambda group: "p=2 is odd" if group.partition.name == "p=2" else None)
    monkeypatch.setattr("airflow_provider_layout.model.rewriting.FileGroup.needs_jvm", odd)
    before = snapshot(root)

    with pytest.raises(Refused, match="p=2 is odd"):
        Layout().compact(str(root))
    assert snapshot(root) == before


def test_auto_hands_such_files_to_spark(command, shared_spark, orc_files):
    _, report = command("compact", orc_files)
    assert (report["engine"], report["files_after"], "orc" in report["engine_reason"].lower()) == ("spark", 1, True)
    assert sorted(row.id for row in shared_spark.read.orc(str(orc_files)).collect()) == [0, 1, 2]


def test_a_spark_that_does_not_start_says_why_it_was_needed(command, fake_submit, orc_files):
    fake_submit.does("sys.exit('JAVA_HOME is not set')")
    error = command("compact", orc_files)[1]["error"]
    assert (error["cause"], "It went to Spark, since" in error["remedy"]) == ("Java is missing or too old", True)


def test_a_name_needs_a_metastore_or_spark(command):
    assert "Give a metastore" in command("status", "db.t", "--engine", "local")[1]["error"]["remedy"]
    with pytest.raises(Refused, match="Give a metastore"):
        Layout().inspect("db.t")


@pytest.mark.parametrize("uri", ["", "host:9083", "thrift://", "thrift://u:hunter22@h:0", "glue://x", "glue://?a=b"])
def test_a_wrong_metastore_is_wrong_usage(command, uri):
    code, answer = command("status", "db.t", "--metastore", uri)
    assert (code, "hunter22" in json.dumps(answer)) == (2, False)
    with pytest.raises(InvalidArgument, match="metastore is wrong"):
        Layout(metastore=uri)


@pytest.mark.parametrize("login", ["me:hunter22", "me@corp.example:hunter22", "me:hun:ter@22"])
def test_the_commands_that_are_shown_hold_no_password(login):
    flags = Access.by_uri(f"thrift://{login}@127.0.0.1:1?tls=true").flags
    assert flags == ("--metastore", f"thrift://{login.partition(':')[0]}@127.0.0.1:1?tls=true")


def test_spark_is_pointed_at_the_metastore_that_was_given(command, fake_submit):
    command("compact", "db.t", "--engine", "spark", "--metastore", "thrift://127.0.0.1:1,127.0.0.1:2")
    uris = "spark.hadoop.hive.metastore.uris=thrift://127.0.0.1:1,thrift://127.0.0.1:2"
    assert uris in fake_submit.calls[0]["argv"]


@pytest.mark.parametrize(
    "text",
    [
        b"spark.sql.files.ignoreCorruptFiles true\n",
        b"\xef\xbb\xbfspark.sql.files.ignoreCorruptFiles=true \r\n",
        b"# caf\xe9\n  spark.sql.files.ignoreCorruptFiles :\t\\\n  true",
    ],
)
def test_the_clusters_lenient_readers_are_seen_without_spark(spark_defaults, small_files, text):
    spark_defaults.write_bytes(text)
    with pytest.raises(Refused, match="ignoreCorruptFiles"):
        Layout().compact(str(small_files))


def test_sigterm_behind_the_fence_lifts_it_and_frees_the_table(small_files):
    script = (
        "import sys, airflow_provider_layout.commit.mover as mover; mover.LISTING_SECONDS = 3;"
        "from airflow_provider_layout.cli.main import main; sys.exit(main())"
    )
    with subprocess.Popen([sys.executable, "-c", script, "compact", small_files], stderr=subprocess.PIPE) as process:
        eventually(lambda: fences(small_files) or process.poll() is not None)
        process.send_signal(signal.SIGTERM)
        assert b"the job was stopped" in process.communicate()[1]
    assert (fences(small_files), ids(small_files)) == ([], [*range(40)])
    Layout(lease_wait=0).compact(str(small_files))
    assert len(data_files(small_files)) == 1
