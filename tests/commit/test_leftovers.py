"""A vacuum and its restores, with a fault or a job before each of their steps."""

import contextlib
import dataclasses
import itertools
import time
from datetime import timedelta

import pytest

from airflow_provider_layout import LayoutError
from airflow_provider_layout.commit.lease import Lease
from airflow_provider_layout.commit.workdir import WorkDir
from airflow_provider_layout.model.operations import REQUESTS
from airflow_provider_layout.model.registration import Registration
from airflow_provider_layout.model.requests import Settings
from airflow_provider_layout.operations.run import run
from airflow_provider_layout.planning import leftovers
from tests.commit.lake import NAME, OLD, PARTITION, SPEC, Lake, View
from tests.support import fail, kill, lapsed_leases

STAGED = [f"_temporary/0/task_{n}/{PARTITION}/part-{n}.parquet" for n in (1, 2)]
LEFT = {*STAGED, f"{PARTITION}/.hive-staging_hive_1/-ext-10000/000000_0", f"{PARTITION}/.gone.parquet.crc"}
LATE = "_temporary/0/task_3/part-3.parquet"


class Scene:
    def __init__(self, store, undone):
        self.lake = lake = Lake(store)
        lake.create()
        self._data = set(lake.files(lake.root))
        for number, path in enumerate(sorted(LEFT)):
            lake.write(f"{lake.root}/{path}", 100 + number)
        self._request = "vacuum", {}
        for _ in range(undone):
            self._request = "restore", {"change_id": self.operate().change_id}
        self._start, self.steps = lake.save(), []
        with lake.stepping(self.steps.append):
            self.operate()
        self.after = set() if undone % 2 == 0 else LEFT
        assert self.left() == self.after

    def operate(self):
        return self.lake.run(self._request[0], **self._request[1])

    def left(self):
        return set(self.lake.files(self.lake.root)) - self._data

    def disturbed(self, action):
        """Yields after each run, with the step before which the action came."""
        first = next(number for number, step in enumerate(self.steps) if ".header.json" in step)
        for moment in (n for n, step in enumerate(self.steps) if n >= first and "/lease/" not in step):
            self.lake.load(self._start)
            numbers = itertools.count()
            with (
                self.lake.stepping(lambda _, numbers=numbers, moment=moment: next(numbers) == moment and action()),
                contextlib.suppress(LayoutError),
            ):
                self.operate()
            yield self.steps[moment]


@pytest.fixture(autouse=True)
def _everything_is_old(monkeypatch):
    real = leftovers.Leftover.reason_to_keep
    monkeypatch.setattr(leftovers.Leftover, "reason_to_keep", lambda self, idle, _: real(self, idle, time.time() * 2))
    with lapsed_leases():
        yield


@pytest.fixture(params=["directories", "objects"])
def store(request):
    return request.param


@pytest.mark.parametrize("undone", [0, 1, 2])
@pytest.mark.parametrize("fault", [kill, fail])
def test_after_a_fault_at_any_step_readers_go_on_and_each_directory_is_whole_or_cleared(store, undone, fault):
    scene = Scene(store, undone)
    lake = scene.lake
    for step in scene.disturbed(fault):
        assert lake.view() == View(True, OLD), step
        lake.run("recover")
        assert not lake.has_unfinished_change()
        assert scene.left() in (set(), set(STAGED), LEFT - set(STAGED), LEFT), step
        assert lake.kept() >= {100, 101, 103}, step
        scene.operate()
        assert scene.left() == scene.after, step


def test_a_job_that_writes_before_its_last_file_has_left_keeps_them_all(store):
    scene = Scene(store, 0)
    lake, had_files = scene.lake, []

    def write():
        had_files.append(bool(scene.left() & set(STAGED)))
        lake.write(f"{lake.root}/{LATE}", 200)

    for step in scene.disturbed(write):
        own = scene.left() & {*STAGED, LATE}
        assert own == {*STAGED, LATE} or (own == {LATE} and not had_files[-1]), step
    assert {*had_files} == {True, False}


def test_a_run_that_was_paused_moves_nothing_after_its_recovery_and_restore():
    scene = Scene("directories", 0)
    lake = scene.lake

    def overtake():
        for change_id in lake.run("recover").recovered:
            with contextlib.suppress(LayoutError):  # It may have changed nothing.
                lake.run("restore", change_id=change_id)
        seen.append(scene.left())

    seen = []
    for step in scene.disturbed(overtake):
        lake.run("recover")
        assert scene.left() == seen[-1], step


def test_a_table_that_left_its_name_mid_swap_keeps_its_journal(store):
    """It may only have been renamed, with its fences."""
    (lake := Lake(store)).create()
    with lake.stepping(lambda step: ".decision.json" in step and kill()):
        lake.run("compact")
    lake.catalog.add(dataclasses.replace(lake.table, name="db.renamed", location=f"{lake.root}2"))
    del lake.catalog.entries[NAME]
    lake.store.delete_tree(lake.root)

    report = lake.run("vacuum", table="db.*")

    assert (report.work_dirs_removed, lake.has_unfinished_change()) == ((), True)
    assert "is unfinished" in report.kept[0].reason


def with_a_due_backup(store):
    """The catalog has another table, beside which a vacuum finds the work directories."""
    (lake := Lake(store)).create()
    lake.catalog.add(dataclasses.replace(lake.table, name="db.other", location=f"{lake.root}2"))
    compact(lake, NAME)
    return lake, WorkDir.of(lake.store, lake.table, None, "")


def compact(lake, table):
    request = REQUESTS["compact"].parse({"table": table})
    assert run(lake.engine, request, Settings.parse({"keep_backups": 0})).change_id


def test_a_table_that_the_catalog_fails_to_describe_is_not_taken_for_dropped(store, monkeypatch):
    lake, work = with_a_due_backup(store)
    lake.store.delete_tree(lake.root)  # As on an object store, when all partitions lie elsewhere.
    before, describe = lake.files(work.location), lake.catalog.table
    monkeypatch.setattr(lake.catalog, "table", lambda name: fail() if name == NAME else describe(name))

    with pytest.raises(LayoutError, match="1 table failed"):
        lake.run("vacuum", table="db.*")

    assert lake.files(work.location) == before


def test_a_directory_that_has_passed_to_another_databases_table_is_left_to_it(store):
    lake, work = with_a_due_backup(store)
    del lake.catalog.entries[NAME]
    lake.catalog.add(heir := dataclasses.replace(lake.table, name="elsewhere.t", created=2))
    lake.catalog.register(heir, [Registration(spec=SPEC, location=lake.directory)])
    for id in range(10, 16):
        lake.write(f"{lake.directory}/part-{id}.parquet", id)
    compact(lake, heir.name)
    before = lake.files(work.location)

    assert (lake.run("vacuum", table="db.*").backups_expired, lake.files(work.location)) == (0, before)


def test_a_work_directory_whose_lease_is_held_is_not_waited_for(store, monkeypatch):
    lake, work = with_a_due_backup(store)
    monkeypatch.setattr(Lease, "_has_lapsed", lambda *_: False)
    del lake.catalog.entries[NAME]

    with Lease(work).held("rebucket", None, timedelta(0)):
        report = run(lake.engine, REQUESTS["vacuum"].parse({"table": "db.*"}), Settings.parse({}))

    assert (report.backups_expired, "rebucket" in report.kept[0].reason) == (0, True)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_repartitions_records_keep_their_journal(store, dry_run):
    lake, work = with_a_due_backup(store)
    lake.write(f"{work.location}/copies/0a/1b.1.json")
    del lake.catalog.entries[NAME]
    lake.store.delete_tree(lake.root)

    report = lake.run("vacuum", table="db.*", dry_run=dry_run)

    assert (report.backups_expired, report.work_dirs_removed, work.exists()) == (1, (), True)
    assert "repartition" in report.kept[0].reason
