"""pyarrow's ORC reader on a file in memory: in this process, or in one of its own.

Older releases let a C++ exception escape when a stream is damaged, which aborts the process.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import signal
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.orc

_REQUEST = struct.Struct("<qqq")  # The size of the file and of the columns' names, and the rows in a batch.
_DONE, _UNDECODABLE = b".", 3
_idle: list[_Child] = []


def schema(file: Any) -> Any:
    return pyarrow.orc.ORCFile(pa.BufferReader(file)).schema


def batches(file: Any, rows: int | None, names: Sequence[str] | None = None) -> Iterator[Any]:
    """With no number of `rows`, all are decoded at once. Only then can `names` choose among the columns."""
    if not rows:
        yield from pyarrow.orc.ORCFile(pa.BufferReader(file)).read(names).to_batches()
        return
    from pyarrow import dataset  # It imports pandas, wherever that is installed.

    fragment = dataset.OrcFileFormat().make_fragment(file)
    yield from fragment.to_batches(batch_size=rows, batch_readahead=1, fragment_readahead=1, use_threads=False)


def batches_apart(file: Any, rows: int | None, names: Sequence[str] | None = None) -> Iterator[Any]:
    """As `batches`, by a child process. It raises `ValueError` if the file is the end of that."""
    try:
        child = _idle.pop()
    except IndexError:
        child = _Child()
    try:
        yield from child.batches(file, rows, names)
    except BaseException:
        child.close()
        raise
    _idle.append(child)


class _Child:
    """It ends when its input does, and so with its parent."""

    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        command = [sys.executable, "-c", f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m._serve()"]
        self._process: Any = subprocess.Popen(
            [*command, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
        )

    def batches(self, file: Any, rows: int | None, names: Sequence[str] | None) -> Iterator[Any]:
        listed = json.dumps(names).encode()
        with contextlib.suppress(OSError, pa.ArrowInvalid):  # What a pipe's early end raises.
            self._process.stdin.write(_REQUEST.pack(file.size, len(listed), rows or 0) + listed)
            self._process.stdin.write(file)
            self._process.stdin.flush()
            yield from pa.ipc.open_stream(self._process.stdout)
            if self._process.stdout.read(1) == _DONE:
                return
        self._process.communicate()
        self._errors.seek(0)
        cause = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2].strip()
        if self._process.returncode in (_UNDECODABLE, -signal.SIGABRT, -signal.SIGSEGV):
            raise ValueError(cause.removeprefix("what():").strip() or "it crashes pyarrow's reader")
        raise RuntimeError(f"the process that decodes ORC ended with status {self._process.returncode}: {cause}")

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process, self._errors:
            self._process.kill()


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


def _serve() -> None:
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    while header := requests.read(_REQUEST.size):
        size, listed, rows = _REQUEST.unpack(header)
        names = json.loads(requests.read(listed))
        try:
            _answer(pa.py_buffer(requests.read(size)), rows, names, answers)
        except (OSError, pa.ArrowException) as error:
            print(error, file=sys.stderr, flush=True)
            os._exit(_UNDECODABLE)
        pa.default_memory_pool().release_unused()


def _answer(file: Any, rows: int, names: Sequence[str] | None, answers: Any) -> None:
    chosen = pa.schema([field for field in schema(file) if names is None or field.name in names])
    with pa.ipc.new_stream(answers, chosen) as writer:
        for batch in batches(file, rows, names):
            writer.write_batch(batch if names is None else batch.select(chosen.names))
    answers.write(_DONE)
    answers.flush()
