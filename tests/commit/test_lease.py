import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from airflow_provider_layout.commit import lease
from airflow_provider_layout.commit.lease import Lease
from airflow_provider_layout.commit.workdir import WorkDir
from airflow_provider_layout.model.errors import LeaseHeld
from airflow_provider_layout.model.table import Table
from airflow_provider_layout.stores.local import LocalStore, local_path

HOLDER = '{"host": "elsewhere", "pid": 1, "operation": "rebucket", "task": null, "since": "then"}'


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "_POLL_SECONDS", 0.001)
    (tmp_path / "t").mkdir()
    work = WorkDir.of(LocalStore(), Table(name="t", location=f"file:{tmp_path}/t"), None, "recover")
    work.prepare()
    return work


@pytest.fixture
def leases(work, tmp_path):
    return tmp_path / "_layout/t/lease"


def held(work, seconds=0):
    return Lease(work).held("compact", None, timedelta(seconds=seconds))


def date(path, seconds_from_now):
    os.utime(path, (time.time() + seconds_from_now,) * 2)


def miss_entries(monkeypatch, *listings):
    """Leave all but the lowest number out of these listings, as if they had been superseded while being listed."""
    original, count = LocalStore.scan, iter(range(1000))

    def listing(store, *arguments):
        entries = sorted(original(store, *arguments), key=lambda entry: entry.name)
        return [e for e in entries[:1] if int(e.name) == 1] if next(count) in listings else entries

    monkeypatch.setattr(LocalStore, "scan", listing)


def test_four_threads_take_turns_and_none_fails(work):
    inside = threading.Lock()

    def run(_):
        for _ in range(40):
            with held(work, 60):
                assert inside.acquire(blocking=False)
                time.sleep(0)
                inside.release()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))
    assert Lease(work).holder() is None


def test_a_run_ends_well_when_its_release_is_superseded_while_it_looks(work, monkeypatch):
    create = LocalStore.create

    def create_then_miss(store, location, content):
        create(store, location, content)
        monkeypatch.setattr(LocalStore, "scan", lambda *_: [])

    with held(work):
        monkeypatch.setattr(LocalStore, "create", create_then_miss)

    monkeypatch.undo()
    assert Lease(work).holder() is None


def test_listings_that_miss_the_lease_do_not_give_it_to_a_second_run(work, leases, monkeypatch):
    (leases / "0000000007").write_text(HOLDER)
    miss_entries(monkeypatch, 0, 1)

    with pytest.raises(LeaseHeld, match="rebucket by process 1"), held(work):
        pass


@pytest.mark.parametrize("wait", [0, 5])
def test_a_dead_runs_lease_lapses_although_it_is_dated_in_the_future(work, leases, monkeypatch, wait):
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.2)
    (file := leases / "0000000001").write_text(HOLDER)
    date(file, 86400)
    started = time.monotonic()

    with held(work, wait):
        assert (time.monotonic() - started > 0.2, Lease(work).holder().pid) == (True, os.getpid())


def test_a_live_run_whose_clock_is_ahead_keeps_its_lease(work, monkeypatch):
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 1.0)
    monkeypatch.setattr(lease, "_HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(LocalStore, "touch", lambda _, location: date(local_path(location), 86400))

    with held(work), pytest.raises(LeaseHeld, match="compact by process"), held(work, 1.5):
        pass


@pytest.mark.parametrize("name", ["77", "000000000077", "²", "\u0667" * 10, ".DS_Store", "0000000077 copy", "tmp/"])
def test_what_is_no_lease_is_ignored_and_kept(work, leases, name):
    (leases / name).mkdir() if name.endswith("/") else (leases / name).write_text(HOLDER)

    with held(work):
        assert Lease(work).holder().pid == os.getpid()

    assert (Lease(work).holder(), (leases / name).exists()) == (None, True)


@pytest.mark.parametrize("content", [b"", HOLDER[:20].encode(), b"\xff\x00", b"null", b"[]", b"7", b'{"a": 1}', None])
def test_a_damaged_lease_is_named_until_it_lapses(work, leases, content):
    file = leases / "0000000003"
    file.mkdir() if content is None else file.write_bytes(content)

    assert Lease(work).holder().operation == "unknown"
    with pytest.raises(LeaseHeld, match="0000000003 is damaged"), held(work):
        pass
    date(file, -60)
    with held(work):
        assert Lease(work).holder().pid == os.getpid()


def test_the_wait_ends_when_the_next_name_is_taken_by_what_no_listing_shows(work, leases):
    (leases / "0000000001").symlink_to("nowhere")

    with pytest.raises(LeaseHeld, match="0000000001"), held(work):
        pass


def test_the_wait_ends_when_a_lease_is_listed_and_cannot_be_found(work, leases, monkeypatch):
    (leases / "0000000001").write_text(HOLDER)

    def read(*_):
        raise FileNotFoundError

    monkeypatch.setattr(LocalStore, "read", read)
    with pytest.raises(LeaseHeld, match="0000000001"), held(work):
        pass
