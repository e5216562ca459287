"""The two rules of a hierarchical namespace that Azurite lacks, for the requests of this process.

A write makes the directories above its blob, and a directory cannot be deleted while something is in it.
"""

import contextlib
import threading
from pathlib import PurePosixPath

from azure.core.exceptions import HttpResponseError
from azure.storage.blob import BlobClient


def imitate(monkeypatch, container):
    made, lock = set(), threading.Lock()
    upload, delete = BlobClient.upload_blob, BlobClient.delete_blob

    def with_directories(write):
        def send(blob, *arguments, **options):
            with lock:
                for name in {str(above) for above in PurePosixPath(blob.blob_name).parents[:-1]} - made:
                    with contextlib.suppress(HttpResponseError):  # An earlier test has made it.
                        upload(container.get_blob_client(name), b"", metadata={"hdi_isfolder": "true"})
                    made.add(name)
            return write(blob, *arguments, **options)

        return send

    def delete_if_empty(blob, **options):
        with lock:
            if blob.blob_name in made and any(container.list_blob_names(name_starts_with=blob.blob_name + "/")):
                (error := HttpResponseError()).error_code = "DirectoryIsNotEmpty"
                raise error
            made.discard(blob.blob_name)
        return delete(blob, **options)

    for method in ("upload_blob", "start_copy_from_url"):
        monkeypatch.setattr(BlobClient, method, with_directories(getattr(BlobClient, method)))
    monkeypatch.setattr(BlobClient, "delete_blob", delete_if_empty)
