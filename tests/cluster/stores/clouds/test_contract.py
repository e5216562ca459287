"""The contract, and the conditions that the commit relies on."""

import io
import json
import logging
import sys
import traceback
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from airflow_provider_layout.engines.direct import Access, DirectEngine
from airflow_provider_layout.formats.arrow import filesystems
from airflow_provider_layout.hooks.clouds import with_clouds
from airflow_provider_layout.planning.compaction import oddity
from airflow_provider_layout.stores.objects.errors import Archived
from tests.cluster.stores.support import direct_store
from tests.stores.contract import StoreContract, contents, fill, listed

on_gcs = pytest.mark.parametrize("cloud", ["gcs"], indirect=True)
on_azure = pytest.mark.parametrize("cloud", ["azure"], indirect=True)


@pytest.fixture
def root(location):
    return location


@pytest.fixture
def client(store, root):
    return store._key(root)[0].client


def key_of(location):
    return location.split("/", 3)[3]


def overwrite(client, location, content):
    client.upload(key_of(location), io.BytesIO(content), len(content))


def before(client, method, action):
    """The next such request is sent only after the action, which gets the request to send."""
    original = getattr(client, method)

    def once(*arguments):
        patch.stop()
        action(lambda: original(*arguments))
        return original(*arguments)

    return (patch := mock.patch.object(client, method, once)).start()


class TestClouds(StoreContract):
    races = 5


def test_a_file_that_was_written_again_since_its_copy_is_not_deleted(store, client, root):
    fill(store, root, {"old/a": b"rows"})
    before(client, "delete", lambda _: overwrite(client, f"{root}/old/a", b"rows"))

    store.move_all(listed(store, f"{root}/old"), f"{root}/old", f"{root}/new")

    assert contents(store, root) == {"old/a": b"rows", "new/a": b"rows"}


@pytest.mark.parametrize("call", ["delete", "delete_tree"])
def test_no_delete_takes_what_was_written_after_its_look(store, client, root, call):
    fill(store, root, {"d/a": b"ours"})
    before(client, "delete", lambda _: overwrite(client, f"{root}/d/a", b"theirs"))

    getattr(store, call)(f"{root}/d/a" if call == "delete" else f"{root}/d")

    assert contents(store, root) == {"d/a": b"theirs"}


@pytest.mark.parametrize(
    ("written", "error", "left"),
    [("a", FileNotFoundError, {"a": b"ROWS"}), ("b", FileExistsError, {"a": b"rows", "b": b"ROWS"})],
)
def test_a_writer_that_gets_in_before_a_copy_wins(store, client, root, written, error, left):
    fill(store, root, {"a": b"rows"})
    before(client, "copy", lambda _: overwrite(client, f"{root}/{written}", b"ROWS"))

    with pytest.raises(error):
        store.move(f"{root}/a", f"{root}/b")

    assert contents(store, root) == left


@pytest.mark.parametrize("request_name", ["copy", "write"])
def test_a_late_copy_or_touch_brings_back_nothing_that_was_deleted(store, client, root, request_name):
    fill(store, root, {"a": b"rows"})
    before(client, request_name, lambda _: store.delete(f"{root}/a"))

    with pytest.raises(OSError, match="/a: "):
        store.move(f"{root}/a", f"{root}/b") if request_name == "copy" else store.touch(f"{root}/a")

    assert contents(store, root) == {}


def test_a_request_that_is_sent_again_after_a_lost_reply_succeeds(store, client, root):
    before(client, "write", lambda send: send())
    store.create(f"{root}/a", b"rows")
    before(client, "copy", lambda send: send())
    store.move(f"{root}/a", f"{root}/b")

    assert contents(store, root) == {"b": b"rows"}


def test_a_missing_bucket_is_not_taken_for_a_missing_directory(store, root):
    for call in (store.list, store.stat):
        with pytest.raises(OSError, match="nowhere") as failure:
            call(root.replace("lake", "nowhere", 1))
        assert type(failure.value) is OSError


def test_pyarrow_writes_a_large_file_and_reads_only_the_version_that_it_opened(store, client, root):
    content = bytes(range(256)) * 40_000
    filesystems.use([store.arrow_access(root)])
    with filesystems.open_output(f"{root}/a") as stream:
        stream.write(content)
        assert store.stat(f"{root}/a") is None

    with filesystems.open_input(f"{root}/a") as source:
        assert (source.size(), source.read_at(300, 9_000_001)) == (len(content), content[9_000_001:9_000_301])
        overwrite(client, f"{root}/a", bytes(10))
        with pytest.raises(OSError, match="/a: "):
            source.read_at(4, 0)


@on_gcs
def test_a_server_that_ignores_the_conditions_of_a_copy_or_a_delete_is_found_out(cloud, root, settings):
    store = direct_store(root, settings | {"fs.gs.storage.root.url": cloud.unchecked_endpoint})

    assert (store.creates_atomically(root), contents(store, root)) == (False, {})


@on_gcs
def test_a_refusal_by_an_organisations_policy_is_not_taken_for_another_writer(cloud, store, root, monkeypatch):
    fill(store, root, {"old/a": b"rows"})
    refusal = {"error": {"message": "A key is required.", "errors": [{"reason": "orgPolicyConstraintFailed"}]}}
    answer = 412, json.dumps(refusal).encode()
    monkeypatch.setattr(cloud.relay, "fault", lambda method, *_: answer if method == "POST" else None)

    with pytest.raises(PermissionError, match="A key is required"):
        store.create(f"{root}/b", b"rows")
    with pytest.raises(PermissionError, match="A key is required"):
        store.copy_ahead(listed(store, f"{root}/old"), f"{root}/old", f"{root}/new")


@on_gcs
def test_the_id_of_an_upload_reaches_no_log_or_error(cloud, client, root, monkeypatch, caplog):
    from airflow_provider_layout.stores.gcs.client import DEFAULT_RETRY

    monkeypatch.setattr("airflow_provider_layout.stores.gcs.client.DEFAULT_RETRY", DEFAULT_RETRY.with_timeout(0))
    monkeypatch.setattr(cloud.relay, "fault", lambda method, *_: (503, b"") if method == "PUT" else None)
    caplog.set_level(logging.DEBUG, "urllib3")

    with pytest.raises(OSError, match="/a: ") as failure:
        overwrite(client, f"{root}/a", bytes(9 * 2**20))

    said = caplog.text + "".join(traceback.format_exception(failure.value))
    assert said.count("upload_id=") == said.count("upload_id=***") > 0


@on_gcs
def test_a_copy_on_gcs_keeps_its_headers_and_an_encoded_object_is_left_alone(cloud, store, root):
    blob = cloud.bucket("lake").blob(key_of(f"{root}/a"))
    blob.metadata, blob.content_encoding = {"team": "a"}, "gzip"
    blob.upload_from_string(b"\x1f\x8b", content_type="text/csv")

    store.move(f"{root}/a", f"{root}/b")

    copy = cloud.bucket("lake").get_blob(key_of(f"{root}/b"))
    assert (copy.metadata["team"], copy.content_type, copy.content_encoding) == ("a", "text/csv", "gzip")
    assert "Content-Encoding" in oddity(store.stat(f"{root}/b"))


@on_azure
def test_a_new_file_on_azure_gets_the_tier_and_tags_of_its_model_and_an_archived_one_stays(cloud, store, root):
    fill(store, root, {"new": b"new", "model": b"rows", "cold": b"rows"})
    blob = {name: cloud.bucket("lake").get_blob_client(key_of(f"{root}/{name}")) for name in ("model", "cold", "b")}
    blob["model"].set_standard_blob_tier("Cool")
    blob["model"].set_blob_tags({"team": "a"})
    blob["cold"].set_standard_blob_tier("Archive")

    store.move_like(f"{root}/new", f"{root}/b", f"{root}/model", 0)
    with pytest.raises(Archived):
        store.move(f"{root}/cold", f"{root}/c")

    assert (store.stat(f"{root}/b").access, blob["b"].get_blob_tags()) == ("Cool", {"team": "a"})
    assert oddity(store.stat(f"{root}/cold")) == "an archived object"


@on_azure
def test_blobs_that_stand_for_directories_are_listed_and_removed_as_such(cloud, store, root):
    for path in ("t", "t/_temporary", "t/_temporary/0", "t/p=1", "t/p=2"):
        cloud.bucket("lake").upload_blob(key_of(f"{root}/{path}"), b"", metadata={"hdi_isfolder": "true"})
    fill(store, root, {"t/p=1/a": b"rows"})

    entries = sorted((entry.name, entry.is_directory) for entry in store.list(f"{root}/t"))
    assert entries == [("_temporary", True), ("p=1", True), ("p=2", True)]
    assert (store.list(f"{root}/t/p=2"), store.stat(f"{root}/t/p=2").is_directory) == ([], True)
    assert [at for at, _ in store.walk(f"{root}/t/_temporary")] == [f"{root}/t/_temporary/0"]
    assert [store.remove_if_empty(f"{root}/t/{name}") for name in ("p=1", "p=2")] == [False, True]
    assert (store.stat(f"{root}/t/p=2"), contents(store, root)) == (None, {"t/p=1/a": b"rows"})
    store.delete_tree(f"{root}/t")
    assert list(cloud.bucket("lake").list_blob_names(name_starts_with=key_of(root) + "/")) == []


@on_azure
@pytest.mark.parametrize("code", ["DirectoryIsNotEmpty", "OperationNotSupportedOnDirectory"])
def test_a_directory_that_the_account_does_not_delete_fails_nothing(cloud, store, root, code):
    from azure.core.exceptions import HttpResponseError

    cloud.bucket("lake").upload_blob(key_of(f"{root}/d"), b"", metadata={"hdi_isfolder": "true"})
    (refusal := HttpResponseError()).error_code = code

    with mock.patch("azure.storage.blob.BlobClient.delete_blob", side_effect=refusal) as delete:
        store.delete_tree(f"{root}/d")

    assert (delete.call_count, store.stat(f"{root}/d").is_directory) == (1, True)


@on_azure
def test_an_account_is_asked_for_its_acls_unless_it_is_said_to_be_flat(root, settings, monkeypatch):
    from azure.core.exceptions import HttpResponseError

    def obstacle():
        return direct_store(root, settings | {"fs.azure.account.hns.enabled": ""}).obstacle(root, root)

    assert "cannot be read (status 404)" in obstacle()  # The emulator knows no such request.
    flat = HttpResponseError()
    flat.status_code = 400
    by_roles = {"acl": "user::rwx,group::r-x,other::---", "owner": "$superuser", "group": "$superuser"}
    answers = [flat, by_roles, by_roles | {"acl": "user::rwx,group::r-x,group:analysts:--x,mask::r-x,other::---"}]
    with mock.patch("azure.storage.filedatalake.DataLakeDirectoryClient.get_access_control", side_effect=answers):
        assert (obstacle(), obstacle()) == (None, None)
        assert "would lose its owner and its ACL" in obstacle()
    monkeypatch.setitem(sys.modules, "azure.storage.filedatalake", None)
    assert "extra `azure`" in obstacle()


@on_azure
def test_a_large_copy_has_both_conditions_and_its_failure_keeps_the_source(store, client, root, monkeypatch):
    """Azurite does not know that request."""
    monkeypatch.setattr("airflow_provider_layout.stores.azure.client._MOST_TO_COPY", 1)
    fill(store, root, {"a": b"rows"})
    session = client._options["session"]

    with mock.patch.object(session, "request", wraps=session.request) as sent, pytest.raises(OSError, match="/a: "):
        store.move(f"{root}/a", f"{root}/b")

    headers = next(call.kwargs["headers"] for call in sent.call_args_list if call.args[0] == "PUT")
    assert (headers["If-None-Match"], headers["x-ms-source-if-match"]) == ("*", store.stat(f"{root}/a").file.etag)
    assert contents(store, root) == {"a": b"rows"}


@on_azure
def test_a_file_that_has_grown_since_its_move_was_cut_short_is_kept(cloud, store, root):
    fill(store, root, {"first": b"rows"})
    store.move(f"{root}/first", f"{root}/old/a")
    store.copy_ahead(listed(store, f"{root}/old"), f"{root}/old", f"{root}/new")
    blob = cloud.bucket("lake").get_blob_client(key_of(f"{root}/old/a"))
    blob.upload_blob(b"rows, and more", overwrite=True, metadata=blob.get_blob_properties().metadata)

    with pytest.raises(FileExistsError):
        store.move(f"{root}/old/a", f"{root}/new/a")

    assert store.read(f"{root}/old/a") == b"rows, and more"


@on_azure
def test_an_airflow_connection_is_enough_to_reach_an_account(cloud, store, root):
    text = f"AccountName={cloud.account};AccountKey={cloud.key};BlobEndpoint={cloud.endpoint};"
    connection = mock.Mock(conn_type="wasb", extra_dejson={"connection_string": text})

    access, _ = with_clouds(Access(), lambda _: connection, None, "lake")
    DirectEngine(access).store(root).create(f"{root}/a", b"rows")

    assert contents(store, root) == {"a": b"rows"}


@on_azure
def test_a_signature_serves_and_reaches_no_log_or_error(cloud, root, settings, caplog):
    from azure.storage.blob import generate_container_sas

    def signed(permission):
        expiry = datetime.now(UTC) + timedelta(hours=1)
        sas = generate_container_sas(cloud.account, "lake", cloud.key, permission=permission, expiry=expiry)
        return direct_store(root, settings | {"fs.azure.account.auth.type": "SAS", "fs.azure.sas.fixed.token": sas})

    caplog.set_level(logging.DEBUG)
    store = signed("racwdl")
    fill(store, root, {"a": b"rows"})
    store.move(f"{root}/a", f"{root}/b")
    with pytest.raises(PermissionError) as failure:
        signed("rl").move(f"{root}/b", f"{root}/c")

    said = caplog.text + "".join(traceback.format_exception(failure.value))
    assert (contents(store, root), said.count("sig=") - said.count("sig=***")) == ({"b": b"rows"}, 0)
    assert "sig=***" in said
