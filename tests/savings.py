"""Makes the tests quicker, in ways that change no result."""

import ctypes
import hashlib
import os
import platform
import runpy
from pathlib import Path

import numpy as np

from clipgist.features import embed, frames, gist
from clipgist.features.pictures import encode_pictures
from clipgist.video.process import KEEP_FREED_MEMORY

# The numbers of these settings in glibc's malloc.h.
_MALLOC_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}
_STARTUP = Path(__file__).with_name("startup")
_encoded = {}


def tune_this_process(monkeypatch):
    """Collect garbage and free memory less often, and do not wait for the disk.

    The commands and Ray workers that the tests start get only the first of these, from `startup/`.
    """
    runpy.run_path(str(_STARTUP / "sitecustomize.py"))
    monkeypatch.setenv("PYTHONPATH", str(_STARTUP), prepend=os.pathsep)
    if platform.libc_ver()[0] == "glibc":
        for name, number in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(number, int(KEEP_FREED_MEMORY[name]))
    # Only a power cut would show the difference. `fstat` still refuses a file that is not open.
    monkeypatch.setattr(os, "fsync", os.fstat)


class RememberingNetwork:
    """Puts each image through a real network only once, since many tests decode the same few videos."""

    def __init__(self, network):
        self._network = network
        self.batch_size = network.batch_size

    def encode(self, images, *, cells):
        keys = [(self._network, cells, one.shape, hashlib.sha256(one.tobytes()).digest()) for one in images]
        if new := [place for place, key in enumerate(keys) if key not in _encoded]:
            features, grids = self._network.encode(images[new], cells=cells)
            for row, place in enumerate(new):
                _encoded[keys[place]] = features[row], None if grids is None else grids[row]
        features, grids = zip(*(_encoded[key] for key in keys), strict=True)
        return np.stack(features), None if grids[0] is None else np.stack(grids)


def remember_encodings(monkeypatch):
    """Make this process's features use a `RememberingNetwork`. The tests of a network call it directly."""

    def encode_once(network, clips):
        return encode_pictures(RememberingNetwork(network), clips)

    for feature in (embed, frames, gist):
        monkeypatch.setattr(feature, "encode_pictures", encode_once)
