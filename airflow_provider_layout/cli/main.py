"""The command's entry point. Start-up is most of a small run, so this comes before the imports."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import sys
import threading
from collections.abc import Sequence

from airflow_provider_layout.runners.local.fork_server import REWRITING, started_early


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _collect_less_garbage()
        return _unless_held_up(main(sys.argv[1:]))
    with started_early() if argv and argv[0] in REWRITING else contextlib.nullcontext():
        from airflow_provider_layout.cli.command import run

        return run(argv)


def _unless_held_up(status: int) -> int:
    """Ends the process here if Python would wait only for threads that have nothing left to do."""
    from airflow_provider_layout.stores.hdfs import CLOSER

    if {thread.name for thread in threading.enumerate() if not thread.daemon} == {"MainThread", CLOSER}:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    return status


def _collect_less_garbage() -> None:
    """A short run is mostly imports, whose objects the collector would search again and again, and at the exit."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
