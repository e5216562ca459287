"""How Spark must read and write one kind of file so that the new files are like the old."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from airflow_provider_layout.engine.jvm import Jvm
from airflow_provider_layout.engine.rewrite.jvm_footer import Physical, read_physical
from airflow_provider_layout.model.rewriting import FileGroup
from airflow_provider_layout.planning.footers import SPARK_VERSION, calendar_era

STRICT_READING = {
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "2147483647",
}
_SESSION = STRICT_READING | {
    "spark.sql.files.maxRecordsPerFile": "0",
    "spark.sql.caseSensitive": "true",
    "spark.sql.parquet.binaryAsString": "false",
    "spark.sql.parquet.int96TimestampConversion": "false",
    "spark.sql.parquet.fieldId.write.enabled": "true",
    "spark.sql.legacy.charVarcharAsString": "true",
    # Each file group is one task, which adaptive execution and a merged union would undo.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.unionOutputPartitioning": "false",
    "spark.sql.shuffle.partitions": "1",  # Only fingerprints are shuffled without a count of their own.
    # Without these the writer sorts each task's rows by directory, slowly, and not in the order asked for.
    "spark.sql.optimizer.plannedWrite.enabled": "false",
    "spark.sql.maxConcurrentOutputFileWriters": "2147483647",
}
# Keys that Spark writes again, or that only repeat the schema.
_HARMLESS_KEYS = re.compile(r"org\.apache\.spark\..*|writer\.model\.name")


class Irreproducible(Exception):
    """Spark's writer would not give files like these."""


@dataclass(frozen=True)
class Recipe:
    session: SparkSession
    format: str
    schema: StructType
    physical: Physical

    @classmethod
    def of(cls, jvm: Jvm, groups: Sequence[FileGroup]) -> Recipe:
        group = groups[0]
        physical = read_physical(jvm, group.locations[0], group.format, 0, "")
        if foreign := sorted(key for key in physical.keys if not _HARMLESS_KEYS.fullmatch(key)):
            raise Irreproducible(f"Spark would drop the footer key {foreign[0]}")
        session = jvm.session_with(_SESSION | (_parquet_settings(physical) if group.format == "parquet" else {}))
        if any(item.footer.delta_encoded for each in groups for item in each.inputs):
            # Spark's vectorised reader can garble such strings, and would do so again for the fingerprint.
            session.conf.set("spark.sql.parquet.enableVectorizedReader", "false")
        schema = file_reader(session, group.format).load(group.locations[0]).schema
        return cls(session, group.format, schema, physical)

    def read(self, locations: list[str], schema: StructType | None = None) -> DataFrame:
        return file_reader(self.session, self.format).schema(schema or self.schema).load(locations)

    def write_options(self, group: FileGroup) -> dict[str, str]:
        if self.format == "orc":
            return {"compression": group.codec, "orc.bloom.filter.columns": ",".join(group.bloom_columns)}
        blooms = {f"parquet.bloom.filter.enabled#{column}": "true" for column in group.bloom_columns}
        return {"compression": group.codec, **blooms}

    def require_whole_microseconds(self, locations: list[str]) -> None:
        """Spark cuts the nanoseconds that other engines write to ORC. Asked for text, ORC's reader shows them."""
        as_text = re.sub(r'(?<!"name":)"timestamp"', '"string"', self.schema.json())
        if self.format == "orc" and SPARK_VERSION not in self.physical.keys and as_text != self.schema.json():
            rows = self.read(locations, StructType.fromJson(json.loads(as_text)))
            if not rows.where(F.to_json(F.struct("*")).rlike(r'"\d+-\d\d-\d\d \d\d:\d\d:\d\d\.\d{7,9}"')).isEmpty():
                raise Irreproducible("Spark would cut the nanoseconds of their timestamps")

    def require_same_types(self, written: Physical) -> None:
        before, after = _comparable(self.physical.schema), _comparable(written.schema)
        if before != after:
            pairs = zip(before, after, strict=False)
            raise Irreproducible(f"Spark would change `{next((old for old, new in pairs if old != new), before[-1])}`")


def file_reader(session: SparkSession, file_format: str) -> DataFrameReader:
    # Names are not globs, and `dt=…` above a file is not a column of it.
    return session.read.format(file_format).options(__globPaths__="false", recursiveFileLookup="true")


def _parquet_settings(physical: Physical) -> dict[str, str]:
    keys, schema = physical.keys, physical.schema
    if SPARK_VERSION not in keys and " int96 " in schema:
        raise Irreproducible("Spark would cut the nanoseconds of INT96 timestamps that another engine wrote")
    era = calendar_era(keys.get(SPARK_VERSION, "4"))
    julian_dates = era == "2" or "org.apache.spark.legacyDateTime" in keys
    julian_int96 = era != "3.1" or "org.apache.spark.legacyINT96" in keys
    # The legacy format has two-level lists, its own maps, and no decimal in an integer.
    small_decimals = [int(digits) for digits in re.findall(r"fixed_len_byte_array.*DECIMAL\((\d+),", schema)]
    legacy = re.search(r"repeated (group bag|\w+ array)|MAP_KEY_VALUE", schema) or min(small_decimals, default=19) < 19
    timestamps = (
        "INT96" if " int96 " in schema else "TIMESTAMP_MILLIS" if "(MILLIS,true)" in schema else "TIMESTAMP_MICROS"
    )
    settings = {
        "spark.sql.parquet.writeLegacyFormat": str(bool(legacy)).lower(),
        "spark.sql.parquet.outputTimestampType": timestamps,
        "spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY" if julian_dates else "CORRECTED",
        "spark.sql.parquet.int96RebaseModeInWrite": "LEGACY" if julian_int96 else "CORRECTED",
        # This applies to files that do not name their calendar. The new files will, so it must not be a guess.
        "spark.sql.parquet.datetimeRebaseModeInRead": "EXCEPTION",
    }
    if zone := keys.get("org.apache.spark.timeZone"):
        settings["spark.sql.session.timeZone"] = zone
    return settings


def _comparable(schema: str) -> list[str]:
    """A schema's fields, without what Spark may change harmlessly.

    It makes required fields optional, which adds a level to a list in the legacy format. It leaves out
    annotations that repeat the type, and shreds variants anew.
    """
    schema = re.sub(r"repeated group bag \{\s*optional (?=\w+(\(\d+\))? array\b)", "repeated ", schema)
    schema = re.sub(r"(?ms)^( *)(\w+ group [^\n]*\(VARIANT[^\n]*)\n.*?^\1}", r"\2", schema)
    schema = re.sub(r"(int(32|64) .*) \(INTEGER\(\2,true\)\)", r"\1", schema)
    fields = schema.splitlines() if "\n" in schema else schema.removeprefix("struct<").removesuffix(">").split(",")
    return [re.sub(r"^(required|optional) ", "", field.strip(" ;{")) for field in fields if field.strip() != "}"]
