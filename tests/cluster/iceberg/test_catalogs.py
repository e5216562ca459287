import json
import sys
import uuid

import pyspark
import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.catalogs.iceberg.spark.runtime import Runtime
from airflow_provider_layout.cli.main import main
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.maintenance import PlanRequest
from airflow_provider_layout.spark.jvm import Jvm
from dev.servers import glue as glue_server
from dev.servers import iceberg
from tests.cluster.iceberg.support import Lake


@pytest.mark.skipif(pyspark.__version__ < "4", reason="The AWS bundle is that of the newer Iceberg")
def test_a_table_in_glue_is_committed_to_through_glue(spark, tmp_path, monkeypatch):
    with glue_server.glue(tmp_path) as glue:
        for key, value in glue.environment.items():
            monkeypatch.setenv(key, value)
        for key, value in iceberg.GLUE_KEYS.items():
            spark._jvm.System.setProperty(key, value)
        session = Jvm(spark).session_with(iceberg.glue_catalog("aws", glue, (tmp_path / "warehouse").as_uri()))
        table = Lake(session, "default.in_glue", "aws").create()
        rows, layout = table.rows(), Layout(session, metastore=glue.uri)

        change = layout.compact(table.name).change_id
        found = layout.inspect(table.name)
        assert (found.engine, found.tables[0].files, table.rows()) == ("local", 2, rows)
        layout.restore(table.name, change)
        assert (layout.inspect(table.name).tables[0].files, table.rows()) == (6, rows)


def test_a_table_is_not_committed_to_by_its_path_or_through_another_catalog(make, spark, on_spark, tmp_path):
    table = make("")
    for path in (table.root, table.root / "data"):
        with pytest.raises(Refused, match="Iceberg"):
            on_spark.compact(str(path))

    session = Jvm(spark).session_with(iceberg.catalog("files", type="hadoop", warehouse=str(tmp_path)))
    session.conf.unset("spark.sql.catalog.lake")
    namesake = Lake(session, table.name, "files").create("")
    with pytest.raises(Refused, match=r"no Hive or Glue catalog.*spark\.sql\.catalog\.NAME"):
        Layout(session).compact(table.name)
    assert (len(table.snapshots()), len(namesake.snapshots())) == (1, 1)


def test_a_catalog_that_fails_does_not_hide_the_one_that_has_the_table(make, spark):
    table = make("")
    session = Jvm(spark).session_with(iceberg.catalog("broken", type="hive", **{"io-impl": "no.such.FileIO"}))
    assert Layout(session).inspect(table.name).tables[0].files == 3


def test_icebergs_session_catalog_serves_too(make, spark):
    table, session = make("bucket(2, id)"), spark.newSession()
    session.conf.set("spark.sql.catalog.spark_catalog", "org.apache.iceberg.spark.SparkSessionCatalog")
    session.conf.set("spark.sql.catalog.lake", "")
    with Runtime(session).active():
        assert Layout(session).compact(table.name).files_after == 2
        assert Layout(session).check_copartitioning([table.name] * 2, join_keys="id").layouts[0].rows == 24


def test_a_policy_plans_a_database_without_spark(spark, direct, layout, on_spark, monkeypatch):
    spark.sql(f"CREATE DATABASE {(database := f'd{uuid.uuid4().hex[:8]}')}")
    Lake(spark, f"{database}.small").create("")
    Lake(spark, f"{database}.empty").create(files=0)

    def plan(pattern, layout=direct, **rule):
        report = layout.run(PlanRequest(policy="p", rules={f"{database}.{pattern}": rule}))
        return [(found.table, found.engine) for found in report.assignments], len(report.skipped)

    planned, conf = ([(f"{database}.small", "spark")], 0), iceberg.catalog("lake")
    assert plan("*", spark_conf=conf, engine="auto") == plan("small") == planned
    assert plan("*", layout) == plan("*", on_spark) == planned
    # No job could change them, so a pattern passes over them.
    assert plan("*", engine="auto") == plan("*", layout, engine="local") == ([], 2)
    assert direct.inspect(database).summary == f"1 of 2 tables in {database} need work."
    assert direct.status(database).ok

    monkeypatch.setitem(sys.modules, "airflow_provider_layout.catalogs.iceberg.manifests", None)  # No extra.
    assert plan("*", layout) == ([], 1)


def test_the_command_hands_the_work_to_a_spark_that_its_settings_set_up(make, spark, metastore_uri, capsys):
    table = make("")
    rows = table.rows()
    settings = {"spark.jars": iceberg.runtime(spark.version), **iceberg.catalog("ice", type="hive"), **iceberg.NO_LOCKS}
    flags = [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    assert main(["compact", table.name, "--metastore", metastore_uri, "--json", *flags]) == 0
    assert (json.loads(capsys.readouterr().out)["engine"], table.rows(), len(table.files())) == ("spark", rows, 1)
