"""The part of Hive's `hive_metastore.thrift` that is used. Its numbers are the same from Hive 1 to Hive 4."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from airflow_provider_layout.catalogs.services.thrift.codec import (
    BOOL,
    I16,
    I32,
    I64,
    TEXT,
    Type,
    list_of,
    map_of,
    struct,
)

INSERT_ONLY_TABLES = 2
"""A client's capability. Without it, Hive does not even show such a table."""

_TEXTS, _PARAMETERS = list_of(TEXT), map_of(TEXT, TEXT)
_COLUMNS = list_of(struct(name=(1, TEXT), type=(2, TEXT), comment=(3, TEXT)))
_BRIEF_STORAGE = {
    "location": (2, TEXT),
    "inputFormat": (3, TEXT),
    "outputFormat": (4, TEXT),
    "compressed": (5, BOOL),
    "numBuckets": (6, I32),
    "serdeInfo": (7, struct(name=(1, TEXT), serializationLib=(2, TEXT), parameters=(3, _PARAMETERS))),
    "bucketCols": (8, _TEXTS),
    "sortCols": (9, list_of(struct(col=(1, TEXT), order=(2, I32)))),
}
_SKEW = struct(
    skewedColNames=(1, _TEXTS),
    skewedColValues=(2, list_of(_TEXTS)),
    skewedColValueLocationMaps=(3, map_of(_TEXTS, TEXT)),
)
_STORAGE = struct(
    cols=(1, _COLUMNS),
    **_BRIEF_STORAGE,
    parameters=(10, _PARAMETERS),
    skewedInfo=(11, _SKEW),
    storedAsSubDirectories=(12, BOOL),
)
_BRIEF_PARTITION = {
    "values": (1, _TEXTS),
    "createTime": (4, I32),
    "lastAccessTime": (5, I32),
    "parameters": (7, _PARAMETERS),
}
PARTITION = struct(**_BRIEF_PARTITION, dbName=(2, TEXT), tableName=(3, TEXT), sd=(6, _STORAGE), catName=(9, TEXT))
TABLE = struct(
    tableName=(1, TEXT),
    dbName=(2, TEXT),
    createTime=(4, I32),
    sd=(7, _STORAGE),
    partitionKeys=(8, _COLUMNS),
    parameters=(9, _PARAMETERS),
    tableType=(12, TEXT),
    catName=(17, TEXT),
    id=(25, I64),
)
_CONTEXT = struct(properties=(1, _PARAMETERS))


@dataclass(frozen=True)
class Call:
    name: str
    takes: tuple[Type, ...]
    gives: Type | None = None
    missing: int | None = None
    """The number of its `NoSuchObjectException`."""
    edits: bool = False
    brief: bool = False
    """Whether fields with no name here can be left out of the answer."""

    @cached_property
    def arguments(self) -> Type:
        return struct(**{str(number): (number, kind) for number, kind in enumerate(self.takes, 1)})

    @cached_property
    def result(self) -> Type:
        errors = {f"error{number}": (number, struct(message=(1, TEXT))) for number in range(1, 5)}
        return struct(**errors, **({"success": (0, self.gives)} if self.gives else {}))


SET_UGI = Call("set_ugi", (TEXT, _TEXTS), _TEXTS)
GET_DATABASES = Call("get_all_databases", (), _TEXTS, brief=True)
GET_DATABASE = Call("get_database", (TEXT,), struct(name=(1, TEXT), locationUri=(3, TEXT)), missing=1)
GET_TABLES = Call("get_all_tables", (TEXT,), _TEXTS, brief=True)
GET_TABLE = Call(
    "get_table_req",
    (struct(dbName=(1, TEXT), tblName=(2, TEXT), capabilities=(3, struct(values=(1, list_of(I32))))),),
    struct(table=(1, TABLE)),
    missing=2,
)
GET_TABLE_BEFORE_2_3 = Call("get_table", (TEXT, TEXT), TABLE, missing=2)
ALTER_TABLE = Call("alter_table_with_environment_context", (TEXT, TEXT, TABLE, _CONTEXT), edits=True)
GET_PARTITION_NAMES = Call("get_partition_names", (TEXT, TEXT, I16), _TEXTS, brief=True)
GET_PARTITIONS = Call("get_partitions_by_names", (TEXT, TEXT, _TEXTS), list_of(PARTITION))
GET_BRIEF_PARTITIONS = Call(
    GET_PARTITIONS.name,
    GET_PARTITIONS.takes,
    list_of(struct(**_BRIEF_PARTITION, sd=(6, struct(**_BRIEF_STORAGE)))),
    brief=True,
)
ADD_PARTITIONS = Call(
    "add_partitions_req",
    (
        struct(
            dbName=(1, TEXT),
            tblName=(2, TEXT),
            parts=(3, list_of(PARTITION)),
            ifNotExists=(4, BOOL),
            needResult=(5, BOOL),
            catName=(6, TEXT),
        ),
    ),
    struct(),
    edits=True,
)
ALTER_PARTITIONS = Call(
    "alter_partitions_with_environment_context", (TEXT, TEXT, list_of(PARTITION), _CONTEXT), edits=True
)
ALTER_PARTITIONS_BEFORE_2_1 = Call("alter_partitions", ALTER_PARTITIONS.takes[:3], edits=True)
DROP_PARTITION = Call("drop_partition", (TEXT, TEXT, _TEXTS, BOOL), BOOL, missing=1, edits=True)
