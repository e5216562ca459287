"""One process of the pool, as the pool sees it and from within."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

from airflow_provider_layout.runners.local.fork_server import WATCH_SECONDS, ForkServer


class Worker:
    def __init__(self, server: ForkServer) -> None:
        self._server = server
        self._code: int | None = None
        self._connection, theirs = Pipe()
        with theirs:
            self._number = server.fork(theirs.fileno())

    @property
    def is_alive(self) -> bool:
        """Of one that has no task, whose connection can be read only once it has ended."""
        return self._code is None and not self._connection.poll()

    def fileno(self) -> int:
        """It can be read once the task has ended, or the process."""
        return self._connection.fileno()

    def start(self, task: Callable[[], Any]) -> None:
        message = pickle.dumps(task)
        try:
            self._connection.send_bytes(message)
        except OSError:
            self.kill()

    def outcome(self) -> tuple[Any, Exception | None] | None:
        """What the task returned, and what it raised. None if the process ended first."""
        try:
            message = self._connection.recv_bytes()
        except (EOFError, OSError):
            return None
        value, error = pickle.loads(message)
        return value, error

    def cause_of_death(self) -> str:
        code = self.kill()
        if code == -signal.SIGKILL:
            return "its worker process was killed, most likely for lack of memory"
        ending = f"the signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"the exit code {code}"
        return f"its worker process ended with {ending}"

    def kill(self) -> int:
        """Returns its exit code."""
        if self._code is None:
            self._code = self._server.end(self._number)
        return self._code

    def close(self) -> None:
        """Once this returns, the process writes no more."""
        self.kill()
        with contextlib.suppress(OSError), self._connection:
            while os.read(self.fileno(), 2**16):  # If the server was killed, only this shows the worker's end.
                pass


def serve(descriptor: int, server: int, temporary: str) -> None:
    threading.Thread(target=_exit_with, args=[server], daemon=True).start()
    os.mkdir(temporary)
    tempfile.tempdir = temporary
    gc.set_threshold(20_000)
    gc.enable()
    connection = Connection(descriptor)
    while True:
        connection.send_bytes(_run(connection.recv_bytes()))


def _run(message: bytes) -> bytes:
    try:
        return pickle.dumps((pickle.loads(message)(), None))
    except Exception as error:
        try:
            pickle.loads(answer := pickle.dumps((None, error)))
        except Exception:
            return pickle.dumps((None, RuntimeError("".join(traceback.format_exception(error)))))
        return answer


def _exit_with(server: int) -> None:
    while os.getppid() == server:
        time.sleep(WATCH_SECONDS)
    os._exit(1)
