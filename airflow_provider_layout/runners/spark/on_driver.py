"""Merges text and Avro on the driver's disk, where pyarrow has no way to the store, as on HDFS without libhdfs."""

from __future__ import annotations

import dataclasses
import filecmp
import tempfile
from collections.abc import Sequence
from pathlib import Path

from py4j.protocol import Py4JJavaError

from airflow_provider_layout.formats.base import ArrowUnavailable
from airflow_provider_layout.formats.registry import open_arrow_format
from airflow_provider_layout.model.dialect import Dialect
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.reports import Note
from airflow_provider_layout.model.rewriting import FileGroup, Footer, NotRewritten, RewriteResult
from airflow_provider_layout.model.table import base_name
from airflow_provider_layout.spark.jvm import Jvm
from airflow_provider_layout.stores.base import Store

_BUFFER_BYTES = 2**20


class OnDriver:
    """Hadoop's client copies the files both ways."""

    def __init__(self, jvm: Jvm, store: Store) -> None:
        self._jvm, self._store = jvm, store

    def footers(
        self, files: Sequence[tuple[str, int]], file_format: str, sort_by: Sequence[str], dialect: Dialect | None
    ) -> list[Footer | str]:
        def footer(file: tuple[str, int]) -> Footer | str:
            with tempfile.TemporaryDirectory() as directory:
                try:
                    copy = self._download(file[0], Path(directory))
                except Py4JJavaError as error:
                    return f"it cannot be read: {describe(error)}"
                return adapter.footers([(f"file:{copy}", file[1])], sort_by)[0]

        try:
            adapter = open_arrow_format(file_format, (), dialect)
            return list(self._store.each(footer, files))
        except ArrowUnavailable:
            return [f"{file_format} is merged with pyarrow 18 or later, which Spark's Python lacks"] * len(files)

    def rewrite(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        return [self._rewrite(group, scratch) for group in groups]

    def _rewrite(self, group: FileGroup, scratch: str) -> RewriteResult:
        try:
            with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
                self._store.each(lambda location: self._download(location, Path(old)), group.locations)
                copies = dataclasses.replace(group.partition, location=f"file:{old}")
                adapter = open_arrow_format(group.format, ())
                [result] = adapter.rewrite([dataclasses.replace(group, partition=copies)], f"file:{new}")
                if isinstance(result, NotRewritten):
                    named = (Note(f"{group.partition.location}/{base_name(n.name)}", n.reason) for n in result.culprits)
                    return dataclasses.replace(result, culprits=tuple(named))
                outputs = (
                    dataclasses.replace(output, location=self._upload(Path(new, base_name(output.location)), scratch))
                    for output in result.outputs
                )
                return dataclasses.replace(result, outputs=tuple(outputs))
        except (OSError, Py4JJavaError) as error:
            return NotRewritten(describe(error))

    def _download(self, location: str, directory: Path) -> Path:
        path, copy = self._jvm.type("org.apache.hadoop.fs.Path")(location), directory / base_name(location)
        source = path.getFileSystem(self._jvm.hadoop_conf).open(path)
        self._copy(source, self._jvm.type("java.io.FileOutputStream")(str(copy)))
        return copy

    def _upload(self, file: Path, directory: str) -> str:
        path = self._jvm.type("org.apache.hadoop.fs.Path")(location := f"{directory}/{file.name}")
        sink = path.getFileSystem(self._jvm.hadoop_conf).create(path, False)
        self._copy(self._jvm.type("java.io.FileInputStream")(str(file)), sink)
        with tempfile.TemporaryDirectory() as again:
            if not filecmp.cmp(file, self._download(location, Path(again)), shallow=False):
                raise OSError("the new file failed verification: the store does not hold what it was given")
        return location

    def _copy(self, source: object, sink: object) -> None:
        self._jvm.type("org.apache.hadoop.io.IOUtils").copyBytes(source, sink, _BUFFER_BYTES, True)
