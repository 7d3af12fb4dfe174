"""Makes the tests quicker, in ways that change no result."""

import ctypes
import hashlib
import os
import platform
import runpy
from pathlib import Path

import numpy as np

from clipgist.video.process import KEEP_FREED_MEMORY

# The numbers of these settings in glibc's malloc.h.
_MALLOC_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}
_STARTUP = Path(__file__).with_name("startup")
_gists = {}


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


def remembered_gists(encode, images):
    """Put each image through the real ResNet only once, since many tests decode the same few videos.

    `encode` gives the features of those that are new.
    """
    keys = [hashlib.sha256(image.tobytes()).digest() for image in images]
    if new := [place for place, key in enumerate(keys) if key not in _gists]:
        _gists.update(zip((keys[place] for place in new), encode(images[new]), strict=True))
    return np.stack([_gists[key] for key in keys])


def remember_gists(monkeypatch):
    """Make the product's own ResNet go through `remembered_gists`."""
    from clipgist.encoders import networks
    from clipgist.encoders.gist import GistEncoder

    encode = GistEncoder.encode

    def encode_once(encoder, images, *, cells):
        if cells or encoder is not networks.resnet():
            return encode(encoder, images, cells=cells)
        return remembered_gists(lambda new: encode(encoder, new, cells=False)[0], images), None

    monkeypatch.setattr(GistEncoder, "encode", encode_once)
