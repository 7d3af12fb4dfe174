"""A stand-in for Google Cloud Storage on loopback: the part of its JSON API that PyArrow uses.

It is strict where Google is and emulators are not. A range that starts at an object's end gets 416, a
generation that has been replaced gets 404, and listings come in pages. It has a process of its own, because
PyArrow holds the GIL during some requests.
"""

import json
import re
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

BUCKET = "bucket"
_PAGE_SIZE = 20
_RESOURCE = re.compile(r"(?:/upload)?/storage/v1/b/(?P<bucket>[^/]+)(?P<objects>/o)?(?:/(?P<name>.+))?")


@contextmanager
def gcs_server():
    """Runs the stand-in, with an empty `bucket`, and gives the environment that reaches it."""
    with subprocess.Popen([sys.executable, "-I", __file__], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            yield {"STORAGE_EMULATOR_HOST": url, "CLOUD_STORAGE_EMULATOR_ENDPOINT": url}
        finally:
            server.kill()


@dataclass
class Blob:
    name: str
    data: bytes = b""
    generation: int = 0

    def resource(self):
        created = datetime.fromtimestamp(self.generation / 1e6, UTC).isoformat(timespec="milliseconds")
        return {
            "bucket": BUCKET,
            "name": self.name,
            "size": str(len(self.data)),
            "generation": str(self.generation),
            "timeCreated": created.replace("+00:00", "Z"),
        }


@dataclass
class Reply:
    status: int
    body: bytes | dict = b""
    headers: dict = field(default_factory=dict)


def _error(status):
    return Reply(status, {"error": {"code": status, "message": HTTPStatus(status).phrase}})


class Service:
    """Answers requests one at a time.

    A test may PUT /faults, to have each request that matches a regular expression refused with a status, as
    in {"alt=media": 403}.
    """

    def __init__(self):
        self._blobs, self._uploads, self._faults = {}, {}, {}

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        if url.path == "/faults":
            self._faults = json.loads(body)
            return Reply(204)
        for pattern, status in self._faults.items():
            if re.search(pattern, f"{method} {target}"):
                return _error(status)
        if "Authorization" in headers:
            return _error(401)  # Credentials that are meant for Google must not come here.
        resource = _RESOURCE.fullmatch(url.path)
        if not resource or resource["bucket"] != BUCKET:
            return _error(404)
        if not resource["objects"]:
            return Reply(200, {"name": BUCKET})
        if "upload_id" in query:
            return self._continue_upload(self._uploads[query["upload_id"]], headers["Content-Range"], body)
        if method == "POST" and resource["name"]:
            return self._rewrite(*map(unquote, resource["name"].split(f"/rewriteTo/b/{BUCKET}/o/")))
        if method == "POST":
            upload_id = uuid.uuid4().hex
            self._uploads[upload_id] = Blob(query.get("name") or json.loads(body)["name"])
            return Reply(
                200, headers={"Location": f"http://{headers['Host']}{url.path}?upload_id={upload_id}"}
            )
        if not resource["name"]:
            return self._list(query.get("prefix", ""), query.get("pageToken", ""))
        blob = self._blobs.get(unquote(resource["name"]))
        if blob is None or query.get("generation") not in (None, str(blob.generation)):
            return _error(404)
        if method == "DELETE":
            del self._blobs[blob.name]
            return Reply(204)
        return (
            _download(blob, headers["Range"]) if query.get("alt") == "media" else Reply(200, blob.resource())
        )

    def _rewrite(self, source, name):
        if source not in self._blobs:
            return _error(404)
        copy = self._blobs[name] = Blob(name, self._blobs[source].data, time.time_ns() // 1000)
        sizes = dict.fromkeys(("totalBytesRewritten", "objectSize"), str(len(copy.data)))
        return Reply(200, sizes | {"done": True, "resource": copy.resource()})

    def _list(self, prefix, after):
        names = sorted(name for name in self._blobs if name.startswith(prefix) and name > after)
        page = {"items": [self._blobs[name].resource() for name in names[:_PAGE_SIZE]]}
        if len(names) > _PAGE_SIZE:
            page["nextPageToken"] = names[_PAGE_SIZE - 1]
        return Reply(200, page)

    def _continue_upload(self, blob, content_range, chunk):
        """An object appears only with its last chunk, which is the one that gives the total size."""
        if not blob.generation:
            blob.data += chunk
            if content_range.rpartition("/")[2] != str(len(blob.data)):
                return Reply(308, headers={"Range": f"bytes=0-{len(blob.data) - 1}"} if blob.data else {})
            blob.generation = time.time_ns() // 1000
            self._blobs[blob.name] = blob
        return Reply(200, blob.resource())


def _download(blob, byte_range):
    size = len(blob.data)
    headers = {"x-goog-generation": blob.generation, "x-goog-stored-content-length": size}
    if byte_range is None:
        return Reply(200, blob.data, headers)
    first, last = byte_range.removeprefix("bytes=").split("-")
    start = int(first)
    if start >= size:
        return _error(416)
    stop = min(int(last) + 1, size) if last else size
    return Reply(206, blob.data[start:stop], headers | {"Content-Range": f"bytes {start}-{stop - 1}/{size}"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    service, lock = Service(), threading.Lock()

    def handle(self):
        with suppress(ConnectionError):  # A reader that seeks abandons its download.
            super().handle()

    def respond(self):
        request_body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        with self.lock:
            reply = self.service.answer(self.command, self.path, self.headers, request_body)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response_only(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = respond


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    with _Server(("127.0.0.1", 0), _Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
