"""The details of a Thrift storage descriptor, read and set."""

from __future__ import annotations

from typing import Any

from airflow_provider_layout.catalogs import raw
from airflow_provider_layout.catalogs.spark.hive_client import API, HiveClient
from airflow_provider_layout.model.codec import encode
from airflow_provider_layout.model.registration import StorageDetails


def read_details(hive: HiveClient, descriptor: Any) -> StorageDetails:
    fields, skew = hive.plain(descriptor), hive.plain(descriptor.getSkewedInfo()) or {}
    # This map's keys are lists, which JSON has no form for.
    places = (
        descriptor.getSkewedInfo().getSkewedColValueLocationMaps() if skew.get("skewedColValueLocationMaps") else {}
    )
    skew["skewedColValueLocationMaps"] = {tuple(values): place for values, place in places.items()}
    return raw.details(fields | {"cols": hive.plain(descriptor.getCols()), "skewedInfo": skew})


def set_buckets(hive: HiveClient, descriptor: Any, fields: raw.Raw) -> None:
    descriptor.setNumBuckets(fields["numBuckets"])
    descriptor.setBucketCols(hive.java(fields["bucketCols"]))
    descriptor.setSortCols(hive.java_list(f"{API}.Order", fields["sortCols"]))


def set_details(hive: HiveClient, descriptor: Any, details: StorageDetails) -> None:
    descriptor.setCols(hive.java_list(f"{API}.FieldSchema", encode(details.columns)))
    descriptor.getSerdeInfo().setName(details.serde_name)
    descriptor.setParameters(hive.java(details.parameters))
    order = [{"col": column.name, "order": int(column.ascending)} for column in details.sort_by]
    set_buckets(
        hive, descriptor, {"numBuckets": details.num_buckets, "bucketCols": details.bucket_by, "sortCols": order}
    )
    skew = hive.new(f"{API}.SkewedInfo", hive.java(details.skewed_by), hive.java(details.skewed_values), hive.java({}))
    for place in details.skewed_locations:
        skew.putToSkewedColValueLocationMaps(hive.java(place.values), place.location)
    descriptor.setSkewedInfo(skew)
    descriptor.setStoredAsSubDirectories(details.stored_as_subdirectories)
