"""Footage for the benchmarks, kept in .footage/ between runs."""

import struct
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from clipgist.synthetic.footage import walk_frames, write_video
from tools.processes import leave_real_time

CACHE = Path(".footage")
RATE = 30
SOURCE_HELP = "a video to make the footage from; without one, a street is drawn"
_OPTIONS = {
    "libx264": {"preset": "veryfast", "bf": "3"},
    "libvpx-vp9": {"cpu-used": "5", "row-mt": "1"},
    "libsvtav1": {"preset": "10"},
}


class Form(NamedTuple):
    width: int
    height: int
    rate: int
    bit_rate: int
    codec: str = "libx264"


SIZES = {"360p": Form(640, 360, RATE, 700_000), "1080p": Form(1920, 1080, RATE, 4_500_000)}


def excerpt(size: str, source: Path | None, seconds: int = 60) -> Path:
    return encoded(SIZES[size], source, seconds)


def encoded(form: Form, source: Path | None, seconds: int) -> Path:
    """`source`, or a drawn street, under a swaying camera. It is encoded much as YouTube would."""
    width, height, rate, bit_rate, codec = form
    path = CACHE / f"{source.stem if source else 'drawn'}-{height}p{rate}-{codec}-{seconds}.mp4"
    if path.exists():
        return path
    CACHE.mkdir(exist_ok=True)
    draft = path.with_suffix(".part")
    with av.open(str(draft), "w", format="mp4") as container:
        stream = container.add_stream(codec, rate, _OPTIONS[codec] | {"g": str(5 * rate)})
        stream.width, stream.height, stream.bit_rate, stream.thread_type = width, height, bit_rate, "AUTO"
        stream.codec_context.colorspace = 1
        for number, image in enumerate(islice(_pictures(source), seconds * rate)):
            frame = av.VideoFrame.from_ndarray(_sway(image, number), format="rgb24")
            container.mux(stream.encode(frame.reformat(width, height, "yuv420p", dst_colorspace="itu709")))
        container.mux(stream.encode())
    leave_real_time()
    return draft.replace(path)


def _pictures(source: Path | None) -> Iterator[np.ndarray]:
    while source:
        with av.open(str(source)) as container:
            yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))
    yield from walk_frames(seed=0, size=(960, 540), rate=RATE)


def _sway(image: np.ndarray, number: int) -> np.ndarray:
    height, width = image.shape[:2]
    zoom = 1.5 + 0.4 * np.sin(number / 60)
    left = width * (zoom - 1) * (0.5 + 0.4 * np.sin(number / 45))
    top = height * (zoom - 1) * (0.5 + 0.3 * np.sin(number / 9))
    return cv2.warpAffine(image, np.array([[zoom, 0, -left], [0, zoom, -top]]), (width, height))


def looped(source: Path, path: Path, seconds: float) -> Path:
    """`source` again and again, without encoding it again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as output, av.open(str(source)) as model:
        stream = output.add_stream_from_template(model.streams.video[0], opaque=True)
        length, base = model.streams.video[0].duration, model.streams.video[0].time_base
        for shift in range(0, round(seconds / base), length):
            with av.open(str(source)) as container:
                for packet in container.demux(video=0):
                    if packet.size and (packet.pts + shift) * base < seconds:
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        output.mux(packet)
    return path


def distinct_copies(folder: Path, sources: Sequence[Path]) -> list[Path]:
    """Copy videos into a folder. Each gets a padding box of its own, or clipgist would skip duplicates."""
    folder.mkdir()
    for number, source in enumerate(sources):
        padding = struct.pack(">I4sQ", 16, b"free", number)
        (folder / f"{number:05d}.mp4").write_bytes(source.read_bytes() + padding)
    return sorted(folder.iterdir())


def four_hour_video(folder: Path) -> Path:
    """A file of under a megabyte, with thousands of clips to encode."""
    return _grey_video(folder / "four-hours.mp4", size=(16, 16), rate=1, seconds=4 * 3600)


def one_clip_video(folder: Path) -> Path:
    """30,000 frames of 720p in 10 s, so that no clip ends until all of them are decoded."""
    return _grey_video(folder / "one-clip.mp4", size=(1280, 720), rate=3000, seconds=10)


def _grey_video(path: Path, size: tuple[int, int], rate: int, seconds: int) -> Path:
    part = path.with_suffix(".part.mp4")
    write_video(part, [np.full((size[1], size[0], 3), 99, np.uint8)] * 60, size=size, rate=rate)
    return looped(part, path, seconds)
