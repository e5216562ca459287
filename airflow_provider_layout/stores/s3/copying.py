"""Copies an object: whole, or in parts, which show only once their upload is completed."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from airflow_provider_layout.stores.objects.client import THREADS
from airflow_provider_layout.stores.objects.errors import patiently
from airflow_provider_layout.stores.s3.client import Client, Copy
from airflow_provider_layout.stores.s3.errors import NoUpload

_MAX_COPY_BYTES, _MAX_PARTS = 5 * 2**30, 10_000  # S3's limits.
_PART_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Upload:
    """A copy that lacks only its last request, whose time does not depend on the object's size."""

    client: Client
    copy: Copy
    id: str
    etags: tuple[str, ...]

    def complete(self) -> None:
        patiently(lambda: self.client.complete_upload(self.copy, self.id, self.etags))


def needs_parts(size: int) -> bool:
    return size > _MAX_COPY_BYTES


def send_copy(client: Client, copy: Copy, size: int) -> None:
    if not needs_parts(size):
        patiently(lambda: client.copy(copy))
        return
    upload = copy_parts(client, copy, size)
    try:
        upload.complete()
    except OSError:
        _give_up(client, copy.key, upload.id)
        raise


def copy_parts(client: Client, copy: Copy, size: int, record: Callable[[str], None] = lambda _: None) -> Upload:
    """`record` gets the upload's id before any part is copied."""
    upload, step = patiently(lambda: client.start_upload(copy)), max(_PART_BYTES, math.ceil(size / _MAX_PARTS))
    spans = [range(first, min(first + step, size)) for first in range(0, size, step)]

    def copy_part(number: int, span: range) -> str:
        return patiently(lambda: client.copy_part(copy, upload, number, span))

    try:
        record(upload)
        with ThreadPoolExecutor(THREADS) as pool:
            return Upload(client, copy, upload, tuple(pool.map(copy_part, range(1, len(spans) + 1), spans)))
    except OSError:
        _give_up(client, copy.key, upload)
        raise


def abort(client: Client, key: str, upload: str) -> None:
    """Abort an upload, unless it has ended."""
    with contextlib.suppress(NoUpload):
        patiently(lambda: client.abort_upload(key, upload))


def _give_up(client: Client, key: str, upload: str) -> None:
    with contextlib.suppress(OSError):  # The first error is the one to report.
        client.abort_upload(key, upload)
