"""What S3's failures mean, and which of them are waited out."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 120.0
"""S3 throttles a prefix until it has scaled up, which takes far longer than the SDK's own five retries."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0


class ConditionFailed(OSError):
    """The object was not as the request required."""


class Busy(OSError):
    """The request was throttled, or met another for the same key. It says nothing about the object."""


class Archived(OSError):
    """The object cannot be read or copied until S3 has restored it."""


class NoUpload(OSError):
    """The upload was completed or aborted."""


class Unimplemented(OSError):
    """A server that is not Amazon's lacks the feature."""


_BY_STATUS: dict[int, type[OSError]] = {
    403: PermissionError,
    404: FileNotFoundError,
    409: Busy,
    412: ConditionFailed,
    429: Busy,
    501: Unimplemented,
    503: Busy,
}
# A missing bucket is a wrong address, and must never pass for a missing partition.
_BY_CODE: dict[str | None, type[OSError]] = {"NoSuchBucket": OSError, "NoSuchUpload": NoUpload}


def error_for(location: str, status: int, code: str | None, message: str) -> OSError:
    """What a client raises, given the HTTP status and S3's error code. The status is 0 if S3 gave no answer."""
    if code == "InvalidObjectState":
        return Archived(f"{location} is archived, and must be restored with S3's RestoreObject first")
    kind = _BY_CODE.get(code) or _BY_STATUS.get(status, OSError)
    return kind(f"{location}: {message}")


def patiently(request: Callable[[], T]) -> T:
    """Send a request until S3 is no longer busy, or for `PATIENCE_SECONDS`."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, _FIRST_PAUSE_SECONDS
    while True:
        try:
            return request()
        except Busy:
            if time.monotonic() >= deadline:
                raise
        time.sleep(random.uniform(pause / 2, pause))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
