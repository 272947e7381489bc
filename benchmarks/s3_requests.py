"""Requests and bytes that commands cost on S3 (SeaweedFS, as in the tests), beside pandas reading the history.

PYTHONPATH=tests python benchmarks/s3_requests.py [--nights 100 1000] [--series 200]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from server import Server
from stores import PEER, fill, night_of

from services.object_stores import seaweedfs

# Every request of s3fs goes through this one method.
COUNTING = """
import atexit, collections, sys
from aiobotocore.httpsession import AIOHTTPSession

counts, send = collections.Counter(), AIOHTTPSession.send

async def counted(self, request):
    counts["LIST" if "list-type" in request.url else request.method] += 1
    response = await send(self, request)
    counts["bytes"] += int(response.headers.get("content-length", 0)) * (request.method == "GET")
    return response

def show():
    fetched_mb = counts.pop("bytes", 0) / 1e6
    print(f"{counts.total()} requests {dict(counts)}, {fetched_mb:.1f} MB fetched", file=sys.stderr)

AIOHTTPSession.send = counted
atexit.register(show)
"""
OURS = "from nightbench.cli import main; sys.exit(main())"


def count(title: str, code: str, *arguments: str) -> None:
    command = [sys.executable, "-c", COUNTING + code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    print(f"{title}: {done.stderr.splitlines()[-1]}, exit status {done.returncode}", flush=True)


def commands(folder: Path, url: str, series: int) -> None:
    (path := folder / "night.jsonl").write_text("\n".join(map(json.dumps, night_of(series, 0))))
    suite = {"name": "suite", "device": "cpu", "benchmarks": {"all": {"command": ["cat", str(path)]}}}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    count("One series' history", OURS, "query", "--store", url, "--where", "params.M=3", "--where", "provider=triton")
    count("A pull request's run", OURS, "run", str(folder / "suite.yaml"), "--store", url, "--tag", "pr-1")
    count("A night, with its dashboard", OURS, "run", str(folder / "suite.yaml"), "--store", url, "--tag", "nightly")
    count("Importing a night", OURS, "ingest", str(path), "--store", url, "--tag", "nightly")
    count("changes", OURS, "changes", "--store", url)
    count("  peer: pandas", PEER.replace("columns=[", 'storage_options={"anon": False}, columns=['), url)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=200)
    parser.add_argument("--nights", type=int, nargs="+", default=[100, 1000])
    arguments = parser.parse_args()
    if not shutil.which("weed"):
        parser.error("SeaweedFS's `weed` is not on the PATH")
    with tempfile.TemporaryDirectory() as scratch, seaweedfs(Path(scratch, "s3")) as s3:
        os.environ["XDG_STATE_HOME"] = scratch
        server = Server(Path(scratch))
        try:
            for nights in arguments.nights:
                print(f"\n{nights:,} nights of {arguments.series:,} series", flush=True)
                fill(url := s3.new_url(), arguments.series, nights)
                commands(Path(scratch), url, arguments.series)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
