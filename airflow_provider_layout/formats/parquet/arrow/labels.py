"""Holds strings that have few distinct values as numbers, which are far quicker to decode, move, encode and compare."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_layout.formats.arrow.nesting import converted, flat_types, leaves, retyped
from airflow_provider_layout.formats.arrow.numpy_views import from_numpy, numbers
from airflow_provider_layout.formats.arrow.verification import VerificationFailed
from airflow_provider_layout.formats.parquet.schema import required_in_structs
from airflow_provider_layout.formats.parquet.thrift import Struct
from airflow_provider_layout.model.rewriting import FileGroup

MIN_ROWS = 2000
"""In the average file. Fewer do not repay looking up its labels."""
MAX_LABELS_PER_ROW = 1
"""Of the average file, whose labels are each looked up among all."""
MAX_BYTES = 2**19
"""Of one column's labels. A dictionary page may have twice as much."""
MAX_VALUE_BYTES = 3
"""What a value may take in the first file, uncompressed and with its share of the dictionary."""


class TooManyLabels(Exception):
    """A column is not as the first file promised."""


class _Numbering:
    """The distinct values of one of Parquet's columns, in the order in which they were met."""

    def __init__(self, kind: Any, most: int) -> None:
        self.labels, self._most = pa.nulls(0, kind), most
        self._dictionary: Any = None
        self._codes: Any = None

    def codes(self, array: Any) -> Any:
        dictionary = array.dictionary
        if self._dictionary is None or not dictionary.equals(self._dictionary):
            self._dictionary, self._codes = dictionary, self._look_up(dictionary)
        return self._codes.take(array.indices)

    def _look_up(self, dictionary: Any) -> Any:
        if (codes := pc.index_in(dictionary, value_set=self.labels)).null_count:
            self.labels = pa.concat_arrays([self.labels, dictionary.filter(codes.is_null()).unique()])
            if len(self.labels) > self._most or self.labels.nbytes > MAX_BYTES:
                raise TooManyLabels
            codes = pc.index_in(dictionary, value_set=self.labels)
        # The new file is read back through the same numbering, and so would not show this.
        if not self.labels.take(codes).equals(dictionary):
            raise VerificationFailed("numbering its labels changed some")
        return codes

    def spelling(self, codes: Sequence[Any]) -> Callable[[Any], Any]:
        """Gives these codes one dictionary, with no label that they lack: readers skip row groups by it."""
        used = np.zeros(len(self.labels), np.bool_)
        for chunk in codes:
            if len(chunk := chunk.drop_null()) and not used.all():
                used[numbers(chunk, np.int32)] = True
        if used.all():
            return lambda array: pa.DictionaryArray.from_arrays(array, self.labels, safe=False)
        labels = self.labels.take(from_numpy(np.flatnonzero(used)))
        anew = from_numpy(np.maximum(used.cumsum(dtype=np.int32) - 1, 0))
        return lambda array: pa.DictionaryArray.from_arrays(anew.take(array), labels, safe=False)


class Labels:
    """For one group of files. `columns` are those of Parquet's that are read with their dictionaries."""

    def __init__(self, numberings: Mapping[int, _Numbering]) -> None:
        self._numberings, self.columns = numberings, sorted(numberings)
        self._fields: dict[str, dict[int, _Numbering]] = {}
        """By a field's name, and the column's place among that field's."""

    @staticmethod
    def of(schema: Any, metadata: Any, elements: Sequence[Struct], group: FileGroup) -> Labels:
        """By the first file's footer. Keys stay as they are, since their values are sorted and hashed."""
        rows = group.rows // len(group.inputs)
        has_unique_names = len(set(schema.names)) == len(schema)
        if rows < MIN_ROWS or group.bloom_columns or not has_unique_names or not metadata.num_row_groups:
            return Labels({})
        bucket_by = group.distribution.spec.bucket_by if group.distribution else ()
        keys, first = {name.lower() for name in (*group.sort_by, *bucket_by)}, metadata.row_group(0)
        flat = ((field.name, kind) for field in schema for kind in flat_types(field.type))
        unsafe, kinds = required_in_structs(elements), (pa.string(), pa.binary())
        numberings = {
            index: _Numbering(kind, rows * MAX_LABELS_PER_ROW)
            for index, (name, kind) in enumerate(flat)
            if kind in kinds and index not in unsafe and name.lower() not in keys and _has_few(first.column(index))
        }
        return Labels(numberings)

    def within(self, schema: Any, columns: Sequence[int]) -> Labels:
        """The same numberings, for a schema that is made of these columns."""
        labels = Labels(self._numberings)
        places = ((field.name, place) for field in schema for place, _ in enumerate(flat_types(field.type)))
        for column, (name, place) in zip(columns, places, strict=True) if self.columns else ():
            if column in self._numberings:
                labels._fields.setdefault(name, {})[place] = self._numberings[column]
        return labels

    def held(self, schema: Any) -> Any:
        """With numbers in place of labels."""
        return self._retyped(schema, lambda _: pa.int32())

    def encoded(self, schema: Any) -> Any:
        """With dictionaries, as pyarrow reads and writes them."""
        return self._retyped(schema, lambda numbering: pa.dictionary(pa.int32(), numbering.labels.type))

    def numbered(self, name: str, column: Any, kind: Any) -> Any:
        """A field as it was read, in the type in which it is held."""
        return converted(column, kind, _in_turn([each.codes for each in self._fields.get(name, {}).values()]))

    def spelled(self, name: str, chunks: Sequence[Any], kind: Any) -> list[Any]:
        """A field of one row group, in the type in which it is written."""
        numberings = self._fields.get(name, {})
        flat = [list(leaves(chunk)) for chunk in chunks if numberings]
        spellings = [each.spelling([arrays[place] for arrays in flat]) for place, each in numberings.items()]
        return [converted(chunk, kind, _in_turn(spellings)) for chunk in chunks]

    def _retyped(self, schema: Any, convert: Callable[[_Numbering], Any]) -> Any:
        if not self._fields:
            return schema

        def field_with_types(field: Any) -> Any:
            numberings, places = self._fields[field.name], count()
            return field.with_type(
                retyped(field.type, lambda kind: convert(each) if (each := numberings.get(next(places))) else kind)
            )

        return pa.schema([field_with_types(f) if f.name in self._fields else f for f in schema], schema.metadata)


def _has_few(chunk: Any) -> bool:
    return bool(chunk.has_dictionary_page and chunk.total_uncompressed_size <= MAX_VALUE_BYTES * chunk.num_values)


def _in_turn(conversions: Sequence[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    waiting: Iterator[Callable[[Any], Any]] = iter(conversions)
    return lambda array: next(waiting)(array)
