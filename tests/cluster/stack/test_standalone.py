"""The example DAGs, and the operators, on a standalone cluster with a Thrift metastore."""

import subprocess

import pytest

from airflow_provider_layout.hooks import LayoutHook
from cluster import seed
from tests.cluster.stack.support import files, order, rows


@pytest.fixture(scope="session")
def demo(stack, remote):
    """The tables of the Compose stack."""
    seed.seed(remote, f"{stack.roots['s3']}/demo", rows=400, files=12)


def test_compact_table_takes_the_fast_path_on_executors_that_lack_this_package(stack, remote, demo, run_dag):
    for module in ("airflow", "airflow_provider_layout"):
        assert subprocess.run([stack.arrow_python, "-c", f"import {module}"], capture_output=True).returncode
    before = rows(remote, "demo.events")
    assert len(files(remote, "demo.events")) > seed.DAYS

    run = run_dag("compact_table")

    assert run.state == "success"
    assert (rows(remote, "demo.events"), len(files(remote, "demo.events"))) == (before, seed.DAYS)
    assert [rewrite["path"] for rewrite in run.xcom("compact")["rewrites"]] == ["pyarrow"]


def test_executors_without_pyarrow_get_sparks_writer_and_the_report_says_so(stack, remote, table):
    seed.events(remote, table, f"{stack.roots['hdfs']}/{table}", rows=40, files=8)
    before = rows(remote, table)

    outcome = LayoutHook().run(order("compact", {"spark.pyspark.python": str(stack.bare_python)}, table=table))

    assert outcome.error is None
    [rewrite] = outcome.report["rewrites"]
    assert rewrite["path"] == "spark"
    assert "the executors' Python has no" in rewrite["reason"]
    assert (rows(remote, table), len(files(remote, table))) == (before, seed.DAYS)
