"""A Parquet schema as its footer has it: a list of groups and columns, each group before what it holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet.metadata import Element
from airflow_provider_layout.formats.parquet.thrift import Struct

_RECENT_TYPES = {16: "VARIANT", 17: "GEOMETRY", 18: "GEOGRAPHY"}
_MAP, _MAP_KEY_VALUE, _INTERVAL = 1, 2, 21  # Among the converted types.
_LOGICAL_MAP = 2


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


def storage(elements: Sequence[Struct]) -> Iterator[tuple[list[bytes], tuple[object, ...]]]:
    """Each column's path, with what decides its levels and the bytes of its values.

    A required group adds no level. So a list of two levels, as Avro's and Thrift's writers make it, is stored just as
    one of three whose elements are required.
    """
    levels: list[int | None] = []
    for path, element in walk(elements):
        levels[len(path) - 1 :] = [fmt.get(element, Element.REPETITION)]
        if not fmt.get(element, Element.CHILDREN, 0):
            kind = fmt.get(element, Element.TYPE)
            length = fmt.get(element, Element.LENGTH) if kind == fmt.TYPES["FIXED_LEN_BYTE_ARRAY"] else None
            yield path, ([level for level in levels if level != fmt.REQUIRED], kind, length)


def maps_with_optional_keys(elements: Sequence[Struct]) -> list[Struct]:
    """The group of each such map, and that of its entries."""
    found = []
    for outer, entries, key in zip(elements[1:], elements[2:], elements[3:], strict=False):
        is_map = (
            fmt.get(outer, Element.CONVERTED_TYPE) in (_MAP, _MAP_KEY_VALUE) or _logical_type(outer) == _LOGICAL_MAP
        )
        has_entries = fmt.get(outer, Element.CHILDREN) == 1 and fmt.get(entries, Element.REPETITION) == fmt.REPEATED
        if is_map and has_entries and fmt.get(key, Element.REPETITION) == fmt.OPTIONAL:
            found += [outer, entries]
    return found


def nullability(elements: Sequence[Struct]) -> str:
    return "".join(str(fmt.get(element, Element.REPETITION)) for element in elements[1:])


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
