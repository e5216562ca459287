"""Writes a group's new files, syncs them and checks them by reading them back, whatever the format."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from airflow_provider_layout.formats.arrow.arranging import Labelled
from airflow_provider_layout.formats.arrow.scratch import Scratch
from airflow_provider_layout.formats.arrow.verification import Kept, VerificationFailed
from airflow_provider_layout.model.errors import NeedsSpark, describe
from airflow_provider_layout.model.rewriting import NotRewritten, Output

COMPARED_BYTES = 16 * 2**20
"""Files are read back once they hold this much, which frees their rows. Small ones wait, to be fetched together."""


def write_files(
    scratch: Scratch,
    rows: Iterable[Labelled],
    write: Callable[[str, Iterator[Any]], None],
    count_rows: Callable[[Sequence[str]], list[int]],
    read_back: Callable[[Sequence[str]], Iterator[Any]],
    size_of: Callable[[Any], int],
) -> tuple[Output, ...]:
    """`write` a file for each run of one label.

    `count_rows` checks the new files' footers, and gives the rows of each.
    """
    outputs, unread, kept = [], list[str](), Kept()

    def keep(piece: Any) -> Any:
        kept.add(piece, size_of(piece))
        return piece

    def compare() -> None:
        try:
            kept.compare(read_back(unread))
        except OSError as error:
            raise VerificationFailed(str(error)) from error

    for (bucket, _), run in itertools.groupby(rows, key=lambda item: item[0]):
        if kept.size > COMPARED_BYTES:
            compare()
            unread, kept = [], Kept()
        outputs.append(Output(location := scratch.new_location(), bucket))
        write(location, map(keep, _pieces(run)))
        scratch.sync_soon(location)
        unread.append(location)
    counts = count_rows([output.location for output in outputs])
    compare()
    return tuple(Output(output.location, output.bucket, count) for output, count in zip(outputs, counts, strict=True))


def not_rewritten(error: Exception) -> NotRewritten:
    """A task returns its errors: Spark would answer one that is raised by cancelling every other group."""
    if isinstance(error, NeedsSpark):
        return NotRewritten(error.reason, failed=False, needs_spark=True)
    if isinstance(error, VerificationFailed):
        return NotRewritten(f"the new file failed verification: {error}")
    return NotRewritten(describe(error))


def _pieces(rows: Iterable[Labelled]) -> Iterator[Any]:
    return (piece for _, piece in rows if piece is not None)
