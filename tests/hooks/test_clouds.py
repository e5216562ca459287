"""Airflow's connections to Google Cloud Storage and Azure. No test here makes a request."""

import json

import pytest

from airflow_provider_layout.hooks import LayoutHook
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.stores.azure.settings import AzureSettings
from airflow_provider_layout.stores.gcs.settings import GcsSettings

GCP, SECRET = "google_cloud_platform", "hush-hush"
URL = "https://acct.blob.core.windows.net/"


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
        ("azure_conn_id", GCP, {}, "needs the type wasb or adls"),
        ("azure_conn_id", "adls", {"tenant_id": "t"}, "as its login"),
        ("azure_conn_id", "adls", {"connection_string": SECRET}, "needs an account"),
    ],
)
def test_a_connection_that_cannot_be_followed_is_refused(access, argument, conn_type, extra, cause):
    with pytest.raises(Refused, match=cause):
        access(argument, conn_type, extra)
