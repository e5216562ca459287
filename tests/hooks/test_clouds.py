"""Airflow's connections to Google Cloud Storage and Azure. No test here makes a request."""

import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.compat import AirflowNotFoundException
from airflow_provider_layout.engines.direct import DirectEngine
from airflow_provider_layout.hooks import LayoutHook
from airflow_provider_layout.model.compaction import CompactRequest
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.requests import Settings
from airflow_provider_layout.stores.azure.settings import AzureSettings
from airflow_provider_layout.stores.gcs.settings import GcsSettings
from airflow_provider_layout.submission.job import Order

GCP, SECRET = "google_cloud_platform", "hush-hush"
URL = "https://acct.blob.core.windows.net/"
LOCATIONS = {"gcp_conn_id": "gs://lake/t", "azure_conn_id": "abfss://lake@acct.dfs.invalid/t"}
LOOPBACK = {
    "spark.hadoop.fs.gs.storage.root.url": "http://127.0.0.1:9",
    "spark.hadoop.fs.azure.abfs.endpoint": "127.0.0.1:9",
}


@pytest.fixture
def access(monkeypatch):
    from airflow.sdk import Connection

    def access(argument, conn_type, extra=None, **fields):
        connection = Connection(conn_id="cloud", conn_type=conn_type, extra=json.dumps(extra or {}), **fields)
        monkeypatch.setattr(LayoutHook, "get_connection", lambda *_: connection)
        return LayoutHook(**{argument: "cloud"}).access("db.t")

    return access


def test_a_connection_to_google_gives_its_key_and_a_flag_that_holds_none(access):
    extra = {"keyfile_dict": {"private_key": SECRET}, "key_path": "", f"extra__{GCP}__impersonation_chain": ["a", "b"]}

    found, secrets = access("gcp_conn_id", GCP, extra)

    assert found.clouds.gcs == GcsSettings(key=json.dumps({"private_key": SECRET}), impersonate="a,b")
    assert (found.flags, SECRET in repr(found), SECRET in str(secrets)) == (("--gcp-conn-id", "cloud"), False, True)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"login": "acct", "password": SECRET}, {"key": SECRET}),
        ({"host": URL, "extra": {"shared_access_key": SECRET}}, {"key": SECRET}),
        ({"login": "acct", "extra": {"sas_token": f"{URL}?sig={SECRET}"}}, {"sas": f"sig={SECRET}"}),
        ({"extra": {"sas_token": f"{URL}?sig={SECRET}"}}, {"sas": f"sig={SECRET}"}),
        ({"extra": {"connection_string": f"AccountName=acct;AccountKey={SECRET}==;"}}, {"key": f"{SECRET}=="}),
        (
            {"host": "acct", "login": "c", "password": SECRET, "extra": {"tenant_id": "t"}},
            {"client_id": "c", "client_secret": SECRET, "tenant": "t"},
        ),
    ],
)
def test_a_connection_to_azure_gives_its_credentials(access, fields, expected):
    found, secrets = access("azure_conn_id", "wasb", **fields)

    assert found.clouds.azure == AzureSettings(account="acct", **expected)
    assert (SECRET in repr(found), SECRET in str(secrets)) == (False, True)


@pytest.mark.parametrize(
    ("argument", "conn_type", "extra", "cause"),
    [
        ("gcp_conn_id", "aws", {}, "needs the type google_cloud_platform"),
        ("gcp_conn_id", GCP, {"key_secret_name": "k"}, "key_secret_name is not supported"),
        ("gcp_conn_id", GCP, {"impersonation_chain": 1}, "reading it raised TypeError"),
        ("azure_conn_id", GCP, {}, "needs the type wasb or adls"),
        ("azure_conn_id", "adls", {"tenant_id": "t"}, "as its login"),
        ("azure_conn_id", "adls", {"connection_string": SECRET}, "needs an account"),
    ],
)
def test_a_connection_that_cannot_be_followed_refuses_its_cloud(access, argument, conn_type, extra, cause):
    found, _ = access(argument, conn_type, extra)

    with pytest.raises(Refused, match=cause):
        DirectEngine(found, LOOPBACK).store(LOCATIONS[argument])


def test_credentials_in_hadoops_settings_make_such_a_connection_harmless(access):
    conf = LOOPBACK | {"spark.hadoop.fs.gs.auth.type": "UNAUTHENTICATED"}

    assert DirectEngine(access("gcp_conn_id", "aws")[0], conf).store("gs://open/t").root == "gs://open"


@pytest.mark.parametrize(
    ("failure", "cause"),
    [(AirflowNotFoundException("theirs"), "'theirs' does not exist"), (RuntimeError(SECRET), "raised RuntimeError")],
)
def test_connections_that_were_meant_for_other_operators_fail_only_a_run_on_their_cloud(
    monkeypatch, tmp_path, failure, cause
):
    def find(_, conn_id):
        raise failure if conn_id == "theirs" else AirflowNotFoundException(conn_id)

    def compact(table):
        request = CompactRequest.parse({"table": table, "settle_time": 0})
        order = Order(request, Settings.parse({"engine": "local"}), conf=LOOPBACK)
        return LayoutHook(gcp_conn_id="theirs", azure_conn_id="theirs").run(order)

    monkeypatch.setattr(LayoutHook, "get_connection", find)
    (table := tmp_path / "t").mkdir()
    for number in range(2):
        pq.write_table(pa.table({"id": [number]}), table / f"part-{number}.parquet")
    for library in ("google.cloud.storage", "google.auth", "azure.core", "azure.storage.blob"):
        monkeypatch.setitem(sys.modules, library, None)

    assert (compact(table.as_uri()).error, len(list(table.glob("*.parquet")))) == (None, 1)
    for error in (compact(location).error for location in LOCATIONS.values()):
        assert (type(error), cause in error.cause, SECRET in str(error)) == (Refused, True, False)
