"""Reaching the buckets that tests serve on loopback."""

import os
from contextlib import contextmanager
from unittest.mock import patch

import requests

from clipgist import (
    storage,
)


@contextmanager
def reaching(env):
    with patch.dict(os.environ, env):
        storage._file_system.cache_clear()
        yield
    storage._file_system.cache_clear()


@contextmanager
def refusing(pattern, status):
    """Has the stand-in for Google refuse the requests that match."""
    url = os.environ["STORAGE_EMULATOR_HOST"] + "/faults"
    requests.put(url, json={pattern: status}, timeout=30)
    try:
        yield
    finally:
        requests.put(url, json={}, timeout=30)


def upload(bucket, path, key):
    storage.put(f"{bucket}/{key}", path.read_bytes(), staging="")
