"""Copies of large files that are made before the fence, and appear behind it.

Deleting its source stops a paused run's late copy, but not its late completion of an upload. So each upload has a
record beside its source's directory, written before any part is copied. Whoever deletes the sources and then aborts the
uploads on record has stopped all that could be completed, and needs no right to list uploads.
"""

from __future__ import annotations

import json
import logging
import re
import uuid
from collections.abc import Callable

from airflow_provider_layout.model.table import File
from airflow_provider_layout.stores.objects.errors import ConditionFailed
from airflow_provider_layout.stores.s3.bucket import Bucket
from airflow_provider_layout.stores.s3.client import Copy
from airflow_provider_layout.stores.s3.copying import Upload, abort, copy_parts
from airflow_provider_layout.stores.s3.errors import NoUpload

log = logging.getLogger(__name__)

MIN_BYTES = 8 * 2**20
"""A smaller file is copied about as fast as an upload is completed."""
_RECORD_NAME = re.compile("[0-9a-f]{32}")


class Uploads:
    def __init__(self, locate: Callable[[str], tuple[Bucket, str]]) -> None:
        """`locate` gives a location's bucket and key, in whichever scheme a run has spelled it."""
        self._locate = locate
        self._ready: dict[tuple[str, File], Upload] = {}
        self._may_abort: dict[Bucket, bool] = {}

    def start(self, name: str, source: str, target: str) -> None:
        """Copy a file's parts between two directories. If that fails, its move copies it whole, or reports why not."""
        (origin, source_key), (bucket, key) = self._locate(f"{source}/{name}"), self._locate(f"{target}/{name}")
        keeper, records = self._records(source)

        def record(upload: str) -> None:
            content = json.dumps({"location": f"{target}/{name}", "upload": upload}).encode()
            keeper.put(records + uuid.uuid4().hex, content, only_if_new=False)

        try:
            head = origin.head(source_key)
            # No condition, which SeaweedFS would fail. `complete` is told what the source is by then.
            copy = bucket.copy_of(origin, head, key, None, in_parts=True)
            if not bucket.may_garble(head) and self._can_be_aborted(bucket, copy):
                self._ready[f"{target}/{name}", head.file] = copy_parts(bucket.client, copy, head.file.size, record)
        except OSError as error:
            log.debug("%s/%s is not copied ahead: %s", source, name, error)

    def complete(self, source: File, target: str) -> bool:
        """False if there is no upload of this very file. A committer aborts all that it finds in its directory."""
        if (upload := self._ready.pop((target, source), None)) is None:
            return False
        try:
            upload.complete()
        except NoUpload:
            return False
        except ConditionFailed as error:
            raise FileExistsError(f"{target} exists") from error
        return True

    def abort_all(self, source: str) -> None:
        """Those that any run has started from a directory. What others have put among the records is ignored."""
        keeper, records = self._records(source)
        keys = [e.name for e in keeper.list(records).objects if _RECORD_NAME.fullmatch(e.name.removeprefix(records))]
        for key in keys:
            if record := _parsed(keeper.get(key, None)):
                location, upload = record
                bucket, target = self._locate(location)
                abort(bucket.client, target, upload)
        keeper.delete(dict.fromkeys(keys))

    def _records(self, source: str) -> tuple[Bucket, str]:
        return self._locate(f"{source}.uploads/")

    def _can_be_aborted(self, bucket: Bucket, copy: Copy) -> bool:
        """Tried on an empty upload. One that could not be aborted would keep a swap from being called off."""
        if bucket not in self._may_abort:
            upload = bucket.client.start_upload(copy)
            try:
                abort(bucket.client, copy.key, upload)
                self._may_abort[bucket] = True
            except OSError:
                self._may_abort[bucket] = False
        return self._may_abort[bucket]


def _parsed(content: bytes) -> tuple[str, str] | None:
    """A record's location and upload. An object is written whole, so what does not parse was never a record."""
    try:
        record = json.loads(content)
        return str(record["location"]), str(record["upload"])
    except (ValueError, LookupError, TypeError):
        return None
