import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import uvicorn

from fid_kg.config.serve import ServeConfig
from fid_kg.serve.app import create_app
from tests.serve.world import pipeline_with


@contextmanager
def serving(pipeline, **options):
    """The URL of a real server, always on loopback, whatever host its options name."""
    app = create_app(pipeline, ServeConfig(**options))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=1))
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class _Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.requests.append({"path": self.path, "key": self.headers["Authorization"], **body})
        self.send_response(mock.status)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for piece in ("Ridley Scott ", "directed Blade Runner."):
            self.wfile.write(f"data: {json.dumps({'choices': [{'delta': {'content': piece}}]})}\n\n".encode())
            mock.may_finish.wait(30)
        self.wfile.write(b'data: {"choices": []}\n\ndata: [DONE]\n\n')

    def log_message(self, *_):
        pass


@pytest.fixture(scope="package")
def _endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Completions) as mock:
        mock.url, mock.may_finish = f"http://127.0.0.1:{mock.server_port}/v1", threading.Event()
        threading.Thread(target=mock.serve_forever, args=(0.02,)).start()
        yield mock
        mock.shutdown()


@pytest.fixture
def endpoint(_endpoint):
    """A mock of an OpenAI-compatible server. Clear `may_finish` to hold it after its first words."""
    _endpoint.requests, _endpoint.status = [], 200
    _endpoint.may_finish.set()
    yield _endpoint
    _endpoint.may_finish.set()


@pytest.fixture(scope="package")
def url(_endpoint):
    with serving(pipeline_with(endpoint=_endpoint.url, writer="mock")) as address:
        yield address
