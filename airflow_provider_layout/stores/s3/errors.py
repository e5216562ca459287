"""What S3's failures mean."""

from __future__ import annotations

from airflow_provider_layout.stores.objects.errors import BY_STATUS, Archived, Busy


class NoUpload(OSError):
    """The upload was completed or aborted."""


class Unimplemented(OSError):
    """A server that is not Amazon's lacks the feature."""


_BY_STATUS = BY_STATUS | {409: Busy, 501: Unimplemented}
# A missing bucket is a wrong address, and must never pass for a missing partition.
_BY_CODE: dict[str | None, type[OSError]] = {"NoSuchBucket": OSError, "NoSuchUpload": NoUpload}


def error_for(location: str, status: int, code: str | None, message: str) -> OSError:
    """What a client raises, given the HTTP status and S3's error code. The status is 0 if S3 gave no answer."""
    if code == "InvalidObjectState":
        return Archived(f"{location} is archived, and must be restored with S3's RestoreObject first")
    kind = _BY_CODE.get(code) or _BY_STATUS.get(status, OSError)
    return kind(f"{location}: {message}")
