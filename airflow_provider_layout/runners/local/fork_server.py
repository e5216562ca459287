"""The process that imports pyarrow once, and forks a run's workers.

It is a new interpreter that imports only this package, and has no threads. `multiprocessing` would fork a parent that
has threads, or run the user's script again. Neither it nor loky starts from a daemonic process, or ends a busy worker
whose parent died. This module imports little, since the command starts the server before anything else.
"""

from __future__ import annotations

import contextlib
import gc
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from airflow_provider_layout.runners.local.limits import worker_count

# Ctrl-C reaches the whole process group, and is for the parent to answer.
_PROGRAM = f"""
import sys; sys.path[:] = sys.argv[4:]
import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)
import gc; gc.disable()
from {__name__} import serve; serve(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
"""
_PRELOADED = (f"{__package__}.tasks", "airflow_provider_layout.formats.parquet.arrow.adapter")
_NUMBER = struct.Struct("i")
WATCH_SECONDS = 0.05

REWRITING = ("compact", "rebucket", "maintain")
"""The operations for which a server is started before any work is known."""

_spare: list[ForkServer] = []


class ForkServer:
    """Workers go by numbers, since only the server can tell that a process's id has not passed to another."""

    def __init__(self) -> None:
        # A sort that is killed cannot remove what it has spilled.
        self._temporary = tempfile.TemporaryDirectory(prefix="airflow-layout-", ignore_cleanup_errors=True)
        self._socket, theirs = socket.socketpair()
        self._lock = threading.Lock()
        self._count = 0
        arguments = map(str, (theirs.fileno(), os.getpid(), self._temporary.name, *_module_path()))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy would start a thread for each core of the host.
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, descriptor: int) -> int:
        """The number of a worker that will serve this connection. If there can be none, the connection just ends."""
        with self._lock:
            self._count += 1
            with contextlib.suppress(OSError):
                socket.send_fds(self._socket, [_NUMBER.pack(self._count)], [descriptor])
            return self._count

    def end(self, number: int) -> int:
        """Kill a worker. Returns its exit code, or the server's if that has ended, as its workers then do."""
        with self._lock:
            with contextlib.suppress(OSError, struct.error):
                self._socket.sendall(_NUMBER.pack(number))
                while True:  # An interrupted call may have left its answer.
                    answered, code = struct.unpack("ii", self._socket.recv(2 * _NUMBER.size, socket.MSG_WAITALL))
                    if answered == number:
                        return int(code)
            return self._process.wait()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()
        self._temporary.cleanup()


def pays_to_start_early() -> bool:
    return "pyarrow" not in sys.modules and worker_count() > 1


@contextlib.contextmanager
def started_early() -> Iterator[None]:
    """Has a server import while the caller does. The first pool to ask gets it."""
    if pays_to_start_early():
        with contextlib.suppress(OSError):  # A run that needs one will say why there is none.
            _spare.append(ForkServer())
    try:
        yield
    finally:
        while _spare:
            _spare.pop().close()


def take_or_start() -> ForkServer:
    return _spare.pop() if _spare else ForkServer()


def serve(descriptor: int, parent: int, temporary: str) -> None:
    from multiprocessing.connection import wait

    from airflow_provider_layout.runners.local import worker

    for name in _PRELOADED:
        with contextlib.suppress(ImportError):  # The task that needs it will say so.
            import_module(name)
    gc.freeze()  # Or each worker's collector would copy every page that these objects are on.
    channel, server, workers = socket.socket(fileno=descriptor), os.getpid(), dict[int, int]()

    def end(number: int) -> int:
        if not (pid := workers.pop(number, None)):
            return 0
        os.kill(pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        shutil.rmtree(f"{temporary}/{number}", ignore_errors=True)
        return code

    try:
        # Linux's own signal for a parent's death comes when the thread that started this ends, which may be earlier.
        while os.getppid() == parent:
            if not wait([channel], WATCH_SECONDS):
                continue
            message, descriptors, _, _ = socket.recv_fds(channel, _NUMBER.size, 1)
            if not message:
                break
            (number,) = _NUMBER.unpack(message)
            if not descriptors:
                channel.sendall(struct.pack("ii", number, end(number)))
            elif pid := os.fork():
                workers[number] = pid
                os.close(descriptors[0])
            else:
                try:
                    channel.close()
                    worker.serve(descriptors[0], server, f"{temporary}/{number}")
                finally:
                    os._exit(1)
    except ConnectionError:
        pass
    finally:
        for number in list(workers):
            end(number)
    shutil.rmtree(temporary, ignore_errors=True)


def _module_path() -> list[str]:
    """Without the current directory, which may have changed since this process imported from it."""
    places, own = [*filter(os.path.isabs, sys.path)], str(Path(__file__).absolute().parents[3])
    return places if own in places else [own, *places]
