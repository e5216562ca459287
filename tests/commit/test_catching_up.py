"""A repartition's catch-up on tables in memory, with a kill or another writer before each of its steps."""

import contextlib
import dataclasses
import itertools
import json
import uuid

import pytest

from airflow_provider_layout import LayoutError
from airflow_provider_layout.commit import mover
from airflow_provider_layout.model.copies import Share, Tally
from airflow_provider_layout.model.names import partition_name, split_name
from airflow_provider_layout.model.registration import Registration
from airflow_provider_layout.model.table import Partition
from airflow_provider_layout.runners.copier import Copier
from tests.commit.lake import NAME, NEW, SPEC, Lake, View, append, overwrite
from tests.support import kill, lapsed_leases

SOURCE = "db.source"
CHANGES = {"added": ((), (1, 2)), "rewritten": ((1, 2), (2, 3)), "dropped": ((1, 2), ())}
"""The ids in one partition of the source, at the first copy and at the catch-up."""


class IdCopier(Copier):
    """It keeps the source's partitions."""

    rows_by_bucket = None

    def __init__(self, lake):
        self._lake = lake

    def time_zone(self):
        return "UTC"

    def tally(self, selection, shape):
        def share(listing, ids):
            sums = len(ids), sum(ids), sum(id**2 for id in ids), 0
            return Share(directory=listing.partition.location, spec=listing.partition.spec, key=0, fingerprint=sums)

        return Tally(tuple(share(listing, ids) for listing in selection.listings if (ids := self._ids(listing))))

    def location_for(self, name):
        return "/".join((self._lake.store.root, *split_name(name)))

    def create(self, name, source, shape, properties):
        self._lake._make(location := self.location_for(name))
        self._lake.catalog.add(dataclasses.replace(source, name=_plain(name), location=location), properties)

    def fill(self, draft, store, selection, shape, tally, file_size):
        def write(listing):
            location = f"{draft.location}/{listing.partition.name}"
            self._lake.write(f"{location}/part-{uuid.uuid4().hex}.parquet", *self._ids(listing))
            return Partition(spec=listing.partition.spec, location=location)

        return tuple(map(write, selection.listings))

    def rename(self, name, new_name):
        lake, old, new = self._lake, self._lake.catalog.table(name), self.location_for(new_name)
        for path, location in lake.files(old.location).items():
            lake.write(f"{new}/{path}", *json.loads(lake.store.read(location)))
        lake.catalog.add(table := dataclasses.replace(old, name=_plain(new_name), location=new), old.properties)
        specs = lake.catalog.specs(old)
        lake.catalog.register(table, [Registration(spec=s, location=f"{new}/{partition_name(s)}") for s in specs])
        self.drop(name)

    def drop(self, name):
        self._lake.store.delete_tree(self.location_for(name))
        self._lake.catalog.entries.pop(_plain(name), None)

    def _ids(self, listing):
        files = (f"{listing.partition.location}/{entry.name}" for entry in listing.entries)
        return [id for file in files for id in json.loads(self._lake.store.read(file))]


def _plain(name):
    return ".".join(split_name(name))


class Scene:
    def __init__(self, store, old, new):
        self.lake = lake = Lake(store)
        lake.engine.copier = IdCopier(lake)
        self._source = dataclasses.replace(lake.table, name=SOURCE, location=f"{lake.store.root}/db/source")
        lake.catalog.add(self._source)
        self._put({"day": "2999-01-01"}, (96,))
        self._put(SPEC, old)
        self.operate()
        self._put(SPEC, new)
        self.before, self.after, self._start, self.steps = lake.view(), View(bool(new), new), lake.save(), []
        with lake.stepping(self.steps.append):
            self.operate()
        assert (self.before, lake.view()) == (View(bool(old), old), self.after)

    def operate(self):
        return self.lake.run("repartition", table=SOURCE, into=NAME)

    def moments(self):
        return [number for number, step in enumerate(self.steps) if "/lease" not in step]

    def disturbed(self, step, *actions):
        self.lake.load(self._start)
        numbers = itertools.count()
        disturb = self.lake.stepping(lambda _: [action() for action in actions] if next(numbers) == step else None)
        with disturb, contextlib.suppress(LayoutError):
            self.operate()

    def _put(self, spec, ids):
        lake, location = self.lake, f"{self._source.location}/{partition_name(spec)}"
        lake.store.delete_tree(location)
        lake.catalog.unregister(self._source, spec)
        if ids:
            lake.write(f"{location}/{uuid.uuid4().hex}.parquet", *ids)
            lake.catalog.register(self._source, [Registration(spec=spec, location=location)])


@pytest.fixture(params=itertools.product(["directories", "objects"], CHANGES), ids="-".join)
def scene(request, monkeypatch):
    monkeypatch.setattr(mover.time, "sleep", lambda _: None)
    with lapsed_leases():
        yield Scene(request.param[0], *CHANGES[request.param[1]])


def test_after_a_kill_at_any_step_readers_are_right_or_fail_and_the_next_run_catches_up(scene):
    for step in scene.moments():
        scene.disturbed(step, kill)
        assert scene.lake.view() in (scene.before, scene.after, None), scene.steps[step]
        scene.operate()
        assert (scene.lake.view(), scene.operate().way) == (scene.after, "none"), scene.steps[step]
        assert sorted(scene.lake.catalog.entries) == [SOURCE, NAME], scene.steps[step]


def test_an_empty_table_that_stayed_in_the_directory_of_its_draft_is_no_leftover():
    scene = Scene("directories", (), (1,))
    lake, table = scene.lake, scene.lake.catalog.table(NAME)
    live, dead = (f"{table.location}__layout_draft_0000000{number}" for number in (1, 2))
    for location in (live, dead):
        lake.write(f"{location}/_kept/part.parquet", NEW)
    lake.catalog.add(dataclasses.replace(table, location=live), table.properties)
    scene._put(SPEC, (2,))

    assert scene.operate().way == "catch_up"

    assert (bool(lake.store.stat(f"{live}/_kept")), bool(lake.store.stat(dead))) == (True, False)


@pytest.mark.parametrize("writer", [append, overwrite], ids=lambda writer: writer.__name__)
def test_a_row_that_is_written_to_the_new_table_before_any_step_stays(scene, writer):
    lake = scene.lake
    for step in scene.moments():
        scene.disturbed(step, lambda: writer(lake))
        with contextlib.suppress(LayoutError):
            scene.operate()
        beside = [scene.before.rows, scene.after.rows] if writer is append else [()]
        assert lake.view() in [View(True, (*rows, NEW)) for rows in beside], scene.steps[step]
