"""The mock workspace's storage account. A container is a folder, so that a job can have it as its mount."""

import re
import time
from xml.sax.saxutils import escape

SIGNATURE = "c2lnbmF0dXJlLW9mLXRoZS1tb2NrLXdvcmtzcGFjZQ"
SAS = f"sv=2025-01-05&sp=rwdl&sig={SIGNATURE}"

_PAGE = 50
_STAMP = {"ETag": '"0x1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}


class Blobs:
    def __init__(self, root):
        self.root = root
        self.code = {}  # a code version's id -> its folder
        self.late = {}  # file -> the time until which only its first half has arrived

    def path(self, uri):
        store, name = re.fullmatch(r"azureml://datastores/([^/]+)/paths/(.*)", uri).groups()
        return self.root / store / name

    def answer(self, request, container, name):
        path = self.root / container / name
        try:
            if request.query.get("comp") == "list":
                return self._list(path, request.query.get("prefix", ""), request.query.get("marker", ""))
            if request.query.get("comp") == "metadata":
                return 200, b"", _STAMP
            if request.method == "PUT":
                return self._put(path, request)
            if request.method == "DELETE":
                path.unlink()
                return 202, b"", {}
            return self._get(path, request.headers.get("x-ms-range"))
        except FileNotFoundError:
            return fault(404, "BlobNotFound")

    def _content(self, path):
        content = path.read_bytes()
        return content[: len(content) // 2] if time.monotonic() < self.late.get(path, 0) else content

    def _put(self, path, request):
        if path.exists() and request.headers.get("If-None-Match") == "*":
            return fault(409, "BlobAlreadyExists")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(request.body)
        return 201, b"", _STAMP

    def _get(self, path, wanted):
        content, headers = self._content(path), _STAMP | {"x-ms-blob-type": "BlockBlob"}
        if not wanted:
            return 200, content, headers
        first, last = map(int, re.findall(r"\d+", wanted))
        if first >= len(content):
            return fault(416, "InvalidRange")
        part = content[first : last + 1]
        return 206, part, headers | {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(content)}"}

    def _list(self, container, prefix, marker):
        names = sorted(str(path.relative_to(container)) for path in container.rglob("*") if path.is_file())
        names = [name for name in names if name.startswith(prefix) and name >= marker]
        blobs = "".join(filter(None, (self._listed(container, name) for name in names[:_PAGE])))
        following = f"<NextMarker>{escape(names[_PAGE])}</NextMarker>" if names[_PAGE:] else "<NextMarker/>"
        echo = f"<Prefix>{escape(prefix)}</Prefix>"
        body = f'<EnumerationResults ContainerName="c">{echo}<Blobs>{blobs}</Blobs>{following}</EnumerationResults>'
        return 200, body.encode(), {"Content-Type": "application/xml"}

    def _listed(self, container, name):
        try:
            size = f"<Content-Length>{len(self._content(container / name))}</Content-Length>"
        except FileNotFoundError:  # a running job has just removed it
            return None
        return f"<Blob><Name>{escape(name)}</Name><Properties>{size}<BlobType>BlockBlob</BlobType></Properties></Blob>"


def fault(status, code):
    body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
    return status, body.encode(), {"x-ms-error-code": code, "Content-Type": "application/xml"}
