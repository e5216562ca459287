"""Small Delta tables, written and read by delta-rs."""

import json

import deltalake
import pyarrow as pa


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


def backdate(root, version, days):
    def earlier(line):
        for action in line.values():
            for field in action.keys() & {"timestamp", "deletionTimestamp"}:
                action[field] -= days * 86_400_000

    edit(root, version, earlier)
