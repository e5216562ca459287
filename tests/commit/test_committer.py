"""A compaction that commits some partitions while it rewrites others."""

import signal
import subprocess
import sys
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import Layout, LayoutError
from airflow_provider_layout.commit import lease
from airflow_provider_layout.commit.batch import Batch
from airflow_provider_layout.commit.mover import Mover
from airflow_provider_layout.commit.pipeline import Pipeline
from airflow_provider_layout.commit.transaction import Transaction
from airflow_provider_layout.model.errors import NeedsSpark, Refused
from airflow_provider_layout.planning import compaction
from airflow_provider_layout.runners.local.runner import LocalRunner
from airflow_provider_layout.tables.plain import compacting
from tests.support import data_files, fences, snapshot, work_dir

PATIENCE = 60


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(compacting, "_BACKGROUND_FILES", 0)
    root = tmp_path / "db" / "t"
    for id in range(6):
        (root / f"p={id // 2}").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"id": [id]}), root / f"p={id // 2}" / f"part-{id}.parquet")
    return root


def ids(root):
    return sorted(pq.read_table(root)["id"].to_pylist())


def after_first_partition(monkeypatch, action):
    rewrite = LocalRunner.rewrite

    def rewrite_each(runner, groups, scratch, deliver):
        deliver(groups[:1], rewrite(runner, groups[:1], scratch))
        action()
        deliver(groups[1:], rewrite(runner, groups[1:], scratch))

    monkeypatch.setattr(LocalRunner, "rewrite_each", rewrite_each)


def event_after(monkeypatch, owner, method):
    event, original = threading.Event(), getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: (original(*arguments), event.set())[0])
    return event


def test_a_partition_is_committed_before_the_others_are_rewritten(root, monkeypatch):
    lifted, seen = event_after(monkeypatch, Mover, "lift"), []
    after_first_partition(monkeypatch, lambda: seen.append((lifted.wait(PATIENCE), len(data_files(root)))))

    report = Layout().compact(str(root))

    assert seen == [(True, 5)]
    assert (report.partitions_compacted, report.files_after, ids(root)) == (3, 3, [*range(6)])


def test_a_table_of_several_rounds_has_each_footer_read_once(root, monkeypatch):
    read, footers = [], LocalRunner._footers
    monkeypatch.setattr(compaction, "MAX_BATCH_FILES", 2)
    monkeypatch.setattr(LocalRunner, "_footers", lambda r, files, *rest: read.extend(files) or footers(r, files, *rest))

    assert (Layout().compact(str(root)).files_after, len(read), ids(root)) == (3, 6, [*range(6)])


def test_every_old_file_gets_a_checksum_and_can_be_restored(root):
    before = snapshot(root)
    change = Layout().compact(str(root)).change_id

    recorded = "".join(path.read_text() for path in (work_dir(root) / "journal").glob("*.checksums.json"))
    assert recorded.count("crc32:") == 6
    Layout().restore(str(root), change)
    assert snapshot(root) == before


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_swap_that_is_fenced_when_the_rewrite_is_stopped_runs_to_its_end(root, monkeypatch, error):
    fenced, stopped = event_after(monkeypatch, Mover, "fence"), event_after(monkeypatch, Pipeline, "stop")
    move_in = Mover.move_in
    monkeypatch.setattr(Mover, "move_in", lambda mover: stopped.wait(PATIENCE) and move_in(mover))

    def stop():
        assert fenced.wait(PATIENCE)
        raise error

    after_first_partition(monkeypatch, stop)
    with pytest.raises(LayoutError if error is OSError else error):
        Layout().compact(str(root))

    assert (fences(root), len(data_files(root)), ids(root)) == ([], 5, [*range(6)])
    assert Layout().status(str(root)).ok


def test_an_error_behind_a_fence_lifts_it_while_the_rewrite_still_runs(root, monkeypatch):
    settled, seen = event_after(monkeypatch, Transaction, "settle_open_batches"), []
    monkeypatch.setattr(Batch, "_edit_catalog", lambda _: 1 / 0)
    after_first_partition(monkeypatch, lambda: seen.append((settled.wait(PATIENCE), fences(root))))

    before = snapshot(root)
    with pytest.raises(ZeroDivisionError):
        Layout().compact(str(root))

    assert (seen, snapshot(root), Layout().status(str(root)).ok) == ([(True, [])], before, True)


def test_what_was_rewritten_before_spark_proved_needed_is_committed_and_named(root, monkeypatch):
    def needs_spark():
        raise NeedsSpark("its rows are odd")

    after_first_partition(monkeypatch, needs_spark)
    with pytest.raises(Refused, match="has done a part"):
        Layout().compact(str(root))

    assert (fences(root), len(data_files(root)), ids(root)) == ([], 5, [*range(6)])


KILLED = """
import os, signal, sys, threading
from airflow_provider_layout import Layout
from airflow_provider_layout.commit.mover import Mover
from airflow_provider_layout.tables.plain import compacting

def step_and_die(*arguments, step=getattr(Mover, sys.argv[2]), **options):
    step(*arguments, **options)
    assert threading.current_thread() is not threading.main_thread()
    os.kill(os.getpid(), signal.SIGKILL)

compacting._BACKGROUND_FILES = 0
setattr(Mover, sys.argv[2], step_and_die)
Layout().compact(sys.argv[1])
"""


@pytest.mark.parametrize("step", ["fence", "move_in", "move_out", "lift"])
def test_a_process_that_is_killed_on_the_commits_thread_is_recovered(root, monkeypatch, step):
    assert subprocess.run([sys.executable, "-c", KILLED, root, step]).returncode == -signal.SIGKILL
    assert fences(root) or step == "lift"
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0)

    assert Layout().recover(str(root)).recovered

    assert (fences(root), ids(root)) == ([], [*range(6)])
