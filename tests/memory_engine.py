"""An engine with no JVM and no disk. A data file is a JSON list of ids, and a bucket is an id modulo the count."""

import json
import uuid
from collections import Counter, defaultdict
from datetime import datetime

from airflow_provider_layout.catalogs.selection import Selector
from airflow_provider_layout.engines.base import Engine
from airflow_provider_layout.model.rewriting import Footer, NotRewritten, Output, Rewritten
from airflow_provider_layout.runners.base import Runner


class MemoryEngine(Engine):
    catalog = selector = copier = observer = None

    def __init__(self, catalog, store):
        self.catalog, self.selector, self._store = catalog, TextSelector(), store

    def store(self, location):
        return self._store

    def runner(self, store, work_dir):
        return IdRunner(store)

    def setting(self, key, *, at_start=False):
        return None

    def broadcast_threshold(self):
        return 0


class TextSelector(Selector):
    """For partition columns of text, chosen by name or by age."""

    cast = matching = relax = in_zone = None

    def now(self):
        return datetime.now()


class IdRunner(Runner):
    parallelism = 1

    def __init__(self, store):
        self._store = store

    def footers(self, files, file_format, sort_by, dialect=None):
        def footer(location, size):
            try:
                return Footer(kind="ids", rows=len(self._ids(location)), data_bytes=size)
            except (OSError, ValueError) as error:
                return f"its footer cannot be read: {error}"

        return [footer(*file) for file in files]

    def peek(self, files, file_format, dialect=None):
        return self.footers(files, file_format, ())

    def row_groups(self, location, file_format):
        return 1

    def without_rows(self, location, file_format):
        return b"[]"

    def rewrite(self, groups, scratch):
        def rewrite(group):
            by_bucket = defaultdict(list)
            try:
                for row in (row for location in group.locations for row in self._ids(location)):
                    by_bucket[row % group.distribution.spec.num_buckets if group.distribution else group.bucket] += [
                        row
                    ]
                outputs = [Output(f"{scratch}/{uuid.uuid4().hex}", bucket) for bucket in by_bucket]
                for output in outputs:
                    self._store.create(output.location, json.dumps(by_bucket[output.bucket]).encode())
            except OSError as error:
                return NotRewritten(str(error))
            return Rewritten(tuple(outputs))

        return [*map(rewrite, groups)]

    def misplaced(self, table, spec, expected, *, are_new=False):
        return {at for at, bucket in expected.items() if any(id % spec.num_buckets != bucket for id in self._ids(at))}

    def rows_by_bucket(self, table, spec, locations):
        return Counter(id % spec.num_buckets for location in locations for id in self._ids(location))

    def _ids(self, location):
        return json.loads(self._store.read(location))
