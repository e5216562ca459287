"""What is worth rewriting, shown by the real planner on listings alone."""

import itertools
import random

import pytest

from airflow_provider_layout.model.compaction import CompactRequest
from airflow_provider_layout.model.rewriting import Footer, Listing
from airflow_provider_layout.model.sizes import MB
from airflow_provider_layout.model.table import Entry, File, Partition, Table
from airflow_provider_layout.planning import compaction, files

KB = 1024
TABLE = Table(name="t", location="t", format="parquet")


class Directory:
    """A compaction's new files have their real names, and the bytes of the old."""

    def __init__(self, *sizes, **arguments):
        self.request, self.files, self.rewritten = CompactRequest.parse({"table": "t", **arguments}), {}, 0
        self._clock = itertools.count()
        for size in sizes:
            self.append(size)

    @property
    def sizes(self):
        return sorted(file.size for file in self.files.values())

    def append(self, size):
        time = next(self._clock)
        self.files[f"{time}.parquet"] = File(f"{time}.parquet", size, time)

    def plan(self):
        listing = Listing(Partition(spec={}, location="t"), tuple(map(Entry, self.files.values())))
        wanted, _ = compaction.candidates(TABLE, listing, self.request)
        footers = {e.name: Footer(kind="", rows=e.file.size, data_bytes=e.file.size, columns=("k",)) for e in wanted}
        return compaction.group_files(TABLE, listing, footers, self.request)

    def compact(self):
        stem, numbers, before = f"part-20240101-000000-{next(self._clock):06x}-0", itertools.count(), self.rewritten
        for group in self.plan():
            self.rewritten += sum(self.files.pop(file.name).size for file in group.files)
            for _ in range(group.ranges):
                name = files.output_name(f"{stem}-{next(numbers)}{group.tag}", None, "zstd", "a.parquet")
                self.files[name] = File(name, group.size // group.ranges, group.newest.mtime_ns)
        return self.rewritten - before


def simulate(size, spread=0.0, **arguments):
    """1,000 appends with a compaction after each: the rewrites of each byte, and the most small files at any time."""
    directory, rng, appended, most = Directory(**arguments), random.Random(0), 0, 0
    for _ in range(1000):
        appended += (drawn := int(size * rng.lognormvariate(0, spread)))
        directory.append(drawn)
        directory.compact()
        most = max(most, sum(size < 128 * MB for size in directory.sizes))
    assert not directory.plan()
    return directory.rewritten / appended, most


@pytest.mark.parametrize(
    ("size", "spread", "rewrites"),
    [(10 * KB, 0, 7), (100 * KB, 0, 6), (100 * KB, 1, 6), (MB, 0, 5), (MB, 1, 5), (10 * MB, 0, 3), (50 * MB, 0.5, 2)],
)
def test_under_steady_appends_each_byte_is_rewritten_a_few_times_and_files_stay_few(size, spread, rewrites):
    amplification, small_files = simulate(size, spread)
    assert amplification < rewrites
    assert small_files < 20


def test_appends_of_one_row_cost_some_kilobytes_each():
    amplification, small_files = simulate(KB)
    assert amplification * KB < 32 * KB
    assert small_files <= 10


@pytest.mark.parametrize("order", ["cluster_by", "zorder_by"])
def test_an_order_does_not_make_each_append_rewrite_the_partition(order):
    amplification, small_files = simulate(100 * KB, 0.5, **{order: "k"})
    assert amplification < 6
    assert small_files < 20


def test_min_input_files_trades_rewrites_for_files():
    amplification, small_files = simulate(100 * KB, min_input_files=2)
    assert (round(amplification), small_files) == (500, 1)
    amplification, small_files = simulate(100 * KB, min_input_files=100)
    assert (round(amplification), small_files) == (5, 99)


@pytest.mark.parametrize("arguments", [{}, {"cluster_by": "k"}], ids=["merged", "clustered"])
def test_late_rows_leave_a_compacted_file_alone(arguments):
    directory = Directory(13 * MB, 13 * MB, **arguments)
    assert directory.compact() == 26 * MB
    for _ in range(24):
        directory.append(KB)
        assert directory.compact() <= 24 * KB
    assert directory.sizes == [24 * KB, 26 * MB]


@pytest.mark.parametrize(
    ("before", "arguments", "after"),
    [
        ([KB, 5 * KB], {}, [6 * KB]),
        ([KB, 2 * MB], {}, [2 * MB + KB]),
        ([30 * MB, 40 * MB], {}, [70 * MB]),
        ([KB, 26 * MB], {}, [KB, 26 * MB]),
        ([KB, KB, 26 * MB], {}, [2 * KB, 26 * MB]),
        ([KB, 26 * MB], {"min_input_files": 2}, [26 * MB + KB]),
        ([KB] * 4, {"min_input_files": 5}, [KB] * 4),
        ([KB] * 5, {"min_input_files": 5}, [5 * KB]),
        ([512 * MB], {}, [512 * MB]),
        ([600 * MB], {}, [200 * MB] * 3),
        ([600 * MB], {"max_file_size": "1GB"}, [600 * MB]),
        ([80 * MB], {"target_file_size": "4MB"}, [4 * MB] * 20),
    ],
)
def test_what_a_compaction_leaves(before, arguments, after):
    directory = Directory(*before, **arguments)
    directory.compact()
    assert directory.sizes == after


@pytest.mark.parametrize("arguments", [{}, {"min_input_files": 3}, {"max_file_size": "256MB"}, {"zorder_by": "k"}])
def test_a_second_run_has_no_work_whatever_has_landed(arguments):
    for seed in range(60):
        rng, directory = random.Random(seed), Directory(**arguments)
        for _ in range(8):
            for _ in range(rng.randrange(12)):
                directory.append(int(2 ** rng.uniform(8, 30)))
            directory.compact()
            assert not directory.plan(), seed
            assert max(directory.sizes, default=0) <= directory.request.size_limit
