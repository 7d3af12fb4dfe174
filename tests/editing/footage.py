"""Makes footage whose frames are numbered, scores it by hand, and reads reels back with PyAV alone."""

import av
import cv2
import numpy as np

from clipgist.editing.planning import plan_highlights
from clipgist.models.scores import ClipScore, VideoScore
from clipgist.settings.highlights import ReelSettings
from tests.media import write

WIDTH, HEIGHT = 96, 64
BITS = 12
RATE = 48_000
FAST = {"preset": "ultrafast", "crf": "18", "bf": "2", "g": "31", "sc_threshold": "0"}


def shot(seed, count):
    """Frames of a camera that pans over coloured blobs, and never sees the same ones again."""
    random = np.random.default_rng(seed)
    blobs = random.integers(40, 216, (4, count // 16 + 8, 3), np.uint8)
    world = cv2.resize(blobs, None, fx=16, fy=16)
    return [world[:, n : n + WIDTH].copy() for n in range(count)]


def numbered(images):
    """Burn each frame's number into its top rows."""
    for number, image in enumerate(images):
        bits = (number ^ number >> 1) >> np.arange(BITS) & 1
        image[:4] = 255 * bits.repeat(WIDTH // BITS)[:, None]
    return images


def number_of(image):
    assert image.shape == (HEIGHT, WIDTH, 3)
    bits = image[:3].reshape(3, BITS, -1).mean(axis=(0, 2)) > 128
    return int(np.bitwise_xor.accumulate(bits[::-1])[::-1] @ (1 << np.arange(BITS)))


def film(path, images, rate=10, **options):
    return write(path, images, rate=rate, **{"options": FAST} | options)


def scored(path, scores, *, length=2, stride=None):
    """A result with these scores for its clips, as a model would give it."""
    stride = stride or length
    clips = [ClipScore(n * stride, n * stride + length, score) for n, score in enumerate(scores)]
    return VideoScore(
        path.name, "by hand", "heat", [], clips[-1].end_s, clips, min(scores), "test", str(path)
    )


def planned(path, scores, *, length=2, **settings):
    return plan_highlights(scored(path, scores, length=length), ReelSettings(**settings))


def spans(plan):
    return [(round(segment.start_s, 3), round(segment.end_s, 3)) for segment in plan.segments]


def watch(path):
    """Each frame's time in seconds, and its RGB."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
        return [frame.time for frame in frames], [frame.to_ndarray(format="rgb24") for frame in frames]


def hear(path):
    """The sound from time 0, as (2, samples)."""
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=0))
        assert (frames[0].time, frames[0].sample_rate) == (0, RATE)
        return np.concatenate([frame.to_ndarray() for frame in frames], axis=1)


def beeps(times, seconds, length=0.05):
    samples = np.zeros(round(seconds * RATE))
    for time in times:
        part = samples[round(time * RATE) :][: round(length * RATE)]
        part[:] = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(len(part)) / RATE)
    return samples


def onsets(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.1)
    return (loud[np.diff(loud, prepend=-RATE) > RATE // 10] / RATE).tolist()
