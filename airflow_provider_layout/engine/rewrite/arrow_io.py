"""pyarrow's way to storage, from an executor."""

from __future__ import annotations

import os
from typing import Any

import pyarrow as pa

OLDEST_PYARROW = 27
"""The oldest that is tested. What a writer keeps of a file changes from release to release."""


def obstacle(location: str) -> str | None:
    """Why the fast path cannot work on a location from here."""
    if int(pa.__version__.partition(".")[0]) < OLDEST_PYARROW:
        return f"the executors have pyarrow {pa.__version__}, which is older than {OLDEST_PYARROW}"
    if not location.startswith("file:"):
        return f"pyarrow cannot open {location.partition(':')[0]}: locations"
    return None


def open_input(location: str) -> Any:
    return pa.OSFile(_path(location))


def open_output(location: str) -> Any:
    return pa.OSFile(_path(location), "wb")


def sync(location: str) -> None:
    with open(_path(location), "rb") as stream:
        os.fsync(stream.fileno())


def _path(location: str) -> str:
    return location.removeprefix("file:")
