"""A Parquet schema as its footer has it: a list of groups and columns, each group before what it holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet.metadata import Element
from airflow_provider_layout.formats.parquet.thrift import Struct

_RECENT_TYPES = {16: "VARIANT", 17: "GEOMETRY", 18: "GEOGRAPHY"}
_INTERVAL = 21  # Among the converted types.


def name(element: Struct) -> str:
    return str(fmt.value(element, Element.NAME).decode(errors="replace"))


def walk(elements: Sequence[Struct]) -> Iterator[tuple[list[bytes], Struct]]:
    """Each element below the root, with its path."""
    path: list[bytes] = []
    left = [fmt.get(elements[0], Element.CHILDREN, 0)]
    for element in elements[1:]:
        while not left[-1]:
            del left[-1], path[-1]
        left[-1] -= 1
        path.append(fmt.value(element, Element.NAME))
        left.append(fmt.get(element, Element.CHILDREN, 0))
        yield list(path), element


def columns(elements: Sequence[Struct]) -> list[tuple[list[bytes], Struct]]:
    return [(path, element) for path, element in walk(elements) if not fmt.get(element, Element.CHILDREN, 0)]


def required_in_structs(elements: Sequence[Struct]) -> set[int]:
    """The columns whose only nulls are a struct's. pyarrow 18 miscounts those when it writes a dictionary array."""
    repetitions = {tuple(path): fmt.get(element, Element.REPETITION) for path, element in walk(elements)}
    return {
        index
        for index, (path, _) in enumerate(columns(elements))
        if repetitions[tuple(path)] == fmt.REQUIRED and repetitions.get(tuple(path[:-1]), fmt.REPEATED) != fmt.REPEATED
    }


def storage(element: Struct) -> tuple[int | None, ...]:
    """What decides an element's levels, and the bytes of its values."""
    kind, children = fmt.get(element, Element.TYPE), fmt.get(element, Element.CHILDREN, 0)
    length = fmt.get(element, Element.LENGTH) if kind == fmt.TYPES["FIXED_LEN_BYTE_ARRAY"] else None
    return fmt.get(element, Element.REPETITION), children, None if children else kind, length


def recent_type(element: Struct) -> str | None:
    """The name of a logical type that the oldest pyarrow does not know."""
    return _RECENT_TYPES.get(_logical_type(element))


def is_unknown(element: Struct) -> bool:
    return _logical_type(element) > max(_RECENT_TYPES)


def is_unordered(element: Struct) -> bool:
    """Whether the format forbids bounds for a column."""
    return bool(recent_type(element)) or fmt.get(element, Element.CONVERTED_TYPE) == _INTERVAL


def _logical_type(element: Struct) -> int:
    return int(max(fmt.get(element, Element.LOGICAL_TYPE, ()), default=0))
