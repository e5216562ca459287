"""`by_delta.py TABLE TARGET_FILE_SIZE CODEC [LEVEL]` compacts a Delta table."""

import sys

from deltalake import DeltaTable, WriterProperties

table, size, codec, *level = sys.argv[1:]
properties = WriterProperties(compression=codec.upper(), compression_level=int(level[0]) if level else None)
DeltaTable(table).optimize.compact(target_size=int(size), writer_properties=properties)
