"""The library's client, with a limit on the time of each call, and with the errors that a store raises."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from hdfs_native import Client

from airflow_provider_layout.model.errors import NeedsSpark, describe
from airflow_provider_layout.model.rewriting import ArrowAccess
from airflow_provider_layout.stores.hadoop_conf import seconds
from airflow_provider_layout.stores.hdfs.settings import URL

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_TIMEOUT_SECONDS = 60
_REMOTE = re.compile(r'(?:Fatal)?RPCError\("[\w.$]*?(\w+)", "(.*?)(?:\\n|"\)$)', re.DOTALL)
_OF_LOGGING_IN = ("GSSAPIError", "SASLError", "NoSASLMechanism", 'FatalRPCError("org.apache.hadoop.security.')


class NotEmpty(OSError):
    """A directory has something in it."""


class NoAcls(OSError):
    """The NameNode has ACLs turned off."""


_ERRORS: dict[str, type[OSError]] = {
    "AccessControlException": PermissionError,
    "ParentNotDirectoryException": NotADirectoryError,
    "PathIsNotEmptyDirectoryException": NotEmpty,
}
_connections: dict[tuple[int, ArrowAccess], Connection] = {}


def connect(access: ArrowAccess) -> Connection:
    """One for each process, since a client has threads and a socket of its own."""
    key = (os.getpid(), access)
    if key not in _connections or _connections[key].is_stuck:
        _connections[key] = Connection(access)
    return _connections[key]


def settle(outcome: Future[T], work: Callable[[], T]) -> None:
    """The target of a thread that nobody joins."""
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)


class _Caller(threading.Thread):
    """The library would wait for a silent NameNode for ever, and cannot be interrupted, so only these call it."""

    since: float | None = None
    """When the call that is under way began."""
    is_overdue = False
    parent: threading.Thread | None = None
    """The thread that it works for."""

    @property
    def is_given_up(self) -> bool:
        return self.is_overdue or (isinstance(self.parent, _Caller) and self.parent.is_given_up)


class Connection:
    def __init__(self, access: ArrowAccess) -> None:
        self.root = access.root
        self.settings = {name: str(value) for name, value in access.options}
        self._seconds = seconds(self.settings.get("ipc.client.rpc-timeout.ms"), _TIMEOUT_SECONDS)
        self._overdue: list[_Caller] = []
        self._has_answered = False
        self.client = self._call(partial(Client, self.settings[URL], self.settings))  # It connects when it is asked.

    @property
    def is_stuck(self) -> bool:
        return any(caller.is_alive() for caller in self._overdue)

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        result = self._call(partial(function, *args, **kwargs))
        self._has_answered = True
        return result

    def each(self, work: Callable[[T], R], items: Sequence[T], threads: int) -> tuple[R, ...]:
        """As `Store.each`. Its threads make their calls themselves: a new thread would cost more than each call."""
        waiting, results, ending = iter(range(len(items))), dict[int, R](), threading.Event()

        def drain() -> None:
            try:
                while not ending.is_set() and (index := next(waiting, None)) is not None:
                    results[index] = work(items[index])
            finally:
                ending.set()

        watch = partial(self._watch, parent=threading.current_thread())
        with ThreadPoolExecutor(threads) as pool:
            try:
                tuple(pool.map(watch, [drain] * min(threads, len(items))))
            finally:
                ending.set()
        return tuple(results[index] for index in range(len(items)))

    def _call(self, function: Callable[[], T]) -> T:
        if not isinstance(caller := threading.current_thread(), _Caller):
            return self._watch(partial(self._call, function))
        if self.is_stuck or caller.is_given_up:  # Or each step of tidying up would wait as long again.
            raise self._silence()
        caller.since = time.monotonic()
        try:
            return function()
        except BaseException as error:  # A panic in the library is no `Exception`.
            raise self._translated(error) from None
        finally:
            caller.since = None

    def _watch(self, work: Callable[[], T], parent: threading.Thread | None = None) -> T:
        """Wait for work in a thread of its own, unless one of its calls takes too long."""
        outcome: Future[T] = Future()
        caller = _Caller(target=settle, args=[outcome, work], name="layout-hdfs", daemon=True)
        caller.parent = parent
        caller.start()
        waited = 0.0
        while waited < self._seconds:
            caller.join(self._seconds - waited)
            if outcome.done():
                return outcome.result()
            waited = time.monotonic() - since if (since := caller.since) else 0.0
        caller.is_overdue = True
        self._overdue.append(caller)
        raise self._silence()

    def _silence(self) -> OSError:
        return OSError(f"{self.root} did not answer within {self._seconds:g} s")

    def _translated(self, error: BaseException) -> Exception:
        text = str(error)
        if isinstance(error, NeedsSpark):
            return error
        if isinstance(error, NotImplementedError) or text.startswith("UnsupportedErasureCodingPolicy"):
            return NeedsSpark(f"only Hadoop's client can use a feature of its files: {describe(error)}")
        # Once it has worked, a failed login is a fault like any other, such as a ticket that is being renewed.
        if text.startswith(_OF_LOGGING_IN) and not self._has_answered:
            return NeedsSpark(f"this process cannot log in to {self.root}")
        if remote := _REMOTE.match(text):
            name, message = remote.groups()
            kind = NoAcls if name == "AclException" and "disabled" in message else _ERRORS.get(name, OSError)
            return kind(f"{self.root}: {message}")
        # Only the NameNode's word counts: a missing file on this machine must not pass for one on HDFS.
        is_remote = isinstance(error, FileNotFoundError | FileExistsError) and "os error" not in text
        return (type(error) if is_remote else OSError)(f"{self.root}: {describe(error)}")  # type: ignore[return-value]
