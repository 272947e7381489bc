"""A webhook on loopback. Import the fixture: `from services.webhook import webhook`."""

import contextlib
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/{uuid.uuid4().hex}"
        self.messages = []  # the JSON of each request that it took
        self.refusals = []  # HTTP statuses for the next requests
        self.requests = 0

    def block(self):
        """Saves a block on the current Prefect server, and returns its name. Messages have `subject` and `body`."""
        from prefect.blocks.notifications import CustomWebhookNotificationBlock

        name = f"hook-{uuid.uuid4().hex[:8]}"
        message = {"subject": "{{subject}}", "body": "{{body}}"}
        CustomWebhookNotificationBlock(name=name, url=self.url, json_data=message, timeout=120).save(name)
        return f"custom-webhook/{name}"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests += 1
        status = self.server.refusals.pop(0) if self.server.refusals else 200
        if status == 200:
            self.server.messages.append(message)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def listening():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def webhook():
    with listening() as server:
        yield server
