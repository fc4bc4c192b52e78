"""An S3 store that fails now and then, and is too old for today's checksums."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from featurenet_dist.errors import StoreError
from featurenet_dist.store.folders import open_folder


@pytest.fixture
def store(s3, monkeypatch):
    """The server answers with the statuses in its `script`, then succeeds. It keeps each request's method."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.methods.append(self.command)
            refused = self.command == "POST" and "Content-MD5" not in self.headers
            self.send_response(400 if refused else server.script.pop(0) if server.script else 200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_HEAD = do_DELETE = do_POST = answer

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.script, server.methods = [], []
    threading.Thread(target=server.serve_forever).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
    s3.clear_instance_cache()
    yield server
    server.shutdown()
    server.server_close()
    s3.clear_instance_cache()


def test_an_error_and_a_throttled_head_are_retried(store):
    store.script = [500, 503]
    assert open_folder("s3://runs/a").exists("zarr.json")
    assert store.methods == ["HEAD"] * 3


def test_the_number_of_attempts_is_the_users_to_set(store, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    store.script = [500]
    with pytest.raises(StoreError, match="Cannot read"):
        open_folder("s3://runs/a").exists("zarr.json")


def test_deleting_needs_no_checksum(store):
    open_folder("s3://runs/a", writable=True).delete("zarr.json")
    assert store.methods == ["DELETE"]
