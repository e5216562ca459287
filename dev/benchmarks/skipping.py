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

INPUT_FILES, FILTERS = 200, 200
WIDTH = 0.05
"""The share of the rows that a filter lets through on each of its columns."""
_HEADER = ["Table", "Order", "Files", "Row groups", "Both: files", "Both: row groups", "a: row groups", "b: row groups"]


def measure(workspace: Path) -> None:
    rng, lines, source = np.random.default_rng(0), [], workspace / "source"
    for title, make, rows, files in (
        ("Uniform integers", _uniform, 2_000_000, 50),
        ("Skewed amounts and URLs", _skewed, 2_000_000, 50),
        ("Uniform integers, large files", _uniform, 16_000_000, 4),
    ):
        table = pa.table(make(rng, rows) | {"payload": rng.integers(0, 2**62, rows)})
        source.mkdir()
        for number, piece in enumerate(table.to_batches(rows // INPUT_FILES)):
            pq.write_table(pa.table(piece), source / f"{number}.parquet")
        filters = {name: _ranges(rng, table[name]) for name in "ab"}
        for name, order in _ORDERS.items():
            paths = order(shutil.copytree(source, workspace / "table"), files)
            lines.append([title, name, *_skipped(paths, filters, rows)])
            for directory in ("table", "_layout"):
                shutil.rmtree(workspace / directory, ignore_errors=True)
        shutil.rmtree(source)
    harness.print_table(f"Skipped by {FILTERS} filters, on average", _HEADER, lines)


def _uniform(rng, rows):
    return {"a": rng.integers(0, 10**6, rows), "b": rng.integers(0, 10**6, rows)}


def _skewed(rng, rows):
    pages = pa.array(rng.zipf(1.1, rows)).cast(pa.string())
    urls = pc.binary_join_element_wise("https://example.org/page/", pages, "")
    return {"a": rng.lognormal(8, 2, rows).astype(np.int64), "b": urls}


def _ranges(rng, column):
    ordered = sorted(column[:100_000].to_pylist())
    width = int(len(ordered) * WIDTH)
    return [(ordered[start], ordered[start + width]) for start in rng.integers(0, len(ordered) - width, FILTERS)]


def _target(root, files):
    return sum(path.stat().st_size for path in root.glob("*.parquet")) // files


def _ours(**order):
    def run(root, files):
        Layout().compact(str(root), target_file_size=_target(root, files), **order)
        return list(root.glob("*.parquet"))

    return run


def _by_delta(root, files):
    """It aims at the size of what it writes, so a first run finds the target that gives as many files as ours."""
    target = _target(root, files)
    convert_to_deltalake(root)
    for _ in range(2):
        (table := DeltaTable(root)).optimize.z_order(["a", "b"], target_size=target)
        paths = [Path(uri.removeprefix("file://")) for uri in table.file_uris()]
        target = sum(path.stat().st_size for path in paths) // files
    return paths


_ORDERS = {"cluster_by": _ours(cluster_by="a,b"), "zorder_by": _ours(zorder_by="a,b"), "delta-rs": _by_delta}


def _skipped(paths, filters, rows):
    """By the statistics in the footers, as a reader would. A file is skipped by the bounds of all its row groups."""
    footers = [pq.read_metadata(path) for path in paths]
    assert sum(footer.num_rows for footer in footers) == rows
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

    shares = share(files, "ab"), share(groups, "ab"), share(groups, "a"), share(groups, "b")
    return str(len(files)), str(len(groups)), *shares


def _bounds(footer, index):
    chunks = map(footer.row_group(index).column, range(footer.num_columns))
    return {chunk.path_in_schema: (chunk.statistics.min, chunk.statistics.max) for chunk in chunks}
