"""Whole operations with no JVM. The cloud's own client and pyarrow are the judges."""

import io
import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.stores.objects.versioned import VersionedBucket
from dev.servers.clouds import Gcs
from dev.servers.settings import write_site
from tests.cluster.stores.clouds import namespace
from tests.support import Steps, kill, lapsed_leases


@pytest.fixture(autouse=True)
def _hierarchical(cloud, monkeypatch):
    """As most accounts on Azure are. The contract and Spark's tests have a flat one."""
    if not isinstance(cloud, Gcs):
        namespace.imitate(monkeypatch, cloud.bucket("lake"))


class Table:
    def __init__(self, cloud, location, files):
        self._bucket, self._is_gcs = cloud.bucket("lake"), isinstance(cloud, Gcs)
        self._prefix = location.split("/", 3)[3] + "/"
        self.ids = list(range(2 * len(files)))
        for number, path in enumerate(files):
            pq.write_table(pa.table({"id": [2 * number, 2 * number + 1]}), content := io.BytesIO())
            if self._is_gcs:
                self._bucket.blob(self._prefix + path).upload_from_string(content.getvalue())
            else:
                self._bucket.upload_blob(self._prefix + path, content.getvalue())

    def files(self):
        if self._is_gcs:
            found = {blob.name: blob.download_as_bytes() for blob in self._bucket.list_blobs(prefix=self._prefix)}
        else:
            blobs = self._bucket.list_blobs(self._prefix, include="metadata")
            names = [blob.name for blob in blobs if "hdi_isfolder" not in (blob.metadata or {})]
            found = {name: self._bucket.download_blob(name).readall() for name in names}
        return {name.removeprefix(self._prefix): content for name, content in found.items()}

    def read(self):
        """None if a reader fails on a fence."""
        files = self.files()
        if any("LAYOUT-SWAP" in name for name in files):
            return None
        return sorted(id for data in files.values() for id in pq.read_table(io.BytesIO(data))["id"].to_pylist())


def test_compact_restore_and_expire(cloud, direct, store, location):
    table = Table(cloud, location, [f"p={p}/part-{number}.parquet" for p in range(2) for number in range(6)])
    old = table.files()

    report = direct.compact(location, settle_time=0)

    assert (report.engine, table.read(), len(table.files())) == ("local", table.ids, 2)
    direct.restore(location, report.change_id)
    assert table.files() == old
    direct.expire_backups(location, older_than=0)
    left = [at for at, entry in store.walk(location.replace("house/", "house/_layout/")) if not entry.is_directory]
    assert {at.split("/")[6] for at in left} == {"journal", "lease"}


def test_a_kill_at_each_write_of_a_swap_leaves_every_row_once(cloud, direct, location):
    fenced = 0
    for step in itertools.count():
        table, seen = Table(cloud, at := f"{location}-{step}", ["part-0.parquet", "part-1.parquet"]), []

        def watch(_, call, seen=seen, step=step):
            if seen or ".intent.json" in call:
                seen.append(call)
                if len(seen) > step:
                    kill()

        with Steps(watch, store=VersionedBucket, methods=("create", "copy", "delete")):
            direct.compact(at, settle_time=0)
        rows = table.read()
        assert rows in (table.ids, None), seen
        fenced += rows is None
        with lapsed_leases():
            direct.recover(at)
        assert table.read() == table.ids, seen
        if rows and len(table.files()) == 1:
            break
    assert fenced >= 4


@pytest.mark.parametrize("cloud", ["gcs"], indirect=True)
def test_a_server_that_ignores_conditions_is_refused_before_any_change(cloud, direct, location, settings, tmp_path):
    old = (table := Table(cloud, location, ["part-0.parquet", "part-1.parquet"])).files()
    write_site(tmp_path / "core-site.xml", settings | {"fs.gs.storage.root.url": cloud.unchecked_endpoint})

    with pytest.raises(Refused, match="ignores the condition"):
        direct.compact(location, settle_time=0)

    assert table.files() == old
