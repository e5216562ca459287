"""The functions that Spark calls on executors. They import pyarrow late, since an executor may not have it."""

from __future__ import annotations

import sys
import zipimport
from collections.abc import Sequence

from airflow_provider_layout.model.rewriting import ArrowAccess, FileGroup, Footer, RewriteResult


class NoFastPath(Exception):
    """pyarrow cannot work here."""


def read_footers(
    files: Sequence[tuple[str, int]], sort_by: Sequence[str], accesses: Sequence[ArrowAccess]
) -> list[Footer | str] | NoFastPath:
    _keep_zip_indexes()
    try:
        from airflow_provider_layout.engine.rewrite import arrow_footer, arrow_io, arrow_task  # noqa: F401
    except ImportError as error:
        return NoFastPath(f"the executors' Python has no {(error.name or 'pyarrow').partition('.')[0]}")
    arrow_io.use(accesses)
    if obstacle := arrow_io.obstacle(files[0][0]):
        return NoFastPath(obstacle)
    return list(arrow_footer.read_footers(files, sort_by))


def rewrite(group: FileGroup, scratch: str, accesses: Sequence[ArrowAccess]) -> RewriteResult:
    from airflow_provider_layout.engine.rewrite import arrow_io, arrow_task

    _keep_zip_indexes()
    arrow_io.use(accesses)
    return arrow_task.rewrite(group, scratch)


def _keep_zip_indexes() -> None:
    """Before each task PySpark has Python index every zip on its path again, Spark's own jar among them.

    That takes longer than merging a small group. The zips that are there already never change.
    """
    for importer in sys.path_importer_cache.values():
        if isinstance(importer, zipimport.zipimporter):
            importer.invalidate_caches = lambda: None  # type: ignore[method-assign]
