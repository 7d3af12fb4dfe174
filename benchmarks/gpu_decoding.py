"""NVDEC with the sums kept on the card, beside clipgist's own decoding on every core.

Usage: python -m benchmarks.gpu_decoding [VIDEO]
The card's side is a sketch that flatters it: it checks nothing, and makes no flags or colour conversion.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel

from benchmarks import footage, markdown
from clipgist.cpus import cores
from clipgist.extraction.decoding import decode_chunk
from clipgist.extraction.spec import CLIPS, ExtractionSpec, Output, VideoChunk
from clipgist.features.gist import Gist
from clipgist.video.process import KEEP_FREED_MEMORY, ONE_THREAD
from clipgist.video.shrink import RESIZED
from clipgist.video.spans import FULL, ClipGrid

STRIDE = 5


def on_the_cpu(path: str) -> int:
    spec = ExtractionSpec(
        ClipGrid.from_seconds(2 * STRIDE, STRIDE), (Output(CLIPS), Output("gist", FULL)), {"gist": Gist()}
    )
    *_, end = decode_chunk(VideoChunk("", path), spec)
    return round(end.duration * footage.RATE / 1e6)


def on_the_card(path: str) -> int:
    import torch

    with av.open(path, hwaccel=HWAccel("cuda", allow_software_fallback=False, is_hw_owned=True)) as container:
        for number, frame in enumerate(container.decode(video=0)):
            planes = [torch.from_dlpack(plane.__dlpack__()) for plane in frame.planes]
            if not (place := number % (STRIDE * footage.RATE)):
                sums = [torch.zeros_like(plane, dtype=torch.int32) for plane in planes]
            for total, plane in zip(sums, planes, strict=True):
                total += plane
                if place == STRIDE * footage.RATE - 1:
                    whole = torch.atleast_3d(total).permute(2, 0, 1)[None].float()
                    torch.nn.functional.interpolate(whole, RESIZED, mode="bilinear", antialias=True).cpu()
            torch.cuda.synchronize()  # The decoder takes the frame's memory back.
    return number + 1


def frames_a_second(
    method: Callable[[str], int], processes: int, videos: dict[str, list[str]]
) -> list[float]:
    """Return the rate for each size. Each process takes a short video first, untimed."""
    rates = []
    with get_context("spawn").Pool(processes) as pool:
        for short, long in videos.values():
            pool.map(method, [short] * 2 * processes, 1)
            began = time.perf_counter()
            rates.append(sum(pool.map(method, [long] * processes, 1)) / (time.perf_counter() - began))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "source", nargs="?", type=Path, help="a video to make footage of; else a drawn street"
    )
    parser.add_argument("--processes", nargs="+", type=int, default=[1, 7], help="that use the card at once")
    parser.add_argument("--seconds", type=int, default=120, help="the length of each file")
    options = parser.parse_args()
    os.environ.update(KEEP_FREED_MEMORY | ONE_THREAD)
    with tempfile.TemporaryDirectory() as folder:
        videos = {}
        for size in footage.SIZES:
            short = footage.excerpt(size, options.source, STRIDE)
            videos[size] = [
                str(short),
                str(footage.looped(short, Path(folder, f"{size}.mp4"), options.seconds)),
            ]
        markdown.header("Frames a second", "Processes", *videos)
        for name, method, counts in (
            ("clipgist, on the CPU", on_the_cpu, [cores()]),
            ("NVDEC, with the sums on the card", on_the_card, options.processes),
        ):
            for count in counts:
                markdown.row(
                    name, count, *(f"{rate:,.0f}" for rate in frames_a_second(method, count, videos))
                )


if __name__ == "__main__":
    main()
