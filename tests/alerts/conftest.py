import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Receiver(ThreadingHTTPServer):
    """Records JSON POSTs on loopback, and responds with `status` once `respond_event` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.status = 200
        self.respond_event = threading.Event()
        self.respond_event.set()
        self.attempts = []
        self.accepted = []

    def get_titles(self):
        return [alert["title"] for alert in self.accepted]


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status
        self.server.attempts.append((self.headers, body))
        self.server.respond_event.wait()
        if status == 200:
            self.server.accepted.append(json.loads(body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def run_receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.respond_event.set()
        server.shutdown()


@pytest.fixture
def apprise_server():
    """A notification service that Apprise reaches through a json:// URL."""
    with run_receiver() as server:
        yield server


@pytest.fixture
def webhook_server():
    with run_receiver() as server:
        yield server
