"""An S3 client whose bucket is a dict, for what no server can be made to do at the right moment."""

import hashlib
import itertools
import threading
from typing import NamedTuple

from airflow_provider_layout.model.table import Entry, File
from airflow_provider_layout.stores.objects.client import Head, Page
from airflow_provider_layout.stores.s3.client import Client
from airflow_provider_layout.stores.s3.errors import error_for

PAGE_SIZE = 3


class Stored(NamedTuple):
    head: Head
    content: bytes
    tags: dict


class MemoryClient(Client):
    encryption = ""

    def __init__(self, root):
        self.root, self.name = root, root.partition("://")[2]
        self.objects, self.uploads = {}, {}
        self._clock = itertools.count(1)
        self._lock = threading.RLock()

    def list(self, prefix, *, flat, size, token):
        found = {}
        with self._lock:
            for key in (key for key in self.objects if key.startswith(prefix)):
                level, slash, _ = key.removeprefix(prefix).partition("/")
                if slash and not flat:
                    found[f"{prefix}{level}/"] = None
                else:
                    found[key] = Entry(self.head(key).file, access="STANDARD")
        left = sorted(name for name in found if name > (token or ""))
        names = left[: size or PAGE_SIZE]
        objects, prefixes = [found[name] for name in names if found[name]], [name for name in names if not found[name]]
        return Page(objects, prefixes, names[-1] if names != left else None)

    def head(self, key):
        return self.stored(key).head

    def tags(self, key):
        return self.stored(key).tags

    def get(self, key, limit):
        return self.stored(key).content[:limit]

    def put(self, key, content, *, only_if_new, metadata=(), tags=()):
        with self._lock:
            if only_if_new and key in self.objects:
                raise error_for(key, 412, "PreconditionFailed", "the key is taken")
            file = File(key, len(content), next(self._clock) * 10**9, f'"{hashlib.sha1(content).hexdigest()}"')
            self.objects[key] = Stored(Head(file, dict(metadata)), content, dict(tags))

    def copy(self, copy):
        source = copy.source.stored(copy.source_key, copy.source_etag)
        tags = copy.tags or source.tags
        self.put(copy.key, source.content, only_if_new=copy.only_if_new, metadata=copy.metadata, tags=tags)

    def start_upload(self, copy):
        self.uploads[upload := str(next(self._clock))] = {}
        return upload

    def copy_part(self, copy, upload, number, span):
        content = copy.source.stored(copy.source_key, copy.source_etag).content
        self._parts(upload)[str(number)] = content[span.start : span.stop]
        return str(number)

    def complete_upload(self, copy, upload, etags):
        content = b"".join(self._parts(upload)[etag] for etag in etags)
        self.put(copy.key, content, only_if_new=copy.only_if_new, metadata=copy.metadata, tags=copy.tags)
        del self.uploads[upload]

    def abort_upload(self, key, upload):
        self._parts(upload)
        del self.uploads[upload]

    def delete(self, key, etag):
        if self.delete_many({key: etag}):
            raise error_for(key, 412, "PreconditionFailed", "the object has changed")

    def delete_many(self, etags):
        failed = {}
        with self._lock:
            for key in etags.keys() & self.objects.keys():
                if etags[key] in (None, self.head(key).file.etag):
                    del self.objects[key]
                else:
                    failed[key] = "PreconditionFailed"
        return failed

    def arrow_access(self):
        return "pyarrow cannot open a dict"

    def _parts(self, upload):
        if upload not in self.uploads:
            raise error_for(upload, 404, "NoSuchUpload", "there is no such upload")
        return self.uploads[upload]

    def stored(self, key, etag=None):
        if (stored := self.objects.get(key)) is None:
            raise error_for(key, 404, "NoSuchKey", "there is no such key")
        if etag not in (None, stored.head.file.etag):
            raise error_for(key, 412, "PreconditionFailed", "the object has changed")
        return stored
