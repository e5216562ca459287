"""What was done, and what was asked, before a request goes to Spark or is refused."""

import logging

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.engines.direct import Access
from airflow_provider_layout.hooks import LayoutHook
from airflow_provider_layout.model.compaction import CompactReport, CompactRequest
from airflow_provider_layout.model.errors import NeedsSpark, Refused
from airflow_provider_layout.model.requests import Settings
from airflow_provider_layout.runners.local.runner import LocalRunner
from airflow_provider_layout.submission.dispatch import Dispatch, Spark
from airflow_provider_layout.submission.job import Order, Outcome, stopped
from tests.support import at, data_files, fences, kill, lapsed_leases, snapshot

SECRET = "not-for-logs"


@pytest.fixture(autouse=True)
def _no_spark_defaults(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))


def order(directory, engine="auto"):
    request = CompactRequest.parse({"table": str(directory)})
    return Order(request, Settings(engine=engine), conf={"spark.hadoop.fs.s3a.secret.key": SECRET})


def run(order, submit=lambda order: Outcome(error=stopped(order.request))):
    return Dispatch(order, Access(), Spark(submit, is_named=False)).run()


@pytest.fixture
def second_needs_spark(tmp_path, monkeypatch):
    """Two partitions, a batch each. Only the rewrite of the second shows that it needs Spark."""
    root, rewrite, batches = tmp_path / "data" / "t", LocalRunner.rewrite, []
    for partition in ("p=1", "p=2"):
        (root / partition).mkdir(parents=True)
        for number in range(2):
            pq.write_table(pa.table({"id": [number]}), root / partition / f"part-{number}.parquet")

    def only_once(runner, groups, scratch):
        batches.append(groups)
        if len(batches) > 1:
            raise NeedsSpark("its rows are odd")
        return rewrite(runner, groups, scratch)

    monkeypatch.setattr("airflow_provider_layout.planning.compaction.MAX_BATCH_PARTITIONS", 1)
    monkeypatch.setattr(LocalRunner, "rewrite", only_once)
    return root


@pytest.mark.parametrize("engine", ["local", "auto"])
def test_a_failure_after_a_first_batch_says_how_to_undo_that(second_needs_spark, engine):
    root, before = second_needs_spark, snapshot(second_needs_spark)
    error = run(order(root, engine)).error

    [change] = Layout().history(str(root)).changes
    assert f"`airflow-layout restore {root} {change.change_id}` undoes" in error.remedy
    assert (len(data_files(root)), fences(root)) == (3, [])
    Layout().restore(str(root), change.change_id)
    assert snapshot(root) == before


@pytest.mark.parametrize("sparks_own", ["later", None])
def test_sparks_report_names_the_change_that_came_before_it(second_needs_spark, sparks_own):
    root = second_needs_spark
    report = run(order(root), lambda _: Outcome(CompactReport(table=str(root), change_id=sparks_own).to_dict())).report

    [change] = Layout().history(str(root)).changes
    [warning] = report["warnings"]
    assert (change.change_id in warning, report["change_id"]) == (True, sparks_own or change.change_id)


def test_a_refusal_says_what_was_recovered_first(small_files, monkeypatch):
    with at("create intent", kill):
        Layout().compact(str(small_files))
    monkeypatch.setattr("airflow_provider_layout.model.rewriting.FileGroup.needs_jvm", "it is odd")

    with lapsed_leases():
        error = run(order(small_files, "local")).error

    [change] = Layout().history(str(small_files)).changes
    assert f"Change {change.change_id} was recovered first." in error.remedy


def test_a_maintenance_that_is_refused_lifts_a_dead_runs_fence_first(small_files, monkeypatch):
    with at("move part-0.parquet", kill):
        Layout().compact(str(small_files))
    assert fences(small_files)
    for number in range(2):
        pq.write_table(pa.table({"id": [number]}), small_files / f"new-{number}.parquet")
    monkeypatch.setattr("airflow_provider_layout.model.rewriting.FileGroup.needs_jvm", "it is odd")

    with lapsed_leases(), pytest.raises(Refused, match="it is odd") as refused:
        Layout(engine="local").maintain(str(small_files))

    assert (fences(small_files), [step["operation"] for step in refused.value.report.steps]) == ([], ["recover"])


def test_an_unforeseen_fault_is_an_outcome_and_no_credential_is_logged(small_files, monkeypatch, caplog):
    def rewrite(*_):
        logging.getLogger(LocalRunner.__module__).warning("Signing with %s", SECRET, exc_info=KeyError(SECRET))
        raise RuntimeError(f"{SECRET} is no key")

    monkeypatch.setattr(LocalRunner, "rewrite", rewrite)
    outcome = run(order(small_files))

    assert outcome.error.cause == "RuntimeError: *** is no key"
    assert ("Signing with ***" in caplog.text, "Traceback" in caplog.text, SECRET in caplog.text) == (True, True, False)


@pytest.mark.parametrize("when", ["access", "_run_on"])
def test_a_kill_that_finds_nothing_running_still_stops_the_task(small_files, connect, fake_submit, monkeypatch, when):
    hook, before = LayoutHook(), snapshot(small_files)
    step = getattr(hook, when)
    monkeypatch.setattr(hook, when, lambda *given: hook.on_kill() or step(*given))

    outcome = hook.run(order(small_files, "local" if when == "access" else "spark"))

    assert (outcome.error.cause, fake_submit.calls, snapshot(small_files)) == ("the job was stopped", [], before)


def test_a_fault_in_tidying_up_after_an_interrupt_does_not_hide_it(small_files, monkeypatch):
    def footers(*_):
        try:
            raise KeyboardInterrupt
        finally:
            raise OSError("the connection is broken")

    monkeypatch.setattr("airflow_provider_layout.runners.local.runner.LocalRunner.footers_to_rewrite", footers)
    with pytest.raises(KeyboardInterrupt):
        Layout().maintain(str(small_files))
