"""SeaweedFS for S3, and Azurite for Azure Blob.

    with seaweedfs(folder) as server:  # or azurite(folder)
        store = Store(server.new_url())
        with server.stopped():
            ...

While a server is open, this process and its children have its variables, and reach loopback only.
"""

import base64
import contextlib
import json
import os
import signal
import socket
import uuid
from pathlib import Path

import pytest

from services import daemon, free_port, loopback_only, require
from support import wait_for

BUCKET = "nightbench-tests"
S3_KEY_ID, S3_SECRET = "TESTKEYID0123456789A", "s3/Test+Secret0123456789abcdefghijklmnop"
AZURE_ACCOUNT, AZURE_KEY = "testaccount", base64.b64encode(b"the key of an account in tests!!").decode()


class Server:
    def __init__(self, scheme, port, launch, prepare):
        self.scheme, self.port, self._launch, self._prepare = scheme, port, launch, prepare
        self._running = contextlib.ExitStack()
        self._process = None

    def new_url(self):
        return f"{self.scheme}://{BUCKET}/{uuid.uuid4().hex[:12]}"

    def start(self):
        self._process = self._running.enter_context(self._launch())
        wait_for(self._is_ready)

    def stop(self):
        """Azurite saves its index only every few seconds, and when it is asked to end."""
        if self.scheme == "az" and self._process.poll() is None:
            self._process.terminate()
            self._process.wait(30)
        self._running.close()

    @contextlib.contextmanager
    def stopped(self):
        """It comes back on the same port, with its files."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        """It takes connections, and answers none."""
        os.killpg(self._process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self._process.pid, signal.SIGCONT)

    def _is_ready(self):
        assert self._process.poll() is None, "the server ended; its log is in its folder"
        with contextlib.suppress(Exception):
            socket.create_connection(("127.0.0.1", self.port)).close()
            self._prepare()
            return True
        return False


@contextlib.contextmanager
def seaweedfs(folder):
    """It holds writes back until it is 15 s old, so share one, and start it early."""
    require("weed")
    botocore = pytest.importorskip("botocore.session")
    pytest.importorskip("s3fs")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    keys = [{"accessKey": S3_KEY_ID, "secretKey": S3_SECRET}]
    identity = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = set()
    while len(ports) < 8:
        ports.add(free_port())
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, ports, strict=True))
    command = [
        *("weed", "server", "-dir=data", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=1024", "-volume.max=64"),
        "-master.peers=none",  # else a restart waits for an election
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": S3_KEY_ID,
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }

    def prepare():
        with contextlib.closing(botocore.get_session().create_client("s3")) as client:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)

    @contextlib.contextmanager
    def launch():
        one_volume = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # it would make seven
        try:
            with daemon(command, folder / "weed.log", cwd=folder, env=os.environ | one_volume) as process:
                yield process
        finally:
            for part in ("s3", "master", "volume", "filer"):  # no flag moves these
                Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)

    with _serving(Server("s3", ports["s3.port"], launch, prepare), "AWS_", variables) as server:
        yield server


@contextlib.contextmanager
def azurite(folder):
    require("azurite-blob")
    blob = pytest.importorskip("azure.storage.blob")
    pytest.importorskip("adlfs")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    port = free_port()
    command = [
        *("azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), "--location", "data"),
        *("--disableTelemetry", "--skipApiVersionCheck", "--silent"),
    ]
    connection = (
        f"DefaultEndpointsProtocol=http;AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};"
        f"BlobEndpoint=http://127.0.0.1:{port}/{AZURE_ACCOUNT};"
    )

    def prepare():
        with blob.ContainerClient.from_connection_string(connection, BUCKET, retry_total=0) as container:
            if not container.exists():
                container.create_container()

    def launch():
        accounts = {"AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}
        return daemon(command, folder / "azurite.log", cwd=folder, env=os.environ | accounts)

    variables = {"AZURE_STORAGE_CONNECTION_STRING": connection}
    with _serving(Server("az", port, launch, prepare), "AZURE_STORAGE_", variables) as server:
        yield server


@contextlib.contextmanager
def _serving(server, prefix, variables):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(prefix)]:  # the developer's own account
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        with loopback_only():
            try:
                server.start()
                yield server
            finally:
                server.stop()
