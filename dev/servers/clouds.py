"""Emulators of Google Cloud Storage and of Azure's Blob service, on free ports of 127.0.0.1."""

import base64
import contextlib
import http.client
import json
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from dev.servers import fetch, proxy
from dev.servers.processes import HOST, environment, free_port, listens, running

_OBJECT = re.compile(r"(/storage/v1/b/[^/]+/o/[^/]+)(?:/(?:rewrite|copy)To(/b/[^/]+/o/[^/]+))?")


@dataclass(frozen=True)
class Gcs:
    relay: proxy.Relay
    unchecked_endpoint: str
    """The emulator itself, which ignores the conditions of a copy and of a delete."""

    @property
    def endpoint(self):
        return self.relay.endpoint

    @property
    def hadoop_settings(self):
        return {
            "fs.gs.impl": "com.google.cloud.hadoop.fs.gcs.GoogleHadoopFileSystem",
            "fs.gs.storage.root.url": self.endpoint + "/",
            "fs.gs.auth.type": "UNAUTHENTICATED",
            "fs.gs.project.id": "layout",
            "fs.gs.block.size": str(2**26),  # The connector cannot read Hadoop's default, which has a unit.
            "fs.gs.operation.move.enable": "false",
            "fs.gs.client.type": "HTTP_API_CLIENT",
            "fs.gs.grpc.enable": "false",
            "fs.gs.metrics.sink": "NONE",
            "fs.gs.cloud.logging.enable": "false",
        }

    def bucket(self, name):
        """Google's own client for it."""
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import storage

        client = storage.Client("layout", AnonymousCredentials(), client_options={"api_endpoint": self.endpoint})
        return client.bucket(name)

    def create_bucket(self, name):
        self.bucket(name).create()
        return f"gs://{name}"


@contextlib.contextmanager
def gcs(directory):
    """fake-gcs-server. It checks the condition of an upload, and a relay checks those of a copy and of a delete."""
    port = free_port()
    with proxy.relay(upstream := f"http://{HOST}:{port}") as relay:
        relay.fault = lambda method, path, _: _failed_condition(port, method, path)
        command = [
            *(fetch.fake_gcs_server(), "-backend=memory", "-scheme=http", f"-host={HOST}", f"-port={port}"),
            *(f"-external-url={relay.endpoint}", f"-public-host={HOST}", "-log-level=error"),
        ]
        with running("gcs", command, Path(directory), environment()) as server:
            server.wait_until(lambda: listens(port))
            yield Gcs(relay, upstream)


def _failed_condition(port, method, path):
    """It looks just before the request is passed on, so two requests that race for one object can both get by."""
    url = urlsplit(path)
    if method not in ("POST", "DELETE") or not (match := _OBJECT.fullmatch(url.path)):
        return None
    query, source, target = parse_qs(url.query), match[1], "/storage/v1" + match[2] if match[2] else match[1]
    for name, resource in (("ifSourceGenerationMatch", source), ("ifGenerationMatch", target)):
        if name in query:
            with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=60)) as server:
                server.request("GET", resource)
                answer = server.getresponse()
                generation = json.load(answer)["generation"] if answer.status == 200 else "0"
            if generation == "0" and resource == source:
                return None  # The emulator says that it is missing.
            if [generation] != query[name]:
                return 412, json.dumps({"error": {"code": 412, "message": "A condition does not hold."}}).encode()
    return None


@dataclass(frozen=True)
class Azure:
    port: int
    key: str = field(repr=False)
    account = "null"
    """What Hadoop puts in the path of each request when it is given an endpoint, and a host that is not Azure's."""
    host = "null.blob.invalid"
    """Hadoop takes `.blob.` to mean the Blob service, and no request goes to this name."""

    @property
    def endpoint(self):
        return f"http://{HOST}:{self.port}/{self.account}"

    @property
    def hadoop_settings(self):
        return {
            "fs.azure.abfs.endpoint": f"{HOST}:{self.port}",
            "fs.azure.always.use.https": "false",
            f"fs.azure.account.key.{self.host}": self.key,
            "fs.azure.account.hns.enabled": "false",
            "fs.azure.metrics.collection.enabled": "false",
            "fs.azure.networking.library": "JDK_HTTP_URL_CONNECTION",
            "fs.azure.ssl.channel.mode": "Default_JSSE",
            "fs.azure.io.retry.max.retries": "2",
        }

    def bucket(self, name):
        """Microsoft's own client for a container."""
        from azure.storage.blob import ContainerClient

        return ContainerClient(self.endpoint, name, {"account_name": self.account, "account_key": self.key})

    def create_bucket(self, name):
        self.bucket(name).create_container()
        return f"abfs://{name}@{self.host}"


@contextlib.contextmanager
def azure(directory):
    """Azurite, with one account whose key is new each time. It has no hierarchical namespace."""
    store = Azure(free_port(), base64.b64encode(secrets.token_bytes(64)).decode())
    command = [
        *(fetch.azurite(), "--blobHost", HOST, "--blobPort", store.port, "--inMemoryPersistence", "--silent"),
        *("--disableTelemetry", "--disableProductStyleUrl", "--skipApiVersionCheck", "--blobKeepAliveTimeout", 600),
    ]
    env = environment(AZURITE_ACCOUNTS=f"{store.account}:{store.key}")
    with running("azure", command, Path(directory), env) as server:
        server.wait_until(lambda: listens(store.port))
        yield store
