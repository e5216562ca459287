"""The formats that pyarrow rewrites. Each is imported when it is opened, since a process may lack pyarrow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from airflow_provider_layout.formats.base import ArrowFormat, ArrowUnavailable
from airflow_provider_layout.formats.orc.footers import with_neighbours_zones
from airflow_provider_layout.formats.text.neighbours import without_documents
from airflow_provider_layout.model.dialect import Dialect
from airflow_provider_layout.model.rewriting import ArrowAccess, Footer
from airflow_provider_layout.planning.formats import COPIED


def _parquet() -> ArrowFormat:
    from airflow_provider_layout.formats.parquet.arrow.adapter import ArrowParquet

    return ArrowParquet()


def _orc() -> ArrowFormat:
    from airflow_provider_layout.formats.orc.arrow.adapter import ArrowOrc

    return ArrowOrc()


ARROW_FORMATS: Mapping[str, Callable[[], ArrowFormat]] = {"parquet": _parquet, "orc": _orc}


def _copied(name: str, dialect: Dialect | None) -> ArrowFormat:
    if name == "avro":
        from airflow_provider_layout.formats.avro.adapter import MergedAvro

        return MergedAvro()
    from airflow_provider_layout.formats.text.adapter import MergedText

    return MergedText(dialect)


def among_neighbours(name: str, files: Sequence[tuple[str, int]], footers: list[Footer | str]) -> list[Footer | str]:
    """The footers of all tasks, from either adapter, with what a file's kind takes from the files beside it."""
    locations = [location for location, _ in files]
    if name == "json":
        return without_documents(locations, footers)
    return with_neighbours_zones(locations, footers) if name == "orc" else footers


def open_arrow_format(name: str, accesses: Sequence[ArrowAccess], dialect: Dialect | None = None) -> ArrowFormat:
    """The adapter for files in the stores that `accesses` reach."""
    try:
        from airflow_provider_layout.formats.arrow import filesystems

        filesystems.use(accesses)
        return _copied(name, dialect) if name in COPIED else ARROW_FORMATS[name]()
    except ImportError as error:
        raise ArrowUnavailable(f"the executors' Python has no {(error.name or 'pyarrow').partition('.')[0]}") from error
