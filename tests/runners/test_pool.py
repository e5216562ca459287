"""The local runner's processes: how many there are, and that none outlives its work."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

from airflow_provider_layout.runners.local.limits import worker_count
from airflow_provider_layout.runners.local.pool import Died, Pool

GB, LONG = 2**30, 3600
V2 = {"proc/self/cgroup": "0::/pod/task", "proc/self/mountinfo": "3 2 0:2 / /cg rw - cgroup2 cgroup2 rw"}
V1 = {
    "proc/self/cgroup": "3:cpuset:/other\n2:cpu,cpuacct:/docker/1\n1:memory:/docker/1\n0::/",
    "proc/self/mountinfo": "3 2 0:2 /docker/1 /cg/cpu ro master:1 - cgroup cgroup rw,cpu,cpuacct\n"
    "4 2 0:3 /docker/1 /cg/memory ro - cgroup cgroup rw,memory",
}


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({}, 16),
        ({"proc/meminfo": f"MemTotal: 99999999 kB\nMemAvailable: {3 * 2**20} kB"}, 3),
        (V2 | {"cg/pod/task/cpu.max": "max 100000", "cg/pod/task/memory.max": "max"}, 16),
        (V2 | {"cg/pod/task/cpu.max": "250000 100000"}, 3),
        (V2 | {"cg/pod/task/cpu.max": "800000 100000", "cg/pod/cpu.max": "10000 100000"}, 1),
        (V2 | {"cg/pod/memory.max": 6 * GB, "cg/pod/memory.stat": f"anon {2 * GB}\nfile {3 * GB}"}, 4),
        (V2 | {"cg/memory.high": 2 * GB}, 2),
        (V2 | {"cg/pod/task/memory.max": GB // 2}, 1),
        (V1 | {"cg/cpu/cpu.cfs_quota_us": -1, "cg/cpu/cpu.cfs_period_us": 100000}, 16),
        (V1 | {"cg/cpu/cpu.cfs_quota_us": 200000, "cg/cpu/cpu.cfs_period_us": 100000}, 2),
        (V1 | {"cg/memory/memory.limit_in_bytes": 9223372036854771712}, 16),
        (V1 | {"cg/memory/memory.limit_in_bytes": 8 * GB, "cg/memory/memory.stat": f"rss 1\ntotal_rss {3 * GB}"}, 5),
    ],
)
def test_there_is_a_worker_for_each_core_and_gigabyte_that_the_container_may_use(tmp_path, monkeypatch, files, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)), raising=False)
    for name, text in ({"proc/meminfo": f"MemAvailable: {64 * 2**20} kB"} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")

    assert worker_count(tmp_path) == count


@pytest.fixture
def pool():
    yield (pool := Pool(2))
    pool.close()


def endless(path):
    """A task that writes its process's id, and then never ends."""
    code = f"import os, time; open('{path}.new', 'w').write(str(os.getpid())); os.rename('{path}.new', '{path}')"
    return partial(exec, f"{code}; time.sleep({LONG})")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def started(path):
    wait_for(path.exists)
    return int(path.read_text())


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_work_stays_in_the_calling_process_unless_workers_pay(pool):
    assert pool.run([os.getpid] * 4, 0.1) + pool.run([os.getpid], 2) == [os.getpid()] * 5
    assert os.getpid() not in pool.run([os.getpid] * 4, 2)


def test_threads_share_the_workers_and_get_their_own_results_in_order(pool):
    def run(base):
        return pool.run([os.getpid, *(partial(pow, base, power) for power in range(9))], LONG)

    with ThreadPoolExecutor(5) as threads:
        answers = list(threads.map(run, range(5)))

    assert [powers for _, *powers in answers] == [[base**power for power in range(9)] for base in range(5)]
    pids = {pid for pid, *_ in answers} | set(pool.run([os.getpid] * 2, LONG))
    assert len(pids) == 2
    pool.close()
    assert all(map(has_ended, pids))


def test_a_worker_that_is_killed_fails_only_its_task(pool):
    killed, exited, *rest = pool.run(
        [partial(signal.raise_signal, signal.SIGKILL), partial(os._exit, 3), *[partial(abs, -1)] * 3], LONG
    )

    assert killed == Died("its worker process was killed, most likely for lack of memory")
    assert (exited, rest) == (Died("its worker process ended with the exit code 3"), [1, 1, 1])


def test_the_temporary_files_of_a_killed_worker_are_removed(pool):
    (spilled,) = pool.run([tempfile.mkdtemp], LONG)
    assert os.path.exists(spilled)

    pool.run([partial(signal.raise_signal, signal.SIGKILL)], LONG)

    assert not os.path.exists(spilled)


def test_a_worker_that_died_while_idle_is_replaced(pool):
    (pid,) = pool.run([os.getpid], LONG)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: has_ended(pid) and psutil.Process(pid).num_threads() == 1)

    assert pool.run([partial(abs, -1)], LONG) == [1]


def test_workers_end_with_their_fork_server_and_another_takes_its_place(pool, tmp_path):
    (server,) = pool.run([os.getppid], LONG)
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(pool.run, [endless(tmp_path / "pid")], LONG)
        pid = started(tmp_path / "pid")

        os.kill(server, signal.SIGKILL)

        assert running.result() == [Died("its worker process was killed, most likely for lack of memory")]
    wait_for(lambda: has_ended(pid))
    assert pool.run([partial(abs, -1)] * 2, LONG) == [1, 1]


def test_workers_start_with_pyarrow_imported_by_one_server(pool):
    code = "'pyarrow.parquet' in __import__('sys').modules, __import__('os').getppid()"

    (first, second) = pool.run([partial(eval, code)] * 2, LONG)

    assert first == second == (True, first[1])
    pool.close()
    assert has_ended(first[1])


def test_a_tasks_error_is_raised_once_the_other_tasks_have_been_ended(pool, tmp_path):
    failing = f"import os, time\nwhile not os.path.exists('{tmp_path}/pid'): time.sleep(0.01)\n1 / 0"

    with pytest.raises(ZeroDivisionError):
        pool.run([endless(tmp_path / "pid"), partial(exec, failing)], LONG)

    assert has_ended(started(tmp_path / "pid"))
    assert pool.run([partial(abs, -1)] * 2, LONG) == [1, 1]


def test_closing_ends_the_work_of_other_threads(pool, tmp_path):
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(pool.run, [endless(tmp_path / "pid")], LONG)
        pid = started(tmp_path / "pid")

        pool.close()

        assert has_ended(pid)
        assert "the run has ended" in str(running.exception())


UNGUARDED = """
import multiprocessing, pathlib, pickle, signal, sys
from airflow_provider_layout.runners.local.pool import Pool
print("started", flush=True)
signal.signal(signal.SIGINT, signal.default_int_handler)
multiprocessing.current_process().daemon = True  # As in Celery.
try:
    Pool(2).run(pickle.loads(bytes.fromhex(sys.argv[1])), 3600)
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=["killed", "Ctrl-C"])
def test_workers_end_with_a_daemonic_script_that_has_no_main_guard(tmp_path, ending):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    tasks = pickle.dumps([endless(tmp_path / name) for name in "ab"]).hex()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, script, tasks], text=True, start_new_session=True, **pipes) as parent:
        try:
            pids = [started(tmp_path / name) for name in "ab"]
            assert parent.stdout.readline() == "started\n"
            if ending == signal.SIGINT:
                os.killpg(parent.pid, ending)
                assert parent.stdout.readline() == "interrupted\n"
            else:
                parent.kill()
                wait_for(lambda: all(map(has_ended, pids)))
            assert all(map(has_ended, pids))
            assert parent.communicate() == ("", "")
        finally:
            parent.kill()


def test_a_worker_imports_nothing_from_the_current_directory(pool, tmp_path, monkeypatch):
    (tmp_path / "tempfile.py").write_text("raise SystemExit(1)")
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    monkeypatch.chdir(tmp_path)
    assert pool.run([os.getcwd], seconds=60) == [str(tmp_path)]


@pytest.mark.parametrize("seconds", [0, LONG])
def test_each_result_is_delivered_once_with_its_tasks_position(seconds):
    pool, delivered = Pool(2), []
    try:
        results = pool.run([partial(pow, n, 2) for n in range(5)], seconds, lambda *item: delivered.append(item))
    finally:
        pool.close()
    assert sorted(delivered) == list(enumerate(results)) == [(n, n * n) for n in range(5)]
