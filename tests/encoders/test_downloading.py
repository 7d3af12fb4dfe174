"""The first use of an encoder, against a stand-in for Hugging Face on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from clipgist.encoders.weights import EMBED_WEIGHTS

COMMIT = "a" * 40
FILES = {"config.json": b"{}", "model.safetensors": bytes(3_000_000), "pytorch_model.bin": bytes(10)}
DOWNLOAD = f"""
from clipgist import progress
from clipgist.encoders.weights import Weights
progress._LOG_SECONDS = 0
for _ in range(2):
    print(Weights("some/encoder", "{COMMIT}").folder())
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if "/tree/" in self.path:
            listed = [
                {"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in FILES.items()
            ]
            body = json.dumps(listed).encode()
        elif self.path.startswith("/api/"):
            body = json.dumps(
                {"id": "some/encoder", "sha": COMMIT, "siblings": [{"rfilename": n} for n in FILES]}
            ).encode()
        else:
            body = FILES[self.path.rpartition("/")[2]]
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def python(cache, *arguments, **env):
    env = os.environ | {"HF_HOME": str(cache), "HF_HUB_CACHE": str(cache), "NO_PROXY": "127.0.0.1"} | env
    return subprocess.run([sys.executable, *map(str, arguments)], env=env, capture_output=True, text=True)


def test_a_download_states_its_size_once_and_shows_progress(tmp_path, hub):
    done = python(tmp_path, "-c", DOWNLOAD, HF_ENDPOINT=hub)
    assert done.stderr.count("Downloading some/encoder, once: 3.0 MB into") == 1, done.stderr
    assert "Downloaded 3.0 MB of 3.0 MB" in done.stderr
    assert sorted(os.listdir(done.stdout.split()[0])) == ["config.json", "model.safetensors"]


def test_offline_and_without_weights_it_says_what_to_download(tmp_path, walk):
    done = python(tmp_path, "-m", "clipgist", "score", walk, HF_HUB_OFFLINE="1")
    assert done.returncode == 1
    assert f"hf download {EMBED_WEIGHTS.model} --revision {EMBED_WEIGHTS.revision}" in done.stderr
    assert "1.5 GB" in done.stderr
    assert "Traceback" not in done.stderr
