"""A relay that delays and counts the requests to the local S3 server.

It shares the cores with what is timed, so unlike `proxy` it passes bytes on without parsing them. No S3 client sends a
request before it has the last one's answer, so each request starts a read of its own.
"""

import asyncio
import contextlib
import re
import threading
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from dev.servers.processes import HOST, free_port
from dev.servers.proxy import kind_of

_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")
_CHUNK = 2**20


@dataclass
class Relay:
    endpoint: str
    seconds: float
    """Added to each request."""
    requests: Counter = field(default_factory=Counter)


@contextlib.contextmanager
def relay(upstream, seconds):
    server, port = urlsplit(upstream), free_port()
    state = Relay(f"http://{HOST}:{port}", seconds)

    async def forward(reader, writer, *, requests):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while chunk := await reader.read(_CHUNK):
                if requests and (start := _REQUEST.match(chunk)):
                    headers = chunk.partition(b"\r\n\r\n")[0].decode("latin-1").lower()
                    state.requests[kind_of(start[1].decode(), start[2].decode(), headers)] += 1
                    await asyncio.sleep(state.seconds)
                writer.write(chunk)
                await writer.drain()

    async def connect(from_client, to_client):
        with contextlib.suppress(asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection(server.hostname, server.port, limit=_CHUNK)
            await asyncio.gather(
                forward(from_client, to_server, requests=True), forward(from_server, to_client, requests=False)
            )

    with asyncio.Runner() as runner:
        listener = runner.run(asyncio.start_server(connect, HOST, port, limit=_CHUNK, backlog=1024))
        loop = runner.get_loop()
        (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
        try:
            yield state
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            listener.close()
