"""A catalog in two dicts."""

import dataclasses
import time

from airflow_provider_layout.catalogs.base import Catalog
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.names import partition_name, split_name
from airflow_provider_layout.model.table import REBUCKETING, BucketSpec, Partition

_SPEC = "spark.sql.sources.schema."


class MemoryCatalog(Catalog):
    def __init__(self):
        self.entries = {}
        """By name, each table with its parameters."""
        self.registered = {}
        """By the names of the table and of the partition."""

    def add(self, table, parameters=None):
        self.entries[table.name] = table, dict(parameters or {})

    def resolve(self, name):
        return ("default", *split_name(name.lower()))[-2:]

    def databases(self):
        return sorted({split_name(name)[0] for name in self.entries})

    def tables(self, database):
        return [split_name(name)[1] for name in self.entries if split_name(name)[0] == database] or None

    def exists(self, name):
        return ".".join(self.resolve(name)) in self.entries

    def table(self, name):
        if not self.exists(name):
            raise Refused(name, "there is no such table", "Check the name.")
        table, parameters = self.entries[".".join(self.resolve(name))]
        count = parameters.get(f"{_SPEC}numBuckets")
        buckets = count and BucketSpec(int(count), (parameters[f"{_SPEC}bucketCol.0"],))
        own = {key: value for key, value in parameters.items() if key == REBUCKETING or not key.startswith("spark.")}
        return dataclasses.replace(table, buckets=buckets, properties=own)

    def parameters(self, name):
        return dict(self.entries[".".join(self.resolve(name))][1])

    def edit_parameters(self, table, edit):
        self.add(self.entries[table.name][0], edit(self.parameters(table.name)))

    def set_hive_buckets(self, table, spec, edit):
        raise NotImplementedError("its tables have Spark's buckets")

    def set_partition_buckets(self, table, specs, spec):
        raise NotImplementedError("its tables have Spark's buckets")

    def specs(self, table):
        return [found.spec for (name, _), found in sorted(self.registered.items()) if name == table.name]

    def partitions(self, table, specs=None):
        return [partition for partition, _ in self.registrations(table, self.specs(table) if specs is None else specs)]

    def registrations(self, table, specs):
        found = filter(None, (self.registered.get((table.name, partition_name(spec))) for spec in specs))
        return [(Partition(spec=item.spec, location=item.location, created=item.created), item) for item in found]

    def register(self, table, registrations):
        for new in registrations:
            key = table.name, partition_name(new.spec)
            now = self.registered.setdefault(key, dataclasses.replace(new, created=int(time.time())))
            if now.location == new.location and new.created:
                self.registered[key] = dataclasses.replace(now, created=new.created)

    def unregister(self, table, spec):
        self.registered.pop((table.name, partition_name(spec)), None)

    def edit_partition_parameters(self, table, specs, edit):
        for partition, found in self.registrations(table, specs):
            edited = edit(partition, dict(found.parameters))
            self.registered[table.name, partition.name] = dataclasses.replace(found, parameters=edited)

    def track_partitions(self, table, directories):
        raise NotImplementedError("its tables are tracked from the start")
