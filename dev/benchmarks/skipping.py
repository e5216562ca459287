"""The files and row groups that filters skip after each order, beside delta-rs's Z-order."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, convert_to_deltalake

from airflow_provider_layout import Layout
from dev.benchmarks import harness

ROWS, INPUT_FILES, OUTPUT_FILES, FILTERS = 2_000_000, 200, 50, 200
WIDTH = 0.05
"""The share of the rows that a filter lets through on each of its columns."""


def measure(workspace: Path) -> None:
    rng, lines = np.random.default_rng(0), []
    for shape, keys in (("Uniform integers", _uniform(rng)), ("Skewed amounts, URLs", _skewed(rng))):
        table, source = pa.table(keys | {"payload": rng.integers(0, 2**62, ROWS)}), workspace / "source"
        source.mkdir()
        for number, piece in enumerate(table.to_batches(ROWS // INPUT_FILES)):
            pq.write_table(pa.table(piece), source / f"{number}.parquet")
        filters = {name: _ranges(rng, table[name]) for name in keys}
        for name, order in _ORDERS.items():
            paths = order(shutil.copytree(source, workspace / "table"))
            lines.append([shape, name, *_skipped(paths, filters)])
            for directory in ("table", "_layout"):
                shutil.rmtree(workspace / directory, ignore_errors=True)
        shutil.rmtree(source)
    header = [
        "Columns",
        "Order",
        "Files",
        "Row groups",
        "a and b: files",
        "a and b: row groups",
        "a: files",
        "b: files",
    ]
    harness.print_table(f"Skipped by {FILTERS} filters on {ROWS:,} rows, on average", header, lines)


def _uniform(rng):
    return {"a": rng.integers(0, 10**6, ROWS), "b": rng.integers(0, 10**6, ROWS)}


def _skewed(rng):
    pages = pa.array(rng.zipf(1.1, ROWS)).cast(pa.string())
    return {"a": rng.lognormal(3, 2, ROWS), "b": pc.binary_join_element_wise("https://example.org/page/", pages, "")}


def _ranges(rng, column):
    ordered = column.take(pc.sort_indices(column))
    starts = rng.integers(0, int(ROWS * (1 - WIDTH)), FILTERS)
    return [(ordered[start].as_py(), ordered[start + int(ROWS * WIDTH)].as_py()) for start in starts.tolist()]


def _target(root):
    return sum(path.stat().st_size for path in root.glob("*.parquet")) // OUTPUT_FILES


def _ours(**order):
    def run(root):
        Layout().compact(str(root), target_file_size=_target(root), **order)
        return list(root.glob("*.parquet"))

    return run


def _by_delta(root):
    """It aims at the size of what it writes, so a first run finds the target that gives as many files as ours."""
    target = _target(root)
    convert_to_deltalake(root)
    for _ in range(2):
        (table := DeltaTable(root)).optimize.z_order(["a", "b"], target_size=target)
        paths = [Path(uri.removeprefix("file://")) for uri in table.file_uris()]
        target = target * len(paths) // OUTPUT_FILES
    return paths


_ORDERS = {"cluster_by": _ours(cluster_by="a,b"), "zorder_by": _ours(zorder_by="a,b"), "delta-rs": _by_delta}


def _skipped(paths, filters):
    """By the statistics in the footers, as a reader would. A file is skipped by the bounds of all its row groups."""
    footers = [pq.read_metadata(path) for path in paths]
    assert sum(footer.num_rows for footer in footers) == ROWS
    by_file = [[_bounds(footer, index) for index in range(footer.num_row_groups)] for footer in footers]
    groups = [group for own in by_file for group in own]
    files = [{c: (min(g[c][0] for g in own), max(g[c][1] for g in own)) for c in filters} for own in by_file]

    def share(units, columns):
        skips = (
            any(unit[c][1] < filters[c][number][0] or unit[c][0] > filters[c][number][1] for c in columns)
            for number in range(FILTERS)
            for unit in units
        )
        return f"{sum(skips) / FILTERS / len(units):.0%}"

    shares = share(files, "ab"), share(groups, "ab"), share(files, "a"), share(files, "b")
    return str(len(files)), str(len(groups)), *shares


def _bounds(footer, index):
    chunks = map(footer.row_group(index).column, range(footer.num_columns))
    return {chunk.path_in_schema: (chunk.statistics.min, chunk.statistics.max) for chunk in chunks}
