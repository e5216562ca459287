"""A store of objects, where there are no directories and a move is a copy and a delete."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import re
import threading
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Generic, TypeVar

from airflow_provider_layout.model.rewriting import ArrowAccess
from airflow_provider_layout.model.table import Entry, File, base_name, spellings_of
from airflow_provider_layout.stores.base import Store
from airflow_provider_layout.stores.objects.bucket import ObjectBucket, is_copy, lineage
from airflow_provider_layout.stores.objects.client import THREADS, Head, Page
from airflow_provider_layout.stores.objects.errors import Archived, ConditionFailed

B = TypeVar("B", bound=ObjectBucket)

log = logging.getLogger(__name__)

_FIRST_KEYS = 5  # Enough to see whether a directory is empty, with no long page to parse.


class ObjectStore(Store, Generic[B]):
    """Every bucket of one scheme, so that a table at a bucket's root can have its work directory in another."""

    threads = THREADS
    has_directories = False

    def __init__(self, root: str, connect: Callable[[str], B]) -> None:
        """`connect` opens a bucket, given its scheme and name, such as `s3a://lake`."""
        self.root = root
        self._connect = connect
        self._pattern = re.compile(rf"({root.partition(':')[0]}://[^/]+)/?(.*)", re.DOTALL)
        self._buckets: dict[str, B] = {}
        self._copied: set[tuple[str, str | None]] = set()
        """The targets of the copies that were made ahead, each with its source's ETag."""
        self._heads: dict[tuple[str, File], Head] = {}
        """What came with the files that were last fetched, and spares each one's copy a request."""
        self._lock = threading.Lock()

    def canonical(self, location: str) -> str:
        match = self._pattern.fullmatch(location)
        return "/".join([match[1], *filter(None, match[2].split("/"))]) if match else location

    def holds(self, location: str) -> bool:
        return self._pattern.fullmatch(location) is not None

    def spellings(self, location: str) -> tuple[str, ...]:
        return spellings_of(location)

    def is_root(self, location: str) -> bool:
        return location.count("/") <= 2

    def list(self, directory: str) -> list[Entry]:
        bucket, prefix = self._prefix(directory)
        listed = bucket.list(prefix)
        if prefix and not (listed.objects or listed.prefixes):
            raise FileNotFoundError(f"there is nothing under {directory}")
        entries = [_by_base_name(entry) for entry in listed.objects if entry.name != prefix]
        return entries + [_directory_entry(name.rstrip("/")) for name in listed.prefixes if name != prefix + "/"]

    def scan(self, directory: str, prefixes: tuple[str, ...] = ("",)) -> Sequence[Entry]:
        """Given prefixes, it asks only for their first letters, and takes a missing directory for an empty one."""
        if "" in prefixes:
            return self.list(directory)
        bucket, above = self._prefix(directory)
        # Two letters, since a server may take a lone dot for the directory itself.
        listings = self.each(bucket.list, sorted({above + prefix[:2] for prefix in prefixes}))
        entries = [_by_base_name(entry) for listed in listings for entry in listed.objects]
        entries += [_directory_entry(name.rstrip("/")) for listed in listings for name in listed.prefixes]
        return [*{entry.name: entry for entry in entries if entry.name.startswith(prefixes)}.values()]

    def walk(self, directory: str) -> Iterable[tuple[str, Entry]]:
        bucket, prefix = self._prefix(directory)
        found: dict[str, Entry] = {}
        for entry in self._objects(bucket, prefix):
            *levels, name = entry.name[len(prefix) :].split("/")
            for depth in range(1, len(levels) + 1):
                found.setdefault("/".join(levels[:depth]), _directory_entry(levels[depth - 1], entry.file.mtime_ns))
            if name:
                found["/".join([*levels, name])] = _by_base_name(entry)
        return [(f"{directory}/{path}", entry) for path, entry in found.items()]

    def stat(self, location: str) -> Entry | None:
        bucket, key = self._key(location)
        if key:
            if (page := _first_page(bucket, key)) is None:
                return None
            if entry := _named(page, key):
                return _by_base_name(entry)
        bucket, prefix = self._prefix(location)
        first = next(_first_objects(bucket, prefix), None)
        return _directory_entry(location, first.file.mtime_ns if first else 0) if first or not prefix else None

    def read(self, location: str, limit: int | None = None) -> bytes:
        bucket, key = self._key(location)
        return bucket.get(key, limit)

    def checksum(self, location: str) -> str | None:
        etag = self._head(location).file.etag
        return etag and "etag:" + etag.strip('"')

    def create(self, location: str, content: bytes) -> None:
        bucket, key = self._key(location)
        try:
            bucket.create(key, content)
        except ConditionFailed as error:
            raise FileExistsError(f"{location} exists") from error

    def touch(self, location: str) -> None:
        bucket, key = self._key(location)
        bucket.touch(key)

    def move(self, source: str, target: str) -> None:
        bucket, key = self._key(source)
        head = bucket.head(key)
        file = head.file
        # A copy that is there already is from a move that was cut short. On Azure, an append keeps a file's lineage.
        existing = self._find(target)
        if existing and (existing.file.size != file.size or lineage(self._head(target)) != lineage(head)):
            raise FileExistsError(f"{target} exists")
        if not existing and not self._finish_prepared(file, target):
            self._copy(bucket, file, head, target)
        bucket.delete({key: file.etag})

    @abstractmethod
    def move_like(self, source: str, target: str, like: str, mtime_ns: int) -> None:
        """An object gets its access as it is copied. No time can be set."""

    def fetch(self, files: Sequence[tuple[str, File]]) -> dict[tuple[str, File], bytes]:
        def read(location: str, file: File) -> bytes | None:
            bucket, key = self._key(location)
            head, content = bucket.get_listed(dataclasses.replace(file, name=key)) or (None, None)
            if head:
                self._heads[location, file] = head
            return content

        self._heads = {}
        return self._fetch_each(read, files)

    def copy_ahead(self, files: Sequence[File], source: str, target: str) -> None:
        there = self._files_below(target)
        self.each(lambda file: self._copy_ahead(file, source, target), [f for f in files if f.name not in there])

    def move_all(self, files: Sequence[File], source: str, target: str) -> Sequence[File]:
        def copy(file: File) -> None:
            try:
                self._copy_ahead(file, source, target)
            except Archived as error:  # Passed over, so that a restore is taken back, and does not stay fenced.
                log.warning("%s", error)

        def is_there(file: File) -> bool:
            """Whether what has its name is its copy. Most often that is known without a request."""
            old, new, found = f"{source}/{file.name}", f"{target}/{file.name}", there.get(file.name)
            if found is None or found.size != file.size:
                return False
            if found.etag == file.etag or (new, file.etag) in self._copied:
                return True
            with contextlib.suppress(FileNotFoundError):
                return lineage(self._head(new)) == lineage(self._head(old))
            return False

        there = self._files_below(target)
        if missing := [file for file in files if file.name not in there]:
            self.each(copy, missing)
            there = self._files_below(target)
        bucket, prefix = self._prefix(source)
        copied = zip(files, self.each(is_there, files), strict=True)
        bucket.delete({prefix + file.name: file.etag for file, is_copied in copied if is_copied})
        return ()  # A delete succeeds whether or not the object was there.

    def tell_apart(self, directory: str, present: dict[str, File], names: Iterable[str]) -> dict[str, File]:
        # A job that is run again writes the same names at the same sizes, and a listing shows no more than that.
        def told(file: File) -> File:
            with contextlib.suppress(FileNotFoundError):
                if is_copy(self._head(f"{directory}/{file.name}")):
                    return file
            return dataclasses.replace(file, size=-1)

        return present | {file.name: file for file in self.each(told, [present[n] for n in names if n in present])}

    def delete(self, location: str) -> None:
        bucket, key = self._key(location)
        bucket.delete({key: None})

    def delete_tree(self, directory: str) -> None:
        bucket, prefix = self._prefix(directory)
        bucket.delete_tree(prefix, [entry.file for entry in self._objects(bucket, prefix)])

    def remove_if_empty(self, directory: str) -> bool:
        bucket, prefix = self._prefix(directory)
        keys = [entry.name for entry in islice(_first_objects(bucket, prefix), 2)]
        if keys == [prefix]:  # Only the marker that Hadoop's connector makes for a directory.
            bucket.delete({prefix: None})
        return keys in ([], [prefix])

    def make_directory(self, directory: str, like: str | None) -> None:
        """A prefix exists as soon as something is under it."""

    def copy_access(self, location: str, like: str, mtime_ns: int | None = None) -> None:
        """A directory has none. An object gets it only as it is copied, by `move_like`."""

    def creates_atomically(self, directory: str) -> bool:
        # Some servers accept the condition, and ignore it.
        self.create(probe := f"{directory}/.probe-{uuid.uuid4().hex}", b"probe")
        try:
            self.create(probe, b"probe")
        except FileExistsError:
            return True
        finally:
            self.delete(probe)
        return False

    def arrow_access(self, location: str) -> ArrowAccess | str:
        return self._key(location)[0].client.arrow_access()

    def _copy_ahead(self, file: File, source: str, target: str) -> None:
        bucket, key = self._key(f"{source}/{file.name}")
        with contextlib.suppress(FileNotFoundError, FileExistsError):  # The commit's own checks notice a change.
            head = self._heads.pop((f"{source}/{file.name}", file), None) or bucket.head(key)
            self._copy(bucket, dataclasses.replace(file, name=key), head, f"{target}/{file.name}")
            self._copied.add((f"{target}/{file.name}", file.etag))

    @abstractmethod
    def _copy(self, source: B, file: File, head: Head, target: str) -> None:
        """Copy this very file to a name that is free, or raise `FileNotFoundError` or `FileExistsError`."""

    def _finish_prepared(self, file: File, target: str) -> bool:
        """Whether `prepare_moves` had made a copy of this file, which has now appeared."""
        return False

    def _objects(self, bucket: ObjectBucket, prefix: str) -> Sequence[Entry]:
        """All under a prefix."""
        top = bucket.list(prefix)
        objects, level = top.objects, top.prefixes
        if level and bucket.lists_flat:
            return bucket.list(prefix, flat=True).objects
        while level:
            listings = self.each(bucket.list, level)
            objects += [entry for listed in listings for entry in listed.objects]
            level = [name for listed in listings for name in listed.prefixes]
        return objects

    def _files_below(self, directory: str) -> dict[str, File]:
        return {location[len(directory) + 1 :]: entry.file for location, entry in self.walk(directory)}

    def _head(self, location: str) -> Head:
        bucket, key = self._key(location)
        return bucket.head(key)

    def _find(self, location: str) -> Entry | None:
        bucket, key = self._key(location)
        # A listing, since most keys that are asked for are missing, and PySpark is slow to pass an exception on.
        page = _first_page(bucket, key) if key else None
        return _named(page, key) if page else None

    def _key(self, location: str) -> tuple[B, str]:
        match = self._pattern.fullmatch(location)
        if match is None or not self.holds(location):
            raise OSError(f"{location} is not on the same store as {self.root}")
        with self._lock:
            if match[1] not in self._buckets:
                self._buckets[match[1]] = self._connect(match[1])
        return self._buckets[match[1]], match[2]

    def _prefix(self, directory: str) -> tuple[B, str]:
        bucket, key = self._key(directory)
        return bucket, key and key + "/"


def _first_page(bucket: ObjectBucket, start: str) -> Page | None:
    """None if no key starts so."""
    return next((page for page in bucket.pages(start, size=1) if page.objects or page.prefixes), None)


def _named(page: Page, key: str) -> Entry | None:
    return next((entry for entry in page.objects if entry.name == key), None)


def _first_objects(bucket: ObjectBucket, prefix: str) -> Iterator[Entry]:
    """Those of `ObjectStore._objects`, with no more requests than the caller has use for."""
    for page in bucket.pages(prefix, size=_FIRST_KEYS):
        yield from page.objects
        for name in page.prefixes:
            yield from _first_objects(bucket, name)


def _by_base_name(entry: Entry) -> Entry:
    return dataclasses.replace(entry, file=dataclasses.replace(entry.file, name=base_name(entry.name)))


def _directory_entry(path: str, mtime_ns: int = 0) -> Entry:
    return Entry(File(base_name(path), 0, mtime_ns), is_directory=True)
