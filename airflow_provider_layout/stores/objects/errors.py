"""What an object store's failures mean, and which of them are waited out."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 120.0
"""A store throttles a prefix until it has scaled up, which takes far longer than an SDK's own retries."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0


class ConditionFailed(OSError):
    """The object was not as the request required."""


class Busy(OSError):
    """The request was throttled, or met another for the same key. It says nothing about the object."""


class Archived(OSError):
    """The object cannot be read or copied until it has been restored."""


BY_STATUS: dict[int, type[OSError]] = {
    403: PermissionError,
    404: FileNotFoundError,
    412: ConditionFailed,
    429: Busy,
    503: Busy,
}


def patiently(request: Callable[[], T]) -> T:
    """Send a request until the store is no longer busy, or for `PATIENCE_SECONDS`."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, _FIRST_PAUSE_SECONDS
    while True:
        try:
            return request()
        except Busy:
            if time.monotonic() >= deadline:
                raise
        time.sleep(random.uniform(pause / 2, pause))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
