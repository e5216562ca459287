"""Text and Avro files as their writers leave them, made with no JVM."""

import bz2
import gzip
import json
import os
import struct
import zlib

import pyarrow as pa


def hadoop_snappy(data):
    """One block of two chunks, as Hadoop writes a long line."""
    chunks = [pa.compress(half, "snappy", asbytes=True) for half in (data[:3], data[3:])]
    return struct.pack(">I", len(data)) + b"".join(struct.pack(">I", len(chunk)) + chunk for chunk in chunks)


COMPRESS = {
    "": bytes,
    ".gz": lambda data: gzip.compress(data[:3]) + gzip.compress(data[3:]),
    ".bz2": bz2.compress,
    ".deflate": zlib.compress,
    ".snappy": hadoop_snappy,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def write(directory, contents, ending=""):
    """A file for each content, oldest first. A dict gives their names."""
    directory.mkdir(parents=True, exist_ok=True)
    named = contents if isinstance(contents, dict) else {f"f{i:03}{ending}": data for i, data in enumerate(contents)}
    for index, (name, data) in enumerate(named.items()):
        (directory / name).write_bytes(data)
        os.utime(directory / name, (1.7e9 + index,) * 2)
    return directory


def contents(directory):
    return sorted(path.read_bytes() for path in directory.iterdir() if path.name[0] not in "._")


def _long(number):
    number, out = (number << 1) ^ (number >> 63), b""
    while number > 127:
        out, number = out + bytes([number & 127 | 128]), number >> 7
    return out + bytes([number])


def _sized(data):
    return _long(len(data)) + data


def avro(*blocks, field="id", deflated=False, **keys):
    """Records of one long, with a list of them for each block."""
    schema = {"type": "record", "name": "r", "fields": [{"name": field, "type": "long"}]}
    metadata = {"avro.schema": json.dumps(schema), "avro.codec": "deflate" if deflated else "null"} | keys
    sync = os.urandom(16)
    entries = b"".join(_sized(key.encode()) + _sized(value.encode()) for key, value in metadata.items())
    out = b"Obj\x01" + _long(len(metadata)) + entries + b"\0" + sync
    for ids in blocks:
        data = b"".join(map(_long, ids))
        out += _long(len(ids)) + _sized(zlib.compress(data)[2:-4] if deflated else data) + sync
    return out
