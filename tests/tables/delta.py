"""Small Delta tables, written and read by delta-rs."""

import json

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_layout.model.table import parent


def append(root, ids, p=0, **options):
    rows = pa.table({"id": pa.array(ids, pa.int64()), "p": [p] * len(ids)})
    deltalake.write_deltalake(root, rows, partition_by=["p"], mode="append", **options)


def make(root, files=3, **options):
    """Two partitions, each with one row in each of its files."""
    for number in range(files):
        rows = pa.table({"id": [number, 100 + number], "p": [0, 1]})
        deltalake.write_deltalake(root, rows, partition_by=["p"], mode="append", **options)
    return str(root)


def query(root, sql="SELECT * FROM t", **options):
    found = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(root, **options)).execute(sql)
    return sorted(pa.table(found.read_all()).to_pylist(), key=repr)


def live(root, **options):
    return set(deltalake.DeltaTable(root, **options).file_uris())


def entry(root, version):
    return root / "_delta_log" / f"{version:020d}.json"


def actions(root, version, kind):
    return [line[kind] for line in map(json.loads, entry(root, version).read_text().splitlines()) if kind in line]


def edit(root, version, change):
    """`change` is given each action, as a dict of one item, and changes it in place."""
    lines = [json.loads(line) for line in entry(root, version).read_text().splitlines()]
    for line in lines:
        change(line)
    entry(root, version).write_text("".join(json.dumps(line) + "\n" for line in lines))


def flatten(root, version):
    """Move a version's new files to the table's own directory, as a writer that names no partition in a path would."""

    def move(line):
        if add := line.get("add"):
            name = add["path"].rpartition("/")[2]
            (root / add["path"]).rename(root / name)
            add["path"] = name

    edit(root, version, move)


def check_on(store, location, layout, tmp_path):
    """Compact, restore and expire a table on any store. delta-rs writes it on local disk, and reads copies there."""
    make(first := tmp_path / "first", configuration={"delta.deletedFileRetentionDuration": "interval 1 hour"})

    def without_arrows_key(line):
        """Where pyarrow cannot reach the store, Spark's writer leaves a file with that key alone."""
        if add := line.get("add"):
            pq.write_table(pq.ParquetFile(path := first / add["path"]).read(), path, store_schema=False)
            add["size"] = path.stat().st_size

    for version in range(3):
        edit(first, version, without_arrows_key)
    deltalake.DeltaTable(first).create_checkpoint()
    entry(first, 0).unlink()
    for directory in (parent(location), location):
        store.make_directory(directory, like=None)
    for path in sorted(first.rglob("*")):
        if path.is_dir():
            store.make_directory(f"{location}/{path.relative_to(first)}", like=None)
        else:
            store.create(f"{location}/{path.relative_to(first)}", path.read_bytes())

    def seen(copy):
        for at, found in store.walk(location):
            if not found.is_directory:
                (path := copy / at.removeprefix(f"{location}/")).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(store.read(at))
        return query(copy), len(live(copy))

    change = (report := layout.compact(location)).change_id
    assert (found := seen(tmp_path / "compacted")) == (query(first), 2), (found, report)
    assert [note.name for note in layout.expire_backups(location, older_than="0d").kept] == [change]
    layout.restore(location, change)
    assert seen(tmp_path / "restored") == (query(first), 6)


def backdate(root, version, days):
    def earlier(line):
        for action in line.values():
            for field in action.keys() & {"timestamp", "deletionTimestamp"}:
                action[field] -= days * 86_400_000

    edit(root, version, earlier)
