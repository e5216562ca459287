"""Reaches the flat types and arrays inside nested ones."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from airflow_provider_layout.formats.arrow.decimals import unscaled


def retyped(kind: Any, convert: Callable[[Any], Any]) -> Any:
    """A schema or type with each flat type converted, depth first, which is the order of Parquet's columns."""

    def inner(field: Any) -> Any:
        return field.with_type(retyped(field.type, convert))

    if isinstance(kind, pa.Schema):
        return pa.schema(map(inner, kind), kind.metadata)
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(inner(kind.value_field))
    return convert(kind)


def pruned(schema: Any, wanted: Collection[int]) -> Any:
    """A schema with only the flat types at these places, depth first. A map that loses some is a list."""
    places = itertools.count()

    def kept(fields: Iterable[Any]) -> list[Any]:
        return [field.with_type(kind) for field in fields if (kind := prune(field.type)) is not None]

    def prune(kind: Any) -> Any:
        if not kind.num_fields:
            return kind if next(places) in wanted else None
        fields = [kind.field(index) for index in range(kind.num_fields)]
        if (left := kept(fields)) == fields or not left:
            return kind if left else None
        if pa.types.is_struct(kind):
            return pa.struct(left)
        if pa.types.is_fixed_size_list(kind):
            return pa.list_(left[0], kind.list_size)
        return (pa.large_list if pa.types.is_large_list(kind) else pa.list_)(left[0])

    return pa.schema(kept(schema))


def converted(array: Any, kind: Any, relabel: Callable[[Any], Any] | None = None) -> Any:
    """An array as a type of the same nesting. Numbers keep their bits if they keep their width.

    A decimal that becomes an integer or bytes is unscaled.
    `relabel` turns a dictionary array into numbers or back, and is called depth first.
    pyarrow's own `cast` and `view` spoil a nested array that has the null type in it.
    """
    if array.type == kind:
        return array
    if isinstance(array, pa.ExtensionArray):
        return converted(array.storage, kind, relabel)
    if pa.types.is_struct(kind):
        children = [converted(array.field(index), field.type, relabel) for index, field in enumerate(kind)]
        return pa.StructArray.from_arrays(
            children, fields=list(kind), mask=array.is_null() if array.null_count else None
        )
    if pa.types.is_nested(kind):
        own, values = array.buffers()[: kind.num_buffers], converted(array.values, kind.field(0).type, relabel)
        return pa.Array.from_buffers(kind, len(array), own, array.null_count, array.offset, [values])
    if pa.types.is_decimal(array.type) and not pa.types.is_decimal(kind):
        return unscaled(array, kind)
    if relabel and pa.int32() in (array.type, kind) and any(map(pa.types.is_dictionary, (array.type, kind))):
        return relabel(array)
    alike = pa.types.is_primitive(kind) and pa.types.is_primitive(array.type) and kind.bit_width == array.type.bit_width
    return array.view(kind) if alike else array.cast(kind)


def leaves(array: Any, *, present: bool = False) -> Iterator[Any]:
    """The flat arrays that a nested one is made of. Of a slice, only its own part.

    Unless only the values that are `present` are asked for, what lies under a null is left to chance.
    """
    kind, inner = array.type, partial(leaves, present=present)
    if present and array.null_count:
        array = array.drop_null()
    if isinstance(array, pa.ExtensionArray):
        yield from inner(array.storage)
    elif pa.types.is_struct(kind):
        for index in range(kind.num_fields):
            yield from inner(array.field(index))
    elif pa.types.is_fixed_size_list(kind):
        yield from inner(array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size))
    elif pa.types.is_nested(kind):
        start, end = (array.offsets[0].as_py(), array.offsets[-1].as_py()) if len(array) else (0, 0)
        yield from inner(array.values[start:end])
    else:
        yield array


def flat_types(kind: Any) -> list[Any]:
    """Those of a schema or type, depth first, which is the order of Parquet's columns."""
    if isinstance(kind, pa.DataType) and not kind.num_fields:
        return [kind]
    found: list[Any] = []

    def note(flat: Any) -> Any:
        found.append(flat)
        return flat

    retyped(kind, note)
    return found
