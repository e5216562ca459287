"""Spark's dynamic overwrite deletes a partition and renames its own onto it. A file put in meanwhile breaks that."""

import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_provider_layout import Layout, LayoutError
from airflow_provider_layout.commit import mover
from tests.commit.test_other_writers import write
from tests.support import Saved, Steps, at, kill, lapsed_leases

CSV = {"read_options": {"header": False}, "settle_time": 0}


class Overwrite:
    """Its delete is slow: each time that the run waits, one more of its files goes, and at last it renames."""

    def __init__(self, directory, monkeypatch, *, fences_first=True):
        self.directory, self.intruders = directory, set()
        self._staged = directory.parent / ".spark-staging-1" / directory.name
        self._fences_first = fences_first
        self._listed, self._doomed = None, []
        monkeypatch.setattr(mover, "time", SimpleNamespace(sleep=lambda _: self._go_on(), monotonic=time.monotonic))

    def begin(self):
        write(self._staged / "new.parquet", 9)
        self._listed = self._paths()
        entries = self.directory.glob("*")
        self._doomed = sorted(entries, key=lambda path: (("LAYOUT" in path.name) == self._fences_first, path))
        self._go_on()

    def watch(self):
        if self._listed is not None:
            self.intruders |= self._paths() - self._listed

    def _paths(self):
        return {self.directory, *self.directory.rglob("*")} if self.directory.exists() else set()

    def _go_on(self):
        if left := [path for path in self._doomed if path.exists()]:
            (shutil.rmtree if left[-1].is_dir() else Path.unlink)(left[-1])
        elif self._staged.exists() and self.directory.exists():
            self.watch()
            shutil.rmtree(self.directory)
            self._staged.rename(self.directory)
            self._staged.parent.rmdir()
            self._listed = self._paths()


@pytest.fixture
def root(tmp_path):
    return tmp_path / "db/t"


def fill(root, extension):
    for index, name in enumerate("abc"):
        write(file := root / f"p=0/{name}.{extension}", index)
        if extension == "csv":
            file.write_text(f"{index}\n")


def intrusions(root, tmp_path, monkeypatch, run, **options):
    """The steps at which an overwrite that begins its commit then gets a file from the run."""
    start, found = Saved(root.parent, tmp_path / "start"), []
    with Steps() as clean:
        run()
    for step in range(len(clean.calls)):
        start.reset()
        job = Overwrite(root / "p=0", monkeypatch, **options)
        with Steps(lambda now, _, job=job, step=step: job.begin() if now == step else job.watch()):
            run()
        job.watch()
        if job.intruders:
            found.append(clean.calls[step])
    return found, [call for call in clean.calls if call.startswith("move") and f"{root}/p=0/" in call.split()[-1]]


@pytest.mark.parametrize("fences_first", [True, False])
@pytest.mark.parametrize(("extension", "options"), [("parquet", {}), ("csv", CSV)])
def test_only_a_job_that_starts_between_a_look_and_the_move_after_it_gets_a_file(
    root, tmp_path, monkeypatch, extension, options, fences_first
):
    fill(root, extension)

    found, moves_in = intrusions(
        root, tmp_path, monkeypatch, lambda: Layout().compact(str(root), **options), fences_first=fences_first
    )

    assert found == moves_in != []


@pytest.mark.parametrize("fences_first", [True, False])
@pytest.mark.parametrize("killed_at", ["create decision", "move b.parquet /backup/", "create result"])
def test_recovery_puts_nothing_into_a_partition_that_is_being_deleted(
    root, tmp_path, monkeypatch, killed_at, fences_first
):
    fill(root, "parquet")
    with at(killed_at, kill) as killed:
        Layout().compact(str(root))

    with lapsed_leases():
        found, _ = intrusions(
            root, tmp_path, monkeypatch, lambda: Layout().recover(str(root)), fences_first=fences_first
        )

    assert (killed.fired != [], found) == (True, [])


def test_a_restore_does_not_make_the_directory_that_a_job_is_about_to_rename_its_own_to(
    spark, layout, name, root, monkeypatch
):
    fill(root, "parquet")
    spark.sql(f"CREATE TABLE {name} (id BIGINT, p INT) USING parquet PARTITIONED BY (p) LOCATION '{root}'")
    layout.repair(name)
    change = layout.drop_partitions(name, partitions="p=0", delete_data=True).change_id
    job = Overwrite(root / "p=0", monkeypatch)
    steps = Steps(lambda _, call: job.begin() if call.startswith("create") and "intent" in call else job.watch())

    with steps, pytest.raises(LayoutError, match="being written"):
        layout.restore(name, change)

    assert job.intruders == set()
    shutil.rmtree(root / ".spark-staging-1")  # The job has failed, so the backup is still wanted.
    layout.restore(name, change)
    assert sorted(row.id for row in spark.table(name).collect()) == [0, 1, 2]
