"""Azure ML as azureml-core sees it, on loopback. The replies are inferred from the SDK's source."""

import contextlib
import copy
import json
import re
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest import mock
from urllib.parse import parse_qs, unquote, urlsplit

SUBSCRIPTION, GROUP, WORKSPACE, EXPERIMENT = "00000000-0000-0000-0000-000000000001", "lab", "bench", "maskrcnn"
FLAGS = [
    *("--subscription", SUBSCRIPTION, "--resource-group", GROUP),
    *("--workspace", WORKSPACE, "--experiment", EXPERIMENT),
]
SIGNATURE = "c2VjcmV0LXNpZ25hdHVyZQ"
OLD_LOG, NEW_LOG = "azureml-logs/70_driver_log_0.txt", "user_logs/std_log.txt"
BEGAN = datetime(2026, 2, 1, 9, 30, tzinfo=UTC)

_SCOPE = (
    f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{GROUP}"
    f"/providers/Microsoft.MachineLearningServices/workspaces/{WORKSPACE}"
)
_HISTORY, _ARTIFACTS = f"/history/v1.0{_SCOPE}/experiments/{EXPERIMENT}", f"/artifact/v2.0{_SCOPE}/artifacts"
_SERVICES = ("api", "experimentation", "history", "hyperdrive", "modelmanagement", "pipelines", "studio")


def training_log(gpus=8, batch=32, iterations=100, step_s=0.25, start_up_s=5.0):
    """Its dfps is batch / step_s."""

    def line(seconds, text):
        return f"DLL {BEGAN + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S.%f} - {text} \n"

    seconds = start_up_s + iterations * step_s
    steps = (
        line(start_up_s + at * step_s, f"Training Iteration: {at}  eta : 0:01:00  loss : 1.5 (2.2)  time : 0.4 (0.5)")
        for at in range(20, iterations + 1, 20)
    )
    return "".join(
        [
            line(0, f"PARAMETER gpu_count : {gpus}"),
            line(0, f"PARAMETER config : AMP: True\nSOLVER:\n  IMS_PER_BATCH: {batch}\nTEST:\n  IMS_PER_BATCH: 8"),
            line(0, "PARAMETER train_start : True"),
            *steps,
            line(seconds, f" e2e_train_time : {seconds}  train_perf_fps : {iterations * batch / seconds}"),
            line(seconds, ""),
        ]
    )


@dataclass
class Run:
    id: str
    tags: dict
    files: dict
    status: str = "Completed"
    began: datetime = BEGAN


def training_run(id, nodes=1, kind="nfs", iterations=1000, step_s=0.25, log=OLD_LOG, **more_tags):
    tags = {"_aml_system_ComputeTargetStatus": "{}", "class": kind, "vmtype": "Standard_ND40rs_v2"}
    tags |= {"num_nodes": str(nodes), "ims_per_gpu": "4", "iter": str(iterations), **more_tags}
    return Run(id, tags, {log: training_log(8 * nodes, 32 * nodes, iterations, step_s)})


@dataclass
class Azure:
    runs: list = field(default_factory=list)
    latency_s: float = 0
    page_size: int = 50
    address: str = ""
    requests: list = field(default_factory=list)  # "METHOD path"
    # By a part of the path, what the next requests meet: an HTTP status, "cut", "silent", "trickle", a function to
    # call first, or None for the usual reply.
    faults: dict = field(default_factory=lambda: defaultdict(list))
    closed: threading.Event = field(default_factory=threading.Event)

    def count(self, part):
        return sum(part in request for request in self.requests)

    def answer(self, path, query, body):
        """A log's bytes, a JSON document, or None for 404."""
        if path == "/discovery":
            return dict.fromkeys(_SERVICES, self.address)
        if path == _SCOPE:
            properties = {"discoveryUrl": f"{self.address}/discovery", "workspaceId": SUBSCRIPTION}
            return {"id": _SCOPE, "name": WORKSPACE, "location": "westeurope", "properties": properties}
        if path == _HISTORY:
            return {"experimentId": SUBSCRIPTION, "name": EXPERIMENT}
        if path == f"{_HISTORY}/runs:query":
            return self._page([_listed(run) for run in self.runs], body.get("continuationToken"))
        routes = {
            rf"/history/v1.0{_SCOPE}/experimentids/[^/]+/runs/([^/]+)()": lambda run, _: _listed(run),
            rf"{_HISTORY}/runs/([^/]+)/details()": self._details,
            rf"{_ARTIFACTS}/prefix/contentinfo/ExperimentRun/dcid\.([^/]+)/(.*)": lambda run, prefix: self._page(
                [
                    {"path": name, "contentUri": self._signed(run, name)}
                    for name in run.files
                    if name.startswith(prefix)
                ],
                query.get("continuationToken"),
            ),
            rf"{_ARTIFACTS}/ExperimentRun/dcid\.([^/]+)()": lambda run, _: self._page(
                [{"origin": "ExperimentRun", "container": f"dcid.{run.id}", "path": name} for name in run.files],
                query.get("continuationToken"),
            ),
            r"/blob/([^/]+)/(.*)": lambda run, name: run.files[name].encode(errors="surrogateescape"),
        }
        for pattern, reply in routes.items():
            if match := re.fullmatch(pattern, path):
                return next((reply(run, match[2]) for run in self.runs if run.id == match[1]), None)
        return None

    def _details(self, run, _):
        logs = {name: self._signed(run, name) for name in run.files if name.startswith(("azureml-logs/", "logs/"))}
        return {"runId": run.id, "status": run.status, "logFiles": logs}

    def _signed(self, run, name):
        return f"{self.address}/blob/{run.id}/{name}?sv=2019-07-07&sr=b&sig={SIGNATURE}&sp=r"

    def _page(self, items, token):
        start = int(token or 0)
        end = start + self.page_size
        return {"value": items[start:end], "continuationToken": str(end) if items[end:] else None}


def _listed(run):
    return {
        "runId": run.id,
        "rootRunId": run.id,
        "runNumber": 1,
        "status": run.status,
        "tags": run.tags,
        "properties": {},
        "startTimeUtc": run.began.isoformat(),
        "dataContainerId": f"dcid.{run.id}",
        "createdBy": {"userName": "someone"},
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or each reply on a kept connection takes 40 ms more

    def do_GET(self):
        azure, url = self.server.azure, urlsplit(self.path)
        path, query = unquote(url.path), {name: values[0] for name, values in parse_qs(url.query).items()}
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        azure.requests.append(f"{self.command} {path}")
        time.sleep(azure.latency_s)
        fault = next((faults.pop(0) for part, faults in azure.faults.items() if part in path and faults), None)
        if callable(fault):
            fault()
        if path.startswith("/blob/"):
            is_allowed = query.get("sig") == SIGNATURE and "Authorization" not in self.headers
        else:
            is_allowed = path == "/discovery" or self.headers.get("Authorization", "").startswith("Bearer ")
        reply = azure.answer(path, query, body)
        status = fault if isinstance(fault, int) else 403 if not is_allowed else 404 if reply is None else 200
        if status != 200:
            reply = {"error": {"code": "UserError", "message": f"Refused: {self.path}"}}
        with contextlib.suppress(ConnectionError):
            self._send(status, reply if isinstance(reply, bytes) else json.dumps(reply).encode(), fault)

    do_POST = do_PUT = do_GET

    def _send(self, status, content, fault):
        closed, self.close_connection = self.server.azure.closed, isinstance(fault, str) or self.close_connection
        if fault == "silent":
            closed.wait()
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        if fault == "trickle":
            for at in range(len(content)):
                if closed.wait(0.01):
                    return
                self.wfile.write(content[at : at + 1])
        else:
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """A client that has given up is no fault here."""


@contextlib.contextmanager
def serving(azure):
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.azure, azure.address = azure, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield azure
        finally:
            azure.closed.set()
            server.shutdown()


@contextlib.contextmanager
def signed_in(address):
    """Stands in for the SDK's sign-in alone. Set HOME first: the SDK notes it on import, and keeps a cache there."""
    import jwt
    from azureml.core.authentication import TokenAuthentication

    token = jwt.encode({"exp": 2**32, "tid": SUBSCRIPTION}, "a key that only the tests ever use")

    class Credential(TokenAuthentication):
        def __init__(self):
            print("Signing in.")  # as the SDK's does
            # With a cloud named, the SDK does not ask Azure for the list of them.
            super().__init__(lambda audience: token, cloud="AzureCloud")
            self._cloud_type = copy.deepcopy(self._cloud_type)
            self._cloud_type.endpoints.resource_manager = address

        def _get_all_subscription_ids(self):
            return [SimpleNamespace(subscription_id=SUBSCRIPTION, subscription_name="Lab")], SUBSCRIPTION

    with mock.patch("azureml.core.workspace.InteractiveLoginAuthentication", Credential):
        yield
