"""How Google Cloud Storage and Azure are set up. No test here makes a request."""

import json
import sys
import time
from unittest import mock

import pytest

from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.table import File, in_one_scheme
from airflow_provider_layout.stores.azure.acls import admits_by_acl
from airflow_provider_layout.stores.azure.settings import AzureSettings, container_settings
from airflow_provider_layout.stores.clouds import Clouds, open_cloud_store
from airflow_provider_layout.stores.gcs.settings import GcsSettings, gcs_settings
from airflow_provider_layout.stores.objects.client import Head
from airflow_provider_layout.stores.objects.versioned import VersionedStore

HOST = "acct.dfs.core.windows.net"
ABFS = f"abfss://lake@{HOST}"
OAUTH = "org.apache.hadoop.fs.azurebfs.oauth2."
LOOPBACK = {"fs.gs.storage.root.url": "http://127.0.0.1:9", "fs.azure.abfs.endpoint": "127.0.0.1:9"}


def of_gcs(options, connection=None):
    return gcs_settings("gs://lake", {f"fs.gs.{name}": value for name, value in options.items()}, connection)


def of_azure(options, connection=None, root=ABFS):
    return container_settings(root, {f"fs.azure.{name}": value for name, value in options.items()}, connection)


def oauth(provider, **options):
    named = {f"account.oauth2.{name.replace('_', '.')}": value for name, value in options.items()}
    return {"account.auth.type": "OAuth", "account.oauth.provider.type": OAUTH + provider, **named}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"auth.type": "COMPUTE_ENGINE", "requester.pays.mode": "DISABLED", "block.size": "64m"}, {"key": "theirs"}),
        ({"auth.service.account.json.keyfile": "/k"}, {"key_file": "/k"}),
        ({"auth.type": "SERVICE_ACCOUNT_JSON_KEYFILE", "auth.service.account.json.keyfile": "/k"}, {"key_file": "/k"}),
        ({"auth.service.account.enable": "false", "auth.null.enable": "true"}, {"is_anonymous": True}),
        ({"auth.impersonation.service.account": "a@b"}, {"key": "theirs", "impersonate": "a@b"}),
    ],
)
def test_googles_credentials_in_hadoops_settings_come_before_the_connections(options, expected):
    assert of_gcs(options, GcsSettings(key="theirs")) == GcsSettings(**expected)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"account.key.other.dfs.core.windows.net": "no", "enable.readahead": "true"}, {"sas": "theirs"}),
        ({"account.key": "any", f"account.key.{HOST}": "own"}, {"key": "own"}),
        (
            {"account.auth.type": "SAS", f"sas.fixed.token.{HOST}": "a", f"sas.fixed.token.lake.{HOST}": "b"},
            {"sas": "b"},
        ),
        (oauth("MsiTokenProvider", client_id="c"), {"client_id": "c", "is_managed_identity": True}),
        (
            oauth("WorkloadIdentityTokenProvider", client_id="c", msi_tenant="t", token_file="/f"),
            {"client_id": "c", "tenant": "t", "token_file": "/f"},
        ),
        (
            oauth(
                "ClientCredsTokenProvider",
                client_id="c",
                client_secret="s",
                client_endpoint="https://login.invalid/t/oauth2/token",
            ),
            {"client_id": "c", "client_secret": "s", "tenant": "t", "authority": "https://login.invalid"},
        ),
    ],
)
def test_azures_credentials_in_hadoops_settings_come_before_the_connections(options, expected):
    where = {"account": "acct", "endpoint": "https://acct.blob.core.windows.net"}

    assert of_azure(options, AzureSettings(sas="theirs")) == AzureSettings(**where, **expected)


@pytest.mark.parametrize(
    ("read", "options", "named"),
    [
        (of_gcs, {"encryption.key": "hush"}, "fs.gs.encryption.key"),
        (of_gcs, {"auth.access.token.provider": "hush"}, "fs.gs.auth.access.token.provider"),
        (of_gcs, {"auth.type": "USER_CREDENTIALS"}, "fs.gs.auth.type"),
        (of_gcs, {"auth.service.account.json.keyfile": "${hush}"}, "json.keyfile"),
        (of_azure, {f"encryption.encoded.client-provided-key.{HOST}": "hush"}, "client-provided-key"),
        (of_azure, {f"account.keyprovider.{HOST}": "hush"}, "keyprovider"),
        (of_azure, {"account.auth.type": "Custom"}, "auth.type"),
        (of_azure, oauth("UserPasswordTokenProvider", user_password="hush"), "auth.type"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named_without_its_value(read, options, named):
    with pytest.raises(NeedsSpark, match=named) as failure:
        read(options)

    assert "hush" not in failure.value.reason


def test_no_credential_goes_to_another_host_or_account():
    with pytest.raises(NeedsSpark, match="not a storage account"):
        of_azure({}, root="abfss://lake@acct.dfs.example.invalid")
    with pytest.raises(NeedsSpark, match="for the account other"):
        of_azure({}, AzureSettings(account="other", sas="s"))


def test_neither_settings_nor_what_a_task_gets_show_a_secret():
    for settings in (GcsSettings(key="hush"), AzureSettings(key="hush", sas="hush", client_secret="hush")):
        assert "hush" not in f"{settings!r} {settings.access('gs://lake')!r}"


@pytest.mark.parametrize("key", ["hush", '["hush"]', json.dumps({"type": "service_account", "private_key": "hush"})])
def test_a_damaged_key_is_not_quoted(key):
    pytest.importorskip("google.cloud.storage")

    with pytest.raises(NeedsSpark, match="the key for Google") as failure:
        open_cloud_store("gs://lake", LOOPBACK, Clouds(gcs=GcsSettings(key=key)))

    assert (failure.value.__cause__, failure.value.__suppress_context__) == (None, True)


def test_a_service_accounts_key_is_loaded_and_may_act_as_another():
    pytest.importorskip("google.cloud.storage")
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    from airflow_provider_layout.stores.gcs.credentials import credentials_of

    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
    )
    key = {"private_key": pem.decode(), "client_email": "us@p.invalid", "token_uri": "http://127.0.0.1:9"}
    key = json.dumps(key | {"type": "service_account"})

    assert credentials_of(GcsSettings(key=key)).service_account_email == "us@p.invalid"
    assert credentials_of(GcsSettings(key=key, impersonate="a@p, b@p")).service_account_email == "b@p"


def test_copies_on_azure_share_a_token_until_it_is_about_to_expire(monkeypatch):
    pytest.importorskip("azure.storage.blob")
    from azure.core.credentials import AccessToken

    from airflow_provider_layout.stores.azure.client import AzureClient

    now = int(time.time())
    tokens = [AccessToken("old", now + 60), AccessToken("new", now + 3600), AccessToken("own", now + 3600)]
    identity = mock.Mock(**{"get_token.side_effect": tokens})
    monkeypatch.setattr("airflow_provider_layout.stores.azure.credentials._identity", lambda _: identity)
    monkeypatch.setattr("requests.Session.request", sent := mock.Mock(side_effect=InterruptedError))
    client = AzureClient(AzureSettings(account="acct", endpoint="https://127.0.0.1:9/acct").access(ABFS))
    head = Head(File("a", 1, 0, '"1"'), {}, response=mock.Mock(tags=None, blob_type="BlockBlob"))

    for _ in range(3):
        with pytest.raises(InterruptedError):
            client.copy(client, head, "b", head, {})

    headers = [call.kwargs["headers"] for call in sent.call_args_list]
    names = ("Authorization", "x-ms-copy-source-authorization")
    assert [[found[name] for name in names] for found in headers] == [["Bearer own", "Bearer new"]] * 3


@pytest.mark.parametrize(("root", "extra", "package"), [("gs://lake", "google", "gcs"), (ABFS, "azure", "azure")])
def test_a_missing_library_names_its_extra(monkeypatch, root, extra, package):
    monkeypatch.setitem(sys.modules, f"airflow_provider_layout.stores.{package}.client", None)
    keys = {"fs.gs.auth.type": "UNAUTHENTICATED", "fs.azure.account.key": "a2V5"}

    with pytest.raises(NeedsSpark, match=f"extra `{extra}`"):
        open_cloud_store(root, LOOPBACK | keys, Clouds())


def test_azures_schemes_and_hosts_are_one_place_and_another_account_is_another_store():
    store, other = VersionedStore(ABFS, None), "abfs://work@acct.blob.core.windows.net/a.dfs.b"

    assert store.respelled(other) == in_one_scheme(other) == f"abfss://work@{HOST}/a.dfs.b"
    assert store.spellings(other) == store.spellings(in_one_scheme(other))
    assert not store.holds("abfss://lake@other.dfs.core.windows.net/t")


@pytest.mark.parametrize(
    ("acl", "group", "admits"),
    [
        ("user::rwx,group::r-x,other::---", "$superuser", False),
        ("user::rwx,group::r-x,other::---", "creator", False),
        ("user::rwx,group::r-x,other::---,default:user:a:r-x,default:mask::r-x", "creator", False),
        ("user::rwx,group::r-x,other::---", "analysts", True),
        ("user::rwx,group::r-x,other::--x", "creator", True),
        ("user::rwx,user:a:--x,group::r-x,mask::r-x,other::---", "creator", True),
    ],
)
def test_acls_matter_if_they_let_anyone_through_a_containers_root(acl, group, admits):
    assert admits_by_acl(acl, "creator", group) == admits
