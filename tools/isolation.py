"""Keeps the Ray and the object-storage clients of tests, benchmarks and the Makefile on loopback.

Usage: python -m tools.isolation COMMAND...
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # `ray start` reports once that statistics are off; this is a closed local port.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "DO_NOT_TRACK": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    # The clients of both object stores go to a closed local port, unless a test gives them a server.
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:9",
    # Google's C++ client reads these itself, so one that is made directly stays on loopback too.
    "CLOUD_STORAGE_EMULATOR_ENDPOINT": "http://127.0.0.1:9",
    "GCE_METADATA_ROOT": "127.0.0.1:9",
}


@contextmanager
def isolated() -> Iterator[None]:
    """Enter this before Ray is imported."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    with tempfile.TemporaryDirectory(prefix="home-", ignore_cleanup_errors=True) as home:
        # Without this file, Ray's head asks the clouds' metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        overrides = {
            "HOME": home,
            "HF_HOME": os.environ.get("HF_HOME", str(cache / "huggingface")),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        }
        with patch.dict(os.environ, ENVIRONMENT | overrides):
            for name in ("RAY_ADDRESS", "AWS_ENDPOINT_URL_S3", "XDG_DATA_HOME"):
                os.environ.pop(name, None)
            yield


if __name__ == "__main__":
    with isolated(), subprocess.Popen(sys.argv[1:]) as command:
        # Ctrl-C reaches the command by itself, and it must be left to end in its own time.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: command.terminate())
        sys.exit(command.wait())
