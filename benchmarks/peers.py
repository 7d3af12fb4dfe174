"""Other ways to get ResNet-50 features of fully averaged 10 s clips, one every 5 s.

Each takes one video on one core, and returns how many clips it made.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from multiprocessing.pool import Pool
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clipgist.cpus import cores

CLIP, STRIDE = 10, 5
CORES = cores()

Method = Callable[[str], int]


@cache
def plain_resnet() -> Callable[[Sequence[np.ndarray]], int]:
    import torch
    import torchvision
    from PIL import Image
    from safetensors.torch import load_file
    from torchvision import transforms

    from clipgist.encoders.weights import GIST_WEIGHTS

    torch.set_num_threads(1)
    model = torchvision.models.resnet50().eval()
    model.load_state_dict(load_file(GIST_WEIGHTS.fetch()))
    model.fc = torch.nn.Identity()
    steps = [transforms.Resize((256, 256)), transforms.CenterCrop(224), transforms.ToTensor()]
    prepare = transforms.Compose([*steps, transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))])

    @torch.inference_mode()
    def embed(means: Sequence[np.ndarray]) -> int:
        return len(model(torch.stack([prepare(Image.fromarray(np.rint(m).astype(np.uint8))) for m in means])))

    return embed


def _clips(frame_count: float, rate: float) -> list[range]:
    length, step = round(CLIP * rate), round(STRIDE * rate)
    return [range(first, first + length) for first in range(0, int(frame_count) - length + 1, step)]


def paper(path: str) -> int:
    """OpenCV reads each clip, and frames are added as RGB floats. Cutting clip files is not charged."""
    import cv2

    cv2.setNumThreads(1)
    capture, means = cv2.VideoCapture(path, cv2.CAP_FFMPEG, (cv2.CAP_PROP_N_THREADS, 1)), []
    shape = (int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), 3)
    for clip in _clips(capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)):
        capture.set(cv2.CAP_PROP_POS_FRAMES, clip.start)
        running = np.zeros(shape, np.float32)
        for _ in clip:
            running += cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2RGB)
        means.append(running / len(clip))
    return plain_resnet()(means)


def torchcodec(path: str) -> int:
    import torch
    from torchcodec.decoders import VideoDecoder

    decoder, means = VideoDecoder(path, dimension_order="NHWC"), []
    for clip in _clips(len(decoder), decoder.metadata.average_fps):
        running = torch.zeros(decoder.metadata.height, decoder.metadata.width, 3)
        for index in clip:
            running += decoder[index]
        means.append(running.numpy() / len(clip))
    return plain_resnet()(means)


def decord(path: str) -> int:
    """The decoder shrinks the frames, which leaves little to add up."""
    from decord import VideoReader

    reader = VideoReader(path, width=256, height=256, num_threads=1)
    clips = _clips(len(reader), reader.get_avg_fps())
    return plain_resnet()([reader.get_batch(clip).asnumpy().sum(0, np.uint32) / len(clip) for clip in clips])


def daft(path: str) -> int:
    """Each frame is read once, already shrunk, and added to its half of a clip."""
    from daft import read_video_frames

    sums: list[np.ndarray] = []
    counts: list[int] = []
    frames = read_video_frames(path, image_height=256, image_width=256).select("frame_time", "data")
    for frame in frames.iter_rows():
        half = int(frame["frame_time"] // STRIDE)
        while half >= len(sums):
            sums.append(np.zeros((256, 256, 3), np.uint32))
            counts.append(0)
        sums[half] += frame["data"]
        counts[half] += 1
    return plain_resnet()(
        [(sums[n - 1] + sums[n]) / (counts[n - 1] + counts[n]) for n in range(1, len(sums))]
    )


def floor(path: str) -> int:
    """Decodes every frame once, and does nothing else."""
    import av

    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.thread_count = 1
        return len(_clips(sum(1 for _ in container.decode(stream)), float(stream.average_rate)))


def floor_with_encoder(path: str) -> int:
    """Decodes every frame once, and puts a blank image for each clip through clipgist's own ResNet-50."""
    from clipgist.encoders import networks

    networks.use_threads(1)
    encoder = networks.resnet()
    images = np.zeros((floor(path), 224, 224, 3), np.float16)
    for first in range(0, len(images), encoder.batch_size):
        encoder(images[first : first + encoder.batch_size])
    return len(images)


class Timing(NamedTuple):
    seconds: float
    clips: int


class WarmPool(NamedTuple):
    """Runs a method on every core, with its libraries and network already loaded."""

    method: Method
    processes: Pool
    start_up: float
    """The seconds that it took to start the processes and run the method on one tiny clip."""

    def time(self, paths: Sequence[Path]) -> Timing:
        began = time.perf_counter()
        clips = sum(self.processes.map(self.method, map(str, paths), chunksize=1))
        return Timing(time.perf_counter() - began, clips)


@contextmanager
def warm_pool(method: Method, warm_up: Path) -> Iterator[WarmPool]:
    """Start `method` on every core. Raise BrokenBarrierError if it does not run here."""
    context = get_context("spawn")
    ready = context.Barrier(CORES + 1)
    began = time.perf_counter()
    with context.Pool(CORES, _warm, (method, str(warm_up), ready)) as processes:
        ready.wait(120)  # Daft hangs if it has only one core.
        yield WarmPool(method, processes, time.perf_counter() - began)


def _warm(method: Method, path: str, ready) -> None:
    try:
        method(path)
    except Exception:
        ready.abort()
        raise
    ready.wait()
